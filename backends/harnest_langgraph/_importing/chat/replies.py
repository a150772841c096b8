"""What a task adds to the key `messages`, as what it says in the chat (M1, H4)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from harnest import ChatMessage, GraphContext
from harnest.backend import calls
from harnest_langgraph._importing.channels import Channels
from harnest_langgraph._importing.chat.history import MESSAGES, messages_in, noted
from harnest_langgraph._importing.internals import TRIGGER, overwrite_in
from harnest_langgraph._importing.program import Program
from harnest_langgraph._messages import from_langchain

_HOOKS = (".after_model", ".after_agent", "post_model_hook")
"""How the names end of a prebuilt agent's nodes that come after its model."""


class Speaker:
    """Says the replies and the tools' results of one graph of a program."""

    def __init__(self, program: Program) -> None:
        self._program, self.speaks = program, _speaks(program)
        self.name = program.node or program.graph.name
        nodes = program.graph.nodes
        self._hooks = {TRIGGER + name for name in nodes if name.endswith(_HOOKS)}
        self.is_reviewed = any(_may_rewrite(nodes[it[len(TRIGGER) :]].bound) for it in self._hooks)
        """If so, a reply is said once the hooks have had it, and its tokens are not streamed."""

    def replies(self, node: str, channels: Channels, own: GraphContext) -> list[Any]:
        """What the finished task yields for that, given its writes. `own` is its context."""
        if not self.speaks:
            return []
        new = [*(self._reviewed(channels) if self.is_reviewed else _added(channels))]
        if (inner := self._program.subgraphs.get(node)) and _speaks(inner):
            new = [each for each in new if each.id]  # It has said the others.
        if not (new := [each for each in map(from_langchain, new) if each.role != "user"]):
            return []
        if not (reporter := calls.Reporter(own)).speaks:
            return []
        chat = [*own.transcript]
        said = [*self._unsaid(new, chat, own.key)]
        heard = reporter.heard(text) if (text := _users_words(chat, channels)) else []
        return [*heard, *reporter.say(said), *noted(self._program, channels.context, said)]

    def _reviewed(self, channels: Channels) -> list[BaseMessage]:
        if any(channel in self._hooks for channel, _ in channels.writes):
            return []
        newest = reversed(messages_in(channels.read(MESSAGES, fresh=True)))
        return [*takewhile(lambda each: each.type in ("ai", "tool"), newest)][::-1]

    def _unsaid(
        self, new: Sequence[ChatMessage], chat: Sequence[ChatMessage], key: str
    ) -> Iterator[ChatMessage]:
        known = {each.id for each in chat}
        authors = {call.id: each.author for each in chat for call in each.calls}
        for index, message in enumerate(new):
            if message.id not in known:
                # The transcript pairs a result with its call by their author.
                author = authors.get(message.call_id) or message.author or self.name
                authors |= {call.id: author for call in message.calls}
                yield replace(message, author=author, id=message.id or f"{key}:{index}")


def _users_words(chat: Sequence[ChatMessage], channels: Channels) -> str:
    """As the graph has left them when it first speaks in a turn. They stand for the user's (M2)."""
    asked = next((each for each in reversed(chat) if each.role == "user"), None)
    if not asked or asked.rewritten != "":
        return ""
    held = reversed(messages_in(channels.read(MESSAGES, fresh=True)))
    return next((str(each.text) for each in held if each.id == asked.id), "")


def _speaks(program: Program) -> bool:
    """A subgraph's messages are its own affair, unless they become its parent's."""
    if MESSAGES not in program.keys:
        return False
    return not program.parent or (MESSAGES in program.outputs and _speaks(program.parent))


def _may_rewrite(hook: Any) -> bool:
    """Of LangChain's own middleware, only that which redacts the output changes a reply."""
    function = getattr(hook, "func", None) or getattr(hook, "afunc", None)
    is_langchains = str(getattr(function, "__module__", "")).startswith("langchain.agents.")
    owner = getattr(function, "__self__", None)
    is_decorated = str(getattr(function, "__module__", "")).endswith(".types")
    return is_decorated or not is_langchains or getattr(owner, "apply_to_output", False)


def _added(channels: Channels) -> Iterator[BaseMessage]:
    """Those that the task has written, and the state did not have."""
    writes = [value for channel, value in channels.writes if channel == MESSAGES]
    if not (writes or MESSAGES in channels.changed):
        return
    is_reduced = bool(channels.program.keys[MESSAGES].reducer)
    is_intact = is_reduced and MESSAGES not in channels.changed
    before = messages_in(channels.read(MESSAGES) if is_intact else channels.as_found(MESSAGES))
    written: list[BaseMessage] = []
    for write in writes:
        is_overwrite, value = overwrite_in(write)
        new = messages_in(value if is_overwrite else write)
        written += new if is_reduced and not is_overwrite else _without(new, before)
    if MESSAGES in channels.changed:  # A node that appends to the list often returns it too.
        texts = [(each.type, each.text) for each in written]
        appended = _without(messages_in(channels.read(MESSAGES)), before)
        written[:0] = [each for each in appended if (each.type, each.text) not in texts]
    ids = {each.id for each in before} - {None}
    for message in written:
        if message.id not in ids:
            yield message
        elif _is_revision(message, before[-1]):
            yield message.model_copy(update={"id": f"{channels.context.key}:revised"})


def _is_revision(message: BaseMessage, latest: BaseMessage) -> bool:
    """What has been said cannot be taken back, so a reply that a node rewrites is said again."""
    is_reply = message.type == "ai" and not getattr(message, "tool_calls", None)
    return is_reply and message.id == latest.id and message.text != latest.text


def _without(written: list[BaseMessage], before: list[BaseMessage]) -> list[BaseMessage]:
    """For a write of the whole list, whose messages may have no ids."""
    rest = [*written]
    for message in before:
        if message in rest:
            rest.remove(message)
    return rest
