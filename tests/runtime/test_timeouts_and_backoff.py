"""E1, where the conformance suite cannot reach: a framework's own stream, and extreme waits."""

import asyncio
import random
from contextlib import AsyncExitStack, aclosing, closing

import pytest
from common import chain
from google.adk.events import Event as AdkEvent
from google.adk.runners import InMemoryRunner
from google.adk.workflow import BaseNode
from google.genai import types

from harnest import Event, Map, Node, Retry, Runner, TaskRetrying
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall
from harnest_conformance.cases.retries import every_thread_taken


async def speak(value):
    return Event(message="hello")


async def hang(value):
    await asyncio.Future()


class Speaker(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield AdkEvent(content=types.ModelContent("hello"))
        yield node_input


def on_adk(graph):
    runner = InMemoryRunner(node=graph.build("adk"))
    runner.auto_create_session = True
    return runner.run_async(user_id="u", session_id="s", new_message=types.UserContent("x"))


def on_langgraph(graph):
    return graph.build("langgraph").astream({"value": "x"}, stream_mode=["custom", "values"])


def natively(graph):
    return Runner(graph).astream("x")


STEPS = chain(a=speak, b=str, c=str)


@pytest.mark.parametrize(
    ("stream", "node"),
    [
        (on_adk, STEPS),
        (on_adk, chain(wrap=lambda text: [text], each=Map(STEPS))),
        (on_adk, Speaker(name="speaker")),
        (on_langgraph, STEPS),
    ],
)
def test_a_frameworks_slow_reader_is_not_timed(stream, node):
    async def read(limit):
        reached = []
        async for event in stream(chain(timed=Node(node, timeout=limit), last=reached.append)):
            if "hello" in repr(event):
                await asyncio.sleep(limit * 1.2)
        return reached

    try:
        reached = asyncio.run(read(0.25))
    except Exception:  # A slow machine may need more for the work itself.
        reached = asyncio.run(read(2))
    assert len(reached) == 1


@pytest.mark.parametrize("stream", [on_adk, on_langgraph])
def test_a_node_that_hangs_times_out_while_a_frameworks_reader_is_stalled(stream):
    async def main():
        cancelled = asyncio.Event()

        async def speak_and_hang(value):
            try:
                yield Event(message="hello")
                await hang(value)
            finally:
                cancelled.set()

        async for event in stream(chain(timed=Node(chain(stuck=speak_and_hang), timeout=0.3))):
            if "hello" in repr(event):
                await cancelled.wait()

    with pytest.raises(Exception, match="'timed' failed: TimeoutError"):
        asyncio.run(main())


@pytest.mark.parametrize("stream", [natively, on_adk])
def test_a_node_that_hangs_as_the_reader_of_another_run_times_out(stream):
    async def reader(value):
        async with aclosing(stream(chain(inner=STEPS))) as events:
            async for event in events:
                if "hello" in repr(event):
                    await hang(value)

    error = Runner(chain(reader=Node(reader, timeout=0.3))).run().error
    assert isinstance(error.__cause__, TimeoutError)


def delays(retry, count, error=OSError):
    def fail(value):
        raise error

    with closing(Runner(chain(fail=Node(fail, retry=retry))).stream()) as events:
        waits = (event.delay for event in events if isinstance(event, TaskRetrying))
        return [next(waits) for _ in range(count)]


def test_jitter_leaves_the_programs_random_numbers_alone():
    before = random.getstate()
    assert delays(Retry(delay=0.001), 1) != delays(Retry(delay=0.001), 1)
    assert random.getstate() == before


def test_no_wait_overflows():
    class Busy(Exception):
        retry_after = 10**400

    year = 365 * 86400
    assert year <= delays(Retry(9, delay=1e-300, backoff=1e200), 3)[-1] <= 1.5 * year
    assert delays(Retry(delay=0), 1, Busy) == [year]
    assert set(delays(Retry(2000, delay=0), 1100)) == {0}


def test_a_tools_timeout_leaves_out_the_wait_for_a_thread():
    crowding = AsyncExitStack()

    async def script(request):
        if request.results:
            await crowding.aclose()
            return repr(request.results)
        released = await crowding.enter_async_context(every_thread_taken())
        asyncio.get_running_loop().call_later(1, released.open)
        return ToolCall("look")

    look = tool(lambda: "found", name="look", timeout=0.5)
    agent = Agent("a", ScriptedModel(script), tools=[look])
    assert "found" in Runner(chain(a=agent)).run("hi").output
