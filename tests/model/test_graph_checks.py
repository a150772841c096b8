"""G1 and G2: what constructing a graph refuses, and in what words."""

import operator
from enum import Enum

import pytest

from harnest import (
    DEFAULT,
    END,
    ERROR,
    START,
    Edge,
    Graph,
    GraphError,
    HarnestError,
    Join,
    Map,
    Node,
    Retry,
    Runner,
)
from harnest_conformance._tools import add, chain, make, same


class Kind(Enum):
    REFUND = "refund"
    HALF = 0.5


def problems(nodes=None, *wiring, **settings):
    with pytest.raises(GraphError) as raised:
        make({"a": same} if nodes is None else nodes, *(wiring or ["START > a"]), **settings)
    return raised.value.problems


def test_one_error_lists_every_problem():
    with pytest.raises(GraphError) as raised:
        Graph(
            "my flow",
            {"classify": lambda: 1, "refunds": same},
            [Edge(START, "classify"), Edge("classify", "refund", "x")],
            max_steps=0,
        )
    assert isinstance(raised.value, ValueError)
    assert isinstance(raised.value, HarnestError)
    assert str(raised.value).splitlines() == [
        "Graph 'my flow' has 5 problems:",
        "  - The graph's name 'my flow' is not an identifier.",
        "  - max_steps must be a whole number, 1 or more, not 0.",
        "  - Node 'classify': f() cannot be called as f(value): too many positional arguments. "
        "A node takes its value first, and may then take a parameter named context.",
        "  - Edge classify -> refund on 'x': there is no node 'refund'. Did you mean 'refunds'?",
        "  - Node 'refunds' cannot be reached from START.",
    ]


@pytest.mark.parametrize("name", ["", "a b", "a-b", "1a", "user", None, 3])
def test_a_bad_graph_name(name):
    (problem,) = problems(name=name)
    assert repr(name) in problem


@pytest.mark.parametrize("name", ["", "a b", "a/b", "a[0]", "START", "END", 3, None])
def test_a_bad_node_name(name):
    assert any(f"Node name {name!r}" in each for each in problems({"a": same, name: same}))


def test_no_nodes():
    with pytest.raises(GraphError, match="no nodes"):
        Graph("flow", {}, [])


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        ([Edge("a", "zzz")], "Edge a -> zzz: there is no node 'zzz'."),
        ([Edge("zzz", "a")], "Edge zzz -> a: there is no node 'zzz'."),
        ([Edge("a", "ENDE")], "Did you mean 'END'?"),
        ([Edge("a", START)], "Edge a -> START: no edge may lead into START."),
        ([Edge(END, "a")], "Edge END -> a: no edge may leave END."),
        ([Edge(START, END)], "Edge START -> END: START cannot lead straight to END."),
        ([Edge(START, "j", "x")], "an edge from START cannot have a route"),
        ([Edge(START, "j", 0)], "an edge from START cannot have a route"),
        ([Edge("j", "a", "x")], "an edge from a Join cannot have a route"),
        ([Edge("j", "a", DEFAULT)], "an edge from a Join cannot have a route"),
        ([Edge("j", "a", ERROR)], "an edge from a Join cannot have a route"),
        ([Edge("a", "j")], "Edge a -> j: it is given twice."),
        ([Edge("a", END, ERROR)] * 2, "given twice"),
        ([Edge("a", "j", "refund"), Edge("a", "j", Kind.REFUND)], "given twice"),
        ([Edge("a", "j", ["x", "y"]), Edge("a", "j", ("y", "x"))], "given twice"),
        ([Edge("a", "j", 1.5)], "not 1.5"),
        ([Edge("a", "j", Kind.HALF)], "a route is a str, int, bool"),
        ([Edge("a", "j", [])], "never be followed"),
        ([Edge("a", "j", ["x", DEFAULT])], "DEFAULT can only be the whole route"),
        ([("a", "j")], "('a', 'j') is not an Edge"),
        ([Edge("a", same)], "is not an Edge between two node names"),
    ],
)
def test_a_bad_edge(edges, words):
    with pytest.raises(GraphError) as raised:
        Graph("flow", {"a": same, "j": Join()}, [Edge(START, "a"), Edge("a", "j"), *edges])
    (problem,) = raised.value.problems
    assert words in problem


def test_edges_that_differ_only_in_route_are_not_duplicates():
    routes = [None, 1, True, "1", DEFAULT, "DEFAULT", ERROR]
    graph = make({"a": same, "b": same}, "START > a", *(Edge("a", "b", each) for each in routes))
    assert len(graph.edges) == 8


def test_no_edge_from_start_is_one_problem_not_one_for_each_node():
    assert problems({"a": same, "b": same}, "a > b") == (
        "No edge leaves START, so nothing would run.",
    )


