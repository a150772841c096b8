"""Language models as nodes. An `Agent` or a `Router` is an ordinary graph, so it runs anywhere."""

from harnest._model.calls import ModelRequest
from harnest.agent._agent import Agent
from harnest.agent._errors import (
    ContextOverflowError,
    ModelError,
    ReplyError,
    TransientModelError,
    TurnLimitError,
)
from harnest.agent._router import Router
from harnest.agent._tools.functions import Tool, tool
from harnest.agent._tools.mcp import McpServer

__all__ = [
    "Agent",
    "ContextOverflowError",
    "McpServer",
    "ModelError",
    "ModelRequest",
    "ReplyError",
    "Router",
    "Tool",
    "TransientModelError",
    "TurnLimitError",
    "tool",
]
