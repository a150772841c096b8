"""Changing a document's text to hold other data, touching only what differs.

A YAML library that dumps a whole file again keeps comments, but moves them when items are removed,
and lays out every line in its own way. Here the text of each unchanged value is copied as it is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harnest._loading.files import ReadError
from harnest._loading.syntax import MERGE, Part, yaml_tree
from harnest.document import _layout as layout
from harnest.document import _writing as writing
from harnest.document._layout import Comment, Entry, Piece
from harnest.document._matching import Matcher, Origins, fingerprint, keyed
from harnest.document._problems import Place
from harnest.document._source import Source, is_json
from harnest.document._unmatched import rehomed

_KEY = re.compile(rf"{layout.QUOTED}|.*?(?= *:(?:\s|$))|.*")
_ANCHOR = re.compile(r"(?<![^\s\[{,])&([\w-]+)")


@dataclass(frozen=True)
class _Change:
    """A value before and after, and its place in each."""

    old: Any
    new: Any
    was: Place = ()
    now: Place = ()

    def inner(self, was: Any, now: Any) -> "_Change":
        return _Change(self.old[was], self.new[now], (*self.was, was), (*self.now, now))


def versions(source: Source, data: Any, origins: Origins) -> Iterator[str]:
    """Texts that should hold `data`, the most faithful first. Read one back before trusting it."""
    top = ("spec",) if source.is_wrapped else ()
    origins = {(*top, *now): (*top, *was) for now, was in origins.items()}
    matcher = Matcher(source.data.get("nodes"), data.get("nodes"), origins)
    change = _Change(source.wrap(source.data), source.wrap(data))
    # An alias must be written out if its anchor has changed, or has moved below it.
    intact = frozenset(_intact_anchors(source.text, source.tree, change, matcher))
    for anchors in dict.fromkeys([frozenset(_ANCHOR.findall(source.text)), intact, frozenset()]):
        with suppress(ReadError):
            if edited := _Editor(source, matcher, anchors).edited(change):
                yield edited
    with suppress(ReadError):
        yield _Editor(source, matcher, anchors=()).rewritten(change)


def _intact_anchors(text: str, part: Part, change: _Change, matcher: Matcher) -> Iterator[str]:
    if fingerprint(change.old) == fingerprint(change.new):
        yield from _ANCHOR.findall(text, part.start, part.end)
    elif part.children and not part.is_alias and type(change.old) is type(change.new):
        for now, was in matcher.pairs(change.old, change.new, change.was, change.now).items():
            if inner := part.children.get(was):
                yield from _intact_anchors(text, inner, change.inner(was, now), matcher)


def fresh(data: Any, as_json: bool) -> str:
    return (writing.as_json(data, "  ") if as_json else writing.block(data)) + "\n"


class _Editor:
    """Makes one text, which keeps the aliases of `anchors`."""

    def __init__(self, source: Source, matcher: Matcher, anchors: Collection[str]) -> None:
        self._text, self._tree = source.text, source.tree
        self._is_json = is_json(source.path)
        self._matcher = matcher
        self._anchors = anchors
        indented = re.search(r"^[ \t]+", source.text, re.MULTILINE)
        self._indent = indented[0] if indented else None
        self._carried: dict[Place, list[str]] = defaultdict(list)
        """The comments of entries that were written anew, by their new place."""

    def edited(self, change: _Change) -> str | None:
        """The old text, changed where it must be."""
        self._carry_unmatched(change)
        if (value := self._value(self._tree, change, in_flow=False)) is None:
            return None
        start, end = layout.span(self._text, self._tree)
        return self._with_carried(self._text[:start] + value + self._text[end:])

    def rewritten(self, change: _Change) -> str:
        """A new text, with each comment above the entry that it belongs to."""
        self._carry_unmatched(change)
        pending = [change]
        for each in pending:
            own = (comment for comment in self._comments[each.was] if comment.place == each.was)
            self._carried[each.now] += (comment.text for comment in own)
            if keyed(each.old) and type(each.old) is type(each.new):
                pairs = self._matcher.pairs(each.old, each.new, each.was, each.now)
                pending += (each.inner(was, now) for now, was in pairs.items())
        return self._with_carried(fresh(change.new, self._is_json))

    @cached_property
    def _comments(self) -> dict[Place, list[Comment]]:
        """By place, the comments of an entry and of all that it holds."""
        found = defaultdict(list)
        for comment in layout.comments(self._text, self._tree, 0, len(self._text)):
            for depth in range(len(comment.place) + 1):
                found[comment.place[:depth]].append(comment)
        return found

    def _carry_unmatched(self, change: _Change) -> None:
        if not self._matcher.origins and "#" in self._text:  # An editor knows what was removed.
            self._carried.update(rehomed(change.old, change.new, self._matcher, self._comments))

    def _with_carried(self, text: str) -> str:
        if not any(self._carried.values()):
            return text
        return layout.with_comments(text, yaml_tree(text, "It"), self._carried)

    def _value(self, part: Part, change: _Change, in_flow: bool) -> str | None:
        """What to put in the span of `part`, or `None` if its whole entry must be written anew."""
        old, new = change.old, change.new
        if self._can_stay(part, old, new):
            return self._text[slice(*layout.span(self._text, part))]
        if layout.is_container(part) and new and type(new) is type(old):
            outgrows = not in_flow and self._outgrows_its_line(part, change)
            return None if outgrows else self._container(part, change)
        if in_flow and (self._is_json or isinstance(new, dict | list)):
            return self._in_flow(new, part.lead)
        if part.style in ("|", ">") and isinstance(new, str) and not part.is_alias:
            return writing.reworded(self._text[part.start : part.end], old, new)
        is_line = not isinstance(new, dict | list) and not (isinstance(new, str) and "\n" in new)
        if part.start < part.end and (in_flow or (is_line and part.style in ("", "'", '"'))):
            return writing.scalar(new, part.style if isinstance(new, str) else "", in_flow)
        return None

    def _can_stay(self, part: Part, old: Any, new: Any) -> bool:
        return old == new and fingerprint(old) == fingerprint(new) and self._has_anchors(part)

    def _has_anchors(self, part: Part) -> bool:
        """Whether each alias in it may stay."""
        if part.is_alias:
            return self._text[part.start + 1 : part.end] in self._anchors
        return all(map(self._has_anchors, (part.children or {}).values()))

    def _outgrows_its_line(self, part: Part, change: _Change) -> bool:
        """Whether a flat `{...}` gains what is nested, as an edge does that gets a router."""
        is_line = part.style == "flow" and "\n" not in self._text[part.start : part.end]
        return is_line and bool(change.was) and part.height == 1 and _height(change.new) > 2

    def _container(self, part: Part, change: _Change) -> str:
        entries = layout.entries(self._text, part)
        by_key = {entry.key: entry for entry in entries}
        pieces, used = [], set()
        for was, now in self._pairs(part, change):
            entry = by_key.get(was)
            if entry and was in used and _ANCHOR.search(self._text, entry.part.lead, entry.end):
                entry = None  # A copy would define the anchor again.
            used.add(was)
            if entry:
                pieces.append(self._kept(part, entry, change, now))
            else:
                self._carry(change.new[now], (*change.now, now))
                pieces.append(Piece(self._entry(part, now, change.new[now])))
        return layout.joined(self._text, part, entries, pieces)

    def _pairs(self, part: Part, change: _Change) -> list[tuple[Any, Any]]:
        """Each new entry's old key or `None`, and its key. Keys keep the order of the file."""
        old, new, own = change.old, change.new, part.children or {}
        found = self._matcher.pairs(old, new, change.was, change.now)
        if part.is_list:
            return [(found.get(index), index) for index in range(len(new))]
        merges = MERGE in own and self._has_anchors(own[MERGE])
        renamed = {was: now for now, was in found.items()} | ({MERGE: MERGE} if merges else {})
        kept = {renamed[was]: was for was in own if was in renamed}
        merged = {
            key
            for key in old.keys() - own.keys()
            if merges and key in new and fingerprint(old[key]) == fingerprint(new[key])
        }
        added = [(None, key) for key in new if key not in kept and key not in merged]
        return [(was, now) for now, was in kept.items()] + added

    def _kept(self, container: Part, entry: Entry, around: _Change, now: Any) -> Piece:
        text, part, in_flow = self._text, entry.part, container.style == "flow"
        start, end = layout.span(text, part)
        tail = text[end + len(entry.comma) : entry.end]
        if entry.key == MERGE:
            return Piece(text[part.lead : end], tail, entry)
        change = around.inner(entry.key, now)
        if (value := self._value(part, change, in_flow)) is None:
            written = self._entry(container, now, change.new)
            if in_flow:
                return Piece(written, tail, entry)
            return Piece(self._with_own_comments(written, part, change), "", entry)
        label = text[part.lead : start]
        if not container.is_list and now != entry.key:
            key = writing.scalar(now, label[:1] if label[:1] in "'\"" else "", in_flow)
            label = _KEY.sub(lambda _: key, label, count=1)
        return Piece(label + value, tail, entry)

    def _entry(self, container: Part, key: Any, value: Any) -> str:
        """A new entry, laid out as the container's first."""
        beside = next(iter((container.children or {}).values())).lead
        if container.style != "flow":
            margin = " " * layout.column(self._text, beside)
            return writing.entry(None if container.is_list else key, value, margin)
        text = self._in_flow(value, beside)
        return text if container.is_list else f"{self._in_flow(key, beside)}: {text}"

    def _in_flow(self, value: Any, beside: int) -> str:
        if not self._is_json:
            return writing.flow(value)
        margin = layout.indent_at(self._text, beside)
        starts_a_line = self._text[beside - len(margin) - 1 : beside] == f"\n{margin}"
        text = writing.as_json(value, self._indent if starts_a_line else None)
        return text.replace("\n", f"\n{margin}")

    def _carry(self, value: Any, now: Place, within: Place | None = None) -> None:
        """Notes the comments of the parts of a value that come from elsewhere than `within`."""
        was = self._matcher.origins.get(now)
        if was and was[: len(within or ())] != within:
            self._carried[now] += (comment.text for comment in self._comments[was])
        elif self._matcher.origins:
            for key, item in keyed(value).items():
                self._carry(item, (*now, key), within)

    def _with_own_comments(self, entry: str, old: Part, change: _Change) -> str:
        """With those of the entry that it replaces: one on its first line, and the rest above."""
        self._carry(change.new, change.now, within=change.was)
        found = [each for each in self._comments[change.was] if each.start > old.lead]
        own = [each for each in found if each.place == change.was]
        beside = [each for each in own if not layout.starts_line(self._text, each.start)][:1]
        # What an emptied container held is gone, but text may be a mapping that is half typed.
        kept = found if change.new else own
        self._carried[change.now] += (each.text for each in kept if each not in beside)
        first, newline, more = entry.partition("\n")
        return "  ".join([first, *(each.text for each in beside)]) + newline + more


def _height(value: Any) -> int:
    return max((1 + _height(item) for item in keyed(value).values()), default=0)
