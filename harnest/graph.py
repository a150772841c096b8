"""Everything needed to write a graph."""

from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, ERROR, START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Join, Map, Node, Retry
from harnest._model.replies import Event, Failure, Overwrite, Pause, Send

__all__ = [
    "DEFAULT",
    "END",
    "ERROR",
    "START",
    "Edge",
    "Event",
    "Failure",
    "Graph",
    "GraphContext",
    "Join",
    "Map",
    "Node",
    "Overwrite",
    "Pause",
    "Retry",
    "Send",
]
