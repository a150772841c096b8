"""A Harnest backend: a graph becomes a `pydantic_graph.Graph`."""

from harnest.backend import require

with require("pydantic_graph", "pydantic-graph", backend="pydantic-graph", oldest="2.82"):
    from harnest_pydantic_graph._lowering import backend
    from harnest_pydantic_graph._session import Input, Session

__all__ = ["Input", "Session", "backend"]
