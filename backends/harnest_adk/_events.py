"""The events of a hosted run, in the forms that an `LlmAgent` gives them (H4)."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic_core import to_json

from harnest import Attachment, ChatMessage, Message, ToolCall
from harnest.backend import trees
from harnest.interop import adk
from harnest_adk import _state

_OF_A_RESPONSE = LlmResponse.model_fields.keys() - {"content", "partial", "custom_metadata"}


class StepEvent(Event):
    """An event that more will follow.

    To ADK an event with no content is a final response, and clients stop reading at the first.
    """

    _is_followed: bool = False

    def is_final_response(self) -> bool:
        return bool(self.content) and not self._is_followed and super().is_final_response()


class AnswerEvent(Event):
    """An agent's reply that is also the run's output.

    As for an `LlmAgent`, ADK stores and serves only its text. So the reply shows once, and a plugin
    that redacts the text leaves no copy. A caller in this process still finds it as `output`.
    """

    def __getattribute__(self, name: str) -> Any:
        return adk.text_of(self.content) if name == "output" else super().__getattribute__(name)


def as_answer(event: Event) -> AnswerEvent:
    event.node_info.message_as_output = True
    return AnswerEvent(**dict(event))


def followed(event: StepEvent) -> StepEvent:
    """`event`, whose message is known not to be the answer."""
    event._is_followed = True
    return event


def text_content(text: str) -> types.Content:
    return types.Content(role="model", parts=[types.Part(text=text)])


def text_event(text: str) -> Event:
    return Event(content=text_content(text))  # `Event(message=...)` has the user's role.


def token_event(token: Message) -> Event:
    return Event(id=token.id, content=text_content(token.text), partial=True)


def custom_event(data: Any) -> Event:
    """A partial event, which ADK streams and never stores."""
    return Event(partial=True, custom_metadata={"data": shown(trees.encode(data))})


def withdrawal_event(token: Message) -> Event:
    """Tells that the tokens with this id will never become a message (H8)."""
    return Event(id=token.id, partial=True, interrupted=True)


def add_response(event: Event, response: LlmResponse) -> None:
    """Have `event` report a model call: its usage, and whatever plugins have noted on it."""
    for name in _OF_A_RESPONSE & response.model_fields_set:
        setattr(event, name, getattr(response, name))
    if response.custom_metadata:
        event.custom_metadata = response.custom_metadata | (event.custom_metadata or {})


def reply_content(
    text: str, calls: Sequence[ToolCall], files: Sequence[Attachment]
) -> types.Content:
    made = tuple(ToolCall.of(call.name, {}, call.id) for call in calls)
    content = adk.to_content([ChatMessage("assistant", text, made, attachments=tuple(files))])
    written = (part.function_call for part in content.parts or () if part.function_call)
    for function_call, call in zip(written, calls, strict=True):
        function_call.args = shown(trees.encode(call.arguments))
    return content if content.parts else text_content("")


def result_content(result: ChatMessage, *output: trees.Tree) -> types.Content:
    """A function response. `output` is the tool's own value, where that is known."""
    content = adk.to_content([result])
    assert content.parts
    response = content.parts[0].function_response
    assert response
    has_value = output and not (result.failed or result.attachments)
    value = shown(output[0] if has_value else trees.encode(response.response))
    response.response = value if isinstance(value, dict) else {"result": value}
    return content


def shown(tree: trees.Tree) -> Any:
    """A value as JSON that ADK can store, without its hidden parts (V6)."""
    return _state.to_json(trees.encode(trees.dump(tree)))


def output_event(output: trees.Tree) -> Event:
    """The event that reports a run's output, as a value and as text."""
    value, written = trees.decode(output), None
    if not _state.is_too_deep(output):
        with suppress(ValueError):
            written = to_json(value, bytes_mode="base64").decode()
    if value is None:
        return Event()
    if written is None:  # ADK's session services would fail on it too.
        event = text_event(as_text(trees.dump(output)))
        event.output = _state.to_json(output)
        _state.mark(event, encoded=True)
        return event
    event = text_event(value if isinstance(value, str) else written)
    event.output = value
    return event


def as_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()
