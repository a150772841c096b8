"""Graphs written as YAML or JSON: loading, checking, editing and saving them."""

from harnest.document._document import Document, json_schema
from harnest.document._loading import check, load
from harnest.document._models import (
    VERSION,
    AgentNode,
    BeginNode,
    Branch,
    CallableRouter,
    Condition,
    ConditionalEdge,
    EndNode,
    FanInNode,
    FanOutNode,
    FanOutSpec,
    GraphNode,
    InlineAgent,
    JsonPathRouter,
    Position,
    StaticEdge,
    ToolCallNode,
)
from harnest.document._node_context import RouterContext
from harnest.document._problems import DocumentError, FileChangedError, Problem
from harnest.document._results import NodeResult
from harnest.document._saving import NEW, Draft, read, save

__all__ = [
    "NEW",
    "VERSION",
    "AgentNode",
    "BeginNode",
    "Branch",
    "CallableRouter",
    "Condition",
    "ConditionalEdge",
    "Document",
    "DocumentError",
    "Draft",
    "EndNode",
    "FanInNode",
    "FanOutNode",
    "FanOutSpec",
    "FileChangedError",
    "GraphNode",
    "InlineAgent",
    "JsonPathRouter",
    "NodeResult",
    "Position",
    "Problem",
    "RouterContext",
    "StaticEdge",
    "ToolCallNode",
    "check",
    "json_schema",
    "load",
    "read",
    "save",
]
