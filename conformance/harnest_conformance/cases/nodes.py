"""N: how a node is called, what it may reply, and what it can see."""

import operator
import threading
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from harnest import (
    Edge,
    Event,
    GraphContext,
    GraphError,
    Join,
    Map,
    Node,
    NodeError,
    Pause,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    add,
    chain,
    everywhere,
    failure,
    fork,
    give,
    identical,
    loop,
    make,
    raises,
    same,
)


class _Kinds:
    def plain(self, value: int, step: int = 1) -> int:
        return value + step

    async def coroutine(self, value: int, step: int = 1) -> int:
        return value + step

    def generator(self, value: int, step: int = 1) -> Iterator[int]:
        yield value + step

    async def async_generator(self, value: int, step: int = 1) -> AsyncIterator[int]:
        yield value + step


@case("N1")
async def every_kind_of_callable_is_a_node(subject: Subject) -> None:
    nodes: dict[str, object] = {"lambda": lambda v: v + 1, "builtin": abs, "type": int}
    for kind in ("plain", "coroutine", "generator", "async_generator"):
        function = getattr(_Kinds, kind)
        nodes[f"{kind}_method"] = getattr(_Kinds(), kind)
        nodes[f"{kind}_partial"] = partial(function, None, step=10)
        nodes[f"{kind}_object"] = type("Callable", (), {"__call__": function})()
        nodes[f"{kind}_wrapped"] = lambda value, function=function: function(None, value, 100)
    assert (await subject.run(chain(nodes), 0)).output == 1 + 4 * 112


@case("N1")
async def context_is_given_only_to_a_parameter_of_that_name(subject: Subject) -> None:
    def generator(value: Any, context: GraphContext) -> Iterator[str]:
        yield context.node

    graph = fork(
        {
            "second": lambda value, context: context.node,
            "keyword": lambda value, *, context: context.node,
            "third": lambda value, other="kept", context=None: [other, context.node],
            "generator": generator,
            "ctx": lambda value, ctx="kept": ctx,
            "config": lambda state, config="kept": [state, config],
            "stars": lambda *values, **options: [values, options],
        }
    )
    assert (await subject.run(graph, "x")).output == {
        "second": "second",
        "keyword": "keyword",
        "third": ["kept", "third"],
        "generator": "generator",
        "ctx": "kept",
        "config": ["x", "kept"],
        "stars": [("x",), {}],
    }


@case("N1")
async def a_value_is_passed_whole_whatever_the_annotations_say(subject: Subject) -> None:
    def node(name: int, other: str = "kept") -> Any:
        return [name, other]

    for value in ("42", {"name": 1, "other": 2}):
        assert (await subject.run(chain({"node": node}), value)).output == [value, "kept"]


@case("N1", "G2")
async def a_callable_with_no_parameter_for_the_value_is_refused(subject: Subject) -> None:
    for node in (lambda: 1, lambda context: 1, lambda *, value: 1):
        with raises(GraphError, "'odd'"):
            chain({"odd": node})


@case("N2")
async def the_last_output_and_route_count_and_the_rest_adds_up(subject: Subject) -> None:
    replies = [
        "first",
        Event(route="wrong", message="one", state_delta={"log": [1], "k": "old", "early": 1}),
        Event(output="last", route="right"),
        Event(message="two", state_delta={"log": [2], "k": "new"}),
    ]

    def blocking(value: Any) -> Iterator[Any]:
        yield from replies

    async def waiting(value: Any) -> AsyncIterator[Any]:
        for reply in replies:
            yield reply

    for node in (blocking, waiting):
        wrong = Spy()
        graph = make(
            {"node": node, "right": add("!"), "wrong": wrong},
            "START > node",
            Edge("node", "right", "right"),
            Edge("node", "wrong", "wrong"),
            reducers={"log": operator.add},
        )
        seen = await subject.run(graph)
        assert (seen.output, seen.messages, wrong.calls) == ("last!", ["one", "two"], 0)
        assert seen.state == {"log": [1, 2], "k": "new", "early": 1}


@case("N2")
async def nothing_may_follow_a_pause(subject: Subject) -> None:
    for late in ("output", Event(message="late"), Pause("again")):
        seen = await subject.run(chain({"ask": lambda v, x=late: (r for r in (Pause("?"), x))}))
        assert failure(seen, NodeError, "Pause").node == "ask"
        assert seen.pauses == []


@case("N3")
async def a_task_with_no_output_passes_its_input_on(subject: Subject) -> None:
    async def silent(value: Any) -> AsyncIterator[Any]:
        for reply in list[Any]():
            yield reply

    nodes = {
        "empty": give(Event()),
        "busy": give(Event(message="hello", route="any", state_delta={"k": 1})),
        "none": give(Event(output=None)),
        "silent": silent,
        "blocking": lambda v: (reply for reply in list[Any]()),
    }
    assert (await subject.run(chain(nodes), "x")).output == "x"


