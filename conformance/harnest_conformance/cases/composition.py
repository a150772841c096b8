"""C: graphs inside graphs, and `Map`."""

import operator
from collections.abc import AsyncIterator
from typing import Any

from harnest import (
    END,
    Edge,
    Event,
    Failure,
    Graph,
    GraphContext,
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
    Backwards,
    Gate,
    Spy,
    add,
    chain,
    failure,
    fork,
    give,
    identical,
    linger,
    loop,
    make,
    read_state,
    same,
    write,
)


@case("C1")
async def a_nested_graph_takes_the_tasks_value_and_gives_its_output(subject: Subject) -> None:
    inner = chain({"a": add("1"), "b": add("2")})
    after = Spy(add("!"))
    graph = chain({"a": add("a"), "once": inner, "twice": inner, "after": after})
    assert (await subject.run(graph, "x")).output == "xa1212!"
    assert [context.step for context in after.contexts] == [4]


@case("C1")
async def a_slow_sibling_does_not_hold_up_inner_steps(subject: Subject) -> None:
    gate = Gate(3)
    inner = chain({"a": same, "b": same, "last": gate.meet})
    graph = fork({"slow": gate.meet, "inner": inner, "deeper": chain({"a": same, "inner": inner})})
    assert (await subject.run(graph, 1)).output == {"slow": 1, "inner": 1, "deeper": 1}


@case("C1", "S3")
async def a_nested_graph_given_two_values_runs_twice_at_once(subject: Subject) -> None:
    inner = fork({"meet": Gate(2).meet, "input": lambda value, context: context.input})
    after = Spy()
    nodes = {"a": give("A"), "b": give("B"), "inner": inner, "after": after}
    seen = await subject.run(make(nodes, "START > a, b > inner > after"))
    expected = [{"meet": "A", "input": "A"}, {"meet": "B", "input": "B"}]
    assert (sorted(after.given, key=str), seen.output) == (expected, expected[-1])


def _routed(inner: object) -> Graph:
    nodes = {"inner": inner, "yes": add(" yes"), "no": add(" no")}
    return make(nodes, "START > inner", Edge("inner", "yes", "yes"), Edge("inner", "no", "no"))


@case("C1")
async def a_nested_graphs_route_is_that_of_its_last_end(subject: Subject) -> None:
    yes, no = give(Event(route="yes")), give(Event(route="no"))
    with_end = make(
        {"end": yes, "a": no, "side": no},
        "START > end",
        Edge("end", END, "yes"),
        "START > a > side",
    )
    for inner in (chain({"a": no, "b": yes}), chain({"deep": chain({"a": yes})}), with_end):
        assert (await subject.run(_routed(inner), "x")).output == "x yes"
    assert (await subject.run(_routed(chain({"a": yes, "b": same})), "x")).output == "x"


@case("C1", "R4")
async def a_nested_graphs_unknown_route_fails_the_parent(subject: Subject) -> None:
    seen = await subject.run(_routed(chain({"a": give(Event(route="maybe"))})))
    assert failure(seen, RouteError, "'maybe'").node == "inner"


@case("C1", "N4")
async def a_nested_graphs_messages_stand_where_its_task_does(subject: Subject) -> None:
    def say(text: str) -> object:
        return give(Event(message=text))

    inner = chain({"a": say("2"), "deep": chain({"a": say("3"), "b": say("4")}), "b": say("5")})
    each = Map(chain({"a": lambda v: Event(message=v), "b": lambda v: Event(message=v + "!")}))
    graph = fork({"first": say("1"), "inner": inner, "each": each, "last": say("8")})
    seen = await subject.run(graph, ["6", "7"])
    assert seen.messages == ["1", "2", "3", "4", "5", "6", "6!", "7", "7!", "8"]


@case("C2")
async def a_nested_graph_sees_the_steps_state_and_its_own_commits(subject: Subject) -> None:
    gate = Gate(2)

    async def sibling(value: Any, context: GraphContext) -> Event:
        await gate.meet()  # By now the nested graph has committed its first step.
        return Event(output=dict(context.state), state_delta={"sibling": 1})

    async def late(value: Any) -> None:
        await gate.meet()
        await linger()

    inner = chain({"a": write(own=1), "late": late, "look": read_state})
    seen = await subject.run(fork({"sibling": sibling, "inner": inner}), state={"given": 1})
    assert seen.output == {"sibling": {"given": 1}, "inner": {"given": 1, "own": 1}}
    assert seen.state == {"given": 1, "sibling": 1, "own": 1}


@case("C2")
async def a_nested_append_adds_one_item(subject: Subject) -> None:
    node: object = chain({"append": write(log=["new"]), "look": read_state})
    for _ in range(3):
        graph = chain({"inner": node}, reducers={"log": operator.add})
        seen = await subject.run(graph, state={"log": ["old"]})
        assert seen.output == seen.state == {"log": ["old", "new"]}
        node = chain({"inner": node})


