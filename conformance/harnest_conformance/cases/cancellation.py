"""E4: stopping a run."""

import asyncio
import gc
from contextlib import aclosing, suppress
from typing import Any

from harnest import (
    ERROR,
    Edge,
    Graph,
    Map,
    Node,
    Pause,
    ResumeError,
    Retry,
    RunCancelledError,
    TaskStarted,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    Stuck,
    abandon,
    add,
    chain,
    fork,
    give,
    linger,
    make,
    raises,
    sqlite_store,
)


class _Busy:
    """A graph that, given two items, gets stuck in four tasks at three depths."""

    def __init__(self) -> None:
        self.first, self.stuck, self.later = Spy(), Stuck(4), Spy()
        inner = chain({"stuck": self.stuck, "later": self.later})
        wide = fork({"top": self.stuck, "inner": inner, "each": Map(inner)})
        self.graph = chain({"first": self.first, "wide": wide, "later": self.later})

    async def has_stopped(self) -> None:
        await self.stuck.cancelled.wait()
        await linger()
        assert (len(self.stuck.keys), self.later.calls) == (4, 0)


@case("E4", "C4", needs="cancellation")
async def cancelling_the_awaiting_task_stops_every_depth(subject: Subject) -> None:
    busy = _Busy()
    running = asyncio.create_task(subject.run(busy.graph, [1, 2]))
    await busy.stuck.started.wait()
    await abandon(running)
    await busy.has_stopped()


async def _cancel_when(subject: Subject, graph: Graph, started: Gate) -> None:
    running = asyncio.create_task(subject.run(graph, [1, 2]))
    await started.wait()
    await abandon(running)
    await linger()


def _reports_of_the_loop() -> list[str]:
    """Gets what the event loop would log from now on."""
    reports: list[str] = []
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: reports.append(context["message"]))
    return reports


@case("E4", needs="cancellation")
async def a_cancellation_leaves_nothing_for_the_event_loop_to_report(subject: Subject) -> None:
    reports = _reports_of_the_loop()

    async def cancel_a_run() -> None:
        busy = _Busy()
        await _cancel_when(subject, busy.graph, busy.stuck.started)
        await busy.has_stopped()

    await cancel_a_run()
    gc.collect()  # An exception that nobody took is reported when its future is freed.
    assert reports == []


@case("E4", "S4", needs="cancellation")
async def tasks_that_wait_for_a_place_never_start(subject: Subject) -> None:
    stuck, queued = Stuck(), Spy()
    graph = fork({"each": Map(stuck, max_concurrency=1), "queued": queued}, max_concurrency=1)
    await _cancel_when(subject, graph, stuck.started)
    await stuck.cancelled.wait()
    assert (len(stuck.keys), queued.calls) == (1, 0)


@case("E4", "E1", "E2", needs="cancellation")
async def a_cancellation_is_neither_retried_nor_caught(subject: Subject) -> None:
    stuck, handler = Stuck(), Spy()
    nodes = {"stuck": Node(stuck, retry=Retry(3, delay=0), timeout=60), "handler": handler}
    graph = make(nodes, "START > stuck", Edge("stuck", "handler", ERROR))
    await _cancel_when(subject, graph, stuck.started)
    await stuck.cancelled.wait()
    assert (len(stuck.keys), handler.calls) == (1, 0)


@case("E4", needs="cancellation")
async def a_node_that_swallows_its_cancellation_starts_nothing_more(subject: Subject) -> None:
    started, later = Gate(), Spy()

    async def stubborn(value: Any) -> str:
        started.open()
        with suppress(asyncio.CancelledError):
            await Gate().wait()
        return "done"

    inner = chain({"stubborn": stubborn, "later": later})
    await _cancel_when(subject, chain({"inner": inner, "later": later}), started)
    assert later.calls == 0


