"""Taking over from a subgraph's previous call, which LangGraph has forgotten (M3, H6).

A subgraph's checkpoints are in a namespace of its parent's task. A new message to the parent, or an
edit of it, makes a new task, whose subgraph would start again and repeat what its tools have done.
So each call leaves a `Visit` in a namespace that lasts, and the next begins with a copy of that
call's last checkpoint. The parent's chat tells which visits are on this branch of its history.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from harnest_langgraph._chat import keys_of, value_key, with_marks_of
from harnest_langgraph._internals import (
    ancestors_in,
    checkpointer_in,
    count_interrupts,
    is_replaying,
    is_resuming,
    lasting_namespace,
    parents_messages,
)

_VISIT = "harnest_visit"
"""The key of a visit in a checkpoint's metadata, and a part of that checkpoint's namespace."""

_LATEST = 32
"""How many visits are searched. Any but the last are for time travel."""


@dataclass(frozen=True)
class Visit:
    """One call of the subgraph."""

    namespace: str
    ancestors: dict[str, str]
    """By namespace, the checkpoint at which each graph above it stood, the outermost first."""
    asked: str | None
    """The id of the user's latest message in the parent's chat."""
    value: str | None
    state: dict[str, str]
    """With `value`, the digests of what the parent gave."""

    def is_beside(self, other: "Visit") -> bool:
        """Whether both are from one step of some parent, as with several `Send`s to a node."""
        shared = [each for each in self.ancestors if each in other.ancestors][-1:]
        return any(self.ancestors[each] == other.ancestors[each] for each in shared)


@dataclass
class Handover:
    """What a call begins with."""

    input: dict[str, Any]
    taken: RunnableConfig | None = None
    """The place of the unfinished run that it has taken over."""
    is_copy: bool = False
    """Whether its checkpoint is a copy, which has not seen the input."""


async def take_over(
    given: dict[str, Any], config: RunnableConfig, namespace: str, name: str
) -> Handover:
    """For the call in `namespace`, with a `prepared` input, from the node that has `config`.

    `name` is the graph's, since a node may call a different one each time.
    """
    saver = checkpointer_in(config)
    if await saver.aget_tuple(_place(config, namespace)):
        return Handover(given)
    chat = _listed(parents_messages(config) or given.get("messages"))
    users = [each for each in chat if isinstance(each, HumanMessage) and each.id]
    noted, state = given["harnest_input"], _state_in(given)
    visit = Visit(
        namespace,
        ancestors_in(config),
        users[-1].id if users else None,
        value_key(noted["value"], is_whole=True) if "value" in noted else None,
        {key: value_key(state[key], f"state[{key!r}]", is_whole=True) for key in state},
    )
    index = _place(config, lasting_namespace(namespace, f"{_VISIT}_{name}"))
    found = [each async for each in saver.alist(index, limit=_LATEST)]
    visits = [Visit(**json.loads(each.metadata[_VISIT])) for each in found]
    handover = Handover(given)
    if last := _previous(visit, visits, users, config):
        handover = await _go_on(given, visit, last, users, config)
    metadata = {"source": "update", "step": -1, "parents": {}, _VISIT: json.dumps(vars(visit))}
    await saver.aput(index, empty_checkpoint(), metadata, {})
    return handover


def _previous(
    visit: Visit, visits: Sequence[Visit], users: Sequence[HumanMessage], config: RunnableConfig
) -> Visit | None:
    """The latest on this branch. Only time travel skips any, or a pause could be used twice."""
    ids = {each.id for each in users} or {None}
    for last in visits if is_replaying(config) else visits[:1]:
        if last.asked in ids:
            is_replay = last.asked == visit.asked and is_replaying(config)
            # Nothing tells which of several calls at once this one follows.
            is_one_of_many = sum(map(last.is_beside, (visit, *visits))) > 1
            return None if is_replay or is_one_of_many else last
    return None


async def _go_on(
    given: dict[str, Any],
    visit: Visit,
    last: Visit,
    users: Sequence[HumanMessage],
    config: RunnableConfig,
) -> Handover:
    place, noted = _place(config, last.namespace), given["harnest_input"]
    saved = await checkpointer_in(config).aget_tuple(place)
    held = saved.checkpoint["channel_values"] if saved else {}
    if not held.get("harnest_run"):
        if not noted.get("is_parents") or held.get("harnest_chat", "{}") == "{}":
            return Handover(given)
        await _copy(saved, config, visit, only="harnest_chat")  # The parent has all the rest.
        return Handover(given, is_copy=True)
    is_same_value = visit.value == last.value
    if visit.asked != last.asked:
        is_direct = users[-2].id == last.asked
        count = await _count_open(held["harnest_run"], last, config) if is_direct else 0
        noted = _as_next_turn(noted, is_same_value, users, count)
    elif is_same_value and is_resuming(config):  # An edit of the parent has replaced its task.
        noted = {"waits": True, "is_parents": noted.get("is_parents")}
    else:
        return Handover(given)
    if not noted.get("is_left"):
        # The parent has had none of the run's writes, so only what it has changed is an edit.
        state = _state_in(given)
        changed = {key: state[key] for key in state if visit.state[key] != last.state.get(key)}
        noted = noted | {"edit": (held.get("harnest_input") or {}).get("edit", {}) | changed}
    if messages := with_marks_of(held.get("messages", ()), _listed(given.get("messages"))):
        given = given | {"messages": messages}
    await _copy(saved, config, visit)
    return Handover(given | {"harnest_input": noted}, place, is_copy=True)


async def _count_open(record: str, last: Visit, config: RunnableConfig) -> int:
    """How many interrupts the user was shown, with the run's own. 0 if it is not paused."""
    if json.loads(record)["status"] != "paused":
        return 0
    namespace, id = next(iter(last.ancestors.items()))
    top = await checkpointer_in(config).aget_tuple(_place(config, namespace, checkpoint_id=id))
    return count_interrupts(top) if top else 0


