"""LangChain's messages as Harnest's, and back (M1, M4)."""

import json
import mimetypes
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from typing import Any, cast
from urllib.parse import unquote_to_bytes, urlsplit

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    UsageMetadata,
)
from langchain_core.messages.base import TextAccessor
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.runnables import AddableDict

from harnest import Attachment, ChatMessage, ToolCall
from harnest.errors import BackendError

_AUTHOR = "harnest_author"
"""The key, in a reply's `response_metadata`, of an author that is not fit to be its `name`."""

_CACHE_COUNTS = {"cache_read_tokens": "cache_read", "cache_write_tokens": "cache_creation"}

_USUAL_TYPES = {
    "image": "image/jpeg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "text-plain": "text/plain",
    "file": "application/octet-stream",
}
"""By the type of each block that holds a file: its media type, if nothing else tells that."""


def from_langchain(message: BaseMessage) -> ChatMessage:
    """A transcript has no system messages, so one such as a summary is taken as the user's."""
    content, id = message.content, message.id or ""
    text = content if type(content) is str else str(message.text)
    files = () if type(content) is str else attachments_of(message, is_strict=False)
    if (kind := message.type) == "ai":  # This runs for each message, and `isinstance` is slow.
        reply = cast(AIMessage, message)
        calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
        return ChatMessage(
            "assistant",
            text,
            tuple(map(_call_of, calls)),
            attachments=files,
            author=str(reply.response_metadata.get(_AUTHOR) or reply.name or ""),
            id=id,
            usage=_usage_of(reply.usage_metadata) if reply.usage_metadata else {},
        )
    if kind == "tool":
        result = cast(ToolMessage, message)
        failed, call = result.status == "error", result.tool_call_id
        return ChatMessage(
            "tool", text, tool=message.name, failed=failed, attachments=files, id=id, call_id=call
        )
    is_reply = kind == "chat" and getattr(message, "role", None) == "assistant"
    return ChatMessage("assistant" if is_reply else "user", text, attachments=files, id=id)


def _call_of(call: Mapping[str, Any]) -> ToolCall:
    return ToolCall.of(call["name"] or "", call["args"] or {}, call["id"] or "")


def _usage_of(usage: Mapping[str, Any]) -> dict[str, int]:
    counts = {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]}
    if details := usage.get("input_token_details"):
        cached = {our: details.get(their) for our, their in _CACHE_COUNTS.items()}
        counts |= {name: count for name, count in cached.items() if count is not None}
    return counts


def to_langchain(message: ChatMessage) -> BaseMessage:
    text = message.text.encode(errors="replace").decode()  # No store takes a lone surrogate.
    blocks: list[Any] = [*map(_block, message.attachments)]
    content = [*([{"type": "text", "text": text}] if text else []), *blocks] if blocks else text
    id = message.id or None
    if message.role == "user":
        return HumanMessage(content, id=id)
    if message.role == "tool":
        status = "error" if message.failed else "success"
        call = {"name": message.tool, "tool_call_id": message.call_id}
        return ToolMessage(content, id=id, status=status, **call)
    name = name_of(message.author)
    calls = [{"name": c.name, "args": c.unparsed or c.arguments, "id": c.id} for c in message.calls]
    return AIMessage(
        content,
        id=id,
        name=name,
        tool_calls=[each for each in calls if isinstance(each["args"], dict)],
        invalid_tool_calls=[each for each in calls if isinstance(each["args"], str)],
        usage_metadata=_usage_metadata(message.usage) if message.usage else None,
        response_metadata={_AUTHOR: message.author} if name and name != message.author else {},
    )


def name_of(author: str) -> str | None:
    """Providers refuse a name such as a nested node's path."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", author)[-64:] or None


def _usage_metadata(usage: Mapping[str, int]) -> UsageMetadata:
    given, made = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    counts = UsageMetadata(input_tokens=given, output_tokens=made, total_tokens=given + made)
    details: Any = {theirs: usage[ours] for ours, theirs in _CACHE_COUNTS.items() if ours in usage}
    if details:
        counts["input_token_details"] = details
    return counts


def last_chunks(reply: AIMessage) -> Iterator[AIMessageChunk]:
    """All of a reply but its text. As from providers, a call's name comes before its arguments."""
    about: dict[str, Any] = {"content": "", "id": reply.id, "name": reply.name}
    for index, call in enumerate(reply.tool_calls):
        opening = tool_call_chunk(name=call["name"], args="", id=call["id"], index=index)
        for piece in (opening, tool_call_chunk(args=json.dumps(call["args"]), index=index)):
            yield AIMessageChunk(tool_call_chunks=[piece], **about)
    yield AIMessageChunk(usage_metadata=reply.usage_metadata, chunk_position="last", **about)


def _block(file: Attachment) -> dict[str, Any]:
    kind = file.media_type.partition("/")[0]
    block = {"type": kind if kind in _USUAL_TYPES else "file", "mime_type": file.media_type}
    source = {"url": file.url} if file.data is None else {"base64": b64encode(file.data).decode()}
    return block | source | ({"extras": {"filename": file.name}} if file.name else {})


def attachments_of(message: BaseMessage, is_strict: bool = True) -> tuple[Attachment, ...]:
    """If `is_strict`, raises `BackendError` for a block that would be lost."""
    found = []
    for block in () if isinstance(message.content, str) else message.content_blocks:
        try:
            if block["type"] in _USUAL_TYPES:
                found.append(_attachment(block))
            elif block["type"] != "text" and isinstance(message, HumanMessage):
                raise ValueError(f"its type must be text, {', '.join(_USUAL_TYPES)} or image_url.")
        except (TypeError, ValueError) as error:
            if is_strict:
                raise BackendError(
                    f"A content block of message {message.id!r} cannot be taken: {error}"
                ) from None
    return tuple(found)


def _attachment(block: Mapping[str, Any]) -> Attachment:
    data, url, media_type = None, block.get("url"), block.get("mime_type")
    if "base64" in block:
        data, url = _decoded(block["base64"]), None
    elif "text" in block:
        data, url = str(block["text"]).encode(errors="replace"), None
    elif not isinstance(url, str):
        raise ValueError("it needs 'base64' or 'url'. A 'file_id' means nothing to another model.")
    elif url.startswith("data:"):
        header, _, body = url.removeprefix("data:").partition(",")
        data = _decoded(body) if header.endswith(";base64") else unquote_to_bytes(body)
        url, media_type = None, media_type or header.removesuffix(";base64")
    extras = block.get("extras", {})
    places = (block, extras, extras.get("metadata", {}))
    name = next(filter(None, (each.get("filename") for each in places)), block.get("title"))
    guessed = mimetypes.guess_type(name or urlsplit(url or "").path)[0]
    media_type = media_type or guessed or _USUAL_TYPES[block["type"]]
    return Attachment(data, url=url, media_type=media_type, name=name)


def _decoded(text: str) -> bytes:
    return b64decode("".join(str(text).split()), validate=True)


def plain(value: Any) -> Any:
    """LangChain gives a message's text as a subclass of `str`, which is not data (V2)."""
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value) in (dict, AddableDict):
        return {key: plain(item) for key, item in value.items()}
    return str(value) if type(value) is TextAccessor else value
