"""Storing only what is new (D6).

A large part of a record is stored apart, under the hash of its text, and `{"$stored": key}` stands
in its place; so a value that recurs is stored once. A long text, list or dict is first cut into
pieces, and stored as `{"$parts": [key, ...]}`, where a part may have parts in turn. Lists and dicts
are cut at places set by their content, so adding, removing or changing an item leaves every other
piece as it was.
"""

import hashlib
import json
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from json.encoder import encode_basestring, encode_basestring_ascii
from math import isfinite
from typing import Self
from zlib import crc32

from harnest._core.appended import Appended, tree_of
from harnest._values import Tree
from harnest.errors import StoreError

LARGE = 1024
"""Anything shorter than this, as JSON, stays where it is."""

MAX_EXPANSION = 2**30
"""The characters of one text, or the items of a list or dict at every depth, that a value may have.

Values are shared by their hashes, so a few lines can stand for more than any machine holds.
"""

_LONGEST_PIECE = 4096
_MOST_PARTS = 32
_GROWING_LISTS = 32

STORED, PARTS, ESCAPED = "$stored", "$parts", "$escaped"
MARKS = frozenset([STORED, PARTS, ESCAPED])


def key_of(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def _reference(key: str) -> str:
    return f'{{"{STORED}":"{key}"}}'


def quoted(text: str) -> str:
    """Readable where it can be: only a lone surrogate, in a name or an error, forces escapes."""
    if not text.isascii():
        try:
            text.encode()
            return encode_basestring(text)
        except UnicodeEncodeError:
            pass
    return encode_basestring_ascii(text)


@dataclass(slots=True)
class _Cutter:
    """Cuts a run of items into pieces, and the pieces' keys into parts, level upon level."""

    keep: Callable[[str], str]
    brackets: str
    items: list[str] = field(default_factory=list)
    size: int = 0
    levels: list[list[str]] = field(default_factory=list)

    def add(self, item: str) -> None:
        self.items.append(item)
        self.size += len(item) + 1
        if self.size >= LARGE // 2 and (
            self.size >= _LONGEST_PIECE or crc32(item.encode()) % (LARGE // 2) < len(item)
        ):
            self.add_key(self.keep(self._piece()))
            self.items, self.size = [], 0

    def add_all(self, items: Iterable[str]) -> Self:
        for item in items:
            self.add(item)
        return self

    def add_key(self, key: str, level: int = 0) -> None:
        if level == len(self.levels):
            self.levels.append([])
        keys = self.levels[level]
        keys.append(key)
        if len(keys) >= _MOST_PARTS or (len(keys) > 1 and key[0] in "01"):
            self.levels[level] = []
            self.add_key(self._keep_parts(keys), level + 1)

    def finish(self) -> str:
        """The key of the whole. More items may be added afterwards."""
        last = [self.keep(self._piece())] if self.items else []
        return self._keep_parts([*chain.from_iterable(reversed(self.levels)), *last])

    def _piece(self) -> str:
        return self.brackets[0] + ",".join(self.items) + self.brackets[1]

    def _keep_parts(self, keys: list[str]) -> str:
        if len(keys) == 1:
            return keys[0]
        return self.keep(json.dumps({PARTS: keys}, separators=(",", ":")))


class Packer:
    """Turns one run's records into text. `known` holds the keys of values already stored, and
    `trees` some that are stored, by key."""

    def __init__(self, known: Iterable[str] = (), trees: Mapping[str, Tree] | None = None) -> None:
        self._stored = {id(tree): (tree, _reference(key)) for key, tree in (trees or {}).items()}
        self._texts = {tree: text for tree, text in self._stored.values() if type(tree) is str}
        self._known = set(known)
        self._new: dict[str, str] = {}
        # Trees never change, so a large one that was seen lately need not be walked again.
        self._recent: dict[int, tuple[Tree, str]] = {}
        self._earlier: dict[int, tuple[Tree, str]] = {}
        self._growing: dict[int, tuple[Appended, _Cutter]] = {}
        """By the id of its first item, a long list and the cutter that has had all of it."""

    def fields(self, record: dict[str, Tree]) -> str:
        """The record as JSON text, without its braces."""
        return ",".join([f'"{name}":{self.text(part)}' for name, part in record.items()])

    def take_values(self) -> dict[str, str]:
        """The values that the records since the last call need, and that are not stored yet."""
        new, self._new = self._new, {}
        self._earlier, self._recent = self._recent, {}
        return new

    def _keep(self, text: str) -> str:
        key = key_of(text)
        if key not in self._known:
            self._known.add(key)
            self._new[key] = text
        return key

    def text(self, tree: Tree) -> str:
        kind = type(tree)
        if kind is str:
            if len(tree) < LARGE:
                return encode_basestring_ascii(tree) if tree.isascii() else quoted(tree)
        elif kind is int or (kind is float and isfinite(tree)):
            return repr(tree)
        elif kind is not list and kind is not dict and kind is not Appended:
            return json.dumps(tree)
        if (
            seen := self._recent.get(id(tree))
            or self._earlier.get(id(tree))
            or self._stored.get(id(tree))
        ):
            self._recent[id(tree)] = seen
            return seen[1]

        if kind is str:
            if len(tree) > MAX_EXPANSION:  # It could never be read back.
                raise StoreError(
                    f"A text of {len(tree):,} characters cannot be stored: the limit is "
                    f"{MAX_EXPANSION:,}. Keep it in a file, and pass on the file's path."
                )
            if self._texts and tree in self._texts:
                return self._texts[tree]
            cutter = _Cutter(self._keep, "")
            for start in range(0, len(tree), _LONGEST_PIECE):
                cutter.add_key(self._keep(quoted(tree[start : start + _LONGEST_PIECE])))
            return self._refer(tree, cutter)
        if kind is not dict:
            return self._list_text(tree)
        if not MARKS.isdisjoint(tree):
            return f'{{"{ESCAPED}":{self.text([[key, tree[key]] for key in tree])}}}'
        items = [f"{quoted(key)}:{self.text(item)}" for key, item in tree.items()]
        if len(text := ",".join(items)) < LARGE:
            return "{" + text + "}"
        return self._refer(tree, _Cutter(self._keep, "{}").add_all(items))

    def _list_text(self, tree: list[Tree] | Appended) -> str:
        whole, length = (tree, len(tree)) if isinstance(tree, list) else (tree.items, tree.length)
        cutter, done = self._cutter_for(whole, length) if self._growing else (None, 0)
        items = list(map(self.text, whole[done:length]))
        if not cutter and len(text := ",".join(items)) < LARGE:
            return "[" + text + "]"
        cutter = (cutter or _Cutter(self._keep, "[]")).add_all(items)
        self._growing[id(whole[0])] = (Appended(whole, length), cutter)
        if len(self._growing) > _GROWING_LISTS:
            del self._growing[next(iter(self._growing))]
        return self._refer(tree, cutter)

    def _cutter_for(self, whole: list[Tree], length: int) -> tuple[_Cutter | None, int]:
        """For a list that has been appended to, the cutter that has had its first items."""
        if length and (found := self._growing.get(id(whole[0]))):
            old, cutter = found
            if old.length <= length and (
                old.items is whole or all(map(operator.is_, tree_of(old), whole))
            ):
                del self._growing[id(whole[0])]
                return cutter, old.length
        return None, 0

    def _refer(self, tree: Tree, cutter: _Cutter) -> str:
        text = _reference(cutter.finish())
        self._recent[id(tree)] = (tree, text)
        return text
