"""The blocking methods of `Runner`, with and without an event loop already running."""

import asyncio
import traceback
from contextlib import closing
from contextvars import ContextVar

import pytest

from harnest import NodeError, Pause, Runner, TaskStarted
from harnest_conformance._tools import Spy, Stuck, add, chain, give

TENANT = ContextVar("tenant")


@pytest.fixture(params=["no loop", "in a loop"])
def call(request):
    async def in_a_loop(function):
        return function()

    if request.param == "no loop":
        return lambda function: function()
    return lambda function: asyncio.run(in_a_loop(function))


def test_run_and_resume(call):
    runner = Runner(chain({"ask": give(Pause("?")), "after": add("!")}))
    paused = call(lambda: runner.run("x"))
    assert call(lambda: runner.resume(paused.run_id, {paused.pauses[0].id: "y"})).output == "y!"


def test_stream_and_stream_resume(call):
    runner = Runner(chain({"ask": give(Pause("?")), "after": add("!")}))
    paused = call(lambda: list(runner.stream("x")))[-1].result
    events = call(lambda: list(runner.stream_resume(paused.run_id, {paused.pauses[0].id: "y"})))
    assert [event.kind for event in events[-3:]] == ["task_started", "task_finished", "result"]
    assert events[-1].result.output == "y!"


def test_the_callers_context_variables_reach_the_nodes(call):
    runner = Runner(chain({"a": lambda value: TENANT.get()}))

    def both():
        TENANT.set("mine")
        return runner.run().output, list(runner.stream())[-1].result.output

    assert call(both) == ("mine", "mine")


def test_closing_a_stream_stops_the_run(call):
    stuck, later = Stuck(), Spy()
    runner = Runner(chain({"stuck": stuck, "later": later}))

    def leave_early():
        with closing(runner.stream("x", run_id="one")) as events:
            next(event for event in events if isinstance(event, TaskStarted))

    call(leave_early)
    assert (stuck.cancelled.is_open, later.calls) == (True, 0)
    assert runner.resume("one").output == "x"


def test_a_node_may_itself_call_run():
    inner = Runner(chain({"a": add(1)}))

    async def waiting(value):
        return inner.run(value).output

    graph = chain({"waiting": waiting, "blocking": lambda value: inner.run(value).output})
    assert Runner(graph).run(0).output == 2


def test_a_traceback_holds_only_the_users_code(call):
    def broken(value):
        return 1 / value

    error = call(lambda: Runner(chain({"broken": broken})).run(0)).error
    assert isinstance(error, NodeError)
    assert [frame.name for frame in traceback.extract_tb(error.__cause__.__traceback__)] == [
        "broken"
    ]
