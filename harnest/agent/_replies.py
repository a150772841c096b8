"""A model's reply, as a script or a hook writes it."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.context import GraphContext
from harnest._values.text import as_json, as_text
from harnest.agent._client import call_of


def turn_id(request: ModelRequest, context: GraphContext) -> str:
    """Differs for each model call of a chat, whose clients tell tool calls apart by their ids.

    Unlike `context.key`, it is the same in runs that are compared.
    """
    position = getattr(context.transcript, "position", 0)
    place = [context.node, position, len(request.messages)]
    level: GraphContext | None = context
    while level:
        place.append(level.step)
        level = level.parent
    return sha256(ascii(place).encode()).hexdigest()[:12]


def as_reply(given: Any, turn: str) -> ChatMessage:
    """`given` is text, a `ToolCall`, a list of those, a `ChatMessage`, or data to give as JSON."""
    if isinstance(given, ChatMessage):
        return with_call_ids(given, turn)
    is_mixed = isinstance(given, list | tuple) and any(type(each) is ToolCall for each in given)
    pieces = given if is_mixed else [given]
    text = "".join(as_text(each) for each in pieces if not isinstance(each, ToolCall))
    calls = [call_of(c.name, as_json(c.arguments), c.id) for c in pieces if isinstance(c, ToolCall)]
    return with_call_ids(ChatMessage("assistant", text, tuple(calls)), turn)


def with_call_ids(reply: ChatMessage, turn: str) -> ChatMessage:
    """A result finds its call by id, which some servers leave out or repeat."""
    if len({call.id for call in reply.calls} - {""}) == len(reply.calls):
        return reply
    calls = (
        ToolCall.of(call.name, call.unparsed or call.arguments, f"call_{turn}_{index}")
        for index, call in enumerate(reply.calls)
    )
    return replace(reply, calls=tuple(calls))
