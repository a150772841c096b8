"""R: which edges a task follows."""

from enum import Enum
from typing import Any

from harnest import DEFAULT, END, ERROR, Edge, Event, Graph, RouteError
from harnest_conformance import Subject, case
from harnest_conformance._tools import Spy, chain, everywhere, failure, give, make, same


class Kind(Enum):
    REFUND = "refund"
    ONE = 1


def _router(reply: Any, **routes: Any) -> Graph:
    """Node `r` gives `reply`, and has an edge with each of `routes`. Targets say their names."""
    targets = {name: give(Event(message=name)) for name in routes}
    edges = [Edge("r", name, route) for name, route in routes.items()]
    return make({"r": give(reply), **targets}, "START > r", *edges)


async def _reached(subject: Subject, route: Any, **routes: Any) -> list[str]:
    seen = await subject.run(_router(Event(route=route), **routes), "x")
    assert seen.output == "x"
    return seen.messages


@case("R1")
async def a_plain_edge_is_followed_whatever_the_route(subject: Subject) -> None:
    edges = {"always": None, "a": "a", "b": "b"}
    assert await _reached(subject, "b", **edges) == ["always", "b"]
    assert await _reached(subject, "other", **edges) == ["always"]
    assert await _reached(subject, None, **edges) == ["always"]


@case("R1")
async def an_edge_is_followed_when_it_shares_any_route(subject: Subject) -> None:
    edges = {"one": "a", "tuple": ("a", "b"), "list": ["b", "c"], "other": "ab"}
    assert await _reached(subject, "a", **edges) == ["one", "tuple"]
    assert await _reached(subject, ["c", "a"], **edges) == ["one", "tuple", "list"]
    assert await _reached(subject, ("unknown", "c"), **edges) == ["list"]
    assert await _reached(subject, "ab", **edges) == ["other"]


@case("R1")
async def the_type_of_a_route_counts(subject: Subject) -> None:
    edges = {"true": True, "one": 1, "text": "1", "word": "True", "false": False, "zero": 0}
    edges["empty"] = ""
    for name, route in edges.items():
        assert await _reached(subject, route, **edges) == [name]


@case("R1")
async def an_enum_member_stands_for_its_value(subject: Subject) -> None:
    edges = {"member": Kind.REFUND, "value": "refund", "name": "REFUND", "one": 1, "true": True}
    assert await _reached(subject, Kind.REFUND, **edges) == ["member", "value"]
    assert await _reached(subject, "refund", **edges) == ["member", "value"]
    assert await _reached(subject, [Kind.ONE], **edges) == ["one"]


@case("R1", "R2")
async def a_route_that_is_spelled_like_a_keyword_is_ordinary(subject: Subject) -> None:
    edges = {"a": "DEFAULT", "b": "__DEFAULT__", "c": "ERROR", "d": "END", "rest": DEFAULT}
    assert await _reached(subject, ["DEFAULT", "ERROR", "END"], **edges) == ["a", "c", "d"]
    assert await _reached(subject, "a", **edges) == ["rest"]


@case("R1", "S3")
async def each_task_of_a_node_takes_its_own_route(subject: Subject) -> None:
    left, right = Spy(), Spy()
    graph = make(
        {"a": give("left"), "b": give("right"), "r": lambda v: Event(route=v)}
        | {"left": left, "right": right},
        "START > a, b > r",
        Edge("r", "left", "left"),
        Edge("r", "right", "right"),
    )
    await subject.run(graph)
    assert (left.given, right.given) == (["left"], ["right"])


@case("R1", "R4")
async def a_route_is_not_passed_on(subject: Subject) -> None:
    wrong = Spy()
    nodes = {"a": give(Event(route="go")), "b": same, "wrong": wrong}
    seen = await subject.run(make(nodes, "START > a > b", Edge("b", "wrong", "go")), "x")
    assert (seen.output, wrong.calls) == ("x", 0)


@case("R2")
async def default_is_followed_when_no_routed_edge_is(subject: Subject) -> None:
    edges = {"always": None, "a": "a", "rest": DEFAULT, "too": DEFAULT}
    assert await _reached(subject, "a", **edges) == ["always", "a"]
    assert await _reached(subject, ["other", "a"], **edges) == ["always", "a"]
    assert await _reached(subject, "other", **edges) == ["always", "rest", "too"]
    assert await _reached(subject, None, **edges) == ["always", "rest", "too"]


@case("R3")
async def a_task_delivers_to_a_target_once(subject: Subject) -> None:
    for route in (["a", "b", "a"], "other"):
        target = Spy()
        edges = [Edge("r", "target", each) for each in (None, "a", "b", ("a", "b"), DEFAULT)]
        graph = make({"r": give(Event(route=route)), "target": target}, "START > r", *edges)
        await subject.run(graph, "x")
        assert target.given == ["x"]


@case("R4")
async def a_route_that_no_edge_has_fails_the_run(subject: Subject) -> None:
    reply = Event(route="refnud", state_delta={"k": 1})
    for prefix, graph in everywhere(_router(reply, a="refund", b="shipping")):
        seen = await subject.run(graph)
        error = failure(seen, RouteError, "'refnud'", "mean 'refund'", "'shipping'", "END")
        assert (error.node, seen.state) == (f"{prefix}r", {})


@case("R4")
async def a_route_at_a_node_with_no_ordinary_edges_is_harmless(subject: Subject) -> None:
    assert (await subject.run(chain({"r": give(Event(route="any"))}), "x")).output == "x"
    assert await _reached(subject, "any", handler=ERROR) == []


@case("R4", "E2")
async def an_error_edge_does_not_catch_its_own_nodes_bad_route(subject: Subject) -> None:
    failure(await subject.run(_router(Event(route="b"), a="a", handler=ERROR)), RouteError)


@case("R4", "O1")
async def an_edge_to_end_makes_a_route_known(subject: Subject) -> None:
    nodes = {"r": give(Event(route="stop")), "a": same}
    graph = make(nodes, "START > r", Edge("r", "a", "go"), Edge("r", END, "stop"))
    assert (await subject.run(graph, "x")).output == "x"


@case("R4")
async def no_route_and_no_edge_ends_the_branch(subject: Subject) -> None:
    for output in ("other", 1, ["refund"]):
        seen = await subject.run(_router(output, a="refund", b=1))
        assert (seen.output, seen.messages) == (output, [])


@case("R4")
async def a_route_returned_as_an_output_is_pointed_out(subject: Subject) -> None:
    seen = await subject.run(_router("refund", a=("other", "refund")))
    assert failure(seen, RouteError, "Event(route='refund')").node == "r"


@case("R4", "R2")
async def an_output_like_a_route_is_fine_when_an_edge_is_followed(subject: Subject) -> None:
    seen = await subject.run(_router("refund", a="refund", rest=DEFAULT))
    assert (seen.output, seen.messages) == ("refund", ["rest"])
