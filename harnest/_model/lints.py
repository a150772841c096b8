"""Shapes that are legal but rarely meant (G4). Only certain ones are reported."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harnest._model.edges import END, ERROR, START, Edge, conditions
from harnest._model.nodes import Join, Node
from harnest._model.topology import Topology
from harnest._support.wording import listed


def lint_graph(nodes: Mapping[str, object], edges: Sequence[Edge]) -> Iterator[str]:
    topology = Topology(nodes, edges)
    causes, arrivals = _causes(topology, edges)

    for name, node in nodes.items():
        merges = isinstance(node, Join) or (isinstance(node, Node) and node.wait)
        if not merges and (sources := _together(arrivals[name])):
            yield (
                f"Parallel branches ({listed(sources)}) meet in node {name!r}, so it runs once "
                "for each. To run it once, put a Join() before it."
            )

    ordinary = [edge for edge in edges if edge.route is not ERROR]
    if all(edge.target != END for edge in ordinary):
        leading_on = {edge.source for edge in ordinary}
        if ends := _together({name: causes[name] for name in nodes if name not in leading_on}):
            yield (
                f"Parallel branches end separately ({listed(ends)}), and only the last gives the "
                "output. Combine them with a Join(), or choose one with an edge to END."
            )

    for name, node in nodes.items():
        if isinstance(node, Join) and (loop := topology.loop_of(name)):
            outside = [s for s in topology.digraph.predecessors(name) if s not in loop]
            if outside:
                yield (
                    f"Join {name!r} is in a loop and takes a value from outside it "
                    f"({listed(outside)}), which only the first lap will have. "
                    "Read it from context.outputs or state instead."
                )


def _causes(
    topology: Topology, edges: Sequence[Edge]
) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    """For each node, and for each of its sources, the causes that are sure to lead there.

    A cause is the start of the run, or one node taking one route; each is a bit of a mask. Two
    things with a cause in common are certain to happen together.
    """
    incoming: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        if topology.forward.has_edge(edge.source, edge.target):
            incoming[edge.target].append(edge)

    numbers: dict[object, int] = {START: 0}
    causes: dict[str, int] = defaultdict(int, {START: 1})
    arrivals: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for name in topology.forward_order():
        for edge in incoming[name]:
            for condition in conditions(edge):
                if condition is None:
                    mask = causes[edge.source]
                else:
                    mask = 1 << numbers.setdefault((edge.source, condition), len(numbers))
                arrivals[name][edge.source] |= mask
                causes[name] |= mask
    return causes, arrivals


def _together(causes: Mapping[str, int]) -> list[str]:
    """The names that share a cause with another."""
    seen = shared = 0
    for mask in causes.values():
        shared |= seen & mask
        seen |= mask
    return [name for name, mask in causes.items() if mask & shared]