@case("E4", "S6", needs=("cancellation", "thread_abandonment"))
async def a_blocked_thread_does_not_hold_up_a_cancellation(subject: Subject) -> None:
    started, released, finished, later = Gate(), Gate(), Gate(), Spy()

    def blocked(value: Any) -> None:
        started.open()
        try:
            released.block()
        finally:
            finished.open()

    await _cancel_when(subject, chain({"blocked": blocked, "later": later}), started)
    assert not finished.is_open
    released.open()
    await finished.wait()
    await linger()
    assert later.calls == 0


@case("E4", "C4", needs="runner")
async def cancel_stops_every_depth_and_is_final(subject: Subject) -> None:
    busy = _Busy()
    with sqlite_store() as store:
        runner = subject.runner(busy.graph, store=store)
        running = asyncio.create_task(runner.arun([1, 2], run_id="one"))
        await busy.stuck.started.wait()
        runner.cancel("one")
        result = await running
        assert result.status == "cancelled"
        with raises(RunCancelledError):
            _ = result.output

        other = subject.runner(busy.graph, store=store)
        with suppress(ResumeError, RunCancelledError):
            assert (await other.aresume("one")).status == "cancelled"
        assert other.get("one").status == "cancelled"
    await busy.has_stopped()


@case("E4", "P3", needs="runner")
async def a_cancelled_pause_cannot_be_answered(subject: Subject) -> None:
    after = Spy()
    runner = subject.runner(chain({"ask": give(Pause("?")), "after": after}))
    paused = await runner.arun()
    runner.cancel(paused.run_id)
    with raises(ResumeError):
        await runner.aresume(paused.run_id, {paused.pauses[0].id: 1})
    result = runner.get(paused.run_id)
    assert (result.status, result.pauses, after.calls) == ("cancelled", [], 0)


@case("E4", "D1", needs=("runner", "cancellation"))
async def a_run_whose_awaiting_task_was_cancelled_can_be_resumed(subject: Subject) -> None:
    busy = _Busy()
    with sqlite_store() as store:
        runner = subject.runner(busy.graph, store=store)
        running = asyncio.create_task(runner.arun([1, 2], run_id="one"))
        await busy.stuck.started.wait()
        await abandon(running)
        await busy.has_stopped()
        result = await subject.runner(busy.graph, store=store).aresume("one")
    assert result.output == {"top": [1, 2], "inner": [1, 2], "each": [1, 2]}
    assert busy.first.calls == 1


@case("E4", "D1", needs=("runner", "cancellation"))
async def closing_a_stream_stops_the_run_and_it_can_be_resumed(subject: Subject) -> None:
    stuck, first, later = Stuck(), Spy(add("1")), Spy(add("2"))
    runner = subject.runner(chain({"first": first, "in": chain({"stuck": stuck, "later": later})}))
    async with aclosing(runner.astream("x", run_id="one")) as events:
        async for event in events:
            if isinstance(event, TaskStarted) and event.node == "in/stuck":
                await stuck.started.wait()
                break
    await stuck.cancelled.wait()
    await linger()
    assert later.calls == 0
    assert ((await runner.aresume("one")).output, first.calls) == ("x12", 1)


@case("E4", "E1", needs="cancellation")
async def a_timed_task_that_fails_as_its_run_is_cancelled_leaves_nothing_to_report(
    subject: Subject,
) -> None:
    reports = _reports_of_the_loop()

    async def fail_after(turns: int) -> None:
        async def node(value: Any) -> None:
            running.get_loop().call_soon_threadsafe(running.cancel)
            for _ in range(turns):
                await asyncio.sleep(0)
            raise ConnectionError

        running = asyncio.create_task(subject.run(chain({"node": Node(node, timeout=60)})))
        await asyncio.gather(running, return_exceptions=True)

    for turns in range(12):  # In one of these, the two meet in the same turn of the event loop.
        await fail_after(turns)
    gc.collect()  # An exception that nobody took is reported when its task is freed.
    assert reports == []
