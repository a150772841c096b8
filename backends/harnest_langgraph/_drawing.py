"""Compiled graphs that draw the authored nodes and edges alone."""

from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.graph import Graph as Drawing
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph

from harnest_langgraph._calls import Layout
from harnest_langgraph._entrance import Entrance

if TYPE_CHECKING:
    _Base = Any  # Or each override would have to repeat LangGraph's overloads.
else:
    _Base = CompiledStateGraph


class LoweredGraph(_Base):  # type: ignore[misc]
    layout: Layout
    entrance: Entrance
    """Only a nested graph has one."""

    def copy(self, update: dict[str, Any] | None = None) -> Any:
        twin = super().copy(update)
        vars(twin).update(vars(self) | vars(twin))  # LangGraph copies only what it knows of.
        return twin

    def get_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_helpers(super().get_graph(config, **options))

    async def aget_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_helpers(await super().aget_graph(config, **options))

    def _without_helpers(self, drawing: Drawing) -> Drawing:
        enter, hidden = self.layout.enter, (self.layout.commit, self.layout.halt)
        nodes = {name: node for name, node in drawing.nodes.items() if name not in (enter, *hidden)}
        edges = [
            edge._replace(
                source=START if edge.source == enter else edge.source,
                conditional=edge.data is not None,
            )
            for edge in drawing.edges
            if edge.target in nodes and edge.source not in hidden
        ]
        return Drawing(nodes, edges)