def _as_next_turn(
    noted: dict[str, Any], is_same_value: bool, users: Sequence[HumanMessage], count: int
) -> dict[str, Any]:
    """`noted`, now that the user has replied to `count` interrupts.

    The run `waits` if the input is not that reply, or could answer any of them. It `is_left`, as
    if cancelled, if no pause awaits the reply or the parent has given it other work.
    """
    before, typed = users[-2:]
    has_message = noted.get("asked") in keys_of(typed)
    is_typed = has_message or (type(text := noted.get("value")) is str and text == typed.text)
    is_old = "value" in noted and is_same_value
    if not count or not (is_typed or is_old):
        return noted | {"is_left": True}
    if count > 1 or not is_typed:
        return noted | {"waits": True}
    # A value that a parent has made from the same words again is not one that it merely holds.
    return noted | (
        {"is_chat": True} if has_message and is_old and typed.text != before.text else {}
    )


def _state_in(given: Mapping[str, Any]) -> Mapping[str, Any]:
    state = given["harnest_input"].get("state")
    return state if isinstance(state, Mapping) else {}


async def _copy(
    saved: CheckpointTuple, config: RunnableConfig, visit: Visit, only: str | None = None
) -> None:
    checkpoint = saved.checkpoint
    if only:
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"][only] = saved.checkpoint["channel_values"][only]
        checkpoint["channel_versions"][only] = saved.checkpoint["channel_versions"][only]
    metadata = {"source": "fork", "step": saved.metadata["step"], "parents": visit.ancestors}
    place = _place(config, visit.namespace)
    await checkpointer_in(config).aput(place, checkpoint, metadata, checkpoint["channel_versions"])


def _place(config: RunnableConfig, namespace: str, **keys: str) -> RunnableConfig:
    thread = str(config["configurable"]["thread_id"])
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, **keys}}


def _listed(messages: Any) -> list[BaseMessage]:
    return messages if isinstance(messages, list) else []
