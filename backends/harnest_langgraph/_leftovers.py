"""What a run that was stopped in the middle of a step has left, for the next one to keep (M3).

A new input makes LangGraph drop that step. Its finished tasks are then only among the pending
writes of the checkpoint before the input's, and in the checkpoints of its subgraphs.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from harnest_langgraph._internals import (
    checkpointer_in,
    in_namespace,
    with_checkpointer,
)

_COMMITTED = ("harnest_run", "harnest_lost", "harnest_chat", "harnest_unsent")


@dataclass
class Leftovers:
    keys: dict[str, Any] = field(default_factory=dict)
    messages: list[Any] = field(default_factory=list)
    """With `keys`, the writes of a node that had committed its step."""
    patches: list[str] = field(default_factory=list)


async def find(
    graph: Any, config: RunnableConfig, place: RunnableConfig, began: str, asked: str | None
) -> Leftovers:
    """For the `_enter` node that was given `config`.

    Args:
        place: The thread and namespace of the run.
        began: An id that sorts before those of this call's checkpoints.
        asked: The id of the checkpoint that the caller has named, if any.
    """
    saver = checkpointer_in(config)
    before: RunnableConfig = {"configurable": {"checkpoint_id": began}}
    latest = [each async for each in saver.alist(place, before=before, limit=1)]
    saved = latest[0] if latest else None
    if saved and asked and saved.checkpoint["id"] != asked:
        return Leftovers()  # The caller has gone back in time, and those tasks come after.
    while saved and _is_refused_input(saved):
        saved = saved.parent_config and await saver.aget_tuple(saved.parent_config)
    if not saved:
        return Leftovers()
    if written := _commit_in(saved):
        keys = {key: written[key] for key in _COMMITTED if key in written}
        return Leftovers(keys, written.get("messages", []))
    inner = [patch async for patch in _inner_patches(graph, saved, saver)]
    return Leftovers(patches=[*task_patches(saved), *inner])


def task_patches(saved: CheckpointTuple) -> list[str]:
    """Those of the finished tasks of a wide step, or the finished items of a `Map`."""
    pending = [value for _, key, value in saved.pending_writes or () if key == "harnest_tasks"]
    return [*saved.checkpoint["channel_values"].get("harnest_tasks", ()), *pending]


def _commit_in(saved: CheckpointTuple) -> dict[str, Any]:
    """The pending writes of a node that has committed a step, if there is one."""
    written = {key: value for _, key, value in saved.pending_writes or ()}
    return written if written.keys() >= {"harnest_run", "harnest_lost"} else {}


def _is_refused_input(saved: CheckpointTuple) -> bool:
    is_waiting = saved.checkpoint["channel_values"].get("harnest_input") and not _commit_in(saved)
    return saved.metadata.get("source") == "input" or bool(is_waiting)


async def _inner_patches(graph: Any, saved: CheckpointTuple, saver: Any) -> AsyncIterator[str]:
    """Those in the subgraphs of the checkpoint's tasks, at every depth, the outer ones first."""
    for task in (await graph.aget_state(with_checkpointer(saved.config, saver))).tasks:
        for subgraph in filter(_is_nested, graph.nodes[task.name].subgraphs):
            for batch in count():
                if not (inner := await saver.aget_tuple(in_namespace(task.state, batch, False))):
                    break
                runs = [inner.checkpoint["channel_values"].get("harnest_run")]
                runs += [value for _, key, value in inner.pending_writes if key == "harnest_run"]
                for patch in (*filter(None, runs), *task_patches(inner)):
                    yield patch
                async for patch in _inner_patches(subgraph, inner, saver):
                    yield patch


def _is_nested(subgraph: Any) -> bool:
    """Whether it runs a nested graph or a `Map`, and is not one of LangGraph's own nodes."""
    channels = getattr(subgraph, "channels", ())
    return "harnest_tasks" in channels and "harnest_input" not in channels
