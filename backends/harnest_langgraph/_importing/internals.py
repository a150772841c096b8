"""What importing uses of LangGraph beyond its public API."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import count
from typing import Any, NoReturn, TypeAlias, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, merge_configs, recast_checkpoint_ns
from langgraph._internal._constants import (
    CONFIG_KEY_CALL,
    CONFIG_KEY_CHECKPOINT_NS,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_NODE_ERROR,
    CONFIG_KEY_READ,
    CONFIG_KEY_READ_STATE,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    CONFIG_KEY_TASK_ID,
    NS_END,
    NS_SEP,
    OVERWRITE,
    ROOT,
    TASKS,
)
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph._internal._typing import MISSING
from langgraph.channels.binop import _get_overwrite
from langgraph.func import _TaskFunction
from langgraph.graph._branch import BranchSpec
from langgraph.pregel._messages import ensure_message_ids
from langgraph.pregel._read import PregelNode
from langgraph.pregel._retry import _should_retry_on
from langgraph.pregel._utils import get_function_nonlocals
from langgraph.pregel.main import _coerce_context
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt, _interrupt_id

from harnest import UnsupportedError

__all__ = [
    "DEFAULT_RECURSION_LIMIT",
    "MISSING",
    "ROOT",
    "PregelNode",
    "ensure_message_ids",
    "merge_configs",
]

Write: TypeAlias = tuple[str, Any]
"""A channel, and a value for it."""

SENDS = TASKS
TRIGGER = "branch:to:"
"""With a node's name, the channel that is written to have that node run."""
NODE_ERROR = CONFIG_KEY_NODE_ERROR
_OF_A_TASK = frozenset(
    ["checkpoint_id", "checkpoint_ns", "checkpoint_map", "langgraph_path", "langgraph_triggers"]
)
CALLS_A_TASK = "It calls a @task. Make that a node, or a plain function."

coerce_context: Callable[[Any, Any], Any] = _coerce_context
should_retry: Callable[[Any, Exception], bool] = _should_retry_on
overwrite_in: Callable[[Any], tuple[bool, Any]] = _get_overwrite


def as_data(write: Any) -> Any:
    """`write`, with an `Overwrite` in the form that LangGraph also reads from JSON."""
    is_overwrite, value = overwrite_in(write)
    return {OVERWRITE: value} if is_overwrite else write


def updates_of(command: Command[Any]) -> Sequence[Write]:
    return command._update_as_tuples()


def namespace(parent: str, node: str, task_id: str) -> str:
    return f"{parent}{NS_SEP if parent else ''}{node}{NS_END}{task_id}"


def callers_part(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A host's `configurable` or `metadata`, without what belongs to the host's own task."""
    return {
        key: keys[key] for key in keys if not str(key).startswith("__") and key not in _OF_A_TASK
    }


def is_addressed_to(command: Command[Any], config: RunnableConfig) -> bool:
    """Whether a graph that a node has called meant the command for that node's graph."""
    own = config["configurable"][CONFIG_KEY_CHECKPOINT_NS]
    return command.graph in (own, recast_checkpoint_ns(own))


def is_own_interrupt(asked: Interrupt[Any], config: RunnableConfig, answered: int) -> bool:
    """Whether the node that has `config` asks this itself, and not a graph that it has called."""
    return asked.id == _interrupt_id(config["configurable"][CONFIG_KEY_CHECKPOINT_NS], answered)


def outlasts_its_call(config: RunnableConfig) -> bool:
    """Whether these are the checkpoints of a subgraph that has `checkpointer=True`."""
    place = config["configurable"].get(CONFIG_KEY_CHECKPOINT_NS, "")
    return bool(place) and NS_END not in place


def checkpoint_keys(saver: Any, answers: dict[str, Any] | None) -> dict[str, Any]:
    """For the graphs that a node calls. With `answers`, by interrupt id, they resume."""
    if answers is None:
        return {CONFIG_KEY_CHECKPOINTER: saver}
    return {
        CONFIG_KEY_CHECKPOINTER: saver,
        CONFIG_KEY_RESUMING: True,
        CONFIG_KEY_RESUME_MAP: answers,
    }


def calls_a_task(runnable: Any) -> bool:
    """Whether a node's function names a `@task`."""
    function = getattr(runnable, "func", None) or getattr(runnable, "afunc", None)
    names = get_function_nonlocals(function) if function else ()
    return any(isinstance(each, _TaskFunction) for each in names)


def _refuse_task(*args: Any, **options: Any) -> NoReturn:
    raise UnsupportedError(f"An imported node cannot be run. {CALLS_A_TASK}")


def writers_of(node: PregelNode) -> list[Runnable[Any, Any]]:
    """What takes a node's result: its update, its edges and its branches.

    No LangGraph run is around a branch here, so it would be traced as a program of its own.
    """
    writers = []
    for writer in node.flat_writers:
        branch = getattr(getattr(writer, "func", None), "__self__", None)
        if isinstance(branch, BranchSpec) and type(branch.path) is RunnableCallable:
            path = copy(branch.path)
            path.trace = False
            writer = branch._replace(path=path).run(**cast(Any, writer).kwargs)
        writers.append(writer)
    return writers


def scratchpad(step: int, steps_left: int, answers: list[Any]) -> PregelScratchpad:
    """What `interrupt` and managed values read."""
    return PregelScratchpad(
        step=step,
        stop=step + steps_left,
        call_counter=count().__next__,
        interrupt_counter=count().__next__,
        subgraph_counter=count().__next__,
        resume=answers,
        get_null_resume=lambda consume: None,
    )


def task_keys(
    task_id: str,
    namespace: str,
    pad: PregelScratchpad,
    runtime: Runtime[Any],
    write: Callable[[Sequence[Write]], None],
    read: Callable[[Any, bool], Any],
    read_input: Callable[[], Any],
) -> dict[str, Any]:
    """What LangGraph puts in the `configurable` of a task."""
    return {
        CONFIG_KEY_TASK_ID: task_id,
        CONFIG_KEY_CHECKPOINT_NS: namespace,
        CONFIG_KEY_SCRATCHPAD: pad,
        CONFIG_KEY_RUNTIME: runtime,
        CONFIG_KEY_SEND: write,
        CONFIG_KEY_READ: read,
        CONFIG_KEY_READ_STATE: read_input,
        CONFIG_KEY_CALL: _refuse_task,
    }


@contextmanager
def as_current(config: RunnableConfig) -> Iterator[None]:
    """Within this, `get_config`, `interrupt` and any runnable find `config`."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
