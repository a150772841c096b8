"""Faults, and corners of the rules, that generated graphs have turned up."""

import asyncio
import gc
from typing import Any

from harnest import END, ERROR, Edge, Event, Map, Node, RouteError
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
