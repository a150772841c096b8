"""Every use of ADK that goes past its public API, in one place."""

from typing import Any

from google.adk.agents.context import Context
from google.adk.workflow import BaseNode
from google.adk.workflow._errors import NodeInterruptedError
from google.adk.workflow._graph import Graph

__all__ = ["Graph", "NodeInterruptedError", "SteeredGraph", "run_child"]


class SteeredGraph(Graph):
    """A graph in which a node's route names the nodes to run next.

    ADK's own matching knows no step barrier, takes `True` for `1`, and refuses a loop without a
    route. Steering round it with helper nodes would need an edge to and from every node, which
    buries the authored edges in ADK's drawing.
    """

    def get_next_pending_nodes(self, node_name: str, routes_to_match: Any) -> list[str]:
        return list(routes_to_match or ())

    def validate_graph(self) -> None:
        """The graph was checked when it was constructed, by Harnest's rules."""
        sources = {edge.from_node.name for edge in self.edges}
        self._terminal_node_names = {node.name for node in self.nodes} - sources


async def run_child(ctx: Context, node: BaseNode, value: Any, run_id: str) -> Context:
    """As `ctx.run_node`, but the child's route, error and interrupts are left for us to read."""
    child: Context = await ctx._run_node_internal(
        node, value, run_id=run_id, use_sub_branch=True, return_ctx=True
    )
    return child
