"""Reading the text and JSON that people save, whatever their editor or shell made of it."""

import json
import re
from collections import Counter
from math import isinf
from os import PathLike
from typing import IO, Any, NoReturn

from harnest._support.wording import brief
from harnest._values import MAX_DEPTH
from harnest.errors import HarnestError

MAX_BYTES = 64 * 2**20

# What people write that JSON forbids, by how the text begins where the parser stopped.
_SLIPS = {
    r"//|/\*|#": "JSON has no comments",
    r"```": "remove the Markdown code fence around it",
    r"'": "JSON strings take double quotes",
    r"[\u2018\u2019\u201c\u201d]": "these are curly quotes, and JSON takes straight ones",
    r"True|False|None": "JSON spells these true, false and null",
    r"[\xa0\u2000-\u200b\ufeff]": "there is an invisible character or a non-breaking space here",
}


class ReadError(HarnestError, ValueError):
    """A file or an argument could not be read. The message names it, the place and the cause."""

    def __init__(self, message: str, *, line: int | None = None, cause: str = "") -> None:
        super().__init__(message)
        self.line = line
        self.cause = cause or message
        """The message without the place."""


class DuplicateKeyError(ReadError):
    pass


def read_text(path: str | PathLike[str]) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with every line ended by `\\n`."""
    try:
        with open(path, "rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise ReadError(f"{path} cannot be read: {error.strerror}.") from None


def read_stream(stream: IO[bytes], source: str) -> str:
    raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise ReadError(
            f"{source} is larger than the limit of {MAX_BYTES // 2**20} MiB. "
            "Pass its path instead, and read it in a node."
        )
    return decode(raw, source)


def decode(raw: bytes, source: str) -> str:
    """`raw` as text. JSON and YAML show their encoding in the same way, by their first bytes."""
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        byte, name = error.object[error.start], error.encoding.upper()
        raise ReadError(
            f"{source} is not {name} text: line {line} has the byte {byte:#04x}. Save it as UTF-8.",
            line=line,
            cause=f"The byte {byte:#04x} is not {name}. Save the file as UTF-8.",
        ) from None
    if "\0" in text:
        raise ReadError(f"{source} is not text: it holds NUL bytes. Save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, source: str) -> Any:
    """Strict JSON: what other parsers would silently drop or change is a `ReadError` too."""
    if not text.strip():
        raise ReadError(f"{source} is empty, and should hold JSON.")
    too_deep = ReadError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")
    try:
        value = json.loads(
            text,
            object_pairs_hook=_object,
            parse_float=_float,
            parse_int=_integer,
            parse_constant=_constant,
        )
    except json.JSONDecodeError as error:
        cause = f"column {error.colno}: {_cause(error)}."
        raise ReadError(
            f"{source} is not valid JSON: line {error.lineno}, {cause}",
            line=error.lineno,
            cause=f"This is not valid JSON, at {cause}",
        ) from None
    except DuplicateKeyError as error:
        raise DuplicateKeyError(f"{source} {error}") from None
    except ValueError as error:
        raise ReadError(f"{source} {error}") from None
    except RecursionError:
        raise too_deep from None
    if _depth(value) > MAX_DEPTH:
        raise too_deep
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DuplicateKeyError(f"has the key {brief(key)} more than once in one object. Keep one.")
    return found


def _float(digits: str) -> float:
    if isinf(number := float(digits)):
        raise ValueError(f"has the number {brief(digits)}, which is too large for a float.")
    return number


def _integer(digits: str) -> int:
    try:
        return int(digits)
    except ValueError:
        raise ValueError(
            f"has a number of {len(digits):,} digits, more than Python reads. Put it in quotes."
        ) from None


def _constant(word: str) -> NoReturn:
    raise ValueError(f"has {word}, which is no JSON number. Write null, or put it in quotes.")


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not rest.strip():
        return "it ends too soon, so it is cut off or lacks a closing bracket"
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest[0] in "]}"):
        return "there is a trailing comma before the closing bracket"
    for pattern, slip in _SLIPS.items():
        if re.match(pattern, rest):
            return slip
    if error.msg == "Extra data":
        return "more follows the first value; put several values in one list"
    if error.msg.startswith("Invalid \\"):
        return "a backslash in a string must be doubled"
    if error.msg.startswith("Invalid control"):
        return "a string holds a line break or a tab; write \\n or \\t, or close the string"
    if error.msg.startswith("Unterminated"):
        return "the string that starts here is never closed"
    return f"{error.msg[0].lower()}{error.msg[1:]}, found {brief(rest[:20])}"


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [
            item for each in containers for item in (each.values() if type(each) is dict else each)
        ]
    return depth
