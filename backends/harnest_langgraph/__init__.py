"""The LangGraph backend: a graph becomes a `CompiledStateGraph`."""

from harnest.backend import require

with require("langgraph.graph", "langgraph", backend="langgraph", oldest="1.3.6"):
    from harnest_langgraph._backend import backend

__all__ = ["backend"]
