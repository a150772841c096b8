"""`harnest.backend.calls`: for a host that shows and guards agents' model calls and tool calls."""

from harnest._model.calls import Answer, Ask, CallHooks, ModelRequest, ToolSpec, ToolUse

__all__ = ["Answer", "Ask", "CallHooks", "ModelRequest", "ToolSpec", "ToolUse"]
