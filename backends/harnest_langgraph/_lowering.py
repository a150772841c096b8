"""From a plan to compiled graphs.

Each task is one LangGraph task of its authored node. One that is alone in its step commits it, and
goes straight to the next step's nodes. Those of a wider step are each sent with `Send` and go to
`_commit`. `_enter` starts a run, and `_halt` raises its error or waits for answers.

A nested graph is a subgraph of the same shape, without `_halt`. A `Map` is a subgraph of one node,
which is sent each item. Both keep their parent's checkpointer, which so saves every task (H5).
"""

from collections import defaultdict
from functools import partial
from typing import Any

from langgraph.constants import END as GRAPH_END
from langgraph.constants import START as GRAPH_START
from langgraph.graph import StateGraph
from langgraph.types import Send

from harnest import END, START
from harnest.backend import Names, Plan, drawn_edges
from harnest_langgraph import _nodes
from harnest_langgraph._calls import Layout
from harnest_langgraph._channels import (
    Given,
    HaltTrigger,
    Items,
    MapKeys,
    NestedKeys,
    Public,
    Shown,
    ShownItem,
    TopKeys,
)
from harnest_langgraph._drawing import LoweredGraph
from harnest_langgraph._driver import Subgraphs
from harnest_langgraph._entrance import Entrance
from harnest_langgraph._graph import BuiltGraph
from harnest_langgraph._internals import is_reserved, subgraph_in
from harnest_langgraph._nodes import Step


def lower_top(plan: Plan, deps: Any, **options: Any) -> BuiltGraph:
    builder = StateGraph(TopKeys, input_schema=Given, output_schema=Public)
    built: BuiltGraph = _compile(plan, builder, {}, BuiltGraph, options)
    built.deps = deps
    [built.halt_trigger] = built.nodes[str(built.layout.halt)].triggers
    built.channels[built.halt_trigger] = HaltTrigger(Any, guard=False)
    built.has_subgraphs = any(node.graph or node.map_depth for node in plan.nodes.values())
    built.builder.input_schema = Public  # What callers are shown. The door adds the rest.
    return built


def lower_nested(plan: Plan, graphs: dict[Plan, Any]) -> Any:
    """The plan's subgraph. `graphs` gathers it and those inside it, each lowered once."""
    if plan not in graphs:
        builder = StateGraph(NestedKeys, input_schema=Shown, output_schema=Shown)
        graphs[plan] = _compile(plan, builder, graphs, LoweredGraph, {})
        graphs[plan].entrance = Entrance(graphs[plan])
    return graphs[plan]


def _compile(
    plan: Plan, builder: Any, graphs: dict[Plan, Any], kind: type, options: dict[str, Any]
) -> Any:
    names = Names(plan, is_reserved)
    halt = names.fresh("_halt") if kind is BuiltGraph else None
    layout = Layout(plan, names, names.fresh("_enter"), names.fresh("_commit"), halt)
    # `Command(goto=...)` needs no declared edges, so these are exactly the authored ones.
    destinations: dict[str, dict[str, Any]] = defaultdict(dict)
    for (source, target), caption in drawn_edges(plan).items():
        destinations[source][GRAPH_END if target == END else names[target]] = caption or None

    def add(name: str, work: Any, *bound: Any, reads: type = Shown, **details: Any) -> None:
        builder.add_node(name, Step(partial(work, layout, *bound)), input_schema=reads, **details)

    # LangGraph draws by walking 250 steps. By way of `_commit`, every node is within two.
    entries = destinations[START] | {layout.commit: None}
    add(layout.enter, _nodes.enter, reads=builder.input_schema, destinations=entries)
    add(layout.commit, _nodes.commit, destinations=tuple(names[name] for name in plan.nodes))
    if halt:
        add(halt, _nodes.halt)
    builder.add_edge(GRAPH_START, layout.enter)
    inner = {}
    for name, node in plan.nodes.items():
        subgraph = lower_nested(node.graph, graphs) if node.graph else subgraph_in(node.own)
        subgraphs = Subgraphs(graphs)
        for _ in range(node.map_depth):
            subgraph = _lower_map(names[name], subgraphs, subgraph)
            subgraphs = Subgraphs(graphs, subgraph)
        inner[names[name]] = subgraph
        add(names[name], _nodes.run_node, name, subgraphs, destinations=destinations[name])
    compiled = _finished(builder.compile(name=plan.name, **options), inner)
    compiled.__class__, compiled.layout = kind, layout
    return compiled


def _lower_map(name: str, subgraphs: Subgraphs, inner: Any) -> Any:
    async def _spread(keys: Items) -> list[Send]:
        return [Send(name, {"task": index}) for index in keys["items"]]

    builder: Any = StateGraph(MapKeys, input_schema=Items, output_schema=ShownItem)
    builder.add_node(name, Step(partial(_nodes.run_item, subgraphs)), input_schema=ShownItem)
    builder.add_conditional_edges(GRAPH_START, _spread, [name])
    return _finished(builder.compile(name=name), {name: inner})


def _finished(compiled: Any, subgraphs: dict[str, Any]) -> Any:
    compiled.stream_channels = compiled.output_channels
    for name, subgraph in subgraphs.items():
        compiled.nodes[name].subgraphs = [subgraph] if subgraph else []
    return compiled
