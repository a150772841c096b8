"""Facts about a graph's shape. Computed when it is checked or planned, never per step."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import networkx as nx

from harnest._model.edges import END, START, Edge


class Topology:
    def __init__(self, nodes: Iterable[str], edges: Iterable[Edge]) -> None:
        self.digraph: nx.DiGraph[str] = nx.DiGraph()
        self.digraph.add_nodes_from([START, *nodes])
        self.digraph.add_edges_from((e.source, e.target) for e in edges if e.target != END)

    def reachable(self) -> set[str]:
        return nx.descendants(self.digraph, START)

    @cached_property
    def forward(self) -> "nx.DiGraph[str]":
        """The graph without its back edges (J3), which leaves no cycle."""
        forward: nx.DiGraph[str] = nx.DiGraph()
        forward.add_nodes_from(self.digraph)
        path: set[str] = set()
        for source, target, kind in nx.dfs_labeled_edges(self.digraph, START):
            if kind == "reverse":
                path.remove(target)
            elif target not in path:
                if target != START:
                    forward.add_edge(source, target)
                if kind == "forward":
                    path.add(target)
        return forward

    @cached_property
    def _condensed(self) -> "nx.DiGraph[int]":
        return nx.condensation(self.digraph)

    def loop_of(self, node: str) -> set[str]:
        """The nodes that share a cycle with `node`; empty if it is on none."""
        members: set[str] = self._condensed.nodes[self._condensed.graph["mapping"][node]]["members"]
        return members if len(members) > 1 or self.digraph.has_edge(node, node) else set()

    def forward_order(self) -> list[str]:
        return list(nx.topological_sort(self.forward))

    # Sets of nodes are bit masks below: thousands of joins each have thousands of ancestors,
    # and as masks those are merged a machine word at a time.

    def forward_descendants(self, bit: Mapping[str, int]) -> dict[str, int]:
        """For each node, those that it reaches without a back edge."""
        masks: dict[str, int] = {}
        for node in reversed(self.forward_order()):
            masks[node] = 0
            for target in self.forward.successors(node):
                masks[node] |= masks[target] | bit.get(target, 0)
        return masks

    def ancestors(self, bit: Mapping[str, int]) -> dict[str, int]:
        """For each node, itself and those that reach it by any path."""
        condensed = self._condensed
        masks: dict[int, int] = {}
        for part in nx.topological_sort(condensed):
            masks[part] = 0
            for member in condensed.nodes[part]["members"]:
                masks[part] |= bit.get(member, 0)
            for source in condensed.predecessors(part):
                masks[part] |= masks[source]
        return {node: masks[part] for node, part in condensed.graph["mapping"].items()}
