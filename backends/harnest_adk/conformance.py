"""Runs the conformance suite's cases under ADK's own runner and session services."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import BaseNode
from google.genai import types
from pydantic import Field

from harnest.backend import HarnestError, OpenPause, ResumeError, encode
from harnest_adk._chat import text_of
from harnest_adk._json import from_json
from harnest_adk._session import MARK, as_state, from_state, hidden_parts
from harnest_conformance import Heard, Seen, Session, Subject

__all__ = ["hosts"]

_WHERE = {"user_id": "user", "session_id": "session"}


class _Outer(BaseNode):
    """A user's turn is text, so any other input comes as it would from a node before."""

    rerun_on_resume: bool = True
    workflow: BaseNode
    value: Any = Field(exclude=True)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        await ctx.run_node(self.workflow, self.value)
        yield None


class _AdkSession(Session):
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._memory = InMemorySessionService()
        self._is_direct: bool | None = None

    async def run(
        self, graph: Any, input: Any, state: Mapping[str, Any] | None, heard: Heard, **options: Any
    ) -> Seen:
        is_text = type(input) is str and encode(input) is input
        if self._is_direct is None:
            self._is_direct = is_text
        assert is_text or not self._is_direct, "A conversation that began with text needs text."
        part = types.Part(text=input if is_text else "")
        try:
            delta = as_state({k: encode(v, f"state[{k!r}]") for k, v in (state or {}).items()})
        except HarnestError as error:
            return Seen("failed", error=error)
        return await self._turn(graph.build("adk", **options), input, [part], delta, heard)

    async def answer(
        self, graph: Any, answers: Mapping[str, Any], heard: Heard, **options: Any
    ) -> Seen:
        responses = [
            types.FunctionResponse(id=key, name="adk_request_input", response={"result": answer})
            for key, answer in answers.items()
        ]
        parts = [types.Part(function_response=response) for response in responses]
        return await self._turn(graph.build("adk", **options), None, parts, {}, heard)

    async def _turn(
        self, node: BaseNode, value: Any, parts: list[types.Part], delta: Any, heard: Heard
    ) -> Seen:
        sessions: BaseSessionService = self._memory
        if self._folder:
            sessions = SqliteSessionService(str(self._folder / "sessions.db"))
        if not self._is_direct:
            node = _Outer(name="outer", workflow=node, value=value)
        runner = Runner(
            app_name="app", node=node, session_service=sessions, auto_create_session=True
        )
        message = types.Content(role="user", parts=parts)
        turn = runner.run_async(**_WHERE, new_message=message, state_delta=delta)  # type: ignore[arg-type]
        events: list[Event] = []
        error = None
        try:
            async with aclosing(turn):
                async for event in turn:
                    events.append(event)
                    if (text := text_of(event.content)) and event.output is None:
                        heard(text, bool(event.partial))
        except ResumeError:
            raise
        except HarnestError as raised:
            error = raised

        session = await sessions.get_session(app_name="app", **_WHERE)  # type: ignore[arg-type]
        assert session
        state = from_state(session.state, hidden_parts(session.events))
        marks = [(event.custom_metadata or {}).get(MARK, {}) for event in events]
        messages = [text for mark in marks for text in mark.get("messages", ())]
        pauses = [pause for event in events for pause in _pauses(event)]
        status = "failed" if error else "paused" if pauses else "completed"
        output = events[-1].output if status == "completed" and events else None
        if marks and marks[-1].get("encoded"):
            output = from_json(output)
        return Seen(status, output, error, state, messages, pauses)


def _pauses(event: Event) -> list[OpenPause]:
    calls = [call for call in event.get_function_calls() if call.name == "adk_request_input"]
    asked = [(call.id or "", (call.args or {})["payload"]) for call in calls]
    return [
        OpenPause(key, each["node"], from_json(each["prompt"]), each["choices"], each["schema"])
        for key, each in asked
    ]


class _Hosted(Subject):
    backend = "adk"
    name = "adk-hosted"
    offers = frozenset({"hosted", "cancellation"})

    def open_session(self, folder: Path | None) -> Session:
        return _AdkSession(folder)


hosts = [_Hosted()]
