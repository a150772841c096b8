"""A host's guards over the calls that a node's own code makes (H7).

A callback can stop any call, and change the reply to `invoke` or a tool's message. It cannot change
what is sent, or answer in a call's place. That takes one of the nodes in `nodes.py`.
Elsewhere such a guard ends the run, so nothing is ever sent that it meant to keep back.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, Generation, GenerationChunk

from harnest import ChatMessage, ToolCall, UnsupportedError
from harnest.backend import calls
from harnest_langgraph._importing.calls.requests import content_for, messages_for, with_reply


@dataclass
class Amended(BaseException):
    """Ends a model call, for the node around it to take a `reply` or to send `messages` instead.

    It is no `Exception`, which LangChain would log as a handler's fault.
    """

    reply: ChatMessage | None = None
    messages: Sequence[BaseMessage] = ()
    without: frozenset[str] = frozenset()
    """The tools that the model is not to be offered."""


_model_call: ContextVar[bool | None] = ContextVar("harnest_model_call", default=None)
"""Inside a node that takes `Amended`: whether the guards have seen the request already."""


@contextmanager
def amendable(is_amended: bool) -> Iterator[None]:
    token = _model_call.set(is_amended)
    try:
        yield
    finally:
        _model_call.reset(token)


class Guards:
    """Those of one attempt's host. Each method blocks until they have decided."""

    def __init__(self, reporter: calls.Reporter, hooks: calls.CallHooks, agent: str) -> None:
        self.wait, self.hooks, self.agent = reporter.wait, hooks, agent
        self.by_node: set[str] = set()
        """The ids of the tool calls that a `ToolNode` shows to the guards."""
        self._uses: dict[str, calls.ToolUse] = {}

    def before_model(
        self, request: calls.ModelRequest, sent: Sequence[BaseMessage], model: str
    ) -> None:
        if _model_call.get():
            return
        asked = self.wait(self.hooks.before_model(request, model))
        if isinstance(asked, ChatMessage):
            self._answer(asked)
        if asked == request:
            return
        is_narrowed = all(request.tools.get(name) == spec for name, spec in asked.tools.items())
        if asked.settings or not is_narrowed:
            self.refuse("changed a model's settings or its tools' descriptions, or added a tool")
        if _model_call.get() is None:
            self.refuse("changed a request that the node's own code sends to its model")
        without = frozenset(request.tools.keys() - asked.tools.keys())
        raise Amended(None, messages_for(asked, request, sent), without)

    def on_token(self, text: str) -> str:
        return self.wait(self.hooks.on_token(text))

    def after_model(self, generation: Generation | ChatGeneration, reply: ChatMessage) -> None:
        if (changed := self.wait(self.hooks.after_model(reply))) == reply:
            return
        if isinstance(generation, ChatGenerationChunk | GenerationChunk):
            self._answer(changed)  # The node may have read the pieces already.
        if isinstance(generation, ChatGeneration):
            generation.message = with_reply(generation.message, changed)
        generation.text = changed.text

    def on_model_error(self, error: Exception) -> None:
        if reply := self.wait(self.hooks.on_model_error(error)):
            self._answer(reply)

    def _answer(self, reply: ChatMessage) -> NoReturn:
        if _model_call.get() is not None:
            raise Amended(reply)
        if reply.calls:
            self.refuse("answered with tool calls for a model that the node's own code calls")
        self._stop(reply)

    def before_own_tool(self, call: ToolCall, description: str) -> None:
        if call.id in self.by_node:
            return
        use = calls.ToolUse(self.agent, call, calls.ToolSpec(call.name, description, {}))
        if self.wait(self.hooks.before_tool(use)) != call:
            self.refuse(f"answered, changed or held back a call of {call.name!r} with no ToolNode")
        self._uses[call.id] = use
        self.wait(self.hooks.on_tool_start(use))

    def after_own_tool(self, call: ToolCall, message: ToolMessage | None, output: Any) -> None:
        if (use := self._uses.pop(call.id, None)) and self.review(use, message, output):
            self.refuse(f"changed the result of {call.name!r}, which is no ToolMessage")

    def on_own_tool_error(self, call: ToolCall, error: Exception) -> None:
        if (use := self._uses.pop(call.id, None)) and self.wait(
            self.hooks.on_tool_error(use, error)
        ):
            self.refuse(f"answered a failed call of {call.name!r} with no ToolNode")

    def review(self, use: calls.ToolUse, message: ToolMessage | None, output: Any) -> bool:
        """Put the guards' result in the tool's `message`. True if there is none to hold it."""
        given = str(message.text) if message else output
        result = self.wait(self.hooks.after_tool(use, given))
        if result is given or content_for(result) == content_for(given):
            return False
        if message:
            message.content, message.artifact = content_for(result), None
        return not message

    def refuse(self, what: str) -> NoReturn:
        self._stop(
            UnsupportedError(
                f"A guard of the host has {what}, in imported graph {self.agent!r}. That cannot "
                "be applied, so the run is stopped. Do it in the program's own code or middleware."
            )
        )

    def _stop(self, why: ChatMessage | Exception) -> NoReturn:
        self.wait(self.hooks.stop(why))
