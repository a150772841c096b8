"""What `Runner.astream` reports of steps, tasks, messages and retries."""

import asyncio
import threading
from collections.abc import AsyncIterator
from typing import Any

from harnest import (
    Custom,
    Event,
    GraphContext,
    Map,
    Message,
    Node,
    NodeError,
    Pause,
    Retry,
    RunFinished,
    StepStarted,
    TaskFinished,
    TaskRetrying,
    TaskStarted,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import Spy, Stuck, add, chain, drain, failure, fork, give


@case("S1", "N4", needs="runner")
async def a_stream_reports_each_step_and_task_then_the_result(subject: Subject) -> None:
    graph = chain({"a": give(Event(output="A", route="go", message="hello")), "b": add("b")})
    events = await drain(subject.runner(graph).astream("x", run_id="one"))
    assert [(event.kind, event.node, event.step) for event in events[:-1]] == [
        ("step", "", 1),
        ("task_started", "a", 1),
        ("message", "a", 1),
        ("task_finished", "a", 1),
        ("step", "", 2),
        ("task_started", "b", 2),
        ("task_finished", "b", 2),
    ]
    assert [e.input for e in events if isinstance(e, TaskStarted)] == ["x", "A"]
    finished = [(e.output, e.routes) for e in events if isinstance(e, TaskFinished)]
    assert finished == [("A", ("go",)), ("Ab", ())]
    assert {event.run_id for event in events} == {"one"}
    assert isinstance(last := events[-1], RunFinished)
    assert last.result.output == "Ab"


@case("S2", needs="runner")
async def a_step_event_lists_its_tasks_in_task_order(subject: Subject) -> None:
    events = await drain(subject.runner(fork({"z": add(1), "a": add(2)})).astream(0))
    assert [e.tasks for e in events if isinstance(e, StepStarted)] == [("z", "a"), ("joined",)]


@case("C4", "N4", needs=("runner", "live_messages"))
async def events_name_a_node_by_its_path(subject: Subject) -> None:
    async def parse(value: str) -> AsyncIterator[Any]:
        yield Event(message=value, partial=True)

    graph = chain({"research": chain({"fetch": Map(chain({"parse": parse}))})})
    events = await drain(subject.runner(graph).astream(["a", "b"]))
    assert sorted((e.node, e.text, e.partial) for e in events if isinstance(e, Message)) == [
        ("research/fetch[0]/parse", "a", True),
        ("research/fetch[1]/parse", "b", True),
    ]
    for kind in (TaskStarted, TaskFinished):
        assert sorted(event.node for event in events if isinstance(event, kind)) == [
            "research",
            "research/fetch",
            "research/fetch[0]",
            "research/fetch[0]/parse",
            "research/fetch[1]",
            "research/fetch[1]/parse",
        ]


@case("E1", needs="runner")
async def each_wait_is_backoff_times_the_one_before(subject: Subject) -> None:
    flaky = Node(Spy(failures=3), retry=Retry(4, delay=2**-12, backoff=4))
    events = await drain(subject.runner(chain({"in": chain({"flaky": flaky})})).astream())
    retries = [e for e in events if isinstance(e, TaskRetrying)]
    first = retries[0].delay
    assert 2**-12 <= first < 1.5 * 2**-12
    assert [(e.node, e.attempt, e.delay) for e in retries] == [
        ("in/flaky", 1, first),
        ("in/flaky", 2, 4 * first),
        ("in/flaky", 3, 16 * first),
    ]
    assert [e.attempts for e in events if isinstance(e, TaskFinished)] == [4, 1]


@case("E1", needs="runner")
async def tasks_that_fail_together_wait_for_different_times(subject: Subject) -> None:
    class Busy(Exception):
        retry_after = 0.002

    for error, least in ((OSError(), 0.001), (Busy(), Busy.retry_after)):
        item = Node(give(error), retry=Retry(2, delay=0.001))
        runner = subject.runner(chain({"each": Map(item, on_error="collect")}))
        events = [*await drain(runner.astream([0] * 4)), *await drain(runner.astream([0] * 4))]
        delays = {e.delay for e in events if isinstance(e, TaskRetrying)}
        assert len(delays) == 8
        assert all(least <= delay < least + 0.0005 for delay in delays)


@case("E1", "C4", needs="runner")
async def a_timeout_leaves_out_the_wait_for_a_reader(subject: Subject) -> None:
    inner = chain({"a": add("a"), "ask": give(Pause("?")), "b": add("b")})
    for limit in (0.25, 1, 4):  # A slow machine may need more for the work itself.
        runner = subject.runner(chain({"each": Node(Map(inner), timeout=limit)}))
        async for event in runner.astream(["x"]):
            if isinstance(event, TaskFinished) and event.node == "each[0]/a":
                await asyncio.sleep(limit * 1.2)
        assert isinstance(event, RunFinished)
        if (result := event.result).status == "paused":  # Nor is that wait stored with the pause.
            result = await runner.aresume(result.run_id, {result.pauses[0].id: "y"})
        if result.status == "completed":
            break
    assert result.output == ["yb"]


@case("E1", "C4", needs="runner")
async def a_graph_that_hangs_times_out_while_its_reader_is_stalled(subject: Subject) -> None:
    stuck = Stuck()
    inner = fork({"stuck": stuck, "steps": chain({"a": add("a"), "b": add("b")})})
    async for event in subject.runner(chain({"in": Node(inner, timeout=0.5)})).astream("x"):
        if isinstance(event, TaskStarted) and event.node == "in/stuck":
            await stuck.cancelled.wait()
    assert isinstance(event, RunFinished)
    failure(event.result, NodeError, "TimeoutError")


@case("E3", needs="runner")
async def a_failed_runs_stream_ends_with_its_result(subject: Subject) -> None:
    *_, task, last = await drain(subject.runner(chain({"bad": give(OSError("no"))})).astream())
    assert isinstance(task, TaskFinished)
    assert isinstance(task.error, NodeError)
    assert isinstance(last, RunFinished)
    failure(last.result, NodeError, "no")


@case("P1", "N4", needs="runner")
async def a_resumed_stream_starts_only_what_is_new(subject: Subject) -> None:
    runner = subject.runner(chain({"a": add("a"), "ask": give(Pause("?")), "b": add("b")}))
    *_, task, last = await drain(runner.astream("x"))
    assert isinstance(task, TaskFinished)
    assert isinstance(last, RunFinished)
    assert (task.paused, last.result.status) == (True, "paused")
    events = await drain(runner.astream_resume(last.run_id, {last.result.pauses[0].id: "y"}))
    assert [(e.node, e.step, e.input) for e in events if isinstance(e, TaskStarted)] == [
        ("b", 3, "y")
    ]


@case("N6", needs=("runner", "live_messages"))
async def a_task_emits_from_any_thread_while_it_runs(subject: Subject) -> None:
    was_read = threading.Event()

    def report(context: GraphContext) -> None:
        context.emit({"done": (1, 2)})
        context.emit(Event(message="wor", partial=True, usage={"tokens": 1}))

    def blocking(value: str, context: GraphContext) -> Event:
        threading.Thread(target=report, args=[context]).start()
        assert was_read.wait(60)
        return Event(message="word")

    async def waiting(value: str, context: GraphContext) -> Event:
        return await asyncio.to_thread(blocking, value, context)

    for node in (blocking, waiting):
        was_read.clear()
        events = []
        async for event in subject.runner(chain({"a": node})).astream("x"):
            events.append(event)
            if isinstance(event, Message):
                was_read.set()
        assert [(e.node, e.data) for e in events if isinstance(e, Custom)] == [
            ("a", {"done": (1, 2)})
        ]
        token, whole = (e for e in events if isinstance(e, Message))
        assert (token.text, token.partial, token.id) == ("wor", True, whole.id)
        assert isinstance(last := events[-1], RunFinished)
        assert (last.result.messages, last.result.usage) == (["word"], {"tokens": 1})


@case("N6", needs="runner")
async def what_a_task_emits_once_it_is_over_is_dropped(subject: Subject) -> None:
    contexts: list[GraphContext] = []

    def keep(value: str, context: GraphContext) -> None:
        contexts.append(context)

    def late(value: None) -> None:
        contexts[0].emit("late")

    events = await drain(subject.runner(chain({"keep": keep, "late": late})).astream("x"))
    assert isinstance(last := events[-1], RunFinished)
    assert (last.result.status, [e for e in events if isinstance(e, Custom)]) == ("completed", [])


@case("N6")
async def only_a_token_and_usage_can_be_emitted_as_an_event(subject: Subject) -> None:
    def write(value: str, context: GraphContext) -> None:
        context.emit(Event(state_delta={"seen": True}))

    assert "Return or yield" in str(failure(await subject.run(chain({"a": write}), "x"), NodeError))
