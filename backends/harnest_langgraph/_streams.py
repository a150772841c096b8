"""Showing each message once in the stream modes "messages" and "custom" (H4, H8)."""

from collections.abc import Collection, Iterable, Iterator
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph.message import push_message

from harnest import ChatMessage, Message
from harnest.backend import ChatUpdate
from harnest_langgraph._internals import MessagesMode, events_of
from harnest_langgraph._messages import last_chunks, name_of, to_langchain


@dataclass
class Streamed:
    """What one call has shown in the mode "messages"."""

    ids: dict[str, bool] = field(default_factory=dict)
    """For each message, whether it is whole."""
    earlier: Collection[str | None] = ()
    """The ids of the messages that were there before the call."""
    by_models: set[str] = field(default_factory=set)
    """The replies of LangChain models that nodes have called, which LangGraph itself shows."""


class _ModelReplies(BaseCallbackHandler):
    run_inline = True

    def __init__(self, mode: MessagesMode, texts: set[str]) -> None:
        self._mode, self._texts, self._runs = mode, texts, set[UUID]()

    def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if self._mode.shows(run_id):
            self._runs.add(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._runs:
            self._texts.update(each.text for batch in response.generations for each in batch)


class Stream:
    """That of a node of the top graph, as LangGraph hides what a subgraph streams by default."""

    def __init__(self, streamed: Streamed, config: RunnableConfig) -> None:
        self._streamed, self._sent, self._config = streamed, streamed.ids, config
        self._context, self._mode = copy_context(), MessagesMode(config)
        self._write = get_stream_writer()
        self._expected: set[str] = set()

    def watch_models(self) -> None:
        """So that a run's output is not streamed again, where it is such a model's reply."""
        if self._mode and isinstance(manager := self._config["callbacks"], BaseCallbackManager):
            manager.add_handler(_ModelReplies(self._mode, self._streamed.by_models))

    def write(self, data: Any) -> None:
        """To the mode "custom", from any thread."""
        self._context.copy().run(self._write, data)

    def expect(self, ids: Iterable[str]) -> None:
        """These are an imported node's. They wait for `finish`, unless LangGraph has shown them."""
        self._expected.update(ids)
        self._sent.update(dict.fromkeys(filter(self._mode.has_shown, self._expected), True))

    def emit(self, message: Message, agent: str | None) -> None:
        """An agent's whole reply waits for `finish`, which has its calls and its usage."""
        if message.id in self._expected:
            return
        self.write(message)
        if self._mode and message.partial:
            skipped = 2 if message.id in self._sent else 0
            self._sent[message.id], name = False, name_of(agent or message.node)
            self._push(AIMessageChunk(content=message.text, id=message.id, name=name))
            self._mode.send_events(message.id, islice(_token_events(message), skipped, None))
        elif self._mode and not agent:
            said = ChatMessage("assistant", message.text, author=message.node, id=message.id)
            self.finish([said])

    def commit(self, update: ChatUpdate, written: Iterable[BaseMessage]) -> None:
        """Show what the chat has gained, and withdraw what it never will."""
        if not self._mode:
            return
        for id in self._sent.keys() - update.ids - update.held_back:
            self.withdraw(id)
        shown = self._streamed.by_models - {""}
        self.finish(each for each in update.new.values() if each.text not in shown)
        self._mode.skip([str(each.id) for each in written])

    def finish(self, messages: Iterable[ChatMessage]) -> None:
        """Clients add up the chunks of an id, so one that had tokens gets only what they lacked."""
        for message in messages if self._mode else ():
            is_whole, is_old = self._sent.get(message.id), message.id in self._streamed.earlier
            if is_whole or is_old or message.role == "user" or not message.id:
                continue
            self._sent[message.id], whole = True, to_langchain(message)
            if is_whole is None:
                self._push(whole)
            elif isinstance(whole, AIMessage):
                for chunk in last_chunks(whole) if message.calls or message.usage else ():
                    self._push(chunk)
                self._mode.send_events(message.id, _closing_events(whole))

    def withdraw(self, id: str) -> None:
        """Version 3 has no way to. Its error would end the reader's loop, so the message ends."""
        if (is_whole := self._sent.pop(id, None)) is not None:
            self._push(RemoveMessage(id))
            self._mode.send_events(id, [] if is_whole else [{"event": "message-finish"}])

    def _push(self, message: BaseMessage) -> None:
        self._context.run(push_message, message, state_key=None)


def _token_events(token: Message) -> Iterator[dict[str, Any]]:
    """The first two are for a message's first token alone."""
    yield {"event": "message-start", "role": "ai", "id": token.id}
    yield {"event": "content-block-start", "index": 0, "content": {"type": "text", "text": ""}}
    delta = {"type": "text-delta", "text": token.text}
    yield {"event": "content-block-delta", "index": 0, "delta": delta}


def _closing_events(message: AIMessage) -> Iterator[Any]:
    yield from islice(events_of(message), 3 if message.text else 1, None)
