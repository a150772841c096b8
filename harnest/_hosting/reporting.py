"""How an imported node tells the run and its host of the calls that its own code makes (H4, H7)."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from harnest._core.requests import as_inner, write_request
from harnest._core.transcript import write_message
from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.context import GraphContext
from harnest._model.replies import Event, Note
from harnest._model.structure import TOOL_CALL_KEY
from harnest._runtime.context import attempt_of, host_hooks
from harnest._support.prompt_secrets import secret_hider
from harnest._support.threads import post
from harnest._telemetry import tracing
from harnest._telemetry.calls import open_model_span, open_tool_span, record_reply

if TYPE_CHECKING:
    from harnest._telemetry.spans import Span

T = TypeVar("T")


class CallSpan:
    """One call, from one callback to another: its span, and its record in the run's history."""

    def __init__(
        self, span: "Span | None", record: Callable[[ChatMessage | None], None] | None = None
    ) -> None:
        self._span, self._record = span, record

    def end(self, outcome: ChatMessage | BaseException | None) -> None:
        """With a model's reply, a tool's result or an error. `None` is for a call that waits."""
        if self._record:
            self._record(outcome if isinstance(outcome, ChatMessage) else None)
        if not self._span:
            return
        if isinstance(outcome, Exception):
            self._span.fail(outcome)
        elif isinstance(outcome, BaseException):
            self._span.set({"harnest.status": "cancelled"})
        elif outcome and outcome.role == "tool":
            self._span.content("gen_ai.tool.call.result", outcome.text)
        elif outcome:
            record_reply(self._span, outcome, outcome.usage)
        self._span.end()


class Reporter:
    """For the attempt that was given `context`. Any thread may use it.

    Attributes:
        hooks: The host's, if the run is hosted. Call their async methods through `wait`.
    """

    def __init__(self, context: GraphContext) -> None:
        self._attempt, self.hooks = attempt_of(context), host_hooks(context)
        self._context = context

    @property
    def wants_tokens(self) -> bool:
        """Whether a caller has asked for a stream."""
        is_read = self.hooks.wants_tokens if self.hooks else self._attempt.is_streamed
        return is_read and self.speaks

    @property
    def speaks(self) -> bool:
        """False inside an agent's tool, whose replies are for that agent and not for the user."""
        outer = self._context.parent
        while outer and TOOL_CALL_KEY not in outer.state:
            outer = outer.parent
        return not outer

    @property
    def is_tool(self) -> bool:
        """Whether the task's own graph is an agent's tool, and not only somewhere inside one."""
        outer = self._context.parent
        if not outer or TOOL_CALL_KEY not in outer.state:
            return False
        around = outer.parent.state.get(TOOL_CALL_KEY) if outer.parent else None
        return bool(outer.state[TOOL_CALL_KEY] != around)

    def token(self, message_id: str, text: str) -> None:
        """It is withdrawn unless the task goes on to say a message with that id."""
        self._attempt.send(Event(message=text, partial=True), message_id)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a hook on the host's event loop, and block until it is done."""
        loop = self._attempt.loop
        if not loop or loop is asyncio._get_running_loop():  # An async node is blocking that loop.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(copy_context().run, asyncio.run, work).result()
        try:
            return asyncio.run_coroutine_threadsafe(work, loop).result()
        except CancelledError:  # That one is an `Exception`, which the node might catch.
            raise asyncio.CancelledError from None

    def model_span(
        self, request: Callable[[], ModelRequest], model: str, provider: str
    ) -> CallSpan | None:
        """`None` unless the run is traced or has a history, and only then is `request` called."""
        spans, attempt = tracing(), self._attempt
        if not (spans or attempt.is_recorded):
            return None
        asked = request()
        span = open_model_span(spans, asked, model, provider) if spans else None
        if not attempt.is_recorded:
            return CallSpan(span)
        record = write_request(asked, model, attempt.task.view, attempt.has_read, secret_hider())
        return CallSpan(span, lambda reply: attempt.add_request(as_inner(record, reply)))

    def tool_span(self, call: ToolCall) -> CallSpan | None:
        if not (spans := tracing()):
            return None
        return CallSpan(open_tool_span(spans, call.name, call.arguments, call.id))

    def say(self, messages: Sequence[ChatMessage]) -> list[Any]:
        """What the task yields to add replies and results, which have ids, to the chat."""
        loop, hooks = self._attempt.loop, self.hooks
        if hooks and loop and messages:
            if loop is asyncio._get_running_loop():
                hooks.on_chat(messages)
            else:  # Ahead of the messages themselves, which are posted too.
                post(loop, hooks.on_chat, messages)
        return [
            Note(_entry(each), each.text if each.role == "assistant" and each.text else None)
            for each in messages
        ]

    def record(self, messages: Sequence[ChatMessage]) -> list[Any]:
        """As `say`, for messages that the caller has given: they only join the transcript."""
        notes = []
        for at, message in enumerate(messages, 1):
            notes.append(Note(_entry(message)))
            if message.role == "user" and at < len(messages):
                notes += self.heard(message.text)
        return notes

    def heard(self, text: str) -> list[Any]:
        """What the task yields to have `text` stand for the user's words in this turn (M2)."""
        return [Note({"role": "input", "text": text, "speaks": True})]


def _entry(message: ChatMessage) -> dict[str, Any]:
    return {"id": message.id, **write_message(message)}
