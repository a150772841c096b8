"""`update_state`, made to leave a run where it stands (H6).

LangGraph takes an update for a node's output. It makes a new checkpoint, which has no next nodes
and none of the old one's progress. So between steps an update gets a companion that names those
nodes again, and in the middle of a step it is attached to the checkpoint that is there.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import Command, StateSnapshot, StateUpdate

from harnest.errors import BackendError
from harnest_langgraph import _saved
from harnest_langgraph._calls import Layout
from harnest_langgraph._channels import written_edit
from harnest_langgraph._inputs import prepared
from harnest_langgraph._internals import (
    INTERRUPTS,
    SENDS,
    add_callers_writes,
    checkpointer_in,
    with_checkpointer,
)

Apply = Callable[[RunnableConfig, list[list[StateUpdate]]], Awaitable[RunnableConfig]]


async def edit(
    graph: Any, apply: Apply, config: RunnableConfig, updates: Sequence[StateUpdate]
) -> RunnableConfig:
    """Make one step of updates with `apply`, which is LangGraph's own method."""
    layout: Layout = graph.layout
    updates = [StateUpdate(*update) for update in updates]
    if len(updates) == 1 and updates[0].as_node in (START, "__input__"):  # As a new call's input.
        return await apply(config, [[updates[0]._replace(values=prepared(updates[0][0], {}))]])
    reader = copy(graph)
    reader.stream_channels = [*_saved.KEYS, "value", SENDS]
    inherit = partial(with_checkpointer, checkpointer=checkpointer_in(config))
    before = await reader.aget_state(config, subgraphs=True)
    is_plain = all(update.as_node is None or update.as_node in graph.nodes for update in updates)
    if is_plain:
        _refuse_new_value(updates, before)
    if not config["configurable"].get("checkpoint_id") and _is_mid_step(layout, before):
        if is_plain and all(isinstance(update.values, Mapping) for update in updates):
            await add_callers_writes(inherit(before.config), _writes(updates))
            # With the checkpoint's id, `invoke(None, config)` would replay the step.
            keys = before.config["configurable"]
            return {"configurable": {key: keys[key] for key in keys if key != "checkpoint_id"}}
        before = await reader.aget_state(inherit(before.config))  # Without its tasks' writes.
    companion = _companion(layout, before)
    if is_plain:
        named = (update._replace(as_node=update.as_node or layout.commit) for update in updates)
        config = await apply(config, [[companion, *named]])
    else:  # It clears the next nodes or copies the checkpoint, and has to be alone.
        config = await apply(config, [updates])
        if before.next and not (await reader.aget_state(inherit(config))).next:
            config = await apply(inherit(config), [[companion]])
    await _keep_pauses(graph, before, inherit(config))
    return config


def _is_mid_step(layout: Layout, snapshot: StateSnapshot) -> bool:
    """Whether an authored node has finished, has interrupted, or has started its subgraph."""
    return len(snapshot.next) < len(snapshot.tasks) or any(
        task.name != layout.halt and (task.interrupts or getattr(task.state, "created_at", None))
        for task in snapshot.tasks
    )


def _writes(updates: Sequence[StateUpdate]) -> list[tuple[str, Any]]:
    given = (item for update in updates for item in (update.values or {}).items())
    return [
        (key, written_edit(value) if key == "state" else value)
        for key, value in given
        if key in ("state", "messages")
    ]


def _companion(layout: Layout, before: StateSnapshot) -> StateUpdate:
    saved = _saved.read(layout.plan, before.values)
    goto = before.values.get(SENDS) or [name for name in before.next if name != START]
    update = [
        *(saved.lost.update() if saved.lost.is_any else {}).items(),
        ("harnest_lost", ""),
        ("harnest_run", saved.record and json.dumps(saved.record)),
        ("harnest_tasks", [*saved.patches]),
    ]
    command: Any = Command(update=update, goto=goto or ([str(layout.halt)] if saved.record else []))
    return StateUpdate(command, layout.commit)


def _refuse_new_value(updates: Sequence[StateUpdate], before: StateSnapshot) -> None:
    shown = before.values.get("value")
    for values, *_ in updates if before.values.get("harnest_run") else ():
        if isinstance(values, Mapping) and values.get("value", shown) != shown:
            raise BackendError(
                "During a run, 'value' only shows a task's output, and no task would see a change "
                "to it. Edit 'state' instead."
            )


async def _keep_pauses(graph: Any, before: StateSnapshot, config: RunnableConfig) -> None:
    """Interrupts belong to a checkpoint's tasks, and the update has made a new checkpoint."""
    halt = graph.layout.halt
    if interrupts := [
        each for task in before.tasks if task.name == halt for each in task.interrupts
    ]:
        for task in (await graph.aget_state(config)).tasks:
            await checkpointer_in(config).aput_writes(config, [(INTERRUPTS, interrupts)], task.id)
