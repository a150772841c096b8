"""Storing only what is new (D6).

A large part of a record is stored apart, under the hash of its text, and `{"$stored": key}` stands
in its place; so a value that recurs is stored once. A long text, list or dict is first cut into
pieces, and stored as `{"$parts": [key, ...]}`, where a part may have parts in turn. Lists and dicts
are cut where their own content says, so adding, removing or changing an item leaves every other
piece as it was.
"""

import hashlib
import json
import operator
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from json.encoder import encode_basestring_ascii
from typing import Any
from zlib import crc32

from harnest._values import Tree

_LARGE = 1024
"""Anything shorter than this, as JSON, stays where it is."""

_LONGEST_PIECE = 4096
_MOST_PARTS = 32
_GROWING_LISTS = 32

_STORED, _PARTS, _ESCAPED = "$stored", "$parts", "$escaped"
_MARKS = frozenset([_STORED, _PARTS, _ESCAPED])

_ANY_MARK = re.compile("|".join(map(re.escape, _MARKS)))

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _key_of(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def _string(text: str) -> str:
    """Readable where it can be: only a lone surrogate, in a name or an error, forces escapes."""
    if not text.isascii():
        try:
            text.encode()
            return _compact(text)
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
        if self.size >= _LARGE // 2 and (
            self.size >= _LONGEST_PIECE or crc32(item.encode()) % (_LARGE // 2) < len(item)
        ):
            self.add_key(self.keep(self._piece()))
            self.items, self.size = [], 0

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
        return self.keep(json.dumps({_PARTS: keys}, separators=(",", ":")))


class Packer:
    """Turns one run's records into text. `known` holds the keys of values already stored."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = set(known)
        self._new: dict[str, str] = {}
        self._wary = 0
        """For how many records not to try the quick way: the more, the more its last miss cost."""
        # Trees never change, so a large one that was seen lately need not be walked again.
        self._recent: dict[int, tuple[Tree, str]] = {}
        self._earlier: dict[int, tuple[Tree, str]] = {}
        self._growing: dict[int, tuple[list[Tree], _Cutter]] = {}

    def fields(self, record: dict[str, Tree]) -> str:
        """The record as JSON text, without its braces."""
        self._wary -= 1
        if self._wary < 0:  # Most records have nothing to pack, and `json` writes them faster.
            text = _compact(record)
            if len(text) < _LARGE and text.isascii() and not _ANY_MARK.search(text):
                return text[1:-1]
            self._wary = len(text) // 32
        return ",".join([f'"{name}":{self._text(part)}' for name, part in record.items()])

    def take_values(self) -> dict[str, str]:
        """The values that the records since the last call need, and that are not stored yet."""
        new, self._new = self._new, {}
        self._earlier, self._recent = self._recent, {}
        return new

    def _keep(self, text: str) -> str:
        key = _key_of(text)
        if key not in self._known:
            self._known.add(key)
            self._new[key] = text
        return key

    def _text(self, tree: Tree) -> str:
        kind = type(tree)
        if kind is str:
            if len(tree) < _LARGE:
                return _string(tree)
        elif kind is int:
            return repr(tree)
        elif kind is not list and kind is not dict:
            return json.dumps(tree)
        if seen := self._recent.get(id(tree)) or self._earlier.get(id(tree)):
            self._recent[id(tree)] = seen
            return seen[1]

        if kind is str:
            cutter = _Cutter(self._keep, "")
            for start in range(0, len(tree), _LONGEST_PIECE):
                cutter.add_key(self._keep(_string(tree[start : start + _LONGEST_PIECE])))
            return self._refer(tree, cutter)
        if kind is dict and not _MARKS.isdisjoint(tree):
            return f'{{"{_ESCAPED}":{self._text([[key, tree[key]] for key in tree])}}}'
        cutter, done = self._cutter_for(tree)
        items = list(map(self._text, tree.values() if kind is dict else tree[done:]))
        if kind is dict:
            items = [f"{_string(key)}:{item}" for key, item in zip(tree, items, strict=True)]
        brackets = "{}" if kind is dict else "[]"
        if not cutter:
            if len(text := ",".join(items)) < _LARGE:
                return brackets[0] + text + brackets[1]
            cutter = _Cutter(self._keep, brackets)
        for item in items:
            cutter.add(item)
        if kind is list:
            self._growing[id(tree[0])] = (tree, cutter)
            if len(self._growing) > _GROWING_LISTS:
                del self._growing[next(iter(self._growing))]
        return self._refer(tree, cutter)

    def _cutter_for(self, tree: Tree) -> tuple[Any, int]:
        """For a list that has been appended to, the cutter that has had its first items."""
        if type(tree) is list and tree and (found := self._growing.get(id(tree[0]))):
            old, cutter = found
            if len(old) <= len(tree) and all(map(operator.is_, old, tree)):
                del self._growing[id(tree[0])]
                return cutter, len(old)
        return None, 0

    def _refer(self, tree: Tree, cutter: _Cutter) -> str:
        text = f'{{"{_STORED}":"{cutter.finish()}"}}'
        self._recent[id(tree)] = (tree, text)
        return text


class Unpacker:
    """Reads packed records back. Raises `ValueError` if a value is missing or has changed."""

    def __init__(self, fetch: Callable[[Collection[str]], dict[str, str]]) -> None:
        self._fetch = fetch
        self._wanted: set[str] = set()
        self._parsed: dict[str, Tree] = {}
        self._pieces: dict[str, Tree] = {}
        self._wholes: dict[str, Tree] = {}
        self.texts: dict[str, str] = {}
        """Every value fetched so far, by key."""

    def want(self, packed: Tree) -> None:
        """Note the values that `packed` refers to, so that many are fetched at a time."""
        pending = [packed]
        for part in pending:
            if type(part) is list:
                pending += part
            elif type(part) is dict:
                if _STORED in part:
                    self._wanted.add(part[_STORED])
                elif _PARTS in part:
                    self._wanted.update(part[_PARTS])
                else:
                    pending += part.values()

    def fetch(self) -> None:
        while keys := {key for key in self._wanted if key not in self.texts}:
            self._wanted = set()
            found = self._fetch(keys)
            for key in keys:
                if key not in found or _key_of(found[key]) != key:
                    raise ValueError(f"value {key} {'has changed' if key in found else 'is gone'}")
                self.texts[key] = found[key]
                self._parsed[key] = json.loads(found[key])
                if '"$' in found[key]:
                    self.want(self._parsed[key])

    def unpack(self, packed: Tree) -> Tree:
        """The tree that `packed` stands for. Its values must have been fetched."""
        if type(packed) is list:
            return list(map(self.unpack, packed))
        if type(packed) is not dict:
            return packed
        if _ESCAPED in packed:
            return dict(self.unpack(packed[_ESCAPED]))
        if _STORED not in packed:
            return dict(zip(packed, map(self.unpack, packed.values()), strict=True))

        if (key := packed[_STORED]) not in self._wholes:
            pieces, pending = [], [key]
            while pending:
                part = self._parsed[each := pending.pop()]
                if type(part) is dict and _PARTS in part:
                    pending += reversed(part[_PARTS])
                    continue
                if each not in self._pieces:
                    self._pieces[each] = self.unpack(part)
                pieces.append(self._pieces[each])
            # Only the latest are kept: each version of a growing list is a whole of its own.
            for old in list(islice(self._wholes, max(len(self._wholes) - _GROWING_LISTS, 0))):
                del self._wholes[old]
            self._wholes[key] = _joined(pieces)
        return self._wholes[key]


def _joined(pieces: list[Tree]) -> Tree:
    if type(pieces[0]) is str:
        return "".join(pieces)
    if type(pieces[0]) is list:
        return list(chain.from_iterable(pieces))
    return {key: item for piece in pieces for key, item in piece.items()}
