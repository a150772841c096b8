"""E2 and E3: error edges, and which error a run fails with."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from pydantic import BaseModel, field_validator

from harnest import (
    DEFAULT,
    ERROR,
    Edge,
    Event,
    Failure,
    GraphContext,
    Join,
    Map,
    Node,
    NodeError,
    Pause,
    Retry,
    RouteError,
    SchemaError,
    StateConflictError,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    add,
    backwards,
    caught,
    chain,
    everywhere,
    failure,
    fork,
    give,
    linger,
    make,
    raises,
    same,
    write,
)


@case("E2")
async def an_error_edge_carries_a_failure(subject: Subject) -> None:
    for prefix, graph in everywhere(caught(give(FileNotFoundError("gone")))):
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
    always, twice = (caught(Node(Spy(failures=n), retry=Retry(3, delay=0))) for n in (3, 2))
    seen = await subject.run(always, "x")
    assert seen.output == Failure("risky", "ConnectionError", "failure 3", "x")
    assert (await subject.run(twice, "x")).output == "x"


@case("E2", "T4")
async def a_caught_failure_lets_the_step_commit(subject: Subject) -> None:
    risky = chain({"a": give(Event(message="lost", state_delta={"lost": 1})), "b": give(OSError())})
    graph = make(
        {"risky": risky, "sibling": write(kept=1), "handler": give("handled")},
        "START > risky, sibling",
        Edge("risky", "handler", ERROR),
    )
    seen = await subject.run(graph)
    assert (seen.output, seen.state) == ("handled", {"kept": 1})


@case("E2", "N4", needs="runner")
async def a_result_lists_no_message_of_a_graph_whose_failure_was_caught(subject: Subject) -> None:
    risky = chain({"a": give(Event(message="lost")), "b": give(OSError())})
    assert (await subject.run(caught(risky, give("handled")))).messages == []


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
    seen = await subject.run(fork({name: caught(risk) for name, risk in risks.items()}), ["x"])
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


@case("E2", "T3", "C4")
async def the_failure_for_a_conflict_names_the_task_that_caught_it(subject: Subject) -> None:
    in_a_map = chain({"items": give([1, 2]), "each": Map(write(key=1))})
    in_a_graph = chain({"both": fork({"a": write(key=1), "b": write(key=2)})})
    for inner, writer in [(in_a_map, "risky/each[1]"), (in_a_graph, "risky/both/b")]:
        handler = Spy(give("handled"))
        await subject.run(caught(inner, handler))
        [failed] = handler.given
        assert (failed.node, failed.type) == ("risky", "StateConflictError")
        assert writer in failed.message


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


def exits(value: Any) -> None:
    sys.exit(3)


async def exits_async(value: Any) -> None:
    await asyncio.sleep(0)
    sys.exit(3)


def exits_in_a_generator(value: Any) -> Iterator[Any]:
    yield value
    sys.exit(3)


async def exits_in_an_async_generator(value: Any) -> AsyncIterator[Any]:
    yield value
    sys.exit(3)


async def exits_in_a_task(value: Any) -> None:
    await asyncio.gather(exits_async(value))


@case("E3", "E2")
async def system_exit_is_the_tasks_failure(subject: Subject) -> None:
    kinds = [exits, exits_async, exits_in_a_generator, exits_in_an_async_generator, exits_in_a_task]
    nodes: dict[str, object] = {}
    for kind in kinds:
        nodes[kind.__name__] = caught(kind)
        nodes[f"{kind.__name__}_timed"] = caught(Node(kind, timeout=3600))
    message = "sys.exit was called with exit code 3"
    assert (await subject.run(fork(nodes), "x")).output == {
        name: Failure(f"{name}/risky", "SystemExit", message, "x") for name in nodes
    }
    items = (await subject.run(chain({"each": Map(exits, on_error="collect")}), [1])).output
    assert items == [Failure("each[0]", "SystemExit", message, 1)]
    for kind in (exits, exits_async):
        seen = await subject.run(chain({"bad": kind}))
        assert failure(seen, NodeError, f"SystemExit: {message}").node == "bad"


@case("E3", "E1")
async def system_exit_is_retried_as_any_failure_is(subject: Subject) -> None:
    for retry, calls in (
        (Retry(2, delay=0), 2),
        (Retry(2, delay=0, on=SystemExit), 2),
        (Retry(2, delay=0, on=OSError), 1),
    ):
        spy = Spy(exits)
        failure(await subject.run(chain({"bad": Node(spy, retry=retry)})), NodeError, "code 3")
        assert spy.calls == calls


@case("E3")
async def system_exit_in_an_exception_group_is_the_tasks_failure(subject: Subject) -> None:
    async def in_a_task_group(value: Any) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(exits_async(value))

    for node in (in_a_task_group, give(BaseExceptionGroup("some", [OSError(), SystemExit(3)]))):
        failure(await subject.run(chain({"bad": node})), NodeError, "exit code 3")


@case("E3", "E2")
async def any_other_base_exception_is_the_tasks_failure(subject: Subject) -> None:
    class Abort(BaseException):
        pass

    nodes, expected = {}, {}
    for kind in (Abort, GeneratorExit, KeyboardInterrupt):

        def blocking(value: Any, kind: type[BaseException] = kind) -> None:
            raise kind

        for number, node in enumerate([blocking, give(kind()), Node(give(kind()), timeout=3600)]):
            name = f"{kind.__name__}{number}"
            nodes[name], expected[name] = caught(node), kind.__name__
    seen = await subject.run(fork(nodes))
    assert {name: failed.type for name, failed in seen.output.items()} == expected


class Exiting(BaseModel):
    code: int

    @field_validator("code")
    @classmethod
    def _exit(cls, code: int) -> int:
        sys.exit(code)


@case("E3", "T2", "O3")
async def system_exit_in_a_reducer_or_a_validator_fails_the_run(subject: Subject) -> None:
    graph = chain({"a": write(n=1), "b": write(n=3)}, reducers={"n": lambda _, new: sys.exit(new)})
    failure(await subject.run(graph), NodeError, "reducer", "exit code 3")
    graph = chain({"a": give({"code": 3})}, output_schema=Exiting)
    failure(await subject.run(graph), SchemaError, "exit code 3")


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
