"""What makes a graph illegal (G2). Each check yields problems, so that all are reported at once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from harnest._model.callables import wants_context
from harnest._model.edges import END, START, Edge, conditions
from harnest._model.nodes import Join, Map, Node, Retry, Wait
from harnest._model.schemas import schema_for
from harnest._model.structure import GraphStructure
from harnest._model.topology import Topology
from harnest._support.wording import brief, did_you_mean, listed
from harnest.errors import GraphError

# A suggestion compares against every node, so a large graph full of typos gets only a few.
_MOST_SUGGESTIONS = 20


def refuse(name: object, problems: Sequence[str]) -> None:
    """Raise one `GraphError` for all of `problems`, if there are any."""
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        lines = "".join(f"\n  - {problem}" for problem in problems)
        raise GraphError(f"Graph {brief(name)} has {count}:{lines}", problems=problems)


def graph_problems(graph: GraphStructure) -> Iterator[str]:
    yield from _setting_problems(graph)
    if not graph.nodes:
        yield "It has no nodes."
    for name, node in graph.nodes.items():
        if not isinstance(name, str) or not name.isidentifier():
            yield f"Node name {brief(name)} is not an identifier."
        elif name in (START, END):
            yield f"Node name {name!r} is reserved."
        yield from (f"Node {brief(name)}: {problem}" for problem in node_problems(node))
    yield from _wiring_problems(graph.nodes, graph.edges)


def _setting_problems(graph: GraphStructure) -> Iterator[str]:
    if not isinstance(graph.name, str) or not graph.name.isidentifier():
        yield f"The graph's name {brief(graph.name)} is not an identifier."
    elif graph.name == "user":
        yield "The graph's name cannot be 'user': chat histories keep that for the person."
    if not isinstance(graph.description, str):
        yield f"description must be text, not {brief(graph.description)}."
    for setting in ("max_concurrency", "max_steps"):
        if (limit := getattr(graph, setting)) is not None:
            yield from count_problems(setting, limit)
    for setting in ("input_schema", "output_schema"):
        if (annotation := getattr(graph, setting)) is not None:
            try:
                schema_for(annotation)
            except TypeError as error:
                yield f"{setting} cannot be {brief(annotation)}: {str(error).rstrip('.')}."
    for key in (*graph.reducers, *graph.private):
        if not isinstance(key, str):
            yield f"State key {brief(key)} is not a string."
    for key, reducer in graph.reducers.items():
        if not callable(reducer):
            yield f"The reducer for {key!r} must be a function of (old, new), not {brief(reducer)}."


def count_problems(setting: str, value: object, least: int = 1) -> Iterator[str]:
    if type(value) is not int or value < least:
        yield f"{setting} must be a whole number, {least:,} or more, not {brief(value)}."


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def node_problems(node: object) -> Iterator[str]:
    while isinstance(node, Node | Map):
        yield from _policy_problems(node) if isinstance(node, Node) else _map_problems(node)
        if isinstance(node, Map) and isinstance(node.node, Node) and node.node.wait:
            yield "an item cannot wait. Put the Map in the Node."
        if isinstance(node.node, Join):
            yield f"a Join runs no code, so it cannot be put in a {type(node).__name__}."
        node = node.node
    if node is Join:
        yield "write Join(), with the parentheses."
    elif isinstance(node, str):
        if not node.isidentifier():
            yield f"a string names an agent, and {brief(node)} is not an identifier."
    elif callable(node):
        try:
            wants_context(node)
        except TypeError as error:
            yield f"{error}."
    elif type(node).__module__ == "builtins" or isinstance(node, Retry | Edge):
        # Any other object may be a framework's own node, which only a backend can tell (G5).
        yield (
            "expected a callable, Graph, Join, Map, Node, an agent's name or a framework's node, "
            f"not {brief(node)}."
        )


def _map_problems(node: Map) -> Iterator[str]:
    if node.max_concurrency is not None:
        yield from count_problems("max_concurrency", node.max_concurrency)
    if node.on_error not in ("fail", "collect"):
        yield f"on_error must be 'fail' or 'collect', not {brief(node.on_error)}."


def _policy_problems(node: Node) -> Iterator[str]:
    if isinstance(node.node, Node):
        yield "a Node cannot hold a Node directly. Give retry and timeout to one of them."
    if node.timeout is not None and not (_is_amount(node.timeout) and node.timeout > 0):
        yield f"timeout must be a number of seconds above 0, not {brief(node.timeout)}."
    if node.wait not in (None, *get_args(Wait)):
        yield f"wait must be one of {listed(get_args(Wait))}, not {brief(node.wait)}."
    if node.when is not None and not (callable(node.when) and node.wait):
        yield "when must be a function of the state, on a Node that has wait=."
    if (retry := node.retry) is None:
        return
    if not isinstance(retry, Retry):
        yield f"retry must be a Retry, such as Retry(attempts=3), not {brief(retry)}."
        return
    yield from count_problems("attempts", retry.attempts)
    for setting in ("delay", "backoff", *(["max_delay"] * (retry.max_delay is not None))):
        if not _is_amount(amount := getattr(retry, setting)):
            yield f"{setting} must be a number, 0 or more, not {brief(amount)}."
    if callable(retry.on) and not isinstance(retry.on, type):
        return
    for kind in retry.on if isinstance(retry.on, tuple) else (retry.on,):
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            yield f"on must list exception classes, not {brief(kind)}."


def _wiring_problems(nodes: Mapping[str, object], edges: Sequence[object]) -> Iterator[str]:
    valid: list[Edge] = []
    seen: set[object] = set()
    unknown_count = 0
    for edge in edges:
        if not (
            isinstance(edge, Edge) and isinstance(edge.source, str) and isinstance(edge.target, str)
        ):
            yield f"{brief(edge)} is not an Edge between two node names.{_edge_advice(edge)}"
            continue
        unknown = [
            end
            for end in dict.fromkeys((edge.source, edge.target))
            if end not in nodes and end not in (START, END)
        ]
        for end in unknown:
            unknown_count += 1
            known = (START, END, *nodes) if unknown_count <= _MOST_SUGGESTIONS else ()
            yield f"Edge {edge}: there is no node {brief(end)}.{did_you_mean(end, known)}"
        yield from (f"Edge {edge}: {problem}" for problem in _edge_problems(edge, nodes, seen))
        if not unknown and edge.source != END:
            valid.append(edge)

    if not any(isinstance(edge, Edge) and edge.source == START for edge in edges):
        yield "No edge leaves START, so nothing would run."
        return
    reachable = Topology((name for name in nodes if name is not None), valid).reachable()
    for name in nodes:
        if name not in reachable and name not in (START, END):
            yield f"Node {brief(name)} cannot be reached from START."


def _edge_advice(edge: object) -> str:
    """A sentence, with a leading space, for an edge that is written as in another framework."""
    if isinstance(edge, tuple | list):
        return " Write Edge(source, target) for each pair."
    if not isinstance(edge, Edge):
        return ""
    if isinstance(edge.source, tuple | list | set):
        return " To wait for several nodes, give each an Edge to a Join()."
    if isinstance(edge.target, tuple | list | set):
        return " Write one Edge for each target."
    if isinstance(edge.target, Mapping):
        return " Write Edge(source, target, route=...) for each route."
    if getattr(edge.source, "name", None) == "__START__":
        return " Import START from harnest."
    return " Use the names that the nodes have in nodes={...}."


def _edge_problems(edge: Edge, nodes: Mapping[str, object], seen: set[object]) -> Iterator[str]:
    if edge.target == START:
        yield "no edge may lead into START."
    if edge.source == END:
        yield "no edge may leave END."
    if (edge.source, edge.target) == (START, END):
        yield "START cannot lead straight to END."
    if edge.source == START and isinstance(to := nodes.get(edge.target), Node) and to.when:
        yield "a node that has when= cannot follow START."
    if edge.route is not None and edge.source == START:
        yield "an edge from START cannot have a route."
    if edge.route is not None and isinstance(nodes.get(edge.source), Join):
        yield "an edge from a Join cannot have a route. Route in a node after it."
    try:
        meaning = conditions(edge)
    except TypeError as error:
        yield f"{error}." + " Decide in the node: return Event(route=...)." * callable(edge.route)
        return
    if not meaning:
        yield "its list of routes is empty, so it would never be followed."
    if (edge.source, edge.target, meaning) in seen:
        yield "it is given twice."
    seen.add((edge.source, edge.target, meaning))
