"""Runs the conformance suite's cases under ADK's own runner and session services."""

import warnings
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from google.adk.agents.context import Context
from google.adk.apps import App, ResumabilityConfig
from google.adk.errors import StaleSessionError
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, InMemorySessionService
from google.adk.sessions import Session as StoredSession
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import BaseNode
from google.genai import types
from pydantic import Field

from harnest import Attachment, HarnestError, OpenPause, ResumeError, RunBusyError
from harnest.backend import trees
from harnest_adk._chat import text_of
from harnest_adk._state import mark_of, read_state, to_tree, write_state
from harnest_conformance import Heard, Seen, Session, Subject

__all__ = ["hosts"]

_USER, _SESSION = "user", "session"


class _Outer(BaseNode):
    """A user's turn is text, so any other input comes as it would from a node before."""

    rerun_on_resume: bool = True
    workflow: BaseNode
    value: Any = Field(exclude=True)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        await ctx.run_node(self.workflow, self.value)
        yield None


class _AdkSession(Session):
    """In a folder it is a resumable app on SQLite. Otherwise it is a plain one in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._memory = InMemorySessionService()
        self._is_direct: bool | None = None

    async def run(
        self, graph: Any, input: Any, state: Mapping[str, Any] | None, heard: Heard, **options: Any
    ) -> Seen:
        is_text = type(input) is str and trees.encode(input) is input
        if self._is_direct is None:
            self._is_direct = is_text
        assert is_text or not self._is_direct, "A conversation that began with text needs text."
        files = map(_part, options.pop("attachments", ()))
        parts = [types.Part(text=input if is_text else ""), *files]
        message = types.Content(role="user", parts=parts)
        return await self._turn(graph.build("adk", **options), input, message, state, heard)

    async def answer(
        self,
        graph: Any,
        answers: Mapping[str, Any],
        heard: Heard,
        state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Seen:
        responses = [
            types.FunctionResponse(id=key, name="adk_request_input", response={"result": answer})
            for key, answer in answers.items()
        ]
        parts = [types.Part(function_response=response) for response in responses]
        message = types.Content(role="user", parts=parts)
        return await self._turn(graph.build("adk", **options), None, message, state, heard)

    async def recover(self, graph: Any, heard: Heard, **options: Any) -> Seen:
        return await self._turn(graph.build("adk", **options), None, None, None, heard)

    def _runner(self, node: BaseNode, value: Any) -> Runner:
        if not self._is_direct:
            node = _Outer(name="outer", workflow=node, value=value)
        app = App(name="app", root_agent=node)
        sessions: BaseSessionService = self._memory
        if self._folder:
            sessions = SqliteSessionService(str(self._folder / "sessions.db"))
            with warnings.catch_warnings(action="ignore"):  # ADK calls this experimental.
                app.resumability_config = ResumabilityConfig(is_resumable=True)
        return Runner(app=app, session_service=sessions, auto_create_session=True)

    async def _turn(
        self,
        node: BaseNode,
        value: Any,
        message: types.Content | None,
        state: Mapping[str, Any] | None,
        heard: Heard,
    ) -> Seen:
        try:
            encoded = {k: trees.encode(v, f"state[{k!r}]") for k, v in (state or {}).items()}
        except HarnestError as refused:
            return Seen("failed", error=refused)
        runner = self._runner(node, value)
        turn = runner.run_async(
            user_id=_USER,
            session_id=_SESSION,
            invocation_id=None if message else (await _stored(runner)).events[-1].invocation_id,
            new_message=message,
            state_delta=write_state(encoded),
        )
        events: list[Event] = []
        error = None
        try:
            async with aclosing(turn):
                async for event in turn:
                    events.append(event)
                    is_message = event.output is None or mark_of(event).get("has_message")
                    if (text := text_of(event.content)) and is_message:
                        heard(text, bool(event.partial))
        except ResumeError:
            raise
        except StaleSessionError as stale:  # ADK has refused a second call before any node ran.
            raise RunBusyError(str(stale)) from stale
        except HarnestError as raised:
            error = raised
        return _seen(events, error, await _stored(runner))


def _part(file: Attachment) -> types.Part:
    about: dict[str, Any] = {"mime_type": file.media_type, "display_name": file.name}
    if file.url:
        return types.Part(file_data=types.FileData(file_uri=file.url, **about))
    return types.Part(inline_data=types.Blob(data=file.data, **about))


async def _stored(runner: Runner) -> StoredSession:
    sessions = runner.session_service
    session = await sessions.get_session(app_name="app", user_id=_USER, session_id=_SESSION)
    assert session
    return session


def _seen(events: list[Event], error: HarnestError | None, session: StoredSession) -> Seen:
    state = {k: trees.decode(v) for k, v in read_state(session.state, session.events).items()}
    marks = list(map(mark_of, events))
    texts = {event.id: text_of(event.content) for event in session.events}
    messages = [texts[id] for mark in marks for id in mark.get("messages", ())]
    pauses = [pause for event in events for pause in _pauses(event)]
    finished = (event for event in events if mark_of(event).get("status") == "completed")
    tasks = [event.node_info.name for event in finished]
    status = "failed" if error else "paused" if pauses else "completed"
    output = events[-1].output if status == "completed" and events else None
    if marks and marks[-1].get("encoded"):
        output = _value(output)
    return Seen(status, output, error, state, messages, pauses, tasks)


def _value(held: Any) -> Any:
    return trees.decode(to_tree(held))


def _pauses(event: Event) -> list[OpenPause]:
    calls = [call for call in event.get_function_calls() if call.name == "adk_request_input"]
    asked = [(call.id or "", (call.args or {})["payload"]) for call in calls]
    return [OpenPause(key, **each | {"prompt": _value(each["prompt"])}) for key, each in asked]


class _Hosted(Subject):
    backend = "adk"
    name = "adk-hosted"
    offers = frozenset({"hosted", "cancellation", "recovery", "tasks", "attachments"})

    def open_session(self, folder: Path | None) -> Session:
        return _AdkSession(folder)


hosts = [_Hosted()]
