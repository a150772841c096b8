"""The state that a framework holds for a session: what is edited, changed and undone (T6, H6)."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from hashlib import blake2b
from typing import Any

from harnest._core.appended import State, tree_of
from harnest._core.formats import Data, filled
from harnest._core.scoped_keys import handle_id
from harnest._values import Tree


class HeldState:
    """The arguments are as for `Session`, which says what the fields of a record mean."""

    def __init__(
        self,
        state: Mapping[str, Tree],
        private: Collection[str],
        is_held: Callable[[str], bool],
        is_shared: Callable[[str], bool],
    ) -> None:
        self._private, self._is_held, self._is_shared = private, is_held, is_shared
        self.trees: dict[str, Any] = {key: state[key] for key in state if key not in private}
        """The state as the framework has it."""
        self.edits: dict[str, str] = {}
        """By key that the caller has edited: the digest of what it was set to."""
        self._digests: dict[str, str] = {}
        self._undo: dict[str, list[Tree]] = {}
        """By key that the run has changed: `[what it was]`, or `[]` if it was unset."""
        self._retired: Collection[str] = ()

    def read(self, record: Data, edited: Iterable[str] | None) -> None:
        held, digests, undo = self.trees, record.get("digests", {}), record.get("undo", {})
        known = (held.keys() if "progress" in record else undo.keys()) | digests.keys()
        changed = {
            key
            for key in filter(self._is_held, known if digests or record["format"] > 1 else ())
            if digests.get(key) != (self._digest(key) if key in held else None)
        }
        for key in changed if edited is None else edited:
            self.edits[key] = self._digest(key) if key in held else ""
        for key, old in undo.items():
            if key in changed or key in self.edits:
                continue
            if type(old) is not int:
                self._undo[key] = old
            elif type(held.get(key)) is list:  # Else there is nothing to shorten.
                self._undo[key] = [held[key][:old]]

    def write(self, has_progress: bool) -> Data:
        """The record's `digests` and `undo`."""
        held = self.lasting()
        undo = {key: _shortened(old, held.get(key)) for key, old in self._undo.items()}
        digests = {key: self._digest(key) for key in held if has_progress or key in undo}
        return filled(digests=digests, undo=undo)

    def write_kept(self, kept: Mapping[str, Tree]) -> dict[str, list[Tree]]:
        held = self.lasting()
        return {k: [] if k in held and kept[k] == tree_of(held[k]) else [kept[k]] for k in kept}

    def read_kept(self, written: Mapping[str, list[Tree]]) -> dict[str, Tree]:
        held = {key: self.trees[key] for key in written if key in self.trees}
        return held | {key: value[0] for key, value in written.items() if value}

    def lasting(self) -> dict[str, Any]:
        """The keys that the next call will find."""
        return {key: tree for key, tree in self.trees.items() if self._is_held(key)}

    def settled(self, kept: Mapping[str, Tree]) -> dict[str, Any]:
        """Without the writes of the runs that never completed, except those `kept` (M3)."""
        state = {key: tree for key, tree in self.trees.items() if key not in self._undo}
        state |= {key: old[0] for key, old in self._undo.items() if old}
        return state | {k: kept[k] for k in kept if self._is_held(k) and k not in self.edits}

    def let_stand(self) -> Collection[str]:
        """Undo none of the last run's writes, though it never completes. Gives their keys."""
        keys, self._undo = self._undo.keys(), {}
        return keys

    def retire(self, keys: Collection[str]) -> None:
        """Let these keys stay unset, even if the run that unsets them never completes."""
        self._retired = keys
        self._undo = {key: old for key, old in self._undo.items() if key not in keys}

    def overwrite(self, trees: Mapping[str, Tree]) -> None:
        """The framework has set these keys by itself, so they are never undone."""
        for key in trees.keys() - set(self._private):
            self.trees[key] = trees[key]
            self._digests.pop(key, None)
            self._undo.pop(key, None)

    def take_changes(self, state: State) -> tuple[dict[str, Tree], list[str]]:
        """Make it `state`, and give the trees to set and the keys to unset."""
        held, private = self.trees, self._private
        changed = [k for k in state if k not in private and held.get(k, held) is not state[k]]
        handles = {key for key in changed if handle_id(key, state[key])}  # The record has these.
        changed = [key for key in changed if key not in handles]
        unset = [key for key in held if key not in state or key in handles]
        for key in (*changed, *unset):
            if not self._is_shared(key) and key not in self._retired:
                self._undo.setdefault(key, [tree_of(held[key])] if key in held else [])
            self._digests.pop(key, None)
            held.pop(key, None)
        held.update({key: state[key] for key in changed})
        return {key: tree_of(state[key]) for key in changed}, unset

    def _digest(self, key: str) -> str:
        if key not in self._digests:
            self._digests[key] = _digest(tree_of(self.trees[key]))
        return self._digests[key]


def _digest(tree: Tree) -> str:
    """The same after a round trip through a store that orders keys in its own way."""
    return blake2b(json.dumps(tree, sort_keys=True).encode(), digest_size=6).hexdigest()


def _shortened(old: list[Tree], new: Any) -> list[Tree] | int:
    """For a list that has only been appended to, such as a log, its old length is enough."""
    if old and type(was := old[0]) is list and type(now := tree_of(new)) is list:
        is_same = all(one is other for one, other in zip(was, now, strict=False))
        return len(was) if is_same and len(was) <= len(now) else old
    return old
