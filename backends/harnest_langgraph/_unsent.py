"""The messages of a subgraph's thread that its parent has not been given.

A parent gets a run's messages only as it completes. Until then its chat lacks them, and each new
input puts that chat in the place of ours. So the key `harnest_unsent` has a copy.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, groupby
from typing import TypedDict

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.message import add_messages

from harnest_langgraph._internals import channels_of, parents_messages, write


class Unsent(TypedDict):
    after: list[str]
    """The ids of the parent's messages just before them, back to the nearest of the user's."""
    messages: list[BaseMessage]


def ids_in(groups: Sequence[Unsent]) -> set[str]:
    return {str(each.id) for group in groups for each in group["messages"]}


def grouped(chat: Sequence[BaseMessage], ids: Collection[str]) -> Iterator[Unsent]:
    """The messages with those ids, and their places."""
    after: list[str] = []
    for is_unsent, messages in groupby(chat, lambda each: each.id in ids):
        if is_unsent:
            yield Unsent(after=after, messages=[*messages])
            continue
        after = []
        for each in messages:
            after = [*(() if each.type == "human" else after), str(each.id)]


def restored(parents: Sequence[BaseMessage], groups: Sequence[Unsent]) -> list[BaseMessage]:
    """The parent's chat with them. Where it has deleted what they followed, they go too."""
    held = {str(each.id) for each in parents}
    behind: dict[str | None, list[BaseMessage]] = {}
    for group in groups:
        if (places := [id for id in group["after"] if id in held]) or not group["after"]:
            missing = [each for each in group["messages"] if each.id not in held]
            behind[places[-1] if places else None] = missing
    return [*behind.get(None, ()), *(m for e in parents for m in (e, *behind.get(e.id, ())))]


def make_room(chat: Sequence[BaseMessage], asides: Collection[str], config: RunnableConfig) -> None:
    """For the parent's node that was given `config`, and is about to return `chat`.

    `add_messages` would put each message that the parent lacks behind the user's later ones. So
    those are taken out first, and come back with `chat`. That gives the node's update another
    shape, so it is not done merely to put calls ahead of `asides`, which answer their approvals.
    """
    if getattr(channels_of(config).get("messages"), "operator", None) is not add_messages:
        return
    held = {each.id for each in parents_messages(config) or ()}
    later = [*dropwhile(lambda each: each.id in held, chat)]
    moved = [str(each.id) for each in later if each.id in held]
    after_a_reply = dropwhile(lambda each: each.id in held or not _is_reply(each), later)
    if any(id not in asides for id in moved) or any(each.id in held for each in after_a_reply):
        write(config, [("messages", [*map(RemoveMessage, moved)])])


def _is_reply(message: BaseMessage) -> bool:
    return message.type == "ai" and not getattr(message, "tool_calls", None)
