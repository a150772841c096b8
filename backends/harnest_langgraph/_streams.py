"""Showing each message once in the stream modes "messages" and "custom" (H4, H8)."""

from collections.abc import Iterable
from contextvars import copy_context

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage
from langgraph.config import get_stream_writer
from langgraph.graph.message import push_message

from harnest import ChatMessage, Message
from harnest_langgraph._messages import last_chunk, name_of, to_langchain


class Stream:
    """That of a node of the top graph, as LangGraph hides what a subgraph streams by default.

    Args:
        sent: By id, whether a message that this call has streamed is whole.
    """

    def __init__(self, sent: dict[str, bool]) -> None:
        self._sent, self._context = sent, copy_context()

    def emit(self, message: Message, agent: str | None) -> None:
        """An agent's whole reply waits for `finish`, which has its calls and its usage."""
        self._context.run(lambda: get_stream_writer()(message))
        if message.partial:
            self._sent[message.id] = False
            name = name_of(agent or message.node)
            self._push(AIMessageChunk(message.text, id=message.id, name=name))
        elif not agent:
            self.finish(
                [ChatMessage("assistant", message.text, author=message.node, id=message.id)]
            )

    def finish(self, messages: Iterable[ChatMessage]) -> None:
        """Clients add up the chunks of an id, so one that had tokens gets only what they lacked."""
        for message in messages:
            if message.role == "user" or (is_whole := self._sent.get(message.id)):
                continue
            self._sent[message.id], whole = True, to_langchain(message)
            if is_whole is None:
                self._push(whole)
            elif isinstance(whole, AIMessage) and (message.calls or message.usage):
                self._push(last_chunk(whole))

    def withdraw(self, id: str) -> None:
        if self._sent.pop(id, None) is not None:
            self._push(RemoveMessage(id))

    def _push(self, message: BaseMessage) -> None:
        self._context.run(push_message, message, state_key=None)
