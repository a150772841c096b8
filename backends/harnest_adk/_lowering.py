"""From a plan to a workflow.

    START -> _enter -> the authored nodes and edges -> _exit

Each authored node runs its tasks of the step. The last of a step's nodes to finish commits the
step, and its route names the nodes of the next. `_enter` starts or resumes a run; `_exit` gives
the output, raises the error or asks the open questions.
"""

from typing import Any

from google.adk.workflow import START as ADK_START
from google.adk.workflow import BaseNode, Edge, Workflow

from harnest.backend import END, START, Names, Plan, drawn_edges
from harnest_adk._internals import LoweredWorkflow, SteeredGraph
from harnest_adk._nodes import EnterNode, ExitNode, TaskNode
from harnest_adk._visit import Layout, Visit


def lower(plan: Plan, deps: Any = None) -> Workflow:
    workflows: dict[Plan, Workflow] = {}

    def workflow_for(plan: Plan) -> Workflow:
        if plan in workflows:
            return workflows[plan]
        names = Names(plan, lambda name: name == ADK_START.name)
        layout = Layout(plan, names, names.fresh("_exit"), deps)
        nodes: dict[str, BaseNode] = {
            START: EnterNode(name=names.fresh("_enter"), layout=layout),
            END: ExitNode(name=layout.exit, layout=layout),
        }
        for name, node in plan.nodes.items():
            inner = workflow_for(node.graph) if node.graph else None
            nodes[name] = TaskNode(
                name=names[name],
                layout=layout,
                node=name,
                workflow=inner,
                graph=inner.graph if inner else None,
            )

        captions = drawn_edges(plan)
        if all(target != END for _, target in captions):
            captions[START, END] = ""  # ADK knows a node only by its edges.
        edges = [Edge(from_node=ADK_START, to_node=nodes[START])] + [
            Edge(from_node=nodes[source], to_node=nodes[target], route=caption or None)
            for (source, target), caption in captions.items()
        ]
        graph = SteeredGraph(edges=edges)
        graph.validate_graph()  # Before 2.17, ADK does not ask this of a graph that it is given.
        workflows[plan] = LoweredWorkflow(
            name=plan.name,
            description=plan.description,
            edges=list(edges),
            graph=graph,
            stand_in=lambda name: TaskNode(name=name, layout=layout, node=name),
            on_exit=Visit.leave,
        )
        return workflows[plan]

    return workflow_for(plan)
