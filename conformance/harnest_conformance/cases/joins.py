"""J: when a join fires, and with what."""

from typing import Any

from harnest import END, ERROR, Edge, Event, GraphContext, Join, Map, Pause
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Backwards,
    Spy,
    add,
    backwards,
    chain,
    everywhere,
    give,
    make,
    same,
)


def _steps(spy: Spy) -> list[int]:
    return [context.step for context in spy.contexts]


@case("J1", "J2")
async def uneven_branches_fire_a_join_once(subject: Subject) -> None:
    c = Spy()
    graph = make(
        {"a": add("a"), "b1": add("b1"), "b2": add("b2"), "j": Join(), "c": c},
        "START > a > j",
        "START > b1 > b2 > j > c",
    )
    for _, placed in everywhere(graph):
        c.given.clear()
        assert (await subject.run(placed, "x")).output == {"a": "xa", "b2": "xb1b2"}
        assert c.given == [{"a": "xa", "b2": "xb1b2"}]


@case("J1")
async def many_branches_of_many_lengths_fire_a_join_once(subject: Subject) -> None:
    after = Spy()
    branches = [[f"n{length}_{n}" for n in range(length)] for length in (3, 1, 6, 2)]
    graph = make(
        {name: add(1) for branch in branches for name in branch} | {"j": Join(), "after": after},
        *(" > ".join(["START", *branch, "j"]) for branch in branches),
        "j > after",
    )
    await subject.run(graph, 0)
    assert after.given == [{"n3_2": 3, "n1_0": 1, "n6_5": 6, "n2_1": 2}]


@case("J1", "J2")
async def a_branch_that_was_not_taken_does_not_block(subject: Subject) -> None:
    graph = make(
        {"r": lambda v: Event(route=list(v)), "a": give("A"), "b": give("B"), "j": Join()},
        "START > r",
        Edge("r", "a", "a"),
        Edge("r", "b", "b"),
        "a, b > j",
    )
    for _, placed in everywhere(graph):
        assert (await subject.run(placed, "a")).output == {"a": "A"}
    assert (await subject.run(graph, "ba")).output == {"a": "A", "b": "B"}


@case("J1")
async def a_join_fires_as_soon_as_the_last_branch_turns_away(subject: Subject) -> None:
    after = Spy()
    graph = make(
        {"a": give("A"), "b": same, "r": give(Event(route="away")), "j": Join(), "after": after}
        | {"x": same, "y": same, "z": same},
        "START > a > j > after",
        "START > b > r",
        Edge("r", "j", "in"),
        Edge("r", "x", "away"),
        "x > y > z",
    )
    await subject.run(graph)
    assert (after.given, _steps(after)) == ([{"a": "A"}], [4])


@case("J1")
async def a_join_that_nothing_reached_never_fires(subject: Subject) -> None:
    after = Spy()
    nodes = {"r": give(Event(route="out")), "out": add("!"), "j": Join(), "after": after}
    graph = make(nodes, "START > r", Edge("r", "j", "in"), Edge("r", "out", "out"), "j > after")
    assert ((await subject.run(graph, "x")).output, after.calls) == ("x!", 0)


@case("J1", "J2")
async def each_lap_fires_a_join_with_its_own_values(subject: Subject) -> None:
    check = Spy(lambda v: Event(output=v["a"], route="again" if v["a"] < 3 else "out"))
    graph = make(
        {"fork": add(1), "a": same, "b1": add(10), "b2": add(100), "j": Join(), "check": check},
        "START > fork > a > j",
        "fork > b1 > b2 > j > check",
        Edge("check", "fork", "again"),
        Edge("check", END, "out"),
    )
    for _, placed in everywhere(graph):
        check.given.clear()
        assert (await subject.run(placed, 0)).output == 3
        assert check.given == [{"a": 1, "b2": 111}, {"a": 2, "b2": 112}, {"a": 3, "b2": 113}]


@case("J2")
async def a_join_holds_nothing_from_the_lap_before(subject: Subject) -> None:
    def fork(value: Any, context: GraphContext) -> Event:
        return Event(route=["a", "b"] if context.step == 1 else "b")

    check = Spy(lambda v: Event(route="again" if "a" in v else "out"))
    graph = make(
        {"fork": fork, "a": give("A"), "b": give("B"), "once": give(1)}
        | {"j": Join(), "check": check},
        "START > fork, once",
        Edge("fork", "a", "a"),
        Edge("fork", "b", "b"),
        "a, b, once > j > check",
        Edge("check", "fork", "again"),
        Edge("check", END, "out"),
    )
    await subject.run(graph)
    assert check.given == [{"a": "A", "b": "B", "once": 1}, {"b": "B"}]


@case("J1")
async def a_join_waits_for_a_loop_and_holds_its_latest_value(subject: Subject) -> None:
    after = Spy()
    count = Spy(lambda n: Event(output=n + 1, route="again" if n < 3 else None))
    graph = make(
        {"a": give("A"), "count": count, "j": Join(), "after": after},
        "START > a, count > j > after",
        Edge("count", "count", "again"),
    )
    await subject.run(graph, 0)
    assert after.given == [{"a": "A", "count": 4}]


@case("J1", "S2")
async def the_latest_of_one_steps_values_is_the_last_in_task_order(subject: Subject) -> None:
    order = Backwards(2)

    async def meet(index: int) -> int:
        await order.turn(index)
        return index

    graph = make({"a": give(0), "b": give(1), "meet": meet, "j": Join()}, "START > b, a > meet > j")
    assert (await subject.run(graph)).output == {"meet": 1}


