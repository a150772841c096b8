"""Nodes that hold their successors, and an executor that runs them one at a time."""

from harnest.linked._executor import GraphExecutor
from harnest.linked._llm import LLMNode
from harnest.linked._logs import StateDiff, StepLog
from harnest.linked._lowering import to_graph
from harnest.linked._nodes import AddValueNode, BaseNode, ClearErrorNode, RouterNode, ToolNode
from harnest.linked._state import GraphState

__all__ = [
    "AddValueNode",
    "BaseNode",
    "ClearErrorNode",
    "GraphExecutor",
    "GraphState",
    "LLMNode",
    "RouterNode",
    "StateDiff",
    "StepLog",
    "ToolNode",
    "to_graph",
]
