"""E1: retries and timeouts."""

import asyncio
import operator
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

from harnest import (
    Edge,
    Event,
    Failure,
    GraphContext,
    Map,
    Node,
    NodeError,
    Pause,
    Retry,
)
from harnest.backend import aio
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    Stuck,
    add,
    caught,
    chain,
    everywhere,
    failure,
    fork,
    give,
    linger,
    loop,
    make,
    write,
)

THRICE = Retry(3, delay=0)
THREADS = 1024
"""How many `def` nodes a process runs at once."""
SOON = 0.05
"""A timeout for a task that would never finish, so that its length decides nothing."""


@case("E1")
async def a_task_is_tried_until_it_succeeds(subject: Subject) -> None:
    flaky = Spy(add("!"), failures=2)
    seen = await subject.run(chain({"flaky": Node(flaky, retry=Retry(5, delay=0))}), "x")
    assert (seen.output, flaky.given) == ("x!", ["x", "x", "x"])
    assert [context.attempt for context in flaky.contexts] == [1, 2, 3]


@case("E1", "E3", needs="original_exceptions")
async def the_last_attempts_error_fails_the_run(subject: Subject) -> None:
    flaky = Spy(failures=9)
    seen = await subject.run(chain({"flaky": Node(flaky, retry=THRICE)}))
    assert (str(failure(seen, NodeError).__cause__), flaky.calls) == ("failure 3", 3)


@case("E1")
async def only_the_listed_errors_are_retried(subject: Subject) -> None:
    for on, calls in (((KeyError,), 1), ((KeyError, OSError), 2)):
        flaky = Spy(failures=1)
        await subject.run(chain({"flaky": Node(flaky, retry=Retry(3, delay=0, on=on))}))
        assert flaky.calls == calls


@case("E1")
async def each_lap_has_all_its_attempts(subject: Subject) -> None:
    async def flaky(value: list[int], context: GraphContext) -> list[int]:
        if context.attempt < 3:
            raise OSError
        return [*value, context.attempt]

    assert (await subject.run(loop(Node(flaky, retry=THRICE), 2), [])).output == [3, 3]


@case("E1")
async def a_failed_attempt_leaves_nothing_in_the_result(subject: Subject) -> None:
    async def flaky(value: Any, context: GraphContext) -> AsyncIterator[Event]:
        n = context.attempt
        yield Event(message=f"try {n}", state_delta={"log": [n], f"key{n}": n})
        if n == 1:
            yield Event(output="spoiled", route="wrong")
            raise OSError

    graph = make(
        {"flaky": Node(flaky, retry=THRICE), "wrong": add("wrong")},
        "START > flaky",
        Edge("flaky", "wrong", "wrong"),
        reducers={"log": operator.add},
    )
    for _, placed in everywhere(graph):
        seen = await subject.run(placed, "x")
        assert (seen.output, seen.messages, seen.state) == ("x", ["try 2"], {"log": [2], "key2": 2})


@case("E1")
async def a_timeout_cancels_the_attempt_and_fails_it(subject: Subject) -> None:
    stuck = Stuck()
    seen = await subject.run(chain({"stuck": Node(stuck, timeout=SOON)}))
    assert failure(seen, NodeError, "TimeoutError").node == "stuck"
    await stuck.cancelled.wait()


@case("E1", "E3", needs="original_exceptions")
async def a_timeouts_cause_is_a_timeout_error(subject: Subject) -> None:
    seen = await subject.run(chain({"stuck": Node(Stuck(), timeout=SOON)}))
    assert type(failure(seen, NodeError).__cause__) is TimeoutError


@case("E1")
async def a_timeout_is_for_each_attempt(subject: Subject) -> None:
    # Were it for the whole task, no attempt would follow the first.
    stuck = Stuck(3)
    seen = await subject.run(chain({"stuck": Node(stuck, retry=THRICE, timeout=SOON)}))
    failure(seen, NodeError, "TimeoutError")
    assert len(stuck.keys) == 3


