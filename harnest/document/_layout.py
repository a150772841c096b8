"""How the entries of a container lie in a text, and which comments belong to each.

An entry owns the comment lines directly above it, the comment at the end of its line, and the
comment lines under it that are indented further than it is. A comment that a blank line sets apart
belongs to the container.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from harnest._loading.syntax import Part, line_end
from harnest.document._problems import Place

QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_COMMENT = re.compile(rf"(?<![^\s\[{{,])(?:{QUOTED}|(#.*))")
_AFTER_IN_FLOW = re.compile(r"((?:\s*,)?)(?:[ \t]*#.*)?")


@dataclass(frozen=True)
class Entry:
    """A key with its value, or an item. `gap`, `head` and `indent` come before it."""

    key: Any
    part: Part
    gap: str
    """From the previous entry: a line break, blank lines, and the container's comments."""
    head: str
    """Its comment lines."""
    indent: str
    comma: str
    end: int


class Piece(NamedTuple):
    """An entry to write."""

    body: str
    tail: str = ""
    """The comments after it."""
    entry: Entry | None = None
    """The entry that it was, or is a copy of."""


class Comment(NamedTuple):
    place: Place
    start: int
    text: str


def column(text: str, position: int) -> int:
    return position - text.rfind("\n", 0, position) - 1


def indent_at(text: str, position: int) -> str:
    before = text[position - column(text, position) : position]
    return before.removesuffix(before.lstrip())


def starts_line(text: str, position: int) -> bool:
    return len(indent_at(text, position)) == column(text, position)


def is_container(part: Part) -> bool:
    """Whether it has entries that are written here, and not at an anchor."""
    return bool(part.children) and not part.is_alias


def span(text: str, part: Part) -> tuple[int, int]:
    """Where a value begins and ends, with the comments of its first and last entries."""
    if part.style != "block" or part.is_alias:
        return part.start, part.end
    return entries_start(text, part), _block_end(text, part.end, column(text, part.start))


def entries_start(text: str, part: Part) -> int:
    """After the line of the container's key or bracket, unless its first entry is on that line."""
    first = next(iter((part.children or {}).values())).lead
    if part.style == "block" and part.lead == first:  # The top: its first paragraph is the file's.
        return blank if (blank := text.rfind("\n\n", 0, first)) > 0 else first
    return min(first, line_end(text, part.lead if part.style == "block" else part.start))


def entries(text: str, container: Part) -> list[Entry]:
    found, start = [], entries_start(text, container)
    for key, part in (container.children or {}).items():
        *lines, indent = text[start : part.lead].split("\n")
        split = len(lines)
        while split > 1 and lines[split - 1].lstrip().startswith("#"):
            split -= 1
        gap, head = (
            "".join(f"{line}\n" for line in each) for each in (lines[:split], lines[split:])
        )
        if container.style == "flow":
            after = _AFTER_IN_FLOW.match(text, part.end, container.end)
            assert after
            comma, start = after[1], after.end()
        else:
            comma, start = "", _block_end(text, part.end, column(text, part.lead))
        found.append(Entry(key, part, gap, head, indent, comma, start))
    return found


def _block_end(text: str, position: int, column: int) -> int:
    found = re.compile(rf".*(?:\n(?: *+\n)*+ {{{column + 1},}}#.*)*+").match(text, position)
    assert found
    return found.end()


def joined(text: str, container: Part, old: Sequence[Entry], pieces: Sequence[Piece]) -> str:
    """The container's span with other entries. Its own comments and blank lines stay in place."""
    in_flow, first, last = container.style == "flow", old[0], old[-1]
    if in_flow:
        margin = indent_at(text, first.part.lead)
        usual = ("\n", margin) if last.gap else ("", " ")
    else:
        margin = " " * column(text, first.part.lead)
        usual = ("\n\n" if last.gap.startswith("\n\n") and container.is_list else "\n", margin)

    # The entries that remain fill the positions that they had, in their new order.
    unplaced = {piece.entry.key for piece in pieces if piece.entry}
    positions = iter([index for index, entry in enumerate(old, 1) if entry.key in unplaced])
    written, passed, tail = [], 0, ""
    for number, (body, next_tail, entry) in enumerate(pieces, 1):
        reached = max(passed, 1)
        if entry and entry.key in unplaced:
            unplaced.remove(entry.key)
            reached = next(positions)
        due, passed = old[passed:reached], reached
        slot = first if number == 1 else due[-1] if due else None
        gap, indent = (slot.gap, slot.indent) if slot else usual
        if loose := _loose(due):
            gap = "\n" * (len(gap) - len(gap.lstrip("\n"))) + loose
        before = gap + (entry.head if entry else "")
        if (before or tail) and not (slot.gap if slot else usual[0]):  # It was to share a line.
            before, indent = "\n" + before.removeprefix("\n"), margin
        if number == len(pieces):
            comma = last.comma
        else:
            comma = entry.comma if entry and entry is not last else "," * in_flow
        starts_inline = number == 1 and not in_flow and not first.gap
        written += [(before + indent).lstrip() if starts_inline else before + indent]
        written += [body, comma, tail := next_tail]
    if loose := _loose(old[passed:]):
        written += [tail := "\n\n" + loose.rstrip()]
    if not in_flow:
        return "".join(written)
    closing = text[last.end : container.end]
    if tail and not closing.startswith("\n"):
        closing = f"\n{margin}{closing.lstrip()}"
    return "".join([text[container.start : entries_start(text, container)], *written, closing])


def _loose(entries: Sequence[Entry]) -> str:
    return "".join(entry.gap.lstrip("\n") for entry in entries if "#" in entry.gap)


def comments(text: str, part: Part, start: int, end: int, place: Place = ()) -> Iterator[Comment]:
    """Those in `start:end`, which holds `part`, each with the place of its owner."""

    def between(start: int, end: int) -> Iterator[Comment]:
        matches = _COMMENT.finditer(text, start, end)
        return (Comment(place, each.start(), each[1]) for each in matches if each[1])

    if is_container(part):
        for entry in entries(text, part):
            head = entry.part.lead - len(entry.head + entry.indent)
            yield from between(start, head)
            yield from comments(text, entry.part, head, entry.end, (*place, entry.key))
            start = entry.end
    else:
        is_block = part.style in ("|", ">") and not part.is_alias
        yield from between(start, line_end(text, part.start) if is_block else part.start)
        start = max(part.end, line_end(text, part.start)) if is_block else part.end
    yield from between(start, end)


def with_comments(text: str, tree: Part, wanted: Mapping[Place, Sequence[str]]) -> str:
    """With comment lines above the line on which each place begins."""
    above: dict[int, str] = {}
    for place, lines in wanted.items():
        part = tree
        for key in place:
            part = (part.children or {}).get(key, part) if is_container(part) else part
        start, indent = part.lead - column(text, part.lead), indent_at(text, part.lead)
        above[start] = above.get(start, "") + "".join(
            f"{line and indent}{line}\n" for line in lines
        )
    for start in sorted(above, reverse=True):
        text = text[:start] + above[start] + text[start:]
    return text