@case("N3")
async def a_falsy_value_is_an_output(subject: Subject) -> None:
    values: dict[str, Any] = {
        "none": None,
        "zero": 0,
        "text": "",
        "false": False,
        "list": [],
        "dict": {},
    }
    nodes: dict[str, object] = {name: give(value) for name, value in values.items()}
    assert identical((await subject.run(fork(nodes), "x")).output, values)

    del values["none"]
    nodes = {name: give(Event(output=value)) for name, value in values.items()}
    assert identical((await subject.run(fork(nodes), "x")).output, values)


@case("N3", "O2")
async def a_falsy_value_is_delivered_and_is_a_runs_output(subject: Subject) -> None:
    value: Any
    for value in (None, 0, "", False, []):
        after = Spy()
        seen = await subject.run(chain({"in": chain({"a": give(value)}), "after": after}), "x")
        assert identical([seen.output, after.given], [value, [value]])


@case("N3", "S1")
async def a_falsy_value_is_a_runs_input(subject: Subject) -> None:
    value: Any
    for value in (None, 0, "", False, [], {}):
        assert (await subject.run(chain({"a": repr}), value)).output == repr(value)


@case("N4", needs="live_messages")
async def a_message_is_heard_while_its_task_still_runs(subject: Subject) -> None:
    gates = {text: Gate() for text in ("a", "b", "c", "d")}

    async def waiting(value: Any) -> AsyncIterator[Event]:
        yield Event(message="a", partial=True)
        await gates["a"].wait()
        yield Event(message="b")
        await gates["b"].wait()

    def blocking(value: Any) -> Iterator[Event]:
        yield Event(message="c", partial=True)
        gates["c"].block()
        yield Event(message="d")
        gates["d"].block()

    graph = chain({"waiting": waiting, "blocking": blocking})
    seen = await subject.run(graph, "x", heard=lambda text, partial: gates[text].open())
    assert (seen.output, seen.messages) == ("x", ["b", "d"])


@case("N4", needs="live_messages")
async def a_token_is_streamed_only_and_nothing_is_heard_twice(subject: Subject) -> None:
    def speak(value: Any) -> Iterator[Event]:
        yield Event(message="he", partial=True)
        yield Event(message="llo", partial=True)
        yield Event(message="hello")
        yield Event(message="hello")

    heard: list[tuple[str, bool]] = []
    for _, graph in everywhere(chain({"speak": speak})):
        heard.clear()
        seen = await subject.run(graph, heard=lambda *message: heard.append(message))
        assert heard == [("he", True), ("llo", True), ("hello", False), ("hello", False)]
        assert seen.messages == ["hello", "hello"]


@case("N4")
async def a_message_is_kept_to_the_letter(subject: Subject) -> None:
    texts = [" spaced\n", "{braces}", "42", "", "größe"]
    seen = await subject.run(chain({"speak": lambda v: (Event(message=text) for text in texts)}))
    assert seen.messages == texts


@case("N4", "S2", needs="live_messages")
async def messages_stream_as_produced_and_are_kept_in_task_order(subject: Subject) -> None:
    heard: list[str] = []
    first_heard = Gate()

    def hear(text: str, partial: bool) -> None:
        heard.append(text)
        first_heard.open()

    async def a(value: Any) -> Event:
        await first_heard.wait()
        return Event(message="a")

    nodes = {"c": give(Event(message="c")), "a": a, "b": give(Event(message="b"))}
    seen = await subject.run(make(nodes, "START > a", "START > b > c"), heard=hear)
    assert (heard, seen.messages) == (["b", "a", "c"], ["a", "b", "c"])


@case("N4", "T4", needs="runner")
async def a_failed_run_keeps_only_the_messages_of_committed_steps(subject: Subject) -> None:
    graph = make(
        {"a": give(Event(message="kept")), "b": give(Event(message="lost")), "c": give(OSError())},
        "START > a > b, c",
    )
    seen = await subject.run(graph)
    failure(seen, NodeError)
    assert seen.messages == ["kept"]


def _talkative() -> dict[str, object]:
    def ask(value: Any) -> Iterator[Any]:
        yield Event(message="asking")
        yield Pause("?")

    return {
        "before": give(Event(message="before")),
        "slow": chain({"ask": give(Pause("?")), "then": give(Event(message="inner"))}),
        "ask": ask,
        "sibling": give(Event(message="sibling")),
        "after": give(Event(message="after")),
    }


_TALKATIVE = ("START > before > slow, ask, sibling", "sibling > after")


