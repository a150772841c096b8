"""A graph as the page draws it: from the graph itself, or from the shape that a run stored."""

import ast
from collections.abc import Iterable, Mapping

from harnest._compiler.planner import resolved_nodes
from harnest._core.formats import Data
from harnest._model.edges import END, ERROR, START, Fallback
from harnest._model.graph import Graph
from harnest._model.nodes import WAITING, Join, Map, Node, remarks, unwrap
from harnest._model.schemas import schema_for
from harnest._model.structure import drawn_caption, drawn_name
from harnest._tooling.targets import Target
from harnest._values import dump, encode
from harnest.document._node_context import PROGRESS
from harnest.studio._replies import Reply

_STORED_KINDS = {
    "plain node": "function",
    "graph": "graph",
    "graph with its own state": "graph",
    "join": "join",
}
_WORKERS = {"agent": "agent", "tool": "tool", "ask": "question"}
"""By the name of the worker inside a document's node, that node's kind."""


def describe(target: Target) -> Reply:
    """Raises `GraphError` if an agent that it names cannot be found."""
    top = target.graph
    resolved = resolved_nodes(top, target.options.get("agents"))
    numbers = {graph: number for number, graph in enumerate(resolved)}
    graphs = [
        _graph(
            graph.name,
            [_live_node(graph, name, node, numbers) for name, node in nodes.items()],
            [
                _edge(e.source, e.target, drawn_caption(graph, e), e.route is ERROR)
                for e in graph.edges
            ],
        )
        for graph, nodes in resolved.items()
    ]
    for graph, number in numbers.items():
        if PROGRESS in graph.private:
            _mark_as_document(graphs[number], graphs)
    lints = (text for graph in numbers for text in graph.warnings)
    return {
        "name": top.name,
        "description": top.description,
        "drawing": {"graphs": graphs},
        "input_schema": _json_schema(top.input_schema),
        "warnings": list(dict.fromkeys([*target.warnings, *lints])),
    }


def stored_drawing(shape: list[Data]) -> Reply:
    graphs = [
        _graph(
            part["name"],
            [_stored_node(name, part) for name in part["nodes"]],
            list(map(_stored_edge, part["edges"])),
        )
        for part in shape
    ]
    for part, graph in zip(shape, graphs, strict=True):
        if PROGRESS in part["private"]:
            _mark_as_document(graph, graphs)
    return {"graphs": graphs}


def copy_labels(live: Reply, stored: Reply) -> None:
    """A run's shape has no origins, so its drawing takes the labels of the graph as it is now."""
    pairs = [(0, 0)]
    for one, other in pairs:
        known = {node["name"]: node for node in live["graphs"][one]["nodes"]}
        for node in stored["graphs"][other]["nodes"]:
            if same := known.get(node["name"]):
                node["label"], inner = same["label"], (same["graph"], node["graph"])
                if None not in inner and inner not in pairs:
                    pairs.append(inner)
        for edge in stored["graphs"][other]["edges"]:
            if edge["label"] == edge["target"] and edge["target"] in known:
                edge["label"] = known[edge["target"]]["label"]


def _mark_as_document(graph: Reply, graphs: list[Reply]) -> None:
    """Give its nodes the kinds that their author wrote. Lowering made them functions and graphs."""
    kinds = {node["name"]: node["kind"] for node in graph["nodes"]}
    implied = {}
    for edge in graph["edges"]:
        source, target = edge["source"], edge["target"]
        if source == START:
            implied[target] = "begin"
        elif target == END:
            implied[source] = "end"
        elif kinds[source] == "join":
            implied[target] = "fan in"
        elif kinds[target] == "join":  # Unless it is one of those, it leads a loop into the join.
            implied.setdefault(source, "function")
    for node in graph["nodes"]:
        if node["kind"] == "function":
            node["kind"] = implied.get(node["name"], "fan out")
        elif node["graph"] is not None:  # A graph of helpers, around a worker or a Map of them.
            helpers = graphs[node["graph"]]["nodes"]
            if mapped := next((each for each in helpers if each["map"]), None):
                node["map"], helpers = True, graphs[mapped["graph"]]["nodes"]
            workers = (_WORKERS[each["name"]] for each in helpers if each["name"] in _WORKERS)
            node["kind"] = next(workers, "graph")


def _json_schema(given: object) -> object:
    from pydantic import PydanticUserError

    try:
        return None if given is None else dump(encode(schema_for(given).json_schema()))
    except PydanticUserError:  # A type that can be validated but not described.
        return None


def _graph(name: str, nodes: list[Reply], edges: list[Reply]) -> Reply:
    ends = [_node(END, "terminal")] if any(edge["target"] == END for edge in edges) else []
    return {"name": name, "nodes": [_node(START, "terminal"), *nodes, *ends], "edges": edges}


def _node(
    name: str, kind: str, is_map: bool = False, graph: int | None = None, notes: Iterable[str] = ()
) -> Reply:
    return {
        "name": name,
        "label": name,
        "kind": kind,
        "map": is_map,
        "graph": graph,
        "notes": list(notes),
    }


def _edge(source: str, target: str, label: str, is_error: bool) -> Reply:
    return {"source": source, "target": target, "label": label, "error": is_error}


def _live_node(graph: Graph, name: str, node: object, numbers: Mapping[Graph, int]) -> Reply:
    """`node` is what `graph` has under `name`, with agents found and turned into graphs."""
    notes: list[str] = []
    is_map = False
    while isinstance(node, Node | Map):
        is_map |= isinstance(node, Map)
        notes += remarks(node) if isinstance(node, Node) else ()
        node = node.node
    written = unwrap(graph.nodes[name])
    if isinstance(written, str) or type(written).__module__.startswith("harnest.agent."):
        kind = "agent"
    elif isinstance(node, Graph):
        kind = "graph"
    else:
        kind = "join" if isinstance(node, Join) else "function"
    inner = numbers[node] if isinstance(node, Graph) else None
    return _node(name, kind, is_map, inner, notes) | {"label": drawn_name(graph, name)}


def _stored_node(name: str, part: Data) -> Reply:
    stored, _, wait = part["nodes"][name].partition(" that waits for ")
    kind = _STORED_KINDS[stored.replace("Map of ", "")]
    notes = [text for each, text in WAITING.items() if repr(each) == wait]
    return _node(name, kind, stored.startswith("Map of "), part["graphs"].get(name), notes)


def _stored_edge(text: str) -> Reply:
    """From `a -> b`, or `a -> b on 'x', 2`."""
    source, _, target, *rest = text.split(" ", 4)
    label = rest[1] if rest else ""
    is_error = label == ERROR.name
    if label and label not in Fallback.__members__:
        label = ", ".join(map(str, ast.literal_eval(f"[{label}]")))
    return _edge(source, target, label, is_error)
