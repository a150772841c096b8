"""Pauses as ADK's requests, and the responses to those as answers (H2)."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event, RequestInput
from google.genai import types

from harnest import OpenPause
from harnest.backend import Session, trees
from harnest_adk import _chat, _state
from harnest_adk._events import StepEvent, as_text, shown
from harnest_adk._internals import request_event

REQUEST_INPUT, REQUEST_CONFIRMATION = "adk_request_input", "adk_request_confirmation"


def _interrupt_id(session: Session, pause: OpenPause) -> str:
    return f"{session.run_id}-{pause.id}"


def requests(ctx: Context, session: Session, made: Mapping[str, Event]) -> Iterator[Event]:
    """Those of the open pauses, for the node of `ctx` to yield. Some are `made` already."""
    author = ctx.event_author
    for pause in session.pauses:
        request = made.get(pause.id) or request_for(session, pause)
        ctx.event_author = request.author or author
        yield request
        ctx.event_author = author


def request_for(session: Session, pause: OpenPause) -> Event:
    request = _request(_interrupt_id(session, pause), pause)
    # `adk run` takes only yes or no for a confirmation, so it would lose a reason and an edit.
    if pause.call and not _chat.in_terminal():
        return _confirmation(request, pause.call)
    return request_event(request)


def _request(interrupt_id: str, pause: OpenPause) -> RequestInput:
    prompt = _state.to_json(tree := trees.encode(pause.prompt))
    text = prompt if isinstance(prompt, str) else as_text(trees.dump(tree))
    choices = f" [{' / '.join(map(str, pause.choices))}]" if pause.choices else ""
    return RequestInput(
        interrupt_id=interrupt_id,
        message=text + choices if _chat.in_terminal() else text,
        response_schema=None,  # With a schema there, one bad answer blocks the request for good.
        payload={
            "node": pause.node,
            "prompt": prompt,
            "choices": pause.choices,
            "schema": pause.schema,
        }
        | ({"otherwise": pause.otherwise} if pause.otherwise else {})
        | ({"call": shown(trees.encode(pause.call))} if pause.call else {}),
    )


def _confirmation(request: RequestInput, call: Mapping[str, Any]) -> Event:
    """It has the `message` and `payload` of `request` too, so one client can read both forms."""
    original = {
        "id": call["id"] or f"{request.interrupt_id}-call",
        "name": call["tool"],
        "args": shown(trees.encode(call["arguments"])),
    }
    arguments = {
        "originalFunctionCall": original,
        "toolConfirmation": {"hint": request.message, "confirmed": False},
        "message": request.message,
        "payload": request.payload,
    }
    asking = types.FunctionCall(id=request.interrupt_id, name=REQUEST_CONFIRMATION, args=arguments)
    content = types.Content(role="model", parts=[types.Part(function_call=asking)])
    waiting = {request.interrupt_id}
    return Event(author=call["agent"] or "", content=content, long_running_tool_ids=waiting)


def answered_in_chat(newest: Iterable[Event], session: Session, text: Any) -> Event:
    """Closes the request that plain text answers, so that clients stop offering it."""
    parts = []
    calls = (call for event in newest for call in event.get_function_calls())
    for pause in session.pauses:
        id = _interrupt_id(session, pause)
        name = next((call.name for call in calls if call.id == id), REQUEST_INPUT)
        response: dict[str, Any] = {"result": "answered in chat"}
        if name == REQUEST_CONFIRMATION:
            answer = session.read_answer(text, pause)
            is_refusal = answer == "no" or (isinstance(answer, dict) and "no" in answer)
            response = {"confirmed": not is_refusal}
        closing = types.FunctionResponse(id=id, name=name, response=response)
        parts.append(types.Part(function_response=closing))
    return StepEvent(content=types.Content(role="user", parts=parts))


def answers(ctx: Context, session: Session) -> dict[str, Any]:
    """By pause id, those in the user's latest message."""
    responses, found = _chat.latest_responses(ctx), {}
    for pause in session.pauses:
        if (response := responses.get(_interrupt_id(session, pause))) is None:
            continue
        if pause.call and (verdict := _verdict(response, pause.call["arguments"])):
            found[pause.id] = verdict
            continue
        answer = response["result"] if response.keys() == {"result"} else response
        if _chat.in_terminal() and not isinstance(answer, str):  # It has parsed what was typed.
            answer = json.dumps(answer, ensure_ascii=False)
        found[pause.id] = session.read_answer(answer, pause)
    return found


def _verdict(response: Any, arguments: Mapping[str, Any]) -> Any:
    """The answer that a `ToolConfirmation` stands for, if `response` is one.

    `adk web` sends the call's own arguments as the payload, whichever button is pressed.
    """
    if response.keys() == {"response"}:  # Some of ADK's clients wrap it, as JSON text.
        response = response["response"]
        with suppress(TypeError, ValueError, RecursionError):
            response = json.loads(response)
    if not isinstance(response, dict) or not isinstance(response.get("confirmed"), bool):
        return None
    is_confirmed, payload = response["confirmed"], response.get("payload")
    if isinstance(payload, dict):
        payload = {k: v for k, v in payload.items() if not _is_same(v, arguments.get(k, payload))}
        if "approved" not in arguments:  # AG-UI's clients repeat the verdict here.
            is_confirmed &= payload.pop("approved", True) is True
    elif isinstance(payload, bool):
        is_confirmed, payload = is_confirmed and payload, None
    if is_confirmed:
        return {"edit": payload} if payload else "yes"
    reason = payload.get("reason") if isinstance(payload, dict) else payload
    return {"no": reason} if reason and isinstance(reason, str) else "no"


def call_asked_about(request: types.FunctionCall) -> Mapping[str, Any]:
    """The `OpenPause.call` of a request for a tool's approval. It is empty for any other call."""
    is_request = request.name in (REQUEST_INPUT, REQUEST_CONFIRMATION)
    payload = (request.args or {}).get("payload") if is_request else None
    call = payload.get("call") if isinstance(payload, dict) else None
    return call if isinstance(call, dict) else {}


def _is_same(sent: Any, own: Any) -> bool:
    """Whether `sent` may be `own` after a trip through JavaScript, which rounds long integers."""
    if isinstance(sent, dict) and isinstance(own, dict):
        return sent.keys() == own.keys() and all(_is_same(sent[key], own[key]) for key in own)
    if isinstance(sent, list) and isinstance(own, list):
        return len(sent) == len(own) and all(map(_is_same, sent, own))
    if type(sent) in (int, float) and type(own) is int:
        with suppress(OverflowError):
            return sent == own or sent in (float(own), _as_javascript_writes(own))
    return bool(sent == own) and isinstance(sent, bool) == isinstance(own, bool)


def _as_javascript_writes(number: int) -> int:
    """The shortest digits that give the same float, then zeros."""
    return int(Decimal(repr(float(number))))
