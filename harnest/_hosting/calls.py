"""`harnest.backend.calls`: for a host that shows and guards agents' model calls and tool calls,
and for an importer whose nodes make such calls in their own code."""

from harnest._hosting.reporting import CallSpan, Reporter
from harnest._model.calls import Answer, Ask, CallHooks, ModelRequest, ToolSpec, ToolUse
from harnest._model.replies import ApprovalPause

__all__ = [
    "Answer",
    "ApprovalPause",
    "Ask",
    "CallHooks",
    "CallSpan",
    "ModelRequest",
    "Reporter",
    "ToolSpec",
    "ToolUse",
]
