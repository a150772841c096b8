"""Chat messages to and from the contents that ADK's models take."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.genai import types

from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage, with_native
from harnest.agent._client import call_of
from harnest.agent._models.alternation import PORTABLE_ID, alternating, with_distinct_ids
from harnest.agent._models.classes import class_names
from harnest.agent._models.files import (
    MEDIA,
    Kind,
    check_file,
    generated_file,
    is_on_the_web,
    kind_of,
    media_type_of,
)

_NATIVE = "adk"
_FAMILIES = {
    "AnthropicLlm": "anthropic",
    "Gemini": "google",
    "LiteLlm": "litellm",
    "OpenAILlm": "openai-chat",
    "OpenAIResponsesLlm": "openai-responses",
}
_KINDS: dict[str | None, tuple[Kind, ...]] = {
    "anthropic": ("image", "pdf"),
    "openai-chat": ("image",),
    "openai-responses": ("image", "pdf"),
}
"""Given any other kind, these send it as an image, and `Gemini` sends a note in its place."""

_UNSIGNED = b"skip_thought_signature_validator"
"""What Gemini takes, from its third generation on, for a call that another model made."""

_EARLY_GEMINI = re.compile(r"gemini-[12]\b")
_OWN_ID = "adk-"
"""The start of an id that ADK made up for a call that came with none."""


def family_of(model: BaseLlm) -> str | None:
    """Which of ADK's own classes `model` is of, if any."""
    return next(filter(None, map(_FAMILIES.get, class_names(model))), None)


def to_adk(messages: Iterable[ChatMessage], model: BaseLlm, source: str) -> list[types.Content]:
    """`source` names the model: reasoning goes back only to the one that it came from."""

    def native_of(message: ChatMessage) -> Mapping[str, Any]:
        native = (message.native or {}).get(_NATIVE) or {}
        return native if native.get("source") == source else {}

    turns = alternating(messages, files_in_results=False, is_own=native_of)
    sent: list[tuple[str, list[types.Part]]] = []
    for message in with_distinct_ids(
        turns, lambda m, id: PORTABLE_ID.fullmatch(id) or native_of(m)
    ):
        if message.role == "assistant":
            parts = _assistant(message, native_of(message), model)
        elif message.role == "tool":
            parts = [_result(message, model)]
        else:
            parts = [*_text(message), *(_file(file, model) for file in message.attachments)]
        if sent and sent[-1][0] == message.role:  # The results of one reply's calls go together.
            sent[-1][1].extend(parts)
        else:
            sent.append((message.role, parts))
    return [
        types.Content(role="model" if role == "assistant" else "user", parts=parts)
        for role, parts in sent
    ]


def _text(message: ChatMessage) -> list[types.Part]:
    return [types.Part(text=message.text)] if message.text.strip() else []


def _assistant(message: ChatMessage, native: Mapping[str, Any], model: BaseLlm) -> list[types.Part]:
    if native:
        parts = [types.Part.model_validate(part) for part in native["parts"]]
    else:
        calls = (types.FunctionCall(name=c.name, args=c.arguments) for c in message.calls)
        parts = [*_text(message), *(types.Part(function_call=call) for call in calls)]
    calling = [(part, part.function_call) for part in parts if part.function_call]
    for (_, written), call in zip(calling, message.calls, strict=True):
        written.id = _id(call.id, model)
    if calling and family_of(model) == "google" and not _EARLY_GEMINI.search(model.model):
        first, _ = calling[0]
        first.thought_signature = first.thought_signature or _UNSIGNED
    return parts


def _result(message: ChatMessage, model: BaseLlm) -> types.Part:
    response = {"error" if message.failed else "result": message.text}
    id = _id(message.call_id, model)
    return types.Part(
        function_response=types.FunctionResponse(id=id, name=message.tool, response=response)
    )


def _id(id: str, model: BaseLlm) -> str | None:
    return None if id.startswith(_OWN_ID) and family_of(model) == "google" else id


def _file(file: Attachment, model: BaseLlm) -> types.Part:
    kinds = _KINDS.get(family_of(model), MEDIA)
    check_file(model.model, file, kinds, by_url=_passes_url(model, file))
    if file.data is None:
        return types.Part.from_uri(file_uri=str(file.url), mime_type=media_type_of(file))
    return types.Part.from_bytes(data=file.data, mime_type=media_type_of(file))


def _passes_url(model: BaseLlm, file: Attachment) -> bool:
    """ADK's Claude downloads files, as LiteLLM does for many providers and another class may."""
    family = family_of(model) or ""
    is_openai = family.startswith("openai") or (
        family == "litellm" and model.model.startswith(("openai/", "azure/"))
    )
    return family == "google" or (is_openai and is_on_the_web(file) and kind_of(file) == "image")


def from_adk(parts: list[types.Part], source: str) -> ChatMessage:
    text = "".join(part.text for part in parts if part.text and not part.thought)
    written = [part.function_call for part in parts if part.function_call]
    calls = tuple(call_of(call.name or "", call.args, call.id or "") for call in written)
    message = ChatMessage("assistant", text, calls, attachments=tuple(_files_in(parts)))
    stored = [part.model_dump(mode="json", exclude_none=True) for part in parts]
    is_plain = all(part.keys() <= {"text", "function_call"} for part in stored)
    if is_plain and all(not call.id or PORTABLE_ID.fullmatch(call.id) for call in calls):
        return message
    for part in stored:  # The message has them, and ADK's are random.
        part.get("function_call", {}).pop("id", None)
    return with_native(message, {_NATIVE: {"source": source, "parts": stored}})


def _files_in(parts: list[types.Part]) -> Iterator[Attachment]:
    for part in parts:
        if part.thought:  # A draft.
            continue
        if (blob := part.inline_data) and blob.data:
            yield generated_file(blob.data, blob.mime_type)
        elif (file := part.file_data) and file.file_uri:
            yield generated_file(file.file_uri, file.mime_type)
