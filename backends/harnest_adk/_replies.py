"""What a task shows as it ends, on its way to the event that saves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from harnest import Attachment, Message, ToolCall
from harnest_adk import _events, _internals, _state
from harnest_adk._plugins import AgentRun
from harnest_adk._session import HostedSession

E = TypeVar("E", bound=Event)


@dataclass(eq=False)
class Reply:
    """A whole message, a model's reply, or a tool's result."""

    author: str
    """The graph or agent that it came from."""
    message: Message | None = None
    result: types.Content | None = None
    transfer: str | None = None
    is_from_model: bool = False
    is_imported: bool = False
    _calls: Sequence[ToolCall] = ()
    _files: Sequence[Attachment] = ()
    _response: LlmResponse | None = None
    _held: list[tuple[Event, str, str]] = field(default_factory=list)
    """The events of the tasks that have ended with it, each with its author and path."""

    @property
    def is_message(self) -> bool:
        """Whether clients may take it for the answer, and stop reading."""
        return bool(self.message) and not self._calls

    def add_model_call(
        self, calls: Sequence[ToolCall], files: Sequence[Attachment], response: LlmResponse | None
    ) -> None:
        self.is_from_model, self._calls, self._files, self._response = True, calls, files, response

    def add_to(self, event: E, ctx: Context) -> E:
        """Make this the content of `event`, which the node of `ctx` yields next."""
        ctx.event_author = event.author = self.author
        event.content = self.result
        event.actions.transfer_to_agent = self.transfer
        if self.message or self._calls or self._files:
            text = self.message.text if self.message else ""
            event.content = _events.reply_content(text, self._calls, self._files)
        if self.message:
            event.id = self.message.id  # That of its tokens.
            _state.mark(event, has_message=True)
        if self._response:
            _events.add_response(event, self._response)
        return event

    def hold(self, event: Event, ctx: Context) -> bool:
        """Keep back the event of a task that ends with a model's reply, if it has nothing else.

        ADK reads every event of a session in each turn, so a chat should leave few.
        """
        actions = ctx.actions
        has_more = event.output is not None or actions.state_delta or actions.artifact_delta
        if has_more or not self.is_from_model:
            return False
        self._held.append((event, ctx.event_author, ctx.node_path))
        return True

    async def send_held(self, ctx: Context) -> None:
        while self._held:  # With no wait, as saves must be stored in the order of their making.
            await _internals.post(ctx, *self._held.pop(0))

    async def send_as_output(self, event: Event, ctx: Context) -> bool:
        """Have the run's last event stand for those held, as ADK has one event for an output that
        several nodes pass up. If it cannot, they are sent, and it is still to be yielded."""
        if not (self._held and isinstance(event, _events.AnswerEvent)):
            await self.send_held(ctx)
            return False
        first, _, path = self._held[0]
        _state.mark(event, **_state.mark_of(first))
        event.node_info.output_for = [ctx.node_path]
        _internals.repeat_output(ctx, event.output)
        await _internals.send(ctx, event, self.author, path)
        return True


@dataclass
class EndedAgent:
    """An agent that has replied, paused or failed. Plugins expect its reply in the session."""

    agent: AgentRun
    new_context: Callable[[], Context]
    error: Exception | None

    async def tell_plugins(self, ctx: Context, host: HostedSession) -> None:
        context = self.new_context()
        if event := await self.agent.end(host.plugins, context, self.error):
            host.take_writes(context)
            await _internals.send(ctx, event, self.agent.name, ctx.node_path)
