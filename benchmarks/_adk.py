"""The graphs of `_graphs`, written for ADK by hand."""

import asyncio
import tempfile
import warnings
from collections.abc import Callable

from google.adk.agents.context import Context
from google.adk.apps import App, ResumabilityConfig
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import START, JoinNode, Workflow, node
from google.genai import types


def working_loop(laps: int) -> Workflow:
    """Each lap reads the count from the state, writes it and emits a message, all in one event."""

    async def lap(ctx: Context) -> Event:
        count = ctx.state.get("n", 0) + 1
        message = types.Content(role="model", parts=[types.Part(text=f"Lap {count}.")])
        route = "again" if count < laps else "done"
        return Event(output=count, route=route, state={"n": count}, content=message)

    async def done(node_input: int) -> int:
        return node_input

    return Workflow(name="loop", edges=[(START, lap), (lap, {"again": lap, "done": done})])


async def add_one(node_input: int | str) -> int:
    return int(node_input) + 1


def branches(count: int) -> Workflow:
    async def total(node_input: dict) -> int:
        return sum(node_input.values())

    each = tuple(node(add_one, name=f"n{number}") for number in range(count))
    return Workflow(name="branches", edges=[(START, each, JoinNode(name="all"), total)])


def mapping(items: int) -> Workflow:
    async def spread(node_input: str) -> list[int]:
        return [0] * items

    async def total(node_input: list) -> int:
        return sum(node_input)

    each = node(add_one, parallel_worker=True)
    return Workflow(name="mapping", edges=[(START, spread, each, total)])


def turn(workflow: Workflow, output: object) -> Callable[[], None]:
    """A run under ADK's own runner, of a workflow that is hand-written or lowered."""
    app = App(name="app", root_agent=workflow)
    return lambda: asyncio.run(_turn(app, InMemorySessionService(), output))


def saved_turn(workflow: Workflow, output: object) -> Callable[[], None]:
    """As `turn`, in a resumable app whose sessions are in a new SQLite file."""
    app = App(name="app", root_agent=workflow)
    with warnings.catch_warnings(action="ignore"):  # ADK calls this experimental.
        app.resumability_config = ResumabilityConfig(is_resumable=True)

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(_turn(app, SqliteSessionService(f"{folder}/sessions.db"), output))

    return work


async def _turn(app: App, sessions: BaseSessionService, output: object) -> None:
    runner = Runner(app=app, session_service=sessions, auto_create_session=True)
    message = types.Content(role="user", parts=[types.Part(text="0")])
    events = runner.run_async(user_id="user", session_id="session", new_message=message)
    assert [event.output async for event in events if event.output][-1] == output
