"""Reading back what `packing` has stored apart."""

import json
from collections.abc import Callable, Collection
from itertools import chain, islice

from harnest._storage.packing import ESCAPED, LARGE, MARKS, MAX_EXPANSION, PARTS, STORED, key_of
from harnest._values import Tree

_WHOLES_KEPT = 32


class Unpacker:
    """Reads packed records back. Raises `ValueError` if a value is missing or has changed."""

    def __init__(self, fetch: Callable[[Collection[str]], dict[str, str]]) -> None:
        self._fetch = fetch
        self._wanted: set[str] = set()
        self._parsed: dict[str, Tree] = {}
        self._pieces: dict[str, Tree] = {}
        self._wholes: dict[str, Tree] = {}
        self._sizes: dict[str, tuple[int, int]] = {}
        self.texts: dict[str, str] = {}
        """Every value fetched so far, by key."""
        self.cache: dict[str, Tree] = {}
        """Values that have been read before, by key. They are not fetched."""
        self.met: dict[str, Tree] | None = None
        """If set, this gathers every value that `unpack` meets."""

    def want(self, packed: Tree) -> None:
        """Note the values that `packed` refers to, so that many are fetched at a time."""
        self._wanted.update(_survey(packed)[0])

    def fetch(self) -> None:
        count = len(self.texts)
        try:
            self._fetch_wanted()
        except ValueError:  # What has come may refer to values that have not, so it is given up.
            self._wanted, self.texts = set(), dict(islice(self.texts.items(), count))
            raise

    def _fetch_wanted(self) -> None:
        while keys := {
            key for key in self._wanted if key not in self.texts and key not in self.cache
        }:
            self._wanted = set()
            found = self._fetch(keys)
            for key in keys:
                if key not in found or key_of(found[key]) != key:
                    raise ValueError(f"value {key} {'has changed' if key in found else 'is gone'}")
                self._parsed[key] = json.loads(found[key])
                self.texts[key] = found[key]
                if '"$' in found[key]:
                    self.want(self._parsed[key])
                elif type(self._parsed[key]) in (str, list, dict):  # It has nothing to unpack.
                    self._pieces[key] = self._parsed[key]

    def unpack(self, packed: Tree) -> Tree:
        """The tree that `packed` stands for. Its values must have been fetched."""
        if type(packed) is list:
            return list(map(self.unpack, packed))
        if type(packed) is not dict:
            return packed
        if ESCAPED in packed:
            escaped = dict(self.unpack(packed[ESCAPED]))
            if not all(type(key) is str for key in escaped):
                raise ValueError("a dict has a key that is not text")
            return escaped
        if STORED not in packed:
            return dict(zip(packed, map(self.unpack, packed.values()), strict=True))

        key = packed[STORED]
        whole = self.cache[key] if key in self.cache else self._whole(key)
        if self.met is not None:
            whole = self.met.setdefault(key, whole)
        return whole

    def _whole(self, key: str) -> Tree:
        if key not in self._wholes:
            self._measure(key)
            pieces, pending = [], [key]
            while pending:
                if (each := pending.pop()) in self.cache:
                    pieces.append(self.cache[each])
                    continue
                part = self._parsed[each]
                if type(part) is dict and PARTS in part:
                    pending += reversed(part[PARTS])
                    continue
                if each not in self._pieces:
                    self._pieces[each] = self.unpack(part)
                pieces.append(self._pieces[each])
            # Only the latest are kept: each version of a growing list is a whole of its own.
            for old in list(islice(self._wholes, max(len(self._wholes) - _WHOLES_KEPT, 0))):
                del self._wholes[old]
            self._wholes[key] = _joined(pieces)
        return self._wholes[key]

    def _measure(self, key: str) -> tuple[int, int]:
        """What it costs to join a value's pieces, and how many items it then has.

        Text inside a list or dict counts as one item, since copies of a value share their text.
        """
        if key in self.cache:
            return max(len(self.cache[key]), LARGE // 4), 1
        if key not in self._sizes:
            part = self._parsed[key]
            if type(part) is dict and PARTS in part:
                sizes = list(map(self._measure, part[PARTS]))
                cost, items = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
            elif type(part) is dict and STORED in part:
                raise ValueError(f"value {key} is only a reference to another")
            elif type(part) is str:
                cost, items = len(part), 0
            elif key in self._pieces:  # Near enough, and much quicker than a walk.
                cost, items = len(part), sum(map(self.texts[key].count, ",[{"))
            else:
                keys, items = _survey(part)
                cost, items = len(part), items + sum(size[1] for size in map(self._measure, keys))
            if max(cost, items) > MAX_EXPANSION:
                raise ValueError(f"value {key} would pass {MAX_EXPANSION:,} characters or items")
            self._sizes[key] = max(cost, LARGE // 4), items  # Even an empty piece takes time.
        return self._sizes[key]


def _survey(packed: Tree) -> tuple[list[str], int]:
    """The keys that `packed` refers to, and how many items it has of its own."""
    keys, pending = [], [packed]
    for part in pending:
        if type(part) is list:
            pending += part
        elif type(part) is dict:
            if len(part) > 1 and not MARKS.isdisjoint(part):
                raise ValueError("a reference to a value has other fields")
            if STORED in part:
                keys.append(part[STORED])
            elif PARTS in part:
                keys += part[PARTS]
            else:
                pending += part.values()
    if not all(type(key) is str and key.isascii() and key.isalnum() for key in keys):
        raise ValueError("it refers to a value by something that is no key")
    return keys, len(pending) - 1


def _joined(pieces: list[Tree]) -> Tree:
    kinds = set(map(type, pieces))
    if kinds == {str}:
        return "".join(pieces)
    if kinds == {list}:
        return list(chain.from_iterable(pieces))
    if kinds == {dict}:
        return {key: item for piece in pieces for key, item in piece.items()}
    raise ValueError("the pieces of a value do not fit together")