def test_a_cycle_that_start_cannot_reach():
    assert problems(dict.fromkeys("abc", same), "START > a", "b > c > b", "c > a") == (
        "Node 'b' cannot be reached from START.",
        "Node 'c' cannot be reached from START.",
    )


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (lambda: 1, "cannot be called as f(value)"),
        (lambda a, b: 1, "'b'"),
        (lambda context: 1, "f(value, context=...)"),
        (lambda value, context, /: 1, "f(value, context=...)"),
        (Map(Node(lambda: 1)), "cannot be called"),
        (None, "not None"),
        (3, "expected a callable"),
        ([same], "expected a callable"),
        (Join, "Join(), with the parentheses"),
        ("../up", "not an identifier"),
        (Map(Join()), "cannot be put in a Map"),
        (Node(Join()), "cannot be put in a Node"),
        (Node(Node(same)), "cannot hold a Node"),
        (Map(same, max_concurrency=0), "max_concurrency"),
        (Map(same, on_error="ignore"), "'fail' or 'collect'"),
        (Node(same, timeout=0), "timeout"),
        (Node(same, timeout=float("nan")), "timeout"),
        (Node(same, retry=3), "Retry(attempts=3)"),
        (Node(same, retry=Retry(0)), "attempts"),
        (Node(same, retry=Retry(delay=-1)), "delay"),
        (Node(same, retry=Retry(on=("OSError",))), "exception classes"),
    ],
)
def test_a_bad_node(node, words):
    (problem,) = problems({"a": node})
    assert problem.startswith("Node 'a': ")
    assert words in problem


@pytest.mark.parametrize("setting", ["max_concurrency", "max_steps"])
@pytest.mark.parametrize("value", [0, -1, 1.5, "2", True])
def test_a_bad_limit(setting, value):
    assert problems(**{setting: value}) == (
        f"{setting} must be a whole number, 1 or more, not {value!r}.",
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"private": "key"}, "Is a comma missing?"),
        ({"private": [1]}, "not a string"),
        ({"reducers": [operator.add]}, "reducers must be a dict"),
        ({"reducers": {"log": []}}, "reducer for 'log'"),
        ({"input_schema": {"type": "thing"}}, "input_schema"),
        ({"output_schema": type("Opaque", (), {})}, "output_schema"),
    ],
)
def test_a_bad_setting(settings, words):
    (problem,) = problems(**settings)
    assert words in problem


def test_one_edge_without_its_comma():
    with pytest.raises(GraphError, match="Is a comma missing"):
        Graph("flow", {"a": same}, (Edge(START, "a")))


def test_two_reducers_for_one_key_anywhere_in_the_tree():
    adds = chain({"a": same}, reducers={"k": operator.add})
    deep = Node(Map(chain({"deep": chain({"a": same}, reducers={"k": operator.or_})})))
    (problem,) = problems({"a": adds, "b": deep}, "START > a > b")
    assert "'k' has one reducer in node 'a' and another in node 'b'" in problem
    (problem,) = problems({"a": deep}, reducers={"k": operator.add})
    assert "this graph" in problem
    assert chain({"a": adds, "b": adds}, reducers={"k": operator.add}).reducers.keys() == {"k"}


def test_a_graph_is_immutable():
    routes, reducers, private = ["x"], {"k": operator.add}, ["p"]
    graph = make(
        {"a": same}, "START > a", Edge("a", END, routes), reducers=reducers, private=private
    )
    for mutable in (routes, reducers, private):
        mutable.clear()
    assert (graph.edges[1].route, list(graph.reducers), graph.private) == (("x",), ["k"], ("p",))
    for change in (
        lambda: setattr(graph, "name", "other"),
        lambda: delattr(graph, "edges"),
        lambda: operator.setitem(graph.nodes, "b", same),
        lambda: operator.setitem(graph.reducers, "b", same),
        lambda: setattr(graph.edges[0], "target", "b"),
    ):
        with pytest.raises((AttributeError, TypeError)):
            change()


def test_positional_order_and_edges_from_a_generator():
    graph = Graph("flow", {"a": same}, (edge for edge in [Edge(START, "a")]), "Text.", 2, int)
    assert (graph.description, graph.max_concurrency, graph.output_schema) == ("Text.", 2, int)
    assert graph.edges == (Edge("START", "a"),)


def nested(depth, wrap):
    node = add(1)
    for _ in range(depth):
        node = wrap(node)
    return chain({"a": node})


def test_graphs_nest_fifty_deep_and_no_further():
    assert Runner(nested(50, lambda node: chain({"a": node}))).run(0).output == 1
    with pytest.raises(GraphError, match="51 deep; the limit is 50"):
        nested(51, lambda node: chain({"a": node}))


def test_maps_count_towards_the_nesting_limit():
    value, expected = 0, 1
    for _ in range(50):
        value, expected = [value], [expected]
    assert Runner(nested(50, Map)).run(value).output == expected
    with pytest.raises(GraphError, match="5000 deep; the limit is 50"):
        nested(5000, Map)
