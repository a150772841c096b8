"""Chat messages to and from LangChain's."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from pydantic_core import to_jsonable_python

from harnest._model.attachments import Attachment
from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage, ToolCall, with_native
from harnest.agent._client import call_of
from harnest.agent._errors import ModelError
from harnest.agent._models.alternation import PORTABLE_ID, alternating, with_distinct_ids
from harnest.agent._models.classes import class_names
from harnest.agent._models.files import (
    MEDIA,
    Kind,
    check_file,
    generated_file,
    is_at_google,
    is_on_the_web,
    kind_of,
    media_type_of,
)

_NATIVE = "langchain"
_PROVIDERS = {
    "BaseChatOpenAI": "openai",
    "ChatAnthropic": "anthropic",
    "ChatGoogleGenerativeAI": "google",
}
_KINDS: dict[str | None, tuple[Kind, ...]] = {
    "openai": ("image", "audio", "pdf"),
    "anthropic": ("image", "pdf"),
}
_REPEATS_OF_CALLS = ("tool_calls", "function_call")
"""The keys of `additional_kwargs` that only repeat the message's calls."""

_KEPT_METADATA = ("model_provider", "model_name", "output_version")
"""What LangChain needs in order to read a message's content blocks."""


def provider_of(model: BaseChatModel) -> str | None:
    """Whose protocol `model` speaks, if its class is one of those whose ways are known here."""
    return next(filter(None, map(_PROVIDERS.get, class_names(model))), None)


def to_langchain(
    request: ModelRequest, model: BaseChatModel, name: str, source: str
) -> list[BaseMessage]:
    """`source` names the model: reasoning goes back only to the one that it came from."""

    def native_of(message: ChatMessage) -> Mapping[str, Any]:
        native = (message.native or {}).get(_NATIVE) or {}
        return native if native.get("source") == source else {}

    turns = alternating(request.messages, files_in_results=False, is_own=native_of)
    sent: list[BaseMessage] = [SystemMessage(request.instruction)] if request.instruction else []
    for message in with_distinct_ids(
        turns, lambda m, id: PORTABLE_ID.fullmatch(id) or native_of(m)
    ):
        if message.role == "assistant":
            sent.append(_assistant(message, native_of(message)))
        elif message.role == "tool":
            status = "error" if message.failed else "success"
            call = {"tool_call_id": message.call_id, "name": message.tool}
            sent.append(ToolMessage(message.text, status=status, **call))
        elif message.attachments:
            text = [{"type": "text", "text": message.text}] if message.text.strip() else []
            files = [_block(file, model, name) for file in message.attachments]
            sent.append(HumanMessage([*text, *files]))
        else:
            sent.append(HumanMessage(message.text))
    return sent


def _assistant(message: ChatMessage, native: Mapping[str, Any]) -> AIMessage:
    calls = [{"name": c.name, "args": c.arguments, "id": c.id} for c in message.calls]
    if not native:
        return AIMessage(message.text, tool_calls=calls)
    new_ids = dict(zip(native["call_ids"], (call.id for call in message.calls), strict=True))
    new_ids.pop("", None)
    return AIMessage(**_renamed(native["message"], new_ids), tool_calls=calls)


def _renamed(value: Any, ids: Mapping[str, str]) -> Any:
    """A copy with other call ids, which each provider keeps in places of its own."""
    if isinstance(value, Mapping):
        return {ids.get(key, key): _renamed(each, ids) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, ids) for each in value]
    return ids.get(value, value) if isinstance(value, str) else value


def _block(file: Attachment, model: BaseChatModel, name: str) -> dict[str, Any]:
    profile: Mapping[str, Any] = model.profile or {}
    offered = _KINDS.get(provider_of(model), MEDIA)
    kinds = [kind for kind in offered if profile.get(f"{kind}_inputs") is not False]
    check_file(name, file, kinds, by_url=_passes_url(model, file))
    kind, media_type = kind_of(file), media_type_of(file)
    if (kind, media_type, provider_of(model)) == ("audio", "audio/mpeg", "openai"):
        media_type = "audio/mp3"  # LangChain sends the subtype as OpenAI's `format`.
    block: dict[str, Any] = {"type": "file" if kind == "pdf" else kind, "mime_type": media_type}
    if file.data is None:
        return block | {"url": file.url}
    if kind == "pdf":  # OpenAI demands a name.
        block["extras"] = {"filename": file.name or "document.pdf"}
    return block | {"base64": b64encode(file.data).decode()}


def _passes_url(model: BaseChatModel, file: Attachment) -> bool:
    """LangChain's Gemini downloads any other, and so may a class that is not known here."""
    match provider_of(model):
        case "google":
            return is_at_google(file)
        case "anthropic":
            return is_on_the_web(file)
        case "openai":
            return is_on_the_web(file) and kind_of(file) == "image"
    return False


def from_langchain(whole: AIMessage, source: str) -> ChatMessage:
    calls = _calls_in(whole)
    message = ChatMessage("assistant", str(whole.text), calls, attachments=tuple(_files_in(whole)))
    extras = {k: v for k, v in whole.additional_kwargs.items() if v and k not in _REPEATS_OF_CALLS}
    has_odd_ids = any(call.id and not PORTABLE_ID.fullmatch(call.id) for call in calls)
    if not (extras or has_odd_ids) and all(map(_is_plain, whole.content)):
        return message
    metadata = whole.response_metadata
    kept = {
        "content": whole.content,
        "additional_kwargs": extras,
        "response_metadata": {key: metadata[key] for key in _KEPT_METADATA if key in metadata},
    }
    native = {
        "source": source,
        "call_ids": [call.id for call in calls],
        "message": to_jsonable_python(kept, bytes_mode="base64", fallback=str),
    }
    return with_native(message, {_NATIVE: native})


def _files_in(whole: AIMessage) -> Iterator[Attachment]:
    blocks: list[Any] = [*whole.content_blocks]
    if isinstance(audio := whole.additional_kwargs.get("audio"), Mapping) and audio.get("data"):
        blocks.append({"type": "audio", "base64": audio["data"]})  # OpenAI's, which has no block.
    for block in blocks:
        if block["type"] not in ("image", "audio", "video", "file"):
            continue
        encoded, url, media_type = map(block.get, ("base64", "url", "mime_type"))
        if url and url.startswith("data:") and ";base64," in url:
            media_type, _, encoded = url.removeprefix("data:").partition(";base64,")
        if not (encoded or url):
            raise ModelError(
                f"The model generated a file ({block['type']}) that only its provider holds. "
                "Have it return the file's data or url."
            )
        yield generated_file(b64decode(encoded) if encoded else url, media_type)


def _calls_in(whole: AIMessage) -> tuple[ToolCall, ...]:
    # As they were written: `tool_calls` has arguments that were cut short completed by guesswork.
    chunks = whole.tool_call_chunks if isinstance(whole, AIMessageChunk) else []
    written = [each for each in chunks if each["name"]]  # Those with none are the server's own.
    calls: list[Any] = written if chunks else [*whole.tool_calls, *whole.invalid_tool_calls]
    return tuple(call_of(call["name"] or "", call["args"], call["id"] or "") for call in calls)


def _is_plain(block: str | dict[str, Any]) -> bool:
    if isinstance(block, str):
        return True
    is_text_or_call = block.get("type") in ("text", "tool_use", "tool_call", "function_call")
    return is_text_or_call and not (block.get("extras") or block.get("phase"))
