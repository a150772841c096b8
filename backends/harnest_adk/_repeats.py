"""Keeping the transcript from repeating what a plugin may redact in `on_event_callback` (H7).

An `LlmAgent` has its calls, results and replies only in its events' content, so to change that is
enough. In an app with such a plugin, an entry of the transcript refers to that content too:

    a call's arguments  are left out. They are those of the latest function call with its id.
    a result's text     is `{"is_wrapped": ...}`, for the latest function response with its id.
    an input's text     is `{"said": ...}`, for the text of the event that is marked with that id.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

from google.adk.events import Event

from harnest import ChatMessage
from harnest.backend import trees
from harnest.interop.adk import text_of
from harnest_adk._state import mark, mark_of

Newest: TypeAlias = Callable[[], Iterable[Event]]
"""Returns the session's events, the newest first."""


class Repeats:
    """Those of one call of the workflow. What it remembers is as it was before plugins saw it."""

    def __init__(self, stored: Newest) -> None:
        self._stored = stored
        self._said: dict[str, str] = {}
        """By a text, the id of the event that shows it."""
        self._results: dict[str, str] = {}
        """By a call's id, the text of its result."""

    def shortened(self, event: Event, additions: Iterable[Any]) -> list[Any]:
        """The `additions` as `event` is to keep them."""
        if text := text_of(event.content):
            self._said[text] = event.id
            mark(event, said=event.id)
        return [
            each | {"entries": [self._shortened(event, entry) for entry in each["entries"]]}
            if "entries" in each
            else each
            for each in additions
        ]

    def _shortened(self, event: Event, entry: Any) -> Any:
        def newest() -> Iterable[Event]:
            return chain([event], self._stored())

        if not isinstance(entry, dict):
            return entry
        if entry["role"] == "input" and (id := self._said.get(entry.get("text", ""))):
            return entry | {"text": {"said": id}}
        if "calls" in entry:
            return entry | {"calls": [_without_arguments(call, newest) for call in entry["calls"]]}
        if entry["role"] != "tool" or "text" not in entry:
            return entry
        call_id = entry.get("call", "")
        self.note_result(event, call_id, entry["text"])
        is_wrapped = _is_wrapped(newest(), call_id)
        return entry if is_wrapped is None else entry | {"text": {"is_wrapped": is_wrapped}}

    def note_result(self, event: Event, call_id: str, text: str) -> None:
        """Mark `event` if its response is that result. It may hold more than the model was told."""
        self._results[call_id] = text
        for is_wrapped in (False, True) if event.get_function_responses() else ():
            if _is_same(_result_in([event], call_id, is_wrapped), text):
                mark(event, result={"call": call_id, "is_wrapped": is_wrapped})
                return

    def as_stored(self, message: ChatMessage) -> ChatMessage:
        """A message for a model. If it is a result, it is what plugins have made of its event."""
        text = self._results.get(call_id := message.call_id)
        if not text or not message.text.startswith(text):  # A hook's change stands.
            return message
        if (is_wrapped := _is_wrapped(self._stored(), call_id)) is None:
            return message
        if _is_same(stored := _result_in(self._stored(), call_id, is_wrapped), text):
            return message
        return replace(message, text=stored + message.text.removeprefix(text))


def restore(entry: dict[str, Any], newest: Newest) -> None:
    """Put back what `entry` refers to. `newest` begins at the event that has kept it."""
    if type(place := entry.get("text")) is dict:
        if "said" in place:
            events = (each for each in newest() if mark_of(each).get("said") == place["said"])
            entry["text"] = next((text_of(each.content) for each in events), "")
        else:
            entry["text"] = _result_in(newest(), entry["call"], place["is_wrapped"])
    for call in entry.get("calls", ()):
        if len(call) == 2:
            call.append(trees.encode(_arguments_of(call, newest) or {}))


def _without_arguments(call: list[Any], newest: Newest) -> list[Any]:
    is_shown = isinstance(call[2], dict) and _arguments_of(call, newest) is not None
    return call[:2] if is_shown else call


def _arguments_of(call: list[Any], newest: Newest) -> dict[str, Any] | None:
    shown = (each for event in newest() for each in event.get_function_calls())
    return next((each.args or {} for each in shown if [each.id, each.name] == call[:2]), None)


def _is_wrapped(newest: Iterable[Event], call_id: str) -> bool | None:
    """Whether the result's response has it under one key. `None` if no response stands for it."""
    for event in newest:
        if (result := mark_of(event).get("result")) and result["call"] == call_id:
            return bool(result["is_wrapped"])
        if any(call.id == call_id for call in event.get_function_calls()):
            break
    return None


def _result_in(newest: Iterable[Event], call_id: str, is_wrapped: bool) -> str:
    shown = (each for event in newest for each in event.get_function_responses())
    value: Any = next((each.response for each in shown if each.id == call_id), None) or {}
    if is_wrapped and len(value) == 1:
        [value] = value.values()
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _is_same(one: str, other: str) -> bool:
    try:
        return one == other or json.loads(one) == json.loads(other)
    except (ValueError, RecursionError):
        return False
