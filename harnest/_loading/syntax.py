"""YAML and JSON as a tree that remembers where each value stands and how it was written.

libyaml parses YAML, and its values are read as JSON's data, with the core schema of YAML 1.2: every
key is text, and so are `on`, `no` and dates.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isinf
from typing import Any, Final, NoReturn

import yaml
from yaml.reader import Reader

from harnest._loading.files import DuplicateKeyError, ReadError, parse_json
from harnest._support.wording import brief
from harnest._values import MAX_DEPTH

MAX_YAML_BYTES = 2 * 2**20
MAX_REPEATED = 2_000_000
"""The characters that aliases may repeat, a value counting as its text and `_OVERHEAD` more."""
_OVERHEAD = 10
_LONGEST_NUMBER = 1000

MERGE: Final = "\0<<"
"""The key of a `<<` entry. No file can have it as a key of its own, as none holds a NUL."""

_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
# Digits after a leading zero are a postcode or an order number, and stay text.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGS = re.compile(r"!|tag:yaml.org,2002:(str|int|float|bool|null|map|seq)")
_TO_DASH = re.compile(r"(?:\s|#.*|[&!]\S*)*+")
_TO_COLON = re.compile(r"(?: *:)?")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}]+')
_ODD_SPACE = re.compile(r"[ -]*+([^\s:]++:)?[\xa0\u2000-\u200b\u3000]")
_TOO_DEEP = f"This is nested deeper than the limit of {MAX_DEPTH} levels."
_QUOTE_IT = "Text that begins with {{ or {%, or holds ': ' or ' #', must be in quotes."


@dataclass(slots=True)
class Part:
    """A value, at `start:end` of the text."""

    start: int
    end: int
    line: int
    style: str
    """`block` or `flow` for a container; for a scalar, its quote, `|`, `>` or nothing."""
    children: "dict[Any, Part] | None" = None
    """A container's parts, by key or by index."""
    is_list: bool = False
    scalar: Any = None
    written: str = ""
    """A scalar's text: `1.10`, where its value is 1.1."""
    lead: int = 0
    """Where its entry in the container begins: at its key or its dash."""
    lead_line: int = 1
    is_alias: bool = False
    size: int = _OVERHEAD
    height: int = 0

    def members(self) -> "dict[Any, Part]":
        """The node's children, with those that `<<` brings."""
        own = self.children or {}
        if MERGE not in own:
            return own
        merged = own[MERGE]
        found: dict[Any, Part] = {}
        for source in merged.members().values() if merged.is_list else [merged]:
            found |= {key: part for key, part in source.members().items() if key not in found}
        return found | {key: part for key, part in own.items() if key != MERGE}

    def data(self) -> Any:
        if self.children is None:
            return self.scalar
        found = {key: part.data() for key, part in self.members().items()}
        return list(found.values()) if self.is_list else found


def plain_value(text: str) -> Any:
    """What YAML text without quotes stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > _LONGEST_NUMBER:
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and not isinf(number := float(text)):
        return number
    return text


def json_tree(text: str, source: str) -> Part:
    """Raises `ReadError`."""
    with suppress(DuplicateKeyError):  # The reader refuses it too, and knows the line.
        parse_json(text, source)
    return _JsonReader(text, source).read()


def yaml_tree(text: str, source: str) -> Part:
    """Raises `ReadError`."""
    if len(text.encode("utf-8", "replace")) > MAX_YAML_BYTES:
        raise ReadError(
            f"{source} is larger than the limit for YAML, {MAX_YAML_BYTES // 2**20} MiB."
        )
    return _YamlReader(text, source).read()


class _Reader:
    """Builds the tree, from parts given in the order that they are written."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._open: list[Part] = []
        self._key: Part | None = None
        self._root: Part | None = None

    def _refuse(self, line: int, cause: str) -> NoReturn:
        raise ReadError(f"{self._source}, line {line}: {cause}", line=line, cause=cause) from None

    def _add(self, part: Part) -> None:
        if len(self._open) + max(part.height, part.children is not None) > MAX_DEPTH:
            self._refuse(part.line, _TOO_DEEP)
        part.lead, part.lead_line = part.start, part.line
        if not self._open:
            self._root = part
            return
        parent = self._open[-1]
        assert parent.children is not None
        if parent.is_list:
            parent.children[len(parent.children)] = part
        elif key := self._key:
            name = MERGE if (key.written, key.style) == ("<<", "") else key.written
            if name in parent.children:
                self._refuse(
                    key.line,
                    f"The key {brief(key.written)} is given more than once, first on line "
                    f"{parent.children[name].lead_line}. Keep one.",
                )
            part.lead, part.lead_line = key.start, key.line
            parent.children[name], self._key = part, None
        elif part.children is None:
            self._key = part
        else:
            self._refuse(part.line, f"A key must be text. {_QUOTE_IT}")


class _JsonReader(_Reader):
    """For text that is known to be JSON, at least as far as its first duplicate key."""

    def read(self) -> Part:
        line, counted = 1, 0
        for token in _JSON_TOKEN.finditer(self._text):
            word, (start, end) = token[0], token.span()
            line += self._text.count("\n", counted, start)
            counted = start
            if word in ("]", "}"):
                self._open.pop().end = end
            elif word in ("[", "{"):
                self._add(part := Part(start, end, line, "flow", {}, word == "["))
                self._open.append(part)
            else:
                value = json.loads(word)
                style, written = ('"', value) if isinstance(value, str) else ("", word)
                self._add(Part(start, end, line, style, scalar=value, written=written))
        assert self._root
        return self._root


