"""A chat with one agent on ADK's SQLite session service: as a built graph, and as an `LlmAgent`.

Each side is a context manager, which takes the function that makes the model's replies.
"""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import BaseNode
from google.genai import types

from harnest import START, Edge, Graph
from harnest.agent import Agent


class _Model(BaseLlm):
    """Both sides call this one, so each builds a real request of the whole chat."""

    model: str = "scripted"
    reply: Callable[[], str]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=100, candidates_token_count=100, total_token_count=200
        )
        content = types.Content(role="model", parts=[types.Part(text=self.reply())])
        yield LlmResponse(content=content, usage_metadata=usage, model_version=self.model)


@dataclass
class Chat:
    _runner: Runner
    _loop: asyncio.Runner
    _file: Path

    def say(self, text: str) -> str:
        """Take one turn, and return the reply."""
        return self._loop.run(self._turn(text))

    def stored_bytes(self) -> int:
        with closing(sqlite3.connect(self._file)) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(database.execute(query).fetchone()[0])

    async def _turn(self, text: str) -> str:
        message = types.Content(role="user", parts=[types.Part(text=text)])
        turn = self._runner.run_async(user_id="user", session_id="chat", new_message=message)
        reply = [event async for event in turn][-1].content
        assert reply and reply.parts
        return reply.parts[0].text or ""


def built(reply: Callable[[], str]) -> AbstractContextManager[Chat]:
    agent = Agent("assistant", _Model(reply=reply))
    return _chat(Graph("chat", {"assistant": agent}, [Edge(START, "assistant")]).build("adk"))


def by_hand(reply: Callable[[], str]) -> AbstractContextManager[Chat]:
    return _chat(LlmAgent(name="assistant", model=_Model(reply=reply)))


@contextmanager
def _chat(root: BaseNode) -> Iterator[Chat]:
    with TemporaryDirectory() as folder, asyncio.Runner() as loop:
        file = Path(folder, "sessions.db")
        sessions = SqliteSessionService(str(file))
        runner = Runner(
            app_name="chat", node=root, session_service=sessions, auto_create_session=True
        )
        yield Chat(runner, loop, file)
