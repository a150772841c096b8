"""A model that follows a script, for tests and for examples that run offline."""

import re
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from harnest._model.context import GraphContext
from harnest._support.wording import brief
from harnest._values.text import as_json, as_text
from harnest.agent._client import Client, Prompt, Reply, ToolSpec
from harnest.agent._errors import ModelError
from harnest.agent._messages import Message, arguments_in, calls_in, response, text_in
from harnest.agent._usable import result_of

_PLACE = "script_index"


@dataclass(frozen=True, init=False)
class ToolCall:
    """A reply that calls a tool: `ToolCall("refund", order="A-1")`."""

    name: str
    arguments: dict[str, Any]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        vars(self).update(name=name, arguments=arguments)


@dataclass(frozen=True)
class ScriptedMessage:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    """The tool calls that an assistant's message makes."""
    tool: str | None = None
    """The tool whose result this is."""
    failed: bool = False


@dataclass(frozen=True)
class ScriptedRequest:
    """What a `ScriptedModel` was asked."""

    agent: str
    instruction: str
    messages: list[ScriptedMessage]
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    """The tools by name, each with its `description` and the JSON Schema of its `parameters`."""
    output_schema: dict[str, Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def input(self) -> str:
        """The last thing that the user said."""
        return next((each.text for each in reversed(self.messages) if each.role == "user"), "")

    @property
    def results(self) -> list[ScriptedMessage]:
        """The results of the calls that the model has just made, in their order."""
        first = len(self.messages)
        while first and self.messages[first - 1].role == "tool":
            first -= 1
        return self.messages[first:]


class ScriptedModel(Client):
    """Stands in for a model: a list of replies, or a function from a request to a reply.

    A reply is text, a `ToolCall`, a list of those with any text before them, an exception to
    raise, or any other value, which is given as JSON. A task that runs again, as it does on each
    backend of `assert_portable`, gets the reply that it got before.

    Attributes:
        requests: Every `ScriptedRequest` so far.
    """

    provider_name, model_name = "harnest", "scripted"

    def __init__(self, script: Iterable[Any] | Callable[[ScriptedRequest], Any]) -> None:
        if isinstance(script, str | Mapping) or not (
            callable(script) or isinstance(script, Iterable)
        ):
            raise TypeError(f"A script is a list of replies or a function, not {brief(script)}.")
        self.requests: list[ScriptedRequest] = []
        self._function = script if callable(script) else None
        self._replies = [] if callable(script) else list(script)
        self._lock = threading.Lock()
        self._next = 0
        self._given: dict[tuple[str, int], int] = {}

    async def stream(
        self, prompt: Prompt, context: GraphContext
    ) -> AsyncGenerator[str | Reply, None]:
        request = ScriptedRequest(
            prompt.agent,
            prompt.instruction,
            [each for message in prompt.messages for each in _plain(message)],
            {tool.name: tool for tool in prompt.tools},
            prompt.output_schema,
            prompt.settings,
        )
        self.requests.append(request)
        marks = {}
        if self._function:
            reply = await result_of(partial(self._function, request))
        else:
            index = self._place(prompt, context)
            if index >= len(self._replies):
                raise ModelError(
                    f"The script's {len(self._replies)} replies are used up, and agent "
                    f"{prompt.agent!r} has asked for another, to {brief(request.input)}."
                )
            reply, marks = self._replies[index], {"metadata": {_PLACE: index}}
        if _is_exception(reply):
            raise reply

        message = _message(reply, turn=len(prompt.messages))
        tokens = re.findall(r"\s*\S+", text_in(message))
        for token in tokens:
            yield token
        heard = [request.instruction, *(each.text for each in request.messages)]
        usage = {
            "input_tokens": sum(len(text.split()) for text in heard),
            "output_tokens": len(tokens) + len(calls_in(message)),
        }
        yield Reply(message | marks, usage)

    def _place(self, prompt: Prompt, context: GraphContext) -> int:
        task = (context.key, context.attempt)
        with self._lock:
            index = self._given.get(task)
            # The run that our last reply failed is being resumed, and the script has more to say.
            if index == self._next - 1 and self._next < len(self._replies):
                index = None if _is_exception(self._replies[index]) else index
            if index is None:
                # After a restart, only the transcript knows how far the script had got.
                seen = [message.get("metadata", {}).get(_PLACE, -1) for message in prompt.messages]
                index = self._given[task] = max(self._next, max(seen, default=-1) + 1)
                self._next = index + 1
            return index


def _is_exception(reply: object) -> bool:
    return issubclass(reply if isinstance(reply, type) else type(reply), Exception)


def _message(reply: Any, turn: int) -> Message:
    is_mixed = isinstance(reply, list | tuple) and any(type(each) is ToolCall for each in reply)
    return response(
        *(
            {
                "part_kind": "tool-call",
                "tool_name": piece.name,
                "args": as_json(piece.arguments),
                "tool_call_id": f"call_{turn}_{index}",
            }
            if isinstance(piece, ToolCall)
            else {"part_kind": "text", "content": as_text(piece)}
            for index, piece in enumerate(reply if is_mixed else [reply])
        )
    )


def _plain(message: Message) -> Iterator[ScriptedMessage]:
    if message["kind"] == "response":
        calls = [(call["tool_name"], arguments_in(call.get("args"))) for call in calls_in(message)]
        made = (ToolCall(name, **args if isinstance(args, dict) else {}) for name, args in calls)
        yield ScriptedMessage("assistant", text_in(message), tuple(made))
        return
    for part in message["parts"]:
        if part["part_kind"] == "tool-return":
            failed = part["outcome"] == "failed"
            yield ScriptedMessage("tool", part["content"], tool=part["tool_name"], failed=failed)
        else:
            yield ScriptedMessage("user", part["content"])
