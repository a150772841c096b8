"""An imported `def` waits for those of other runs, and that is not its own time (E1)."""

import asyncio
import threading

import pytest
from adk_programs import Models, call, in_a_loop
from google.adk.agents import LlmAgent
from google.adk.workflow import Workflow, node

from harnest import Runner, import_graph

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL")

LIMIT = 1.0


def fast():
    return "Fast."


def timed_agent():
    return LlmAgent(name="a", model=Models()(call("fast"), "Fast."), tools=[fast], timeout=LIMIT)


@pytest.mark.parametrize(
    "timed",
    [
        lambda: node(fast, timeout=LIMIT),
        lambda: Workflow(name="inner", edges=[("START", fast)], timeout=LIMIT),
        timed_agent,
    ],
)
@in_a_loop
async def test_one_runs_slow_node_does_not_time_out_anothers(timed):
    began, may_end = threading.Event(), threading.Event()

    async def pick(ctx, node_input: str):
        ctx.route = node_input
        return node_input

    def slow():
        began.set()
        return may_end.wait(60)

    def make():
        return Workflow(name="w", edges=[("START", pick, {"slow": slow, "fast": timed()})])

    await Runner(import_graph(make())).arun("fast")  # ADK loads modules at first use.
    runner = Runner(import_graph(make()))
    first = asyncio.create_task(runner.arun("slow"))
    await asyncio.to_thread(began.wait, 60)
    second = asyncio.create_task(runner.arun("fast"))
    ended, _ = await asyncio.wait([second], timeout=2 * LIMIT)
    may_end.set()
    assert [(await each).output for each in (first, second)] == [True, "Fast."]
    assert not ended


def test_a_def_nodes_own_time_counts():
    may_end = threading.Event()
    slow = node(lambda: may_end.wait(60), name="slow", timeout=0.01)
    result = Runner(import_graph(Workflow(name="w", edges=[("START", slow)]))).run("Go.")
    may_end.set()
    assert type(result.error.__cause__).__name__ == "NodeTimeoutError"
