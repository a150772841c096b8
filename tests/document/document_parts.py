"""Short ways to write documents as data."""

import warnings
from itertools import pairwise
from pathlib import Path

from harnest import Runner
from harnest.document import Document

BACKENDS = ["native", "adk", "langgraph"]
ROOT = Path(__file__).parents[2]
EVERYTHING = Path(__file__).parent / "format_1/everything.yaml"


def node(id, kind, **fields):
    return {"id": id, "kind": kind, **fields}


def say(id, template="", **fields):
    """A node whose text is its template's."""
    return node(id, "tool_call", tool_id="echo", arguments={"text": template}, **fields)


def end(template="", id="end", **fields):
    return node(id, "end", output_template=template, **fields)


def fan(*specs, id="fan"):
    return node(id, "fan_out", specs=list(specs))


def each(target, path="", **fields):
    source = {"source_node_id": "start", "source_path": path}
    return {"kind": "map", "target_node_id": target, **source, **fields}


def tee(*targets, **fields):
    return {"kind": "tee", "target_node_ids": list(targets), **fields}


def branch(source, *branches, default=None):
    """Each branch is a path, an op, a value and a target."""
    listed = [
        {"conditions": [{"path": path, "op": op, "value": value}], "to_node": target}
        for path, op, value, target in branches
    ]
    return {"from_node": source, "router": {"branches": listed, "default_to": default}}


def document(nodes, *edges, **fields):
    """With a begin node, `start`. An edge is a dict, or a chain of ids such as "start a end"."""
    listed = []
    for edge in edges:
        ids = edge.split() if isinstance(edge, str) else []
        listed += [{"from_node": a, "to_node": b} for a, b in pairwise(ids)]
        listed += [] if ids else [edge]
    return {"id": "test", "nodes": [node("start", "begin"), *nodes], "edges": listed, **fields}


def graph_of(data, tools=None, **given):
    tools = {"echo": lambda text: text} | (tools or {})
    graph = Document.from_data(data).to_graph(tools=tools, **given)
    assert graph.warnings == []
    return graph


def run(data, input=None, state=None, **given):
    with warnings.catch_warnings(action="error"):
        runner = Runner(graph_of(data, **given))
    return runner.run(input, state=state)
