"""What a LangChain tool returns, as what a Harnest tool would."""

import base64
import json
import mimetypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from harnest._model.attachments import Attachment
from harnest._model.replies import Event
from harnest.agent._tools.frameworks import is_instance, unsupported

_DEFAULT_MEDIA_TYPES = {"image": "image/jpeg", "text-plain": "text/plain"}


def from_langchain(tool: str, result: Any) -> Any:
    """A `ToolMessage` as its content, and a `Command` as an `Event`. Anything else is unchanged."""
    items = result if isinstance(result, list) and result else [result]
    if not all(is_instance(i, "langchain_core.messages.tool", "ToolOutputMixin") for i in items):
        return result
    from langchain_core.messages import ToolMessage, convert_to_messages
    from langchain_core.tools import ToolException

    messages: list[Any] = []
    writes: dict[str, Any] = {}
    for item in items:
        update = {"messages": [item]} if isinstance(item, ToolMessage) else _update_of(tool, item)
        said = update.pop("messages", [])
        messages += convert_to_messages(said if isinstance(said, list) else [said])
        if twice := sorted(update.keys() & writes.keys()):
            raise unsupported(tool, f"writing {twice[0]!r} in two Commands", "Return one.")
        writes |= update
    if len(messages) > 1 or not all(isinstance(each, ToolMessage) for each in messages):
        advice = "Its 'messages' may hold only the call's own ToolMessage."
        raise unsupported(tool, "a Command that edits the chat", advice)
    content = _content_of(tool, messages[0]) if messages else None
    if writes:
        return Event(content, state_delta=writes)
    if messages and messages[0].status == "error":
        raise ToolException(content)
    return content


def _update_of(tool: str, command: Any) -> dict[str, Any]:
    for option in ("goto", "graph", "resume"):
        if getattr(command, option, None):
            advice = "To leave the agent, return Event(route=...) from a plain function."
            raise unsupported(tool, f"Command({option}=...)", advice)
    update = getattr(command, "update", ())
    if not isinstance(update, dict | None):
        raise unsupported(tool, f"this {type(command).__name__}", "Use Command(update={...}).")
    for key, value in (update or {}).items():
        is_tagged = isinstance(value, dict) and "__overwrite__" in value
        if is_tagged or is_instance(value, "langgraph.types", "Overwrite"):
            raise unsupported(tool, f"an Overwrite of {key!r}", "Give that key no reducer.")
    return dict(update or {})


def _content_of(tool: str, message: Any) -> Any:
    if isinstance(message.content, str) or all(isinstance(b, str) for b in message.content):
        return message.content
    pieces = [_piece_of(tool, block) for block in message.content_blocks]
    return "\n".join(pieces) if all(isinstance(each, str) for each in pieces) else pieces


def _piece_of(tool: str, block: dict[str, Any]) -> Any:
    """A standard content block, as text or an `Attachment`."""
    kind = block["type"]
    if kind in ("text", "text-plain") and "text" in block:
        return block["text"]
    if kind not in ("image", "audio", "video", "file", "text-plain"):
        data = block["value"] if kind == "non_standard" else block
        return json.dumps(data, ensure_ascii=False, default=str)
    url, encoded = block.get("url"), block.get("base64")
    if not url and not encoded:
        raise unsupported(tool, "a file that only a provider holds", "Return its data or its URL.")
    media_type = (
        block.get("mime_type")
        or mimetypes.guess_type(urlsplit(url or "").path)[0]
        or _DEFAULT_MEDIA_TYPES.get(kind)
    )
    if not media_type:
        raise ValueError(f"Tool {tool!r} returned a block of type {kind!r} with no mime_type.")
    name = block.get("filename") or block.get("extras", {}).get("filename")
    if encoded:
        return Attachment(base64.b64decode(encoded), media_type=media_type, name=name)
    return Attachment(url=url, media_type=media_type, name=name)


@contextmanager
def outside_langgraph(tool: str) -> Iterator[None]:
    """Explain the `KeyError` of a function that looks for LangGraph's runtime in the config."""
    try:
        yield
    except KeyError as error:
        if not str(error).startswith("'__pregel_"):
            raise
        raise unsupported(
            tool,
            "LangGraph's interrupt(), get_store() or get_stream_writer()",
            "To ask a person, use tool(..., approval=True). For the rest, take a ToolRuntime.",
        ) from None
