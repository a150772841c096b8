"""`update_state`, made to leave a run where it stands (H6).

LangGraph takes an update for a node's output, and so forgets which nodes were next. Each update is
therefore given a companion, which names them again and keeps what finished tasks had written.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import Command, StateSnapshot, StateUpdate

from harnest.errors import BackendError
from harnest_langgraph import _saved
from harnest_langgraph._calls import Layout
from harnest_langgraph._inputs import prepared
from harnest_langgraph._internals import INTERRUPTS, SENDS, checkpointer_in, with_checkpointer

Apply = Callable[[RunnableConfig, list[list[StateUpdate]]], Awaitable[RunnableConfig]]


async def edit(
    graph: Any, apply: Apply, config: RunnableConfig, updates: Sequence[StateUpdate]
) -> RunnableConfig:
    """Make one step of updates with `apply`, which is LangGraph's own method."""
    layout: Layout = graph.layout
    updates = [StateUpdate(*update) for update in updates]
    if len(updates) == 1 and updates[0].as_node in (START, "__input__"):  # As a new call's input.
        return await apply(config, [[updates[0]._replace(values=prepared(updates[0][0], False))]])
    reader = copy(graph)
    reader.stream_channels = [*_saved.KEYS, "value", SENDS]
    before = await reader.aget_state(config)
    companion = _companion(layout, before)
    checkpointer = checkpointer_in(config)
    if all(update.as_node is None or update.as_node in graph.nodes for update in updates):
        _refuse_new_value(updates, before)
        named = (update._replace(as_node=update.as_node or layout.commit) for update in updates)
        config = await apply(config, [[companion, *named]])
    else:  # It clears the next nodes or copies the checkpoint, and has to be alone.
        config = await apply(config, [updates])
        if (
            before.next
            and not (await reader.aget_state(with_checkpointer(config, checkpointer))).next
        ):
            config = await apply(with_checkpointer(config, checkpointer), [[companion]])
    await _keep_pauses(graph, before, with_checkpointer(config, checkpointer))
    return config


def _companion(layout: Layout, before: StateSnapshot) -> StateUpdate:
    saved, sends = _saved.read(layout.plan, before.values), before.values.get(SENDS, [])
    goto: list[Any] = []
    if len(before.next) == len(before.tasks) and START not in before.next:
        goto = [*sends] if sends else [*before.next]
    elif saved.record:
        goto = [layout.halt]  # It finds out what is left to run.
        results = (task.result or {} for task in before.tasks)
        saved.patches = [each["harnest_tasks"] for each in results if "harnest_tasks" in each]
    update = [
        *(saved.lost.update() if saved.lost != _saved.Lost() else {}).items(),
        ("harnest_lost", ""),
        ("harnest_run", saved.record and json.dumps(saved.record)),
        ("harnest_tasks", [*saved.patches]),
    ]
    command: Any = Command(update=update, goto=goto)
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
