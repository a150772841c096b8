"""Messages, in pydantic-ai's JSON form, so that a provider's reasoning signatures survive a pause.

They hold no timestamp, usage or response id: equal runs have equal transcripts.
"""

import json
from typing import Any, TypeAlias

Message: TypeAlias = dict[str, Any]
Part: TypeAlias = dict[str, Any]


def request(*parts: Part) -> Message:
    return {"kind": "request", "parts": list(parts)}


def response(*parts: Part) -> Message:
    return {"kind": "response", "parts": list(parts)}


def from_user(text: str) -> Message:
    return request({"part_kind": "user-prompt", "content": text})


def from_assistant(text: str) -> Message:
    return response({"part_kind": "text", "content": text})


def tool_result(call: Part, text: str, *, failed: bool = False) -> Part:
    return {
        "part_kind": "tool-return",
        "tool_name": call["tool_name"],
        "tool_call_id": call["tool_call_id"],
        "content": text,
        "outcome": "failed" if failed else "success",
    }


def calls_in(message: Message) -> list[Part]:
    return [part for part in message["parts"] if part["part_kind"] == "tool-call"]


def arguments_in(written: Any) -> Any:
    """Providers give a dict, JSON text or nothing. Text that is no JSON stays as it is."""
    if not isinstance(written, str):
        return written or {}
    try:
        return json.loads(written.strip() or "{}")
    except (ValueError, RecursionError):
        return written


def text_in(message: Message) -> str:
    spoken = ("text", "user-prompt")
    return "".join(part["content"] for part in message["parts"] if part["part_kind"] in spoken)
