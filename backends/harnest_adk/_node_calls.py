"""The calls that an imported node makes in its own code, which may be many in one task (H4, H7)."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse

from harnest import ChatMessage, HarnestError, Message, ToolCall
from harnest.backend import calls, trees
from harnest_adk import _chat, _events
from harnest_adk._calls import ContextMaker, PluginHooks
from harnest_adk._events import StepEvent
from harnest_adk._plugins import AgentRun, AnsweredInWords
from harnest_adk._replies import Reply
from harnest_adk._session import HostedSession


class NodeHooks(PluginHooks):
    """Shows each call once: with the message that the node makes of it, or else by itself."""

    def __init__(
        self,
        ctx: Context,
        host: HostedSession,
        agent: AgentRun,
        new_context: ContextMaker,
        show: Callable[[Event | Reply], None],
    ) -> None:
        super().__init__(ctx, host, agent, new_context, show)
        self._show_reply = show
        self.wants_tokens = _chat.asks_for_tokens(ctx)
        self.said: set[str] = set()
        """The ids of the messages that have been shown from here."""
        self._responses: list[tuple[str, LlmResponse]] = []
        self._offered: set[str] = set()
        self._shown_calls: set[str] = set()

    async def before_model(
        self, request: calls.ModelRequest, model: str
    ) -> calls.ModelRequest | ChatMessage:
        self._offered = {*request.tools}
        return await super().before_model(request, model)

    async def after_model(self, reply: ChatMessage) -> ChatMessage:
        changed = await super().after_model(reply)
        if response := self.take_response(reply.usage):
            self._responses.append((reply.id, response))
        return changed

    def take_unshown(self, messages: Sequence[ChatMessage]) -> list[ChatMessage]:
        return []

    def _taken(self, reply: ChatMessage) -> ChatMessage:
        """A model need not report its tools, so only those that plugins took out are withheld."""
        if self._offered.issubset(self._agent.tools or ()):
            self._agent.tools = None
        return super()._taken(reply)

    def _with_new_ids(self, reply: ChatMessage) -> ChatMessage:
        return reply  # They are part of the program's own state.

    async def before_tool(self, use: calls.ToolUse) -> ToolCall | calls.Answer | calls.Ask:
        call = use.call
        shown = (
            each for event in self._host.newest_events() for each in event.get_function_calls()
        )
        if call.id not in self._shown_calls and all(each.id != call.id for each in shown):
            self._shown_calls.add(call.id)
            self._show(StepEvent(content=_events.reply_content("", [call], ())))
        return await super().before_tool(use)

    async def after_tool(self, use: calls.ToolUse, result: Any) -> Any:
        result = await super().after_tool(use, result)
        self._show_result(use, result)
        return result

    async def on_tool_error(self, use: calls.ToolUse, error: Exception) -> calls.Answer | None:
        if not (answer := await super().on_tool_error(use, error)):
            self._show_result(use, {"error": type(error).__name__})
        return answer

    def _show_result(self, use: calls.ToolUse, result: Any) -> None:
        if (id := use.call.id) not in self._shown_calls:
            return
        try:
            tree = trees.encode(result)
        except HarnestError:
            tree = f"<{type(result).__name__}>"
        message = ChatMessage("tool", tool=use.call.name, call_id=id)
        self._show(StepEvent(content=_events.result_content(message, tree)))

    def on_chat(self, messages: Sequence[ChatMessage]) -> None:
        self.said.update(ids := {each.id for each in messages})
        responses = {id: response for id, response in self._responses if id in ids}
        self._responses = [each for each in self._responses if each[0] not in ids]
        self.show_responses()
        for message in messages:
            reply = Reply(self._agent.name, is_imported=True)
            if message.role == "tool":
                if message.call_id in self._shown_calls:
                    continue
                reply.result = _events.result_content(message)
            else:
                made = [call for call in message.calls if call.id not in self._shown_calls]
                reply.message = (
                    Message("", "", 0, 0, message.text, False, message.id) if message.text else None
                )
                reply.add_model_call(made, message.attachments, responses.get(message.id))
            self._show_reply(reply)

    def show_responses(self) -> None:
        """Those of the model calls that made no message, such as a router's: only their usage."""
        while self._responses:
            _events.add_response(event := StepEvent(), self._responses.pop(0)[1])
            self._show(event)

    async def stop(self, why: ChatMessage | Exception) -> NoReturn:
        with self._plugins.stopping_the_run():
            raise why if isinstance(why, Exception) else AnsweredInWords(self._agent.name, why.text)
