"""A Harnest backend: a graph becomes a `pydantic_graph.Graph`."""

from harnest.backend import require

with require("pydantic_graph", "pydantic-graph", backend="pydantic-graph", oldest="2.82"):
    from harnest_pydantic_graph._hosting import Input, Thread
    from harnest_pydantic_graph._lowering import backend

__all__ = ["Input", "Thread", "backend"]
