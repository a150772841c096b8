"""A chat with one agent on LangGraph's `SqliteSaver`: as a built graph, and as a one-node graph.

Each side is a context manager, which takes the function that makes the model's replies.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from _langgraph import THREAD
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import MessagesState, StateGraph

from harnest import START, Edge, Graph
from harnest.agent import Agent, ModelRequest
from harnest.testing import ScriptedModel


class _Model(BaseChatModel):
    """Like a `ScriptedModel`, it reads the whole chat and counts its words as tokens."""

    reply: Callable[[], str]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        text = self.reply()
        given, made = sum(len(str(each.content).split()) for each in messages), len(text.split())
        usage = UsageMetadata(input_tokens=given, output_tokens=made, total_tokens=given + made)
        message = AIMessage(text, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


@dataclass
class Chat:
    _graph: Any
    _database: sqlite3.Connection

    def say(self, text: str) -> str:
        """Take one turn, and return the reply."""
        return str(self._graph.invoke({"messages": [("user", text)]}, THREAD)["messages"][-1].text)

    def stored_bytes(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._database.execute(query).fetchone()[0])


def built(reply: Callable[[], str]) -> AbstractContextManager[Chat]:
    async def answer(request: ModelRequest) -> str:
        model.requests.clear()  # Or the garbage collector would walk every one so far.
        return reply()

    agent = Agent("assistant", model := ScriptedModel(answer))
    graph = Graph("chat", {"assistant": agent}, [Edge(START, "assistant")])
    return _chat(lambda saver: graph.build("langgraph", checkpointer=saver))


def by_hand(reply: Callable[[], str]) -> AbstractContextManager[Chat]:
    model = _Model(reply=reply)

    def assistant(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model.invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(assistant).set_entry_point("assistant")
    return _chat(lambda saver: builder.compile(checkpointer=saver))


@contextmanager
def _chat(build: Callable[[SqliteSaver], Any]) -> Iterator[Chat]:
    with TemporaryDirectory() as folder:
        file = Path(folder, "threads.db")
        with closing(sqlite3.connect(file, check_same_thread=False)) as database:
            yield Chat(build(SqliteSaver(database)), database)
