"""From a plan to a graph: a step for each authored node, and three helpers."""

from typing import Any

from pydantic_graph import GraphBuilder, StepContext
from pydantic_graph.id_types import NodeID
from pydantic_graph.step import NodeStep

from harnest import END, START
from harnest.backend import Names, Plan, drawn_edges
from harnest_pydantic_graph._hosting import HostedGraph
from harnest_pydantic_graph._steps import Advance, Jump, Lowered, RunTask, StepDriver


def lower(plan: Plan) -> Lowered:
    names = Names(plan, lambda name: name.endswith(("__start__", "__end__", "_broadcast_fork")))
    builder: Any = GraphBuilder(name=plan.name)
    steps: dict[str, Any] = {node: NodeStep(RunTask, id=NodeID(names[node])) for node in plan.nodes}
    steps |= {START: NodeStep(Advance, id=NodeID(names.fresh("_enter"))), END: builder.end_node}
    fork = builder.step(unchanged, node_id=names.fresh("_fork"))
    jump = NodeStep(Jump, id=NodeID(names.fresh("_jump")))
    builder.add_edge(builder.start_node, steps[START])
    builder.add_mapping_edge(fork, jump, fork_id=names.fresh("_each"))
    # A `NodeStep` names its own successor, so these edges are only drawn.
    for (source, target), caption in drawn_edges(plan).items():
        builder.add_edge(steps[source], steps[target], label=" ".join(caption.split()) or None)
    return Lowered(builder.build(validate_graph_structure=False), steps, fork)


async def unchanged(ctx: StepContext) -> Any:
    return ctx.inputs


class PydanticGraphBackend:
    framework = "pydantic-graph"

    def owns(self, node: object) -> bool:
        return False

    def driver(self, plan: Plan) -> StepDriver:
        return StepDriver({each: lower(each) for each in plan.walk()})

    def build(self, plan: Plan, *, deps: Any = None) -> HostedGraph:
        return HostedGraph(plan, self.driver(plan).lowered, deps)


backend = PydanticGraphBackend()
