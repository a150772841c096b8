"""The graphs of `_graphs`, written for ADK by hand."""

import asyncio
from collections.abc import Callable

from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import START, JoinNode, Workflow, node
from google.genai import types


def loop(laps: int) -> Workflow:
    async def lap(node_input: int | str) -> Event:
        count = int(node_input) + 1
        return Event(output=count, route="again" if count < laps else "done")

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

    async def work() -> None:
        sessions = InMemorySessionService()
        runner = Runner(node=workflow, session_service=sessions, auto_create_session=True)
        message = types.Content(role="user", parts=[types.Part(text="0")])
        events = runner.run_async(user_id="user", session_id="session", new_message=message)
        assert [event async for event in events][-1].output == output

    return lambda: asyncio.run(work())
