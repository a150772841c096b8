"""A program's reply and LangChain's requests for approval, for the command line and Studio."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages

from harnest.backend import trees

_STRUCTURED = "structured_response"
"""The tool's message that comes with one only says that it has been made."""


def reply_in(output: Any) -> tuple[str, dict[Any, Any]] | None:
    match output:
        case {"messages": [*_, last], **rest}:
            try:
                (message,) = convert_to_messages([last])
            except (KeyError, NotImplementedError, TypeError, ValueError):  # It is no chat.
                return None
            if isinstance(message, ToolMessage) and rest.get(_STRUCTURED) is not None:
                response = trees.dump(trees.encode(rest.pop(_STRUCTURED)))
                return json.dumps(response, ensure_ascii=False), rest
            # A tool that returns directly has the last word.
            if isinstance(message, AIMessage | ToolMessage) and message.text:
                return str(message.text), rest
    return None


def question_in(prompt: Any) -> str | None:
    """`HumanInTheLoopMiddleware` asks about all the calls of a reply at once, or about each."""
    match prompt:
        case {"action_requests": [*calls], "review_configs": _} if all(map(_is_call, calls)):
            return "\n".join(map(_question, calls))
        case {"type": "tool_approval", "tool_call_id": _} if _is_call(prompt):
            return _question(prompt)
    return None


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and "name" in call and isinstance(call.get("args"), dict)


def _question(call: Mapping[str, Any]) -> str:
    # By repr, so that no argument can pose as part of the question.
    shown = ", ".join(
        f"{name if str(name).isidentifier() else repr(name)}={value!r}"
        for name, value in call["args"].items()
    )
    # The middleware's own description ends by repeating the call.
    repeated = f"\n\nTool: {call['name']}\nArgs: {call['args']}"
    reason = str(call.get("description") or "").removesuffix(repeated)
    return f"Allow {call['name']}({shown})? {reason}".strip()
