"""The context that a running task is given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from harnest._core.appended import State, tree_of
from harnest._model.context import GraphContext
from harnest._values import Tree, decode


class Copies(Mapping[str, Any]):
    """A read-only mapping that gives a fresh copy at each look-up (T1, V3)."""

    __slots__ = ("_trees", "_view")

    def __init__(self, trees: State, view: "StepView") -> None:
        self._trees = trees
        self._view = view  # While the view lives, its scope leaves `trees` as they are.

    def __getitem__(self, key: str) -> Any:
        return decode(tree_of(self._trees[key]))

    def __contains__(self, key: object) -> bool:
        return key in self._trees

    def __iter__(self) -> Iterator[str]:
        return iter(self._trees)

    def __len__(self) -> int:
        return len(self._trees)

    def __setitem__(self, key: str, value: Any) -> None:
        raise TypeError(
            f"The context is read-only. To write state, return Event(state_delta={{{key!r}: ...}})."
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"The context's state and outputs are read by key: write [{name!r}].")

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True, slots=True, weakref_slot=True)
class StepView:
    """A graph as one of its steps began."""

    step: int
    input: Tree
    state: State
    outputs: Mapping[str, Tree]


class _TaskContext(GraphContext):
    """Copies the input only if it is read, or each item of a `Map` would copy the whole list."""

    _view: StepView

    @cached_property
    def input(self) -> Any:
        return decode(self._view.input)


def task_context(view: StepView, **fields: Any) -> GraphContext:
    context = object.__new__(_TaskContext)
    vars(context).update(
        fields,
        _view=view,
        step=view.step,
        state=Copies(view.state, view),
        outputs=Copies(view.outputs, view),
    )
    return context
