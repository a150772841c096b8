"""E1-E3: retries, timeouts, error edges, and which error a run fails with."""

import asyncio
import operator
from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic
from typing import Any

from harnest import (
    DEFAULT,
    ERROR,
    Edge,
    Event,
    Failure,
    Graph,
    GraphContext,
    Join,
    Map,
    Node,
    NodeError,
    Pause,
    Retry,
    RouteError,
    StateConflictError,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    Stuck,
    add,
    backwards,
    chain,
    everywhere,
    failure,
    fork,
    give,
    linger,
    loop,
    make,
    raises,
    same,
    write,
)

THRICE = Retry(3, delay=0)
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

    seen = await subject.run(_caught(Node(stubborn, timeout=SOON)))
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

    graph = _caught(Node(stuck, timeout=SOON), handler)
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
    seen = await subject.run(_caught(Node(inner, timeout=SOON)), [1, 2])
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


def _caught(risky: object, handler: object = same) -> Graph:
    return make(
        {"risky": risky, "handler": handler}, "START > risky", Edge("risky", "handler", ERROR)
    )


@case("E2")
async def an_error_edge_carries_a_failure(subject: Subject) -> None:
    for prefix, graph in everywhere(_caught(give(FileNotFoundError("gone")))):
        seen = await subject.run(graph, {"id": 1})
        assert seen.output == Failure(f"{prefix}risky", "FileNotFoundError", "gone", {"id": 1})


@case("E2")
async def only_error_edges_are_followed_and_only_on_failure(subject: Subject) -> None:
    async def risky(value: str) -> AsyncIterator[Event]:
        yield Event(route="a", message="risky", state_delta={"k": 1})
        if value == "fail":
            raise OSError

    routes = {"always": None, "a": "a", "rest": DEFAULT, "one": ERROR, "two": ERROR}
    graph = make(
        {"risky": risky} | {name: give(Event(message=name)) for name in routes},
        "START > risky",
        *(Edge("risky", name, route) for name, route in routes.items()),
    )
    seen = await subject.run(graph, "fail")
    assert (seen.messages, seen.state) == (["one", "two"], {})
    seen = await subject.run(graph, "pass")
    assert (seen.messages, seen.state) == (["risky", "always", "a"], {"k": 1})


@case("E2", "E1")
async def an_error_edge_waits_for_the_last_attempt(subject: Subject) -> None:
    seen = await subject.run(_caught(Node(Spy(failures=3), retry=THRICE)), "x")
    assert seen.output == Failure("risky", "ConnectionError", "failure 3", "x")
    assert (await subject.run(_caught(Node(Spy(failures=2), retry=THRICE)), "x")).output == "x"


@case("E2", "T4")
async def a_caught_failure_lets_the_step_commit(subject: Subject) -> None:
    risky = chain({"a": give(Event(message="lost", state_delta={"lost": 1})), "b": give(OSError())})
    graph = make(
        {"risky": risky, "sibling": write(kept=1), "handler": give("handled")},
        "START > risky, sibling",
        Edge("risky", "handler", ERROR),
    )
    seen = await subject.run(graph)
    assert (seen.output, seen.state, seen.messages) == ("handled", {"kept": 1}, [])


@case("E2")
async def an_error_edge_may_lead_back(subject: Subject) -> None:
    flaky = Spy(add("!"), failures=2)
    nodes = {"flaky": flaky, "again": lambda failed: failed.input + "+"}
    graph = make(nodes, "START > flaky", Edge("flaky", "again", ERROR), "again > flaky")
    assert (await subject.run(graph, "x")).output == "x++!"


@case("E2", "V2")
async def an_error_edge_catches_any_error_of_a_task_or_nested_graph(subject: Subject) -> None:
    risks = {
        "ValueTypeError": give(object()),
        "KeyError": chain({"deep": Map(give(KeyError("k")))}),
        "RouteError": make({"a": give(Event(route="b"))}, "START > a", Edge("a", "a", "a")),
        "StateConflictError": fork({"a": write(k=1), "b": write(k=2)}),
        "StepLimitError": make({"a": same}, "START > a > a", max_steps=2),
        "SchemaError": chain({"a": same}, output_schema=int),
    }
    seen = await subject.run(fork({name: _caught(risk) for name, risk in risks.items()}), ["x"])
    assert {name: (f.type, f.input) for name, f in seen.output.items()} == {
        name: (name, ["x"]) for name in risks
    }


