"""From a plan to a compiled graph.

Each authored node runs its tasks of the step. One that is alone in its step commits it and goes
straight to the next step's nodes; those of a wider step go to `_commit`, which does. `_enter`
starts or resumes a run, and `_halt` raises its error, waits for its answers or closes it.
"""

from collections import defaultdict
from functools import partial
from typing import Any

from langgraph.constants import END as GRAPH_END
from langgraph.constants import START as GRAPH_START
from langgraph.graph import StateGraph

from harnest.backend import END, START, Names, Plan, drawn_edges
from harnest_langgraph import _nodes
from harnest_langgraph._channels import Given, Kept, Public, Whole
from harnest_langgraph._graph import HELPER, LoweredGraph
from harnest_langgraph._internals import is_reserved, skip_idle_callbacks, subgraph_in
from harnest_langgraph._visit import Layout


def lower(plan: Plan, deps: Any = None, **options: Any) -> LoweredGraph:
    subgraphs: dict[Plan, LoweredGraph] = {}

    def subgraph_for(inner: Plan) -> LoweredGraph:
        if inner not in subgraphs:
            subgraphs[inner] = graph_for(inner)
        return subgraphs[inner]

    def graph_for(plan: Plan, **options: Any) -> LoweredGraph:
        names = Names(plan, is_reserved)
        enter = names.fresh("_enter")
        layout = Layout(plan, names, names.fresh("_commit"), names.fresh("_halt"), deps)
        # `Command(goto=...)` needs no declared edges, so these are exactly the authored ones.
        destinations: dict[str, dict[str, Any]] = defaultdict(dict)
        for (source, target), caption in drawn_edges(plan).items():
            destinations[source][GRAPH_END if target == END else names[target]] = caption or None

        builder: Any = StateGraph(Whole, input_schema=Given, output_schema=Public)

        def add(name: str, work: _nodes.Work, reads: type, **details: Any) -> None:
            builder.add_node(name, _nodes.Step(name, layout, work), input_schema=reads, **details)

        # LangGraph draws by walking 250 steps. By way of `_commit`, every node is within two.
        entries = destinations[START] | {layout.commit: None}
        everything = tuple(names[name] for name in plan.nodes)
        add(enter, _nodes.enter, Whole, metadata={HELPER: "entry"}, destinations=entries)
        add(
            layout.commit, _nodes.commit, Kept, metadata={HELPER: "hidden"}, destinations=everything
        )
        add(layout.halt, _nodes.halt, Kept, metadata={HELPER: "hidden"})
        builder.add_edge(GRAPH_START, enter)
        nested = {n: subgraph_for(node.graph) for n, node in plan.nodes.items() if node.graph}
        for name in plan.nodes:
            work = partial(_nodes.run_tasks, name, nested.get(name))
            add(names[name], work, Kept, destinations=destinations[name])

        compiled = builder.compile(name=plan.name, **options)
        compiled.stream_channels = compiled.output_channels
        builder.input_schema = Public  # What callers are shown; `with_input` adds the rest.
        for name, node in plan.nodes.items():
            if subgraph := nested.get(name) or subgraph_in(node.own):
                compiled.nodes[names[name]].subgraphs = [subgraph]
        for name in builder.nodes:
            skip_idle_callbacks(compiled.nodes[name])
        return LoweredGraph.of(compiled)

    return graph_for(plan, **options)
