"""Chat messages to and from pydantic-ai's."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from pydantic_ai.messages import (
    FilePart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model

from harnest._model.chat import ChatMessage, with_native
from harnest.agent._client import call_of
from harnest.agent._models.alternation import PORTABLE_ID, alternating, with_distinct_ids
from harnest.agent._models.clients import answering_models
from harnest.agent._models.files import generated_file
from harnest.agent._models.provider_files import content_of

_NATIVE = "pydantic_ai"
_INPUT_CHANGES = "input_transformations"
_KEPT_FIELDS = ("kind", "model_name", "provider_name", "canonical_system")
"""The fields of a response that decide whether its reasoning may be sent back."""


def to_provider(messages: Iterable[ChatMessage], model: Model) -> list[ModelMessage]:
    models = answering_models(model)
    # A fallback model would put a note in place of a result's file that a model cannot read.
    turns = alternating(
        messages, files_in_results=len(models) == 1, is_own=partial(_is_own, models)
    )
    sent: list[ModelMessage] = []
    for message in with_distinct_ids(turns, partial(_id_fits, models)):
        if message.role == "assistant":
            sent.append(_response(message))
        elif sent and isinstance(last := sent[-1], ModelRequest):
            last.parts = [*last.parts, _request_part(message, models)]
        else:
            sent.append(ModelRequest([_request_part(message, models)]))
    return sent


def _id_fits(models: list[Model], message: ChatMessage, id: str) -> bool:
    if length := models[0].profile.get("tool_call_id_length"):
        return len(id) == length and id.isalnum()
    if PORTABLE_ID.fullmatch(id):
        return True
    # Some models read their own ids: Kimi's name the tool, and a proxy's may hold a signature.
    return _is_own(models, message)


def _is_own(models: list[Model], message: ChatMessage) -> bool:
    source = _native(message).get("provider_name")
    return all(model.system == source for model in models)


def _native(message: ChatMessage) -> Mapping[str, Any]:
    return (message.native or {}).get(_NATIVE) or {}


def _request_part(message: ChatMessage, models: list[Model]) -> UserPromptPart | ToolReturnPart:
    content = content_of(message, models)
    if message.role == "user":
        return UserPromptPart(content)
    return ToolReturnPart(
        message.tool or "",
        content,
        message.call_id,
        outcome="failed" if message.failed else "success",
    )


def _response(message: ChatMessage) -> ModelMessage:
    if native := _native(message):
        (response,) = ModelMessagesTypeAdapter.validate_python([native])
        assert isinstance(response, ModelResponse)
        if not message.attachments:  # They follow it, in a message of the user's side.
            response.parts = [part for part in response.parts if not isinstance(part, FilePart)]
        written = [part for part in response.parts if isinstance(part, ToolCallPart)]
        if len(written) == len(message.calls):
            for part, call in zip(written, message.calls, strict=True):
                part.tool_call_id = call.id
            return response
    text = [TextPart(message.text)] if message.text.strip() else []
    calls = [ToolCallPart(c.name, c.unparsed or c.arguments, c.id) for c in message.calls]
    return ModelResponse([*text, *calls])


def from_provider(response: ModelResponse) -> ChatMessage:
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    calls = (call_of(c.tool_name, c.args, c.tool_call_id) for c in response.tool_calls)
    files = tuple(generated_file(each.data, each.media_type) for each in response.files)
    message = ChatMessage("assistant", text, tuple(calls), attachments=files)
    return message if _is_plain(response) else with_native(message, {_NATIVE: _stored(response)})


def _is_plain(response: ModelResponse) -> bool:
    """Whether the text and the calls are all that has to be sent back."""
    return not (response.provider_details or {}).get(_INPUT_CHANGES) and all(
        isinstance(part, TextPart | ToolCallPart)
        and not part.provider_details
        and (isinstance(part, TextPart) or PORTABLE_ID.fullmatch(part.tool_call_id))
        for part in response.parts
    )


def _stored(response: ModelResponse) -> dict[str, Any]:
    """With no timestamp, usage or response id, so that equal runs have equal transcripts."""
    (whole,) = ModelMessagesTypeAdapter.dump_python([response], mode="json")
    parts = [
        {key: value for key, value in part.items() if value is not None and key != "timestamp"}
        for part in whole["parts"]
    ]
    kept = {key: whole[key] for key in _KEPT_FIELDS if whole.get(key)}
    # Once Anthropic has dropped stale thinking blocks, pydantic-ai asks for that in each later
    # request, which would otherwise be refused first. It reads only the kinds of change.
    if changes := (whole.get("provider_details") or {}).get(_INPUT_CHANGES):
        kinds = dict.fromkeys((each.get("type"), each.get("reason")) for each in changes)
        kept["provider_details"] = {_INPUT_CHANGES: [{"type": t, "reason": r} for t, r in kinds]}
    return kept | {"parts": parts}
