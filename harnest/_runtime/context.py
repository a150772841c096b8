"""The context that a running task is given. It decodes only what the task reads."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn

from harnest._core.appended import State, tree_of
from harnest._core.task import Task, View
from harnest._core.turns import Transcript, count_seen, newest_seen
from harnest._model.calls import CallHooks
from harnest._model.context import GraphContext
from harnest._values import decode


class Copies(Mapping[str, Any]):
    """A read-only mapping that gives a fresh copy at each look-up (T1, V3)."""

    __slots__ = ("_trees", "_view")

    def __init__(self, trees: State, view: View) -> None:
        self._trees = trees
        self._view = view  # While the view lives, its scope leaves `trees` as they are.

    def __getitem__(self, key: str) -> Any:
        return decode(tree_of(self._trees[key]))

    def get(self, key: str, default: Any = None) -> Any:
        return decode(tree_of(self._trees[key])) if key in self._trees else default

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


class _Lazy:
    """A field that is worked out from the task when first read. `cached_property` takes a lock."""

    def __init__(self, read: Callable[[Task, Any], Any]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, context: Any, owner: type) -> Any:
        fields = context.__dict__
        value = fields[self._name] = self._read(fields["_task"], context)
        return value


class _TaskContext(GraphContext):
    state: Any = _Lazy(lambda task, _: Copies(task.view.state, task.view))
    input: Any = _Lazy(lambda task, _: decode(task.view.input))
    outputs: Any = _Lazy(lambda task, _: Copies(task.view.outputs, task.view))
    transcript: Any = _Lazy(
        lambda task, _: Transcript(partial(newest_seen, task.view), count_seen(task.view))
    )
    run_id: Any = _Lazy(lambda task, _: task.view.run_id)
    session_id: Any = _Lazy(lambda task, _: task.view.caller.session_id)
    user_id: Any = _Lazy(lambda task, _: task.view.caller.user_id)
    host: Any = _Lazy(lambda _, context: context._driver and context._driver.host)
    node: Any = _Lazy(lambda task, _: task.path)
    step: Any = _Lazy(lambda task, _: task.view.step)
    attempt: Any = _Lazy(lambda task, _: task.attempt)
    key: Any = _Lazy(lambda task, _: task.key)
    parent: Any = _Lazy(
        lambda task, own: task.view.parent and context_of(task.view.parent, own.deps, own._driver)
    )


def context_of(task: Task, deps: Any, driver: object) -> GraphContext:
    context = object.__new__(_TaskContext)
    fields = context.__dict__
    fields["_task"], fields["deps"], fields["_driver"] = task, deps, driver
    return context


def host_hooks(context: GraphContext) -> CallHooks | None:
    """Those of the host that runs the task which was given `context`."""
    return getattr(vars(context).get("_driver"), "calls", None)
