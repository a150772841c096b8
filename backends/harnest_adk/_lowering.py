"""From a plan to ADK's nodes, and to the edges that ADK draws between them."""

from google.adk.workflow import START as ADK_START
from google.adk.workflow import BaseNode, Edge

from harnest import END, START
from harnest.backend import Names, Plan, drawn_edges
from harnest_adk._internals import DrawnGraph
from harnest_adk._tasks import Layout, TaskNode

_DRAWN_BY_ADK = (ADK_START.name, "__END__")


def lower(plan: Plan) -> tuple[Layout, DrawnGraph]:
    lowered: dict[Plan, tuple[Layout, DrawnGraph]] = {}

    def lower_once(plan: Plan) -> tuple[Layout, DrawnGraph]:
        if plan not in lowered:
            names, nodes = Names(plan, _DRAWN_BY_ADK.__contains__), {}
            for name, node in plan.nodes.items():
                inner, graph = lower_once(node.graph) if node.graph else (None, None)
                nodes[name] = TaskNode(name=names[name], inner=inner, graph=graph)
            lowered[plan] = Layout(plan, nodes, _last_node(plan)), _drawing(plan, nodes)
        return lowered[plan]

    return lower_once(plan)


def _drawing(plan: Plan, nodes: dict[str, TaskNode]) -> DrawnGraph:
    captions = drawn_edges(plan)
    ends: dict[str, BaseNode] = {START: ADK_START, END: BaseNode(name="__END__"), **nodes}
    # ADK leads a node that has no edges to its own end marker. Any other way there needs an edge.
    forks = {source for (source, target), caption in captions.items() if target != END or caption}
    edges = [
        Edge(from_node=ends[source], to_node=ends[target], route=caption or None)
        for (source, target), caption in captions.items()
        if source in forks or source == START
    ]
    return DrawnGraph(edges=edges)


def _last_node(plan: Plan) -> str | None:
    sources = {edge.source for edge in plan.edges if edge.target == END}
    is_only = len(sources) == 1 and all(e.target == END for e in plan.edges if e.source in sources)
    return sources.pop() if is_only else None
