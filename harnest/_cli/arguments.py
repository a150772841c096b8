"""What a person means by a value on the command line: text, JSON, or `@file` of those or YAML."""

import os
import re
import shlex
import sys
from dataclasses import replace
from typing import Any

from harnest._cli.exits import UsageError
from harnest._core.pauses import read_answer as read_choice
from harnest._core.result import OpenPause
from harnest._loading.files import ReadError, parse_json, read_stream, read_text
from harnest._support.wording import brief

# Text that was surely meant as JSON, so that a slip in it must not turn it into a plain string.
# "[urgent] Refund me", "[1] See below" and "{name}, hello" are not.
_MEANT_AS_JSON = re.compile(
    r"""\s* (?: \{ \s* (?: ["'\u2018\u201c] | // | /\* | \w+ \s* : )
              | \[ \s* (?: ["'\u2018\u201c{\[] | -?[\d.]+ \s* , [^\]]* \]? \s* $ ) )""",
    re.VERBOSE,
)
_TEXT_SUFFIXES = (".txt", ".md")
_YAML_SUFFIXES = (".yaml", ".yml")
_DATA_SUFFIXES = (".json", *_YAML_SUFFIXES)


def read_input(given: str | None, text: str | None, stray: list[str]) -> Any:
    """`stray` are the words after the target, which were most likely meant as the input."""
    if stray:
        words = shlex.quote(" ".join(stray))
        raise UsageError(f"There is one target. For an input, write --input {words}")
    if given is not None and text is not None:
        raise UsageError("Give --input or --text, not both.")
    return text if given is None else _value(*_resolve(given, "--input"))


def read_state(given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    if os.path.isfile(given):
        raise UsageError(f"To read the state from that file, write --state @{given}")
    text, source = _resolve(given, "--state")
    state = _data(text, source)
    if not isinstance(state, dict):
        raise ReadError(f"{source} must hold a JSON object of state keys, not {brief(state)}.")
    return state


def read_answer(given: str, pause: OpenPause) -> Any:
    """An option is no reply in a chat: a slip in it is an error, and not `pause.otherwise`."""
    return _answer(*_resolve(given, "The answer"), replace(pause, otherwise=None))


def typed_answer(text: str, pause: OpenPause) -> Any:
    return _answer(text, "The answer", pause)


def _answer(text: str, source: str, pause: OpenPause) -> Any:
    """As an input is read, except where the pause says what it wants."""
    if pause.choices is not None and not _MEANT_AS_JSON.match(text):
        return read_choice(text, pause.choices, pause.otherwise)
    schema = pause.schema or {}
    if schema.get("type") == "string" and not _has_suffix(source, *_DATA_SUFFIXES):
        return text
    value = _value(text, source)
    # A schema converts digits itself, and so keeps "12.50" for a Decimal or "42" for a string.
    return text.strip() if schema and type(value) in (int, float) else value


def _resolve(given: str, option: str) -> tuple[str, str]:
    """The text that `given` stands for, and what to call it in an error."""
    return _file(given) if given.startswith("@") else (given, option)


def _file(given: str) -> tuple[str, str]:
    path = os.path.expanduser(given[1:])
    if path == "-":
        text, path = read_stream(sys.stdin.buffer, "Standard input"), "Standard input"
    elif os.path.lexists(path):
        text = read_text(path)
    else:
        raise ReadError(f"There is no file {brief(path)}. A value that begins with @ names a file.")
    # In YAML, the last line break may be part of a value.
    return text if _has_suffix(path, *_YAML_SUFFIXES) else text.removesuffix("\n"), path


def _value(text: str, source: str) -> Any:
    if _has_suffix(source, *_TEXT_SUFFIXES):
        return text
    if _has_suffix(source, *_DATA_SUFFIXES):
        return _data(text, source)
    try:
        return parse_json(text, source)
    except ReadError as error:
        if not _MEANT_AS_JSON.match(text):
            return text
        if source == "--input":
            raise ReadError(f"{error} If it is meant as text, give it with --text.") from None
        raise


def _data(text: str, source: str) -> Any:
    if not _has_suffix(source, *_YAML_SUFFIXES):
        return parse_json(text, source)
    from harnest._loading.syntax import yaml_tree

    return yaml_tree(text, source).data()


def _has_suffix(source: str, *suffixes: str) -> bool:
    return source.lower().endswith(suffixes)