class _YamlReader(_Reader):
    """Works from the parser's events, so that it stops at a limit before it has paid for more."""

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text, source)
        self._anchors: dict[str, Part] = {}
        self._repeated = 0

    def read(self) -> Part:
        for event in self._events():
            kind, line = type(event).__name__, event.start_mark.line + 1
            if kind in ("MappingEndEvent", "SequenceEndEvent"):
                self._close(self._open.pop(), event.end_mark.index)
            elif kind in ("AliasEvent", "ScalarEvent", "MappingStartEvent", "SequenceStartEvent"):
                if self._open or not self._root:
                    self._take(kind, event, line)
                elif getattr(event, "value", None) != "":
                    self._refuse(line, "A second document begins here, after ---. Keep one.")
        if not self._root or self._root.start == self._root.end:
            raise ReadError(f"{self._source} is empty, and should hold YAML.")
        return self._root

    def _take(self, kind: str, event: Any, line: int) -> None:
        part = Part(event.start_mark.index, event.end_mark.index, line, "")
        if self._key and part.start == part.end:  # A parser may put an empty value on a later line.
            colon = _TO_COLON.match(self._text, self._key.end)
            assert colon
            part.start, part.end, part.line = colon.end(), colon.end(), self._key.line
        if kind == "AliasEvent":
            self._add(self._alias(event.anchor, part))
            return
        if event.tag and not _TAGS.fullmatch(event.tag):
            self._refuse(line, f"The tag {brief(event.tag)} is not read. Put the text in quotes.")
        if event.anchor:
            self._anchors[event.anchor] = part
        if kind == "ScalarEvent":
            self._fill(part, event)
            self._add(part)
        else:
            part.children, part.is_list = {}, kind == "SequenceStartEvent"
            part.style = "flow" if event.flow_style else "block"
            self._add(part)
            self._open.append(part)

    def _fill(self, part: Part, event: Any) -> None:
        part.style, text = event.style or "", event.value
        if part.style in ("|", ">"):
            part.end = part.start + len(self._text[part.start : part.end].rstrip())
        is_text = event.tag.endswith(("str", "!")) if event.tag else bool(part.style)
        part.scalar, part.written = text if is_text else plain_value(text), text
        part.size += len(text)

    def _alias(self, name: str, place: Part) -> Part:
        if not (anchored := self._anchors.get(name)):
            self._refuse(
                place.line, f"No anchor {brief('&' + name)} comes before this. Put text in quotes."
            )
        if any(anchored is each for each in self._open):
            self._refuse(place.line, f"The alias {brief('*' + name)} is inside its own anchor.")
        self._repeated += anchored.size
        if self._repeated > MAX_REPEATED:
            self._refuse(
                place.line, f"Aliases repeat more than the limit of {MAX_REPEATED:,} characters."
            )
        return replace(anchored, start=place.start, end=place.end, line=place.line, is_alias=True)

    def _close(self, part: Part, end: int) -> None:
        assert part.children is not None
        children = list(part.children.values())
        part.size += sum(child.size for child in children)
        part.height = 1 + max((child.height for child in children), default=0)
        if merged := part.children.get(MERGE):
            for source in merged.members().values() if merged.is_list else [merged]:
                if source.children is None or source.is_list:
                    self._refuse(merged.line, "<< takes a mapping, or a list of mappings.")
        if part.style == "flow":
            part.end = end
            return
        after = part.start
        for child in children if part.is_list else ():
            before_dash = _TO_DASH.match(self._text, after)
            assert before_dash
            child.lead, after = before_dash.end(), child.end
        part.start, part.end = children[0].lead, line_end(self._text, children[-1].end)

    def _events(self) -> Iterator[Any]:
        if found := Reader.NON_PRINTABLE.search(self._text):
            line = self._text.count("\n", 0, found.start()) + 1
            self._refuse(line, f"YAML cannot hold the character U+{ord(found[0]):04X}. Remove it.")
        try:
            yield from yaml.parse(self._text, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            self._refuse(*self._fault(error))

    def _fault(self, error: yaml.MarkedYAMLError) -> tuple[int, str]:
        """The line and the cause of a syntax error, with the fix for the common ones."""
        mark = error.problem_mark
        assert mark
        lines = self._text.split("\n")
        line = min(mark.line + 1, len(lines))  # libyaml puts the end of the text on a new line.
        text = lines[line - 1]
        problem, began = str(error.problem), error.context_mark
        if "tab character" in problem or text.lstrip(" ").startswith("\t"):
            return line, "There is a tab here, and YAML takes only spaces. Replace it."
        for index in (line - 1, line - 2):  # The parser may only notice on the next line.
            if 0 <= index < len(lines) and _ODD_SPACE.match(lines[index]):
                return index + 1, "There is a non-breaking space here. Use a plain one."
        if text.startswith("```"):
            return line, "Remove the Markdown code fence around it."
        if began and "quoted scalar" in str(error.context) and "end of stream" in problem:
            return began.line + 1, "The quote that opens here is never closed."
        if "unknown escape" in problem:
            return line, "Within double quotes, a backslash must be doubled."
        if "nesting depth" in problem:  # libyaml reads ahead, and may meet its own limit first.
            return line, _TOO_DEEP
        if "invalid Unicode" in problem:
            return line, "This escape is no character. Write the character itself."
        hint = "Check the indentation, and that quotes and brackets are closed."
        if re.search(r"[:-] +\{[{%]|: .*: ", text):
            hint = _QUOTE_IT
        since = f" (in what begins on line {began.line + 1})" if began else ""
        return line, f"This is not valid YAML: {problem}{since}. {hint}"


def line_end(text: str, position: int) -> int:
    found = text.find("\n", position)
    return len(text) if found < 0 else found
