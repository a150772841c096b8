"""LangChain's messages as Harnest's (M1, M4)."""

import mimetypes
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from harnest import Attachment, ChatMessage, ToolCall
from harnest.errors import BackendError

_NOTE = "harnest_rewritten"
"""The key, in the `response_metadata` of a user's message, of what agents are shown of it (M2)."""

_USUAL_TYPES = {
    "image": "image/jpeg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "text-plain": "text/plain",
    "file": "application/octet-stream",
}
"""By the type of each block that holds a file: its media type, if nothing else tells that."""


def chat_messages(messages: Iterable[BaseMessage]) -> Iterator[ChatMessage]:
    """A transcript has no system messages."""
    for message in messages:
        text, id = str(message.text), message.id or ""
        if isinstance(message, HumanMessage):
            files, rewritten = attachments_of(message), _note_of(message)
            yield ChatMessage("user", text, attachments=files, id=id, rewritten=rewritten)
        elif isinstance(message, AIMessage):
            calls = (ToolCall.of(c["name"], c["args"], c["id"] or "") for c in message.tool_calls)
            yield ChatMessage(
                "assistant", text, (*calls,), attachments=attachments_of(message), id=id
            )
        elif isinstance(message, ToolMessage):
            yield ChatMessage(
                "tool",
                text,
                tool=message.name,
                failed=message.status == "error",
                attachments=attachments_of(message),
                id=id,
                call_id=message.tool_call_id,
            )


def noting_rewrites(
    messages: Iterable[BaseMessage], transcript: Iterable[ChatMessage]
) -> Iterator[BaseMessage]:
    """Each message that the graph has newly rewritten, saying so, for a caller who keeps them."""
    rewritten = {each.id: each.rewritten for each in transcript}
    for message in messages:
        if (text := rewritten.get(message.id or "")) not in (None, _note_of(message)):
            metadata = {**message.response_metadata, _NOTE: text}
            yield message.model_copy(update={"response_metadata": metadata})


def _note_of(message: BaseMessage) -> str | None:
    return message.response_metadata.get(_NOTE)


def attachments_of(message: BaseMessage) -> tuple[Attachment, ...]:
    """Raises `BackendError` for a file, or a block of the user's, that would be lost."""
    found = []
    for block in () if isinstance(message.content, str) else message.content_blocks:
        try:
            if block["type"] in _USUAL_TYPES:
                found.append(_attachment(block))
            elif block["type"] != "text" and isinstance(message, HumanMessage):
                raise ValueError(f"its type must be text, {', '.join(_USUAL_TYPES)} or image_url.")
        except (TypeError, ValueError) as error:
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