@case("C2")
async def nested_writes_reach_the_parent_once_in_every_lap(subject: Subject) -> None:
    inner = loop(write(n=1, log="x"), 2)
    graph = loop(inner, 3, reducers={"n": operator.add, "log": operator.add})
    assert (await subject.run(graph, state={"n": 100})).state == {"n": 106, "log": "xxxxxx"}


@case("C2", "T2")
async def the_parents_reducer_takes_nested_writes_one_by_one(subject: Subject) -> None:
    graph = fork(
        {"inner": chain({"a": write(k="a"), "b": write(k="b")}), "plain": write(k="c")},
        reducers={"k": lambda old, new: f"({old} {new})"},
    )
    assert (await subject.run(graph, state={"k": "0"})).state == {"k": "(((0 a) b) c)"}


@case("C2")
async def a_nested_graphs_last_write_wins_without_a_reducer(subject: Subject) -> None:
    graph = chain({"inner": chain({"a": write(k=1), "b": write(k=2)})})
    assert (await subject.run(graph)).state == {"k": 2}


@case("C2")
async def a_reducer_declared_deep_holds_in_the_whole_tree(subject: Subject) -> None:
    declares = Map(chain({"a": write(log=["deep"])}, reducers={"log": operator.add}))
    cousin = fork({"a": write(log=["a"]), "b": write(log=["b"])})
    graph = fork({"top": write(log=["top"]), "cousin": cousin, "declares": declares})
    assert (await subject.run(graph, [0])).state == {"log": ["top", "a", "b", "deep"]}


@case("C2", "P2")
async def nested_writes_reach_the_parent_once_across_a_pause(subject: Subject) -> None:
    inner = chain({"a": write(log=["a"]), "ask": give(Pause("?")), "b": write(log=["b"])})
    graph = chain({"first": write(log=["0"]), "inner": inner}, reducers={"log": operator.add})
    async with subject.conversation(graph) as talk:
        seen = await talk.run()
        assert seen.state == {"log": ["0"]}
        assert (await talk.answer({seen.pauses[0].id: 1})).state == {"log": ["0", "a", "b"]}


@case("C3")
async def a_map_gives_one_list_in_input_order(subject: Subject) -> None:
    for items, expected in (([], []), ([0], ["0"]), ((0, 1, 2), ["0", "1", "2"])):
        order, after = Backwards(len(items)), Spy()

        async def item(index: int, order: Backwards = order) -> str:
            await order.turn(index)
            return str(index)

        await subject.run(chain({"items": give(items), "each": Map(item), "after": after}))
        assert identical(after.given, [expected])


@case("C3")
async def a_map_runs_a_callable_an_agent_a_graph_a_node_or_a_map(subject: Subject) -> None:
    nodes = {
        "callable": Map(lambda v: v + 1),
        "agent": Map("helper"),
        "graph": Map(chain({"a": add(100)})),
        "node": Map(Node(add(1000), timeout=60)),
        "rows": lambda v: [v, [], v[:1]],
        "map": Map(Map(str)),
    }
    seen = await subject.run(chain(nodes), [0, 1], agents={"helper": add(10)})
    assert seen.output == [["1111", "1112"], [], ["1111"]]


@case("C3")
async def a_map_over_graphs_keeps_each_result_with_its_item(subject: Subject) -> None:
    order = Backwards(12)

    async def wait(index: int) -> int:
        await order.turn(index)
        return index

    graph = chain({"each": Map(chain({"wait": wait, "add": add(100)}))})
    assert (await subject.run(graph, list(range(12)))).output == list(range(100, 112))


@case("C3")
async def a_map_in_a_loop_runs_afresh_each_lap(subject: Subject) -> None:
    assert (await subject.run(loop(Map(chain({"a": add(1)})), 3), [0, 10])).output == [3, 13]


@case("C3")
async def a_map_takes_only_a_list_or_a_tuple(subject: Subject) -> None:
    item = Spy()
    for value in ("ab", {"a": 1}, {1}, None):
        graph = chain({"a": give(value), "each": Map(item, on_error="collect")})
        assert failure(await subject.run(graph), NodeError, "list").node == "each"
    assert item.calls == 0


@case("C3", "T1", "T2")
async def items_write_state_as_tasks_of_one_step(subject: Subject) -> None:
    order = Backwards(3)

    async def item(index: int, context: GraphContext) -> Event:
        await order.turn(index)
        delta = {"log": [index], f"own{index}": index}
        return Event(output=context.state["log"], message=str(index), state_delta=delta)

    graph = chain({"each": Map(item)}, reducers={"log": operator.add})
    seen = await subject.run(graph, [0, 1, 2], state={"log": ["old"]})
    assert (seen.output, seen.messages) == ([["old"]] * 3, ["0", "1", "2"])
    assert seen.state == {"log": ["old", 0, 1, 2], "own0": 0, "own1": 1, "own2": 2}


