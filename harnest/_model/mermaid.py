"""A graph as a Mermaid flowchart.

Ids are generated and users' words appear only in quoted, escaped labels, so no name or route can
be taken for Mermaid's syntax, Markdown or HTML.
"""

import re
from collections.abc import Iterator
from itertools import count

from harnest._model.edges import END, ERROR, START, Edge
from harnest._model.nodes import Join, Map, Node, remarks, unwrap
from harnest._model.structure import GraphStructure, drawn_caption, drawn_name

MAX_REPEATED_NODES = 1000
"""Past this many nodes, a graph that has been drawn in full once is drawn as one box."""

# Anything but letters, digits and a few harmless marks; "_", "-" and "." except inside a word;
# and the space of "direction TB", which Mermaid obeys even within quotes.
_UNSAFE = re.compile(r"[^\w ,.?!/'-]|(?<![^\W_])[_.-]|[_.-](?![^\W_])|(?<=direction) |^ | $")


def to_mermaid(graph: GraphStructure) -> str:
    return "\n".join(["flowchart TD", *_Drawing().lines(graph, "    ")]) + "\n"


class _Drawing:
    def __init__(self) -> None:
        self._numbers = count()
        self._drawn: set[GraphStructure] = set()
        self._size = 0

    def lines(self, graph: GraphStructure, indent: str) -> Iterator[str]:
        self._drawn.add(graph)
        self._size += len(graph.nodes)
        ends = [END] if any(edge.target == END for edge in graph.edges) else []
        ids = {name: f"n{next(self._numbers)}" for name in (START, *graph.nodes, *ends)}
        for name, id in ids.items():
            if name in graph.nodes:
                yield from self._node(id, drawn_name(graph, name), graph.nodes[name], indent)
            else:
                yield f'{indent}{id}(["{name}"])'
        for edge in graph.edges:
            yield f"{indent}{ids[edge.source]} {_arrow(graph, edge)} {ids[edge.target]}"

    def _node(self, id: str, name: str, node: object, indent: str) -> Iterator[str]:
        inner = unwrap(node)
        notes = ", ".join(_notes(node))
        label = f'"{_escape(name)} ({notes})"' if notes else f'"{_escape(name)}"'
        if isinstance(inner, Join):
            yield f"{indent}{id}{{{{{label}}}}}"
        elif not isinstance(inner, GraphStructure):
            yield f"{indent}{id}[{label}]"
        elif inner in self._drawn and self._size > MAX_REPEATED_NODES:
            yield f"{indent}{id}[[{label}]]"
        else:
            yield f"{indent}subgraph {id} [{label}]"
            yield from self.lines(inner, indent + "    ")
            yield f"{indent}end"


def _notes(node: object) -> Iterator[str]:
    while isinstance(node, Node | Map):
        if isinstance(node, Map):
            yield "each item"
        else:
            yield from remarks(node)
        node = node.node
    if isinstance(node, str):
        yield f"agent {_escape(node)}"


def _arrow(graph: GraphStructure, edge: Edge) -> str:
    if edge.route is None:
        return "-->"
    line = "-.->" if edge.route is ERROR else "-->"
    return f'{line}|"{_escape(drawn_caption(graph, edge) or repr(""))}"|'


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"#{ord(match[0])};", text)
