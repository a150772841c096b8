"""The LangGraph backend: a graph becomes a `CompiledStateGraph`."""

from harnest.backend import require

require("langgraph.graph", backend="langgraph", distribution="langgraph")

from harnest_langgraph._backend import backend  # noqa: E402

__all__ = ["backend"]