@case("E1")
async def a_timeout_holds_for_a_node_that_ignores_cancellation(subject: Subject) -> None:
    released = Gate()

    async def stubborn(value: Any) -> str:
        with suppress(asyncio.CancelledError):
            await released.wait()
        await released.wait()
        return "late"

    seen = await subject.run(caught(Node(stubborn, timeout=SOON)))
    released.open()
    assert seen.output.type == "TimeoutError"


@case("E1", "S6", needs="thread_abandonment")
async def a_timed_out_thread_blocks_nothing_and_is_not_heard(subject: Subject) -> None:
    started, released, finished, heard = Gate(), Gate(), Gate(), list[str]()

    def stuck(value: Any) -> Event:
        started.open()
        released.block()
        finished.open()
        return Event(message="late", state_delta={"late": 1})

    async def handler(failed: Failure) -> str:
        released.open()
        if started.is_open:  # A slow machine may reach the deadline sooner.
            await finished.wait()
        await linger()
        return failed.type

    graph = caught(Node(stuck, timeout=SOON), handler)
    seen = await subject.run(graph, heard=lambda text, partial: heard.append(text))
    assert (seen.output, seen.state, seen.messages, heard) == ("TimeoutError", {}, [], [])


@case("E1", needs="thread_abandonment")
async def a_run_ends_without_waiting_for_an_abandoned_thread(subject: Subject) -> None:
    released, finished = Gate(), Gate()

    def stuck(value: Any) -> None:
        try:
            released.block()
        finally:
            finished.open()

    failure(await subject.run(chain({"stuck": Node(stuck, timeout=SOON)})), NodeError)
    assert not finished.is_open
    released.open()


@case("E1", "C4")
async def a_timeout_stops_a_nested_graph(subject: Subject) -> None:
    stuck, never = Stuck(2), Spy()
    inner = chain({"each": Map(chain({"stuck": stuck, "never": never}))})
    seen = await subject.run(caught(Node(inner, timeout=SOON)), [1, 2])
    assert (seen.output.node, seen.output.type) == ("risky", "TimeoutError")
    if stuck.started.is_open:  # A slow machine may reach the deadline sooner.
        await stuck.cancelled.wait()
    assert never.calls == 0


@case("E1", "P2")
async def a_timeout_leaves_out_paused_time(subject: Subject) -> None:
    inner = chain({"ask": give(Pause("?")), "after": add("!")})
    limit = 0.25
    while True:
        nodes = {"inner": Node(inner, timeout=limit), "ask": Node(give(Pause("?")), timeout=limit)}
        async with subject.conversation(fork(nodes)) as talk:
            began = monotonic()
            seen = await talk.run()
            paused = monotonic()
            await asyncio.sleep(limit * 1.1)
            resumed = monotonic()
            if seen.status == "paused":
                seen = await talk.answer({pause.id: "yes" for pause in seen.pauses})
            at_work = (paused - began) + (monotonic() - resumed)
        if seen.status != "failed" or at_work < limit:
            break
        limit *= 2  # The work itself may have used the limit up, so this failure shows nothing.
    assert seen.output == {"inner": "yes!", "ask": "yes"}


@asynccontextmanager
async def every_thread_taken() -> AsyncIterator[Gate]:
    """Until the block ends or the gate is opened, no `def` node of this process gets a thread."""
    taken, released = Gate(THREADS), Gate()

    def hold() -> None:
        taken.open()
        released.block()

    holders = asyncio.gather(*(aio.in_thread(hold) for _ in range(THREADS)))
    try:
        await taken.wait()
        yield released
    finally:
        released.open()
        await holders


@case("E1", "S6", "C4")
async def a_timeout_leaves_out_the_wait_for_a_thread(subject: Subject) -> None:
    for limit in (0.25, 1, 4):  # A slow machine may need more for the work itself.
        async with every_thread_taken() as released:

            async def release(value: Any, limit: float = limit, gate: Gate = released) -> None:
                await asyncio.sleep(limit * 1.5)
                gate.open()

            nodes = {
                "node": Node(len, timeout=limit),
                "items": Map(Node(str, timeout=limit)),
                "map": Node(Map(str, max_concurrency=1), timeout=limit),
                "graph": Node(chain({"deep": chain({"len": len})}), timeout=limit),
                "release": release,
            }
            seen = await subject.run(fork(nodes), [1, 2])
        if seen.status == "completed":
            break
    texts = ["1", "2"]
    assert seen.output == {"node": 2, "items": texts, "map": texts, "graph": 2, "release": None}


