"""From a plan to a graph: a step for each authored node, and three helpers."""

from typing import Any, cast

from pydantic_graph import Graph, GraphBuilder, StepContext
from pydantic_graph.id_types import NodeID
from pydantic_graph.step import NodeStep

from harnest.backend import END, START, Driver, Names, Plan, drawn_edges
from harnest_pydantic_graph._nodes import Dispatch, Enter, Layout, Task


def lower(plan: Plan, graphs: dict[Plan, Graph], deps: Any) -> Graph:
    names = Names(plan, lambda name: name.endswith(("__start__", "__end__", "_broadcast_fork")))
    builder: Any = GraphBuilder(name=plan.name)
    steps: dict[str, Any] = {node: NodeStep(Task, id=NodeID(names[node])) for node in plan.nodes}
    steps |= {START: NodeStep(Enter, id=NodeID(names.fresh("_enter"))), END: builder.end_node}
    fork = builder.step(unchanged, node_id=names.fresh("_fork"))
    layout = Layout(plan, graphs, steps, fork, deps)

    entry = builder.edge_from(builder.start_node).transform(lambda ctx: Enter(layout, ctx.inputs))
    builder.add(entry.to(steps[START]))
    dispatch = NodeStep(Dispatch, id=NodeID(names.fresh("_dispatch")))
    builder.add_mapping_edge(fork, dispatch, fork_id=names.fresh("_each"))
    # A `NodeStep` names its own successor, so these edges are exactly the authored ones.
    for (source, target), caption in drawn_edges(plan).items():
        builder.add_edge(steps[source], steps[target], label=" ".join(caption.split()) or None)
    return cast(Graph, builder.build(validate_graph_structure=False))  # Harnest has checked it.


async def unchanged(ctx: StepContext) -> Any:
    return ctx.inputs


class PydanticGraphBackend:
    framework = "pydantic-graph"

    def owns(self, node: object) -> bool:
        return False

    def build(self, plan: Plan, *, deps: Any = None) -> Graph:
        graphs: dict[Plan, Graph] = {}
        for each in plan.walk():
            graphs[each] = lower(each, graphs, deps)
        return graphs[plan]

    def driver(self, plan: Plan) -> Driver:
        graph = self.build(plan)
        return lambda scope: graph.run(inputs=scope)


backend = PydanticGraphBackend()
