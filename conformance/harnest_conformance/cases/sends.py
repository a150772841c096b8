"""R5, W1-W4: tasks that no edge makes, and nodes that run once for several values."""

import operator
from typing import Any

from harnest import Edge, Event, GraphContext, Join, Node, NodeError, Pause, RouteError, Send
from harnest_conformance import Subject, case
from harnest_conformance._tools import chain, failure, give, make

LOG = {"log": operator.add}


async def note(value: Any, context: GraphContext) -> Event:
    """Logs its node, its step and its input, and outputs its node's name."""
    name = context.node.rpartition("/")[2]
    return Event(name, state_delta={"log": [[name, context.step, value]]})


@case("R5", "S2")
async def sent_tasks_follow_the_others_in_the_order_of_sending(subject: Subject) -> None:
    sends = [Send("b", 1), Send("a", 2), Send("b", 3), Send("b")]
    nodes = {"plan": give(sends), "a": note, "b": note, "c": note}
    drawn = [Edge("plan", "a", "sent"), Edge("plan", "b", "sent")]
    seen = await subject.run(make(nodes, "START > plan > c > END", *drawn, reducers=LOG))
    assert seen.state["log"] == [
        *(["b", 2, None], ["c", 2, None]),
        *(["b", 2, 1], ["a", 2, 2], ["b", 2, 3]),
    ]


@case("R5", "C1")
async def a_nested_graph_sends_in_its_parent(subject: Subject) -> None:
    inner = make({"plan": give([Send("work", 1), Send("work", 2)])}, "START > plan > END")
    graph = make(
        {"inner": inner, "work": note}, "START > inner", Edge("inner", "work", "sent"), reducers=LOG
    )
    assert (await subject.run(graph)).state["log"] == [["work", 2, 1], ["work", 2, 2]]


@case("R5")
async def a_send_that_leads_nowhere_is_an_error(subject: Subject) -> None:
    for output, words in (
        ([Send("wrok", 1)], "Did you mean 'work'?"),
        ([Send("join", 1)], "or a Join"),
        ([Send("work", 1), 2], "also holds 2"),
    ):
        graph = chain({"plan": give(output), "work": note, "join": Join()})
        assert failure(await subject.run(graph), RouteError, words).node == "plan"


@case("W1")
async def a_node_that_waits_a_step_runs_once_for_that_steps_edges(subject: Subject) -> None:
    nodes = {"a": give(1), "b": give([Send("meet"), Send("meet", 9)]), "c": give(3)}
    wiring = ["START > a, b", "a > meet > END", "a > c > meet"]
    graph = make(nodes | {"meet": Node(note, wait="step")}, *wiring, reducers=LOG)
    assert (await subject.run(graph)).state["log"] == [
        ["meet", 2, {"a": 1, "b": None}],
        ["meet", 2, 9],
        ["meet", 3, {"c": 3}],
    ]


@case("W2", "P2")
async def waiting_for_edges_ends_sooner_than_waiting_for_all(subject: Subject) -> None:
    nodes = {
        "first": give(0),
        "ask": give(Pause("?")),
        "plan": give([Send("work", 1)]),
        "work": note,
        "edges": Node(note, wait="edges"),
        "all": Node(note, wait="all"),
    }
    wiring = ["START > first > ask > plan", "first > edges, all", "all > END"]
    graph = make(nodes, *wiring, Edge("plan", "work", "sent"), reducers=LOG)
    async with subject.conversation(graph) as talk:
        paused = await talk.run()
        seen = await talk.answer({paused.pauses[0].id: 1})
    assert seen.state["log"] == [
        ["edges", 4, {"first": 0}],
        ["work", 4, 1],
        ["all", 5, {"first": 0}],
    ]


@case("W3", "T2")
async def a_condition_sees_the_state_that_the_step_has_committed(subject: Subject) -> None:
    gate = Node(note, wait="step", when=lambda state: len(state["log"]) == 2)
    graph = make({"a": note, "b": note, "gate": gate}, "START > a > b", "a, b > gate", reducers=LOG)
    assert (await subject.run(graph)).state["log"][2:] == [["gate", 3, {"b": "b"}]]


@case("W3", "E3")
async def a_condition_that_raises_fails_the_run(subject: Subject) -> None:
    graph = chain({"a": give(1), "gate": Node(note, wait="step", when=lambda state: state["no"])})
    assert failure(await subject.run(graph), NodeError, "`when`", "KeyError").node == "gate"


@case("W4", "P2")
async def nodes_that_wait_their_turn_take_one_value_in_each_step(subject: Subject) -> None:
    nodes = {"x": give(1), "y": give(2), "ask": give(Pause("?")), "last": Node(note, wait="all")}
    nodes |= {"a": Node(note, wait="turn"), "b": Node(note, wait="turn")}
    wiring = ["START > x, y", "x > b, a, ask", "y > b", "y > last > END"]
    async with subject.conversation(make(nodes, *wiring, reducers=LOG)) as talk:
        paused = await talk.run()
        seen = await talk.answer({paused.pauses[0].id: 1})
    assert seen.state["log"] == [["b", 2, 1], ["a", 3, 1], ["b", 4, 2], ["last", 5, {"y": 2}]]


@case("W4", "J1", "W3")
async def a_join_waits_for_a_value_that_waits_its_turn(subject: Subject) -> None:
    nodes: dict[str, object] = {"fast": give(0), "meet": Join()}
    nodes |= {"never": Node(note, wait="turn", when=lambda _: False)}
    nodes |= {"first": Node(note, wait="turn"), "second": Node(note, wait="turn")}
    nodes |= {"third": Node(note, wait="turn")}
    wiring = ["START > fast > never, first, second, third", "fast, third > meet > END"]
    seen = await subject.run(make(nodes, *wiring, reducers=LOG))
    assert seen.output == {"fast": 0, "third": "third"}
    assert [each[:2] for each in seen.state["log"]] == [["first", 2], ["second", 3], ["third", 4]]
