"""A model that follows a script, for tests and for examples that run offline."""

import re
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from harnest._model.calls import ModelRequest
from harnest._model.chat import with_native
from harnest._model.context import GraphContext
from harnest._support.wording import brief
from harnest.agent._client import Client, Reply
from harnest.agent._errors import ModelError
from harnest.agent._replies import as_reply, turn_id
from harnest.agent._tools.usable import result_of

_PLACE = "script_index"


class ScriptedModel(Client):
    """Stands in for a model: a list of replies, or a function from a request to a reply.

    A reply is text, a `ToolCall`, a list of those with any text before them, an exception to
    raise, or any other value, which is given as JSON. A task that runs again, as it does on each
    backend of `assert_portable`, gets the reply that it got before.

    Attributes:
        requests: Every `ModelRequest` so far.
    """

    provider_name, model_name = "harnest", "scripted"

    def __init__(self, script: Iterable[Any] | Callable[[ModelRequest], Any]) -> None:
        if isinstance(script, str | Mapping) or not (
            callable(script) or isinstance(script, Iterable)
        ):
            raise TypeError(f"A script is a list of replies or a function, not {brief(script)}.")
        self.requests: list[ModelRequest] = []
        self._function = script if callable(script) else None
        self._replies = [] if callable(script) else list(script)
        self._lock = threading.Lock()
        self._next = 0
        self._given: dict[tuple[str, int], int] = {}

    async def stream(
        self, request: ModelRequest, context: GraphContext
    ) -> AsyncGenerator[str | Reply, None]:
        self.requests.append(request)
        marks = None
        if self._function:
            reply = await result_of(partial(self._function, request))
        else:
            index = self._place(request, context)
            if index >= len(self._replies):
                raise ModelError(
                    f"The script's {len(self._replies)} replies are used up, and agent "
                    f"{request.agent!r} has asked for another, to {brief(request.input)}."
                )
            reply, marks = self._replies[index], {_PLACE: index}
        if _is_exception(reply):
            raise reply

        message = as_reply(reply, turn_id(request, context))
        tokens = re.findall(r"\s*\S+", message.text)
        for token in tokens:
            yield token
        heard = [request.instruction, *(each.text for each in request.messages)]
        usage = {
            "input_tokens": sum(len(text.split()) for text in heard),
            "output_tokens": len(tokens) + len(message.calls),
        }
        yield Reply(with_native(replace(message), marks), usage)

    def _place(self, request: ModelRequest, context: GraphContext) -> int:
        task = (context.key, context.attempt)
        with self._lock:
            index = self._given.get(task)
            # The run that our last reply failed is being resumed, and the script has more to say.
            if index == self._next - 1 and self._next < len(self._replies):
                index = None if _is_exception(self._replies[index]) else index
            if index is None:
                # After a restart, only the transcript knows how far the script had got.
                seen = [(each.native or {}).get(_PLACE, -1) for each in request.messages]
                index = self._given[task] = max(self._next, max(seen, default=-1) + 1)
                self._next = index + 1
            return index


def _is_exception(reply: object) -> bool:
    return issubclass(reply if isinstance(reply, type) else type(reply), Exception)