@case("C3", "T3")
async def items_that_write_one_key_conflict(subject: Subject) -> None:
    graph = chain({"each": Map(write(k=1))})
    failure(await subject.run(graph, [0, 1]), StateConflictError, "'k'", "'each[0]'", "'each[1]'")
    assert (await subject.run(graph, [0])).state == {"k": 1}


@case("C3")
async def the_routes_of_items_are_ignored(subject: Subject) -> None:
    seen = await subject.run(_routed(Map(lambda v: Event(route=v))), ["unknown", "yes"])
    assert seen.output == ["unknown", "yes"]


@case("C3", "E3")
async def the_first_failed_item_fails_the_map(subject: Subject) -> None:
    order = Backwards(3)

    async def item(index: int) -> None:
        await order.turn(index)
        if index:
            raise OSError(f"item {index}")

    seen = await subject.run(chain({"each": Map(item)}), [0, 1, 2])
    assert failure(seen, NodeError, "item 1").node == "each[1]"


@case("C3", "E2")
async def collect_puts_a_failure_in_the_items_place(subject: Subject) -> None:
    def item(value: int) -> Any:
        yield Event(message=f"m{value}", state_delta={"log": [value]})
        if value == 1:
            raise OSError("no")

    for node, path in ((item, "each[1]"), (chain({"a": same, "b": item}), "each[1]/b")):
        each = Map(node, on_error="collect", max_concurrency=1)
        seen = await subject.run(chain({"each": each}, reducers={"log": operator.add}), [0, 1, 2])
        assert seen.output == [0, Failure(path, "OSError", "no", 1), 2]
        assert (seen.state, seen.messages) == ({"log": [0, 2]}, ["m0", "m2"])


def _research(parse: object) -> Graph:
    """`parse` at the paths `research/fetch[n]/parse`."""
    return chain({"research": chain({"fetch": Map(chain({"parse": parse}))})})


@case("C4", "N4", needs="live_messages")
async def tokens_from_deep_inside_arrive_live(subject: Subject) -> None:
    gates = {"a": Gate(), "b": Gate()}

    async def parse(value: str) -> AsyncIterator[Event]:
        yield Event(message=value, partial=True)
        await gates[value].wait()

    seen = await subject.run(_research(parse), ["a", "b"], heard=lambda text, _: gates[text].open())
    assert (seen.output, seen.messages) == (["a", "b"], [])


@case("C4", needs="original_exceptions")
async def context_and_errors_name_a_node_by_its_path(subject: Subject) -> None:
    seen = await subject.run(_research(lambda value, context: context.node), [0, 1])
    assert seen.output == ["research/fetch[0]/parse", "research/fetch[1]/parse"]
    seen = await subject.run(_research(lambda n: 1 / n), [1, 1, 1, 0])
    error = failure(seen, NodeError, "research/fetch[3]/parse")
    assert error.node == "research/fetch[3]/parse"
    assert isinstance(error.__cause__, ZeroDivisionError)


@case("C4", "E1")
async def a_retry_deep_inside_runs_only_that_task_again(subject: Subject) -> None:
    parse = Spy(failures=1)
    seen = await subject.run(_research(Node(parse, retry=Retry(2, delay=0))), [0, 1, 2])
    assert (seen.output, parse.calls) == ([0, 1, 2], 4)


@case("C4")
async def graphs_nest_thirty_two_deep(subject: Subject) -> None:
    graph = chain({"leaf": lambda v, context: Event(context.node, None, "hello", {"n": 1})})
    for _ in range(32):
        graph = chain({"in": graph}, reducers={"n": operator.add})
    seen = await subject.run(graph)
    assert (seen.output, seen.messages, seen.state) == ("in/" * 32 + "leaf", ["hello"], {"n": 1})


@case("C5")
async def an_isolated_graph_has_its_own_state_and_reducers(subject: Subject) -> None:
    nodes = {"a": write(log=1, k=[1]), "b": write(log=2, k=[2]), "look": read_state}
    inner = chain(nodes, reducers={"log": max}, isolated=True)
    graph = chain(
        {"each": Map(inner), "c": write(log=[3])}, reducers={"log": operator.add, "k": min}
    )
    seen = await subject.run(graph, [0, 0], state={"log": [0], "other": 0})
    assert (seen.output, seen.state) == ([{"log": 2, "k": [2]}] * 2, {"log": [0, 3], "other": 0})
    assert (await subject.run(inner, state={"log": 5})).state == {"log": 5, "k": [2]}