@case("E2", "P2", "C3")
async def a_caught_failure_beside_a_pause_is_not_tried_again(subject: Subject) -> None:
    bad = Spy(give(OSError("no")))
    each = Map(
        chain({"ask": lambda n: Pause("?") if n else n, "inverse": lambda n: 1 // n}),
        on_error="collect",
    )
    graph = make(
        {"bad": bad, "each": each, "j": Join()},
        "START > bad, each",
        Edge("bad", "j", ERROR),
        "each > j",
    )
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run([0, 5])).pauses
        seen = await talk.answer({pause.id: 1})
    assert (seen.output["bad"], bad.calls) == (Failure("bad", "OSError", "no", [0, 5]), 1)
    failed, answered = seen.output["each"]
    assert (failed.node, failed.type, answered) == ("each[0]/inverse", "ZeroDivisionError", 1)


class Unusual(Exception):
    """Cannot be rebuilt from its `args`, and holds something that cannot be copied."""

    def __init__(self, *, code: int) -> None:
        super().__init__(f"code {code}")
        self.frames = (n for n in range(code))


@case("E3", needs="original_exceptions")
async def a_failure_is_a_node_error_caused_by_the_original(subject: Subject) -> None:
    original, after = Unusual(code=7), Spy()

    def bad(value: Any) -> None:
        raise original

    for prefix, graph in everywhere(chain({"bad": bad, "after": after})):
        seen = await subject.run(graph)
        error = failure(seen, NodeError, f"'{prefix}bad'", "Unusual", "code 7")
        assert (error.node, error.__cause__, after.calls) == (f"{prefix}bad", original, 0)
        with raises(NodeError):
            _ = seen.output


@case("E3", needs="original_exceptions")
async def exceptions_that_python_treats_specially_are_failures_too(subject: Subject) -> None:
    for kind in (StopIteration, TimeoutError, asyncio.CancelledError):

        def bad(value: Any, kind: type[BaseException] = kind) -> None:
            raise kind

        error = failure(await subject.run(fork({"bad": bad, "good": same})), NodeError)
        assert (error.node, type(error.__cause__)) == ("bad", kind)


@case("E3")
async def a_harnest_error_keeps_its_own_type(subject: Subject) -> None:
    for _, graph in everywhere(chain({"bad": give(RouteError("mine"))})):
        assert str(failure(await subject.run(graph), RouteError)) == "mine"


@case("E3")
async def started_siblings_finish(subject: Subject) -> None:
    started, failed, finished = Gate(4), Gate(), list[str]()

    async def bad(value: Any) -> None:
        await started.meet()
        failed.open()
        raise OSError

    async def slow(value: Any, context: GraphContext) -> None:
        await started.meet()
        await failed.wait()
        await linger()
        finished.append(context.node)

    graph = fork({"bad": bad, "slow": slow, "inner": chain({"slow": slow}), "each": Map(slow)})
    failure(await subject.run(graph, [0]), NodeError)
    assert sorted(finished) == ["each[0]", "inner/slow", "slow"]


@case("E3", "S2")
async def the_first_failure_in_task_order_is_reported(subject: Subject) -> None:
    nodes = backwards(good=1, z=KeyError("z"), a=OSError("a"))
    assert failure(await subject.run(make(nodes, "START > a, z, good")), NodeError).node == "z"


@case("E3", "R4")
async def a_bad_route_and_a_failure_rank_by_task_order(subject: Subject) -> None:
    astray, bad = Event(route="nowhere"), OSError()
    for nodes, kind in (
        (backwards(r=astray, b=bad), RouteError),
        (backwards(b=bad, r=astray), NodeError),
    ):
        failure(await subject.run(make(nodes, "START > r, b", Edge("r", "b", "known"))), kind)


@case("E3", "T3", "P2")
async def a_failure_comes_before_a_conflict_and_both_before_a_pause(subject: Subject) -> None:
    ask = {"ask": give(Pause("?"))}
    clash = {"a": write(k=1), "b": write(k=2)}
    failure(await subject.run(fork({**ask, **clash})), StateConflictError)
    failure(await subject.run(fork({**ask, **clash, "bad": give(OSError())})), NodeError)
    failure(await subject.run(fork({"in": chain(ask), "bad": give(OSError())})), NodeError)
    nodes = {**ask, **clash, "r": give(Event(route="nowhere"))}
    graph = make(nodes, "START > ask, a, b, r", Edge("r", "a", "known"))
    failure(await subject.run(graph), RouteError)