@case("E1", "S6", "C4")
async def a_call_whose_graph_timed_out_before_it_had_a_thread_never_runs(subject: Subject) -> None:
    calls: list[Any] = []
    inner = fork({"stuck": Stuck(), "queued": lambda value: calls.append(value)})
    async with every_thread_taken():
        seen = await subject.run(caught(Node(inner, timeout=SOON)))
    await linger()
    assert (seen.output.type, calls) == ("TimeoutError", [])


@case("E1", "S4")
async def a_maps_timeout_counts_its_items_one_after_another(subject: Subject) -> None:
    async def item(value: Any) -> None:
        await asyncio.sleep(SOON)

    each = Node(Map(item, max_concurrency=1), timeout=3 * SOON)
    assert (await subject.run(caught(each), [0] * 20)).output.type == "TimeoutError"


@case("E1", "C4")
async def a_graphs_timeout_counts_the_waits_between_attempts_inside_it(subject: Subject) -> None:
    inner = chain({"flaky": Node(Spy(failures=1), retry=Retry(2, delay=3600))})
    assert (await subject.run(caught(Node(inner, timeout=SOON)))).output.type == "TimeoutError"


@case("E1", "D2")
async def a_retried_graph_does_not_run_its_finished_tasks_again(subject: Subject) -> None:
    first = Spy(give(Event(message="first", state_delta={"log": ["first"]})))
    sibling, flaky = Spy(write(log=["sibling"])), Spy(failures=2)
    inner = chain({"first": first, "deep": fork({"flaky": flaky, "sibling": sibling})})
    graph = chain({"inner": Node(inner, retry=THRICE)}, reducers={"log": operator.add})
    seen = await subject.run(graph, "x")
    assert seen.output == {"flaky": "x", "sibling": "x"}
    assert (seen.messages, seen.state) == (["first"], {"log": ["first", "sibling"]})
    assert (first.calls, sibling.calls, flaky.calls) == (1, 1, 3)


@case("E1", "D2")
async def a_graph_that_timed_out_goes_on_where_it_was(subject: Subject) -> None:
    first = Spy(add("1"))
    inner = chain({"first": first, "stuck": Stuck(), "last": add("2")})
    graph = chain({"inner": Node(inner, retry=Retry(100, delay=0), timeout=2 * SOON)})
    assert ((await subject.run(graph, "x")).output, first.calls) == ("x12", 1)


@case("E1", "C3")
async def a_retried_map_runs_only_its_failed_items_again(subject: Subject) -> None:
    item = Spy(add("!"), failures=1)
    seen = await subject.run(chain({"each": Node(Map(item), retry=THRICE)}), ["a", "b", "c"])
    *first, again = item.given  # Workers may take up the items in any order.
    assert (seen.output, sorted(first), again) == (["a!", "b!", "c!"], ["a", "b", "c"], first[0])


@case("E1", "P1")
async def a_retry_after_a_pause_does_not_ask_again(subject: Subject) -> None:
    ask = Spy(give(Pause("?")))
    inner = chain({"ask": ask, "flaky": Spy(add("!"), failures=2)})
    async with subject.conversation(chain({"inner": Node(inner, retry=THRICE)})) as talk:
        (pause,) = (await talk.run()).pauses
        assert ((await talk.answer({pause.id: "yes"})).output, ask.calls) == ("yes!", 1)


@case("E1")
async def a_function_can_say_which_errors_are_retried(subject: Subject) -> None:
    calls = []

    async def flaky(value: Any) -> None:
        calls.append(value)
        raise ValueError(len(calls))

    retry = Retry(9, delay=3600, max_delay=0, on=lambda error: error.args[0] < 3)
    failure(await subject.run(chain({"flaky": Node(flaky, retry=retry)})), NodeError, "3")
    assert len(calls) == 3