@case("J2")
async def a_joins_output_is_in_the_order_of_edges(subject: Subject) -> None:
    nodes = {**backwards(a=1, b=None, c=3), "j": Join()}
    seen = await subject.run(make(nodes, "START > a, b, c", "b, c, a > j"))
    assert list(seen.output.items()) == [("b", None), ("c", 3), ("a", 1)]


@case("J2")
async def start_is_a_source_like_any_other(subject: Subject) -> None:
    graph = make({"a": add("a"), "j": Join()}, "START > j", "START > a > j")
    assert (await subject.run(graph, "x")).output == {"START": "x", "a": "xa"}
    assert (await subject.run(chain({"j": Join()}), "x")).output == {"START": "x"}


@case("J2", "S2")
async def a_fired_join_is_a_task_of_the_next_step_in_its_place(subject: Subject) -> None:
    nodes = {"a": give("A"), "j": Join(), "plain": same}
    assert (await subject.run(make(nodes, "START > a > j, plain"))).output == "A"
    nodes = {"a": give("A"), "plain": same, "j": Join()}
    assert (await subject.run(make(nodes, "START > a > j, plain"))).output == {"a": "A"}


@case("J1", "C3")
async def a_join_waits_for_a_map_and_a_nested_graph(subject: Subject) -> None:
    nodes = {"a": len, "each": Map(add(1)), "inner": chain({"x": sum, "y": str}), "j": Join()}
    seen = await subject.run(make(nodes, "START > a > j", "START > each > inner > j"), [1, 2])
    assert seen.output == {"a": 2, "inner": "5"}


@case("J1", "E2")
async def a_join_waits_for_work_that_can_reach_it_by_an_error_edge(subject: Subject) -> None:
    graph = make(
        {"a": give("A"), "b": same, "bad": give(OSError()), "fix": give("fixed"), "j": Join()},
        "START > a > j",
        "START > b > bad",
        Edge("bad", "fix", ERROR),
        "fix > j",
    )
    seen = await subject.run(graph)
    assert seen.output == {"a": "A", "fix": "fixed"}


@case("J1", "P2", "H3")
async def a_held_value_outlasts_a_restart(subject: Subject) -> None:
    a = Spy(give((1, {2})))
    nodes = {"a": a, "b": same, "ask": give(Pause("?")), "j": Join()}
    for _, graph in everywhere(make(nodes, "START > a > j", "START > b > ask > j"))[:2]:
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run()).pauses
            assert (await talk.answer({pause.id: "yes"})).output == {"a": (1, {2}), "ask": "yes"}
    assert a.calls == 2


@case("J3")
async def a_join_waits_for_a_holding_join_before_it(subject: Subject) -> None:
    after = Spy()
    graph = make(
        {"outer": Join(), "inner": Join(), "a": give("A"), "b": give("B"), "after": after},
        "START > a > inner > outer > after",
        "START > b > outer",
    )
    await subject.run(graph)
    assert after.given == [{"inner": {"a": "A"}, "b": "B"}]


@case("J3")
async def joins_that_do_not_feed_each_other_fire_together(subject: Subject) -> None:
    x, y = Spy(), Spy()
    graph = make(
        {"a": same, "j": Join(), "k": Join(), "x": x, "y": y}, "START > a > j > x", "a > k > y"
    )
    await subject.run(graph)
    assert (_steps(x), _steps(y)) == ([3], [3])


@case("J3")
async def a_later_join_in_the_loop_does_not_hold_up_an_earlier_one(subject: Subject) -> None:
    # The side branch can reach `first` only through `second`, which is after it.
    mid = Spy(lambda v: v["a"])
    check = Spy(lambda v: Event(output=v["mid"], route="again" if v["mid"] < 2 else "out"))
    sides = {f"side{n}": same for n in range(5)}
    graph = make(
        {"top": add(1), "a": same, "first": Join(), "mid": mid, "second": Join(), "check": check}
        | sides,
        "START > top > a > first > mid > second > check",
        " > ".join(["top", *sides, "second"]),
        Edge("check", "top", "again"),
        Edge("check", END, "out"),
    )
    assert (await subject.run(graph, 0)).output == 2
    assert _steps(mid) == [4, 12]
    assert check.given == [{"mid": 1, "side4": 1}, {"mid": 2, "side4": 2}]


@case("J3")
async def a_join_waits_for_work_that_can_come_round_a_back_edge(subject: Subject) -> None:
    after = Spy()
    graph = make(
        {"top": add(1), "check": lambda n: Event(route="again" if n < 3 else "out")}
        | {"j": Join(), "after": after, "out": same},
        "START > top > j > after",
        "top > check",
        Edge("check", "top", "again"),
        Edge("check", "out", "out"),
    )
    await subject.run(graph, 0)
    assert after.given == [{"top": 3}]


@case("J3")
async def of_joins_that_wait_for_each_other_the_first_in_nodes_fires(subject: Subject) -> None:
    # Each join can reach the other by a back edge to `top`, and neither is after the other.
    for first, second in ("jk", "kj"):
        graph = make(
            {"top": same, first: Join(), second: Join()}
            | {f"after_{name}": give(Event(message=name)) for name in "jk"},
            "START > top > j > after_j",
            "top > k > after_k",
            Edge("after_j", "top", "again"),
            Edge("after_k", "top", "again"),
        )
        seen = await subject.run(graph, "x")
        assert (seen.messages, seen.output) == ([first, second], {"top": "x"})
