"""The user's functions around each model call and each tool call."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self, TypeAlias

from harnest._model.calls import Answer, ModelRequest
from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.context import GraphContext
from harnest._support.wording import brief
from harnest.agent._replies import as_reply, turn_id
from harnest.agent._tools.usable import result_of

Hook: TypeAlias = Callable[..., Any]
GivenHooks: TypeAlias = Hook | Sequence[Hook] | None

_ARGUMENTS = {
    "before_model": ("request",),
    "after_model": ("reply",),
    "before_tool": ("call",),
    "after_tool": ("call", "result"),
}


@dataclass(frozen=True)
class Hooks:
    """Each hook gets what the one before it left. One that returns `None` leaves that as it is."""

    before_model: tuple[Hook, ...] = ()
    after_model: tuple[Hook, ...] = ()
    before_tool: tuple[Hook, ...] = ()
    after_tool: tuple[Hook, ...] = ()

    @classmethod
    def of(cls, **given: GivenHooks) -> Self:
        """Raises `TypeError` for a hook that could not be called."""
        return cls(**{kind: tuple(_checked(kind, hooks)) for kind, hooks in given.items()})

    def around(self, inner: Self) -> Self:
        """An agent's hooks, followed by those of one of its subagents."""
        pairs = {f.name: (getattr(self, f.name), getattr(inner, f.name)) for f in fields(self)}
        merged = {k: (*own, *(h for h in more if h not in own)) for k, (own, more) in pairs.items()}
        return replace(self, **merged)

    async def on_request(
        self, request: ModelRequest, context: GraphContext
    ) -> ModelRequest | ChatMessage:
        """The request to send, or the reply in its place."""
        if not self.before_model:
            return request
        # A hook may change these in place, and the agent's own must stay as they are.
        request = replace(
            request, tools=deepcopy(request.tools), settings=deepcopy(request.settings)
        )
        calls = {id(each): (each, deepcopy(each.calls)) for each in request.messages if each.native}
        for hook in self.before_model:
            returned = await _call(hook, context, request)
            if returned is not None and not isinstance(returned, ModelRequest):
                return as_reply(returned, turn_id(request, context))
            request = returned or request
        messages = [_unless_changed(m, calls.get(id(m), (m, m.calls))[1]) for m in request.messages]
        return replace(request, messages=messages)

    async def on_reply(self, reply: ChatMessage, turn: str, context: GraphContext) -> ChatMessage:
        for hook in self.after_model:
            calls = deepcopy(reply.calls)
            returned = await _call(hook, context, reply)
            is_same = returned is None or returned is reply
            reply = _unless_changed(reply, calls) if is_same else as_reply(returned, turn)
        return reply

    async def on_call(self, call: ToolCall, context: GraphContext) -> ToolCall | Answer:
        for hook in self.before_tool:
            returned = await _call(hook, context, call)
            if returned is not None and not isinstance(returned, ToolCall):
                return Answer(returned)
            call = ToolCall.of(returned.name, returned.arguments, call.id) if returned else call
        return call

    async def on_result(self, call: ToolCall, result: Any, context: GraphContext) -> Any:
        for hook in self.after_tool:
            returned = await _call(hook, context, call, result)
            result = result if returned is None else returned
        return result


def _unless_changed(message: ChatMessage, calls: tuple[ToolCall, ...]) -> ChatMessage:
    """A copy has no `native`, which would still hold the arguments as they were."""
    return message if message.calls == calls else replace(message)


def _checked(kind: str, given: Any) -> Iterable[Hook]:
    names = _ARGUMENTS[kind]
    for hook in given if isinstance(given, list | tuple) else [given] * (given is not None):
        try:
            inspect.signature(hook).bind(*names, **_context_for(hook, None))
        except (TypeError, ValueError):
            raise TypeError(
                f"{kind} takes functions like f({', '.join(names)}), which may also have a "
                f"parameter named context, not {brief(hook)}."
            ) from None
        yield hook


def _context_for(hook: Hook, context: GraphContext | None) -> dict[str, Any]:
    return {"context": context} if "context" in inspect.signature(hook).parameters else {}


async def _call(hook: Hook, context: GraphContext, *arguments: Any) -> Any:
    return await result_of(partial(hook, *arguments, **_context_for(hook, context)))
