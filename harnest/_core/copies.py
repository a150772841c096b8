"""State as users' code reads it. Only what is read is decoded."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from harnest._core.appended import State, tree_of
from harnest._core.scoped_keys import Memory, handle_id
from harnest._model.structure import TOOL_CALL_KEY
from harnest._values import decode


class Copies(Mapping[str, Any]):
    """A read-only mapping that gives a fresh copy at each look-up (T1, V3)."""

    __slots__ = ("_memory", "_trees", "_view")

    def __init__(self, trees: State, view: object = None, memory: Memory | None = None) -> None:
        self._trees = trees
        self._view = view  # While the view lives, its scope leaves `trees` as they are.
        self._memory = memory or {}

    def __getitem__(self, key: str) -> Any:
        tree = tree_of(self._trees[key])
        if type(tree) is dict and (id := handle_id(key, tree)):
            if id not in self._memory:
                raise KeyError(key)
            tree = self._memory[id]
        return decode(tree)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __contains__(self, key: Any) -> bool:
        if type(tree := self._trees.get(key)) is dict and (id := handle_id(key, tree)):
            return id in self._memory
        return key in self._trees

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._trees)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, key: str, value: Any) -> None:
        raise TypeError(
            f"The context is read-only. To write state, return Event(state_delta={{{key!r}: ...}})."
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"The context's state and outputs are read by key: write [{name!r}].")

    def __repr__(self) -> str:
        return repr(dict(self))


class StateCopies(Copies):
    """It does not list the call that an agent keeps in the state while a graph runs as its tool."""

    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        return filter(TOOL_CALL_KEY.__ne__, super().__iter__())


def unstored_keys(state: Mapping[str, Any]) -> set[str]:
    """Those of a context's state that hold a handle to a `temp:` value, which is never stored."""
    trees = state._trees if isinstance(state, Copies) else {}
    return {key for key in trees if handle_id(key, trees[key])}