@case("N4", "P2")
async def each_message_is_new_once_across_pauses(subject: Subject) -> None:
    heard: list[str] = []

    def hear(text: str, partial: bool) -> None:
        heard.append(text)

    async with subject.conversation(make(_talkative(), *_TALKATIVE)) as talk:
        seen = await talk.run(heard=hear)
        assert seen.new_messages == ["before", "asking", "sibling"]
        seen = await talk.answer({seen.pauses[1].id: 1}, heard=hear)
        assert seen.new_messages == []
        seen = await talk.answer({seen.pauses[0].id: 2}, heard=hear)
        assert seen.new_messages == ["inner", "after"]
    assert sorted(heard) == ["after", "asking", "before", "inner", "sibling"]


@case("N4", "P2", needs="runner")
async def a_resumed_result_holds_the_whole_runs_messages(subject: Subject) -> None:
    runner = subject.runner(make(_talkative(), *_TALKATIVE))
    paused = await runner.arun()
    assert paused.messages == ["before", "asking", "sibling"]
    result = await runner.aresume(paused.run_id, {pause.id: 1 for pause in paused.pauses})
    assert result.messages == ["before", "inner", "asking", "sibling", "after"]
    assert result.new_messages == ["inner", "after"]
    assert (await runner.aresume(paused.run_id)).new_messages == []


@case("N5")
async def context_shows_the_input_and_outputs_of_the_nodes_own_graph(subject: Subject) -> None:
    async def look(value: Any, context: GraphContext) -> Any:
        return [context.input, dict(context.outputs)]

    inner = chain({"b": add(["b"]), "look": look})
    graph = make(
        {"a": add(["a"]), "look": look, "inner": inner, "each": Map(look), "all": Join()},
        "START > a > look, inner, each > all",
    )
    assert (await subject.run(graph, [])).output == {
        "look": [[], {"a": ["a"]}],
        "inner": [["a"], {"b": ["a", "b"]}],
        "each": [[[], {"a": ["a"]}]],
    }


@case("N5")
async def context_outputs_are_the_latest_committed(subject: Subject) -> None:
    body = Spy(add(1))
    assert (await subject.run(loop(body, 3), 0)).output == 3
    outputs = [dict(context.outputs) for context in body.contexts]
    assert outputs == [{}, {"body": 1, "lap": 1}, {"body": 2, "lap": 2}]


@case("N5", "P1")
async def context_input_and_outputs_outlast_a_pause(subject: Subject) -> None:
    nodes = {
        "a": add("a"),
        "ask": give(Pause("?")),
        "look": lambda value, context: [context.input, dict(context.outputs)],
    }
    async with subject.conversation(chain(nodes)) as talk:
        (pause,) = (await talk.run("x")).pauses
        assert (await talk.answer({pause.id: "yes"})).output == ["x", {"a": "xa", "ask": "yes"}]


@case("N5", needs="caller_deps")
async def deps_is_the_same_object_at_every_depth(subject: Subject) -> None:
    deps, spy = threading.Lock(), Spy()  # A lock can be neither copied nor stored.
    graph = fork({"top": spy, "deep": chain({"each": Map(chain({"leaf": Node(spy, timeout=60)}))})})
    assert (await subject.run(graph, [1, 2], deps=deps)).status == "completed"
    assert [context.deps is deps for context in spy.contexts] == [True] * 3


@case("N5", "P1", needs="caller_deps")
async def deps_is_given_afresh_on_resume(subject: Subject) -> None:
    first, second, spy = threading.Lock(), threading.Lock(), Spy()
    asks = [give(Pause("?")) for _ in range(2)]
    inner = chain({"a": spy, "ask": asks[0], "b": spy, "again": asks[1], "c": spy})
    async with subject.conversation(chain({"inner": inner})) as talk:
        seen = await talk.run(deps=first)
        seen = await talk.answer({seen.pauses[0].id: 1}, deps=second)
        await talk.answer({seen.pauses[0].id: 2})
    assert [context.deps for context in spy.contexts] == [first, second, None]


_TENANT: ContextVar[str] = ContextVar("tenant", default="unset")


@case("N5", needs="caller_context")
async def the_callers_context_variables_reach_every_node(subject: Subject) -> None:
    async def waiting(value: Any) -> str:
        return _TENANT.get()

    def blocking(value: Any) -> str:
        return _TENANT.get()

    kinds = {"waiting": waiting, "blocking": blocking, "timed": Node(blocking, timeout=60)}
    for tenant, (_, graph) in zip("abc", everywhere(fork(kinds)), strict=True):
        _TENANT.set(tenant)
        assert (await subject.run(graph)).output == dict.fromkeys(kinds, tenant)


@case("N5", needs="caller_context")
async def a_context_variable_that_a_node_sets_stays_in_its_task(subject: Subject) -> None:
    async def meddle(value: Any) -> None:
        _TENANT.set("meddled")

    _TENANT.set("caller")
    seen = await subject.run(chain({"meddle": meddle, "a": same, "b": lambda v: _TENANT.get()}))
    assert (seen.output, _TENANT.get()) == ("caller", "caller")
