"""Faults, and corners of the rules, that generated graphs have turned up."""

import asyncio
import gc
import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

from harnest import END, ERROR, Edge, Event, Map, Node, Pause, RouteError, StoreError
from harnest.stores import RunInfo, SqliteStore
from harnest_conformance import Subject, case
from harnest_conformance._tools import Spy, chain, failure, fork, give, make, same, write


@case("E4", "E1", needs="cancellation")
async def a_timed_task_that_fails_as_its_run_is_cancelled_leaves_nothing_to_report(
    subject: Subject,
) -> None:
    reports: list[str] = []
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: reports.append(context["message"]))

    async def fail_after(turns: int) -> None:
        async def node(value: Any) -> None:
            loop.call_soon_threadsafe(running.cancel)
            for _ in range(turns):
                await asyncio.sleep(0)
            raise ConnectionError

        running = asyncio.create_task(subject.run(chain({"node": Node(node, timeout=60)})))
        await asyncio.gather(running, return_exceptions=True)

    for turns in range(12):  # In one of these, the two meet in the same turn of the event loop.
        await fail_after(turns)
    gc.collect()  # An exception that nobody took is reported when its task is freed.
    assert reports == []


class _Dying(SqliteStore):
    """Takes only so many more writes, and so holds what a process killed then would leave."""

    writes_left = math.inf

    def write(self, info: RunInfo, records: Sequence[Any], values: Mapping[str, str]) -> bool:
        self.writes_left -= 1
        if self.writes_left < 0:
            raise StoreError("The process is dead.")
        return super().write(info, records, values)


@case("D1", "D2", "P1", needs="runner")
async def a_crash_as_a_bad_route_fails_a_step_runs_no_finished_task_again(subject: Subject) -> None:
    async def crash_and_resume(store: _Dying, placing: int, writes: int) -> bool:
        ask = Spy(give(Pause("Go on?", choices=["yes", "no"])))
        inner = make({"ask": ask}, "START > ask", Edge("ask", END, "yes"))
        caught = make({"inner": inner, "b": same}, "START > inner", Edge("inner", "b", ERROR))
        graph = [inner, chain({"inner": inner}), caught][placing]
        runner = subject.runner(graph, store=store)
        paused = await runner.arun()

        store.writes_left = writes
        with suppress(StoreError):
            await runner.aresume(paused.run_id, {paused.pauses[0].id: "no"})
        store.writes_left = math.inf
        result = runner.get(paused.run_id)
        if has_crashed := result.status == "running":
            result = await runner.aresume(paused.run_id)
        assert (result.status, ask.calls) == ("completed" if graph is caught else "failed", 1)
        if result.error:  # Only now is it the turn of the task at fault.
            assert ((await runner.aresume(paused.run_id)).status, ask.calls) == ("paused", 2)
        return has_crashed

    with TemporaryDirectory() as folder, closing(_Dying(f"{folder}/db", sync=False)) as store:
        for placing in range(3):
            for writes in count(1):
                if not await crash_and_resume(store, placing, writes):
                    break


@case("E2", "T3", "C4")
async def the_failure_for_a_conflict_names_the_task_that_caught_it(subject: Subject) -> None:
    in_a_map = chain({"items": give([1, 2]), "each": Map(write(key=1))})
    in_a_graph = chain({"both": fork({"a": write(key=1), "b": write(key=2)})})
    for inner, writer in [(in_a_map, "outer/each[1]"), (in_a_graph, "outer/both/b")]:
        handler = Spy(give("handled"))
        nodes = {"outer": inner, "handler": handler}
        await subject.run(make(nodes, "START > outer", Edge("outer", "handler", ERROR)))
        [caught] = handler.given
        assert (caught.node, caught.type) == ("outer", "StateConflictError")
        assert writer in caught.message


@case("O1", "T4")
async def the_step_that_stops_short_of_end_does_not_commit(subject: Subject) -> None:
    nodes = {
        "first": write(early=1),
        "a": give(Event(message="late", state_delta={"late": 1})),
        "b": same,
    }
    seen = await subject.run(make(nodes, "START > first > a, b", Edge("a", END, "never")))
    assert failure(seen, RouteError, "'a'", "'b'").node == "b"
    assert (seen.state, seen.messages) == ({"early": 1}, [])
