"""One task's model call or tool call, as plugins and the session's readers see it (H4, H7)."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Protocol

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types
from pydantic_core import from_json

from harnest import BackendError, ChatMessage, HarnestError, ToolCall, UnsupportedError
from harnest import Event as HarnestEvent
from harnest.backend import calls, message_of, trees
from harnest.interop import adk
from harnest_adk import _chat, _events, _state
from harnest_adk._internals import send
from harnest_adk._llm_request import ShownTool, from_llm_request, to_llm_request
from harnest_adk._pauses import call_asked_about
from harnest_adk._plugins import AgentRun, AnsweredInWords
from harnest_adk._session import HostedSession

_TRANSFER = "transfer_to_agent"
_WAITING = "This tool call requires confirmation, please approve or reject."
"""ADK's own words."""


class ContextMaker(Protocol):
    def __call__(self, function_call_id: str | None = None) -> Context: ...


@dataclass
class _History:
    """What the session shows of one tool call."""

    call: types.FunctionCall | None = None
    asked: Mapping[str, Any] | None = None
    """The arguments that a person was asked about, whatever they answered."""
    has_result: bool = False


class PluginHooks(calls.CallHooks):
    """Runs the plugins' callbacks as an `LlmAgent` does.

    Args:
        new_context: Makes a callback's context, with the state that the task sees.
        show: Has the task's node yield an event, by the agent.
    """

    def __init__(
        self,
        ctx: Context,
        host: HostedSession,
        agent: AgentRun,
        new_context: ContextMaker,
        show: Callable[[Event], None],
    ) -> None:
        self._ctx, self._host, self._agent = ctx, host, agent
        self._new_context, self._show = new_context, show
        self._plugins, self._manager = host.plugins, host.plugins.manager
        self._request: LlmRequest | None = None
        self._response: LlmResponse | None = None
        self._model = ""
        self._ends_agent = False
        self._shown_results: set[str] = set()
        self.transfer: str | None = None
        """The agent that the task's tool has handed the chat to."""

    def take_response(self, usage: Mapping[str, float]) -> LlmResponse | None:
        """What there is to report of the attempt's model call, which has used `usage`."""
        response, self._response = self._response, None
        if usage and not (response and response.usage_metadata):
            response = response or LlmResponse()
            response.usage_metadata = adk.to_usage(usage)
        return response

    def take_unshown(self, messages: Sequence[ChatMessage]) -> list[ChatMessage]:
        """The results among `messages` for which the session has a call and no response."""
        results = [
            each
            for each in messages
            if each.role == "tool" and each.call_id not in self._shown_results
            if (history := self._history(each.call_id)).call and not history.has_result
        ]
        self._shown_results.update(each.call_id for each in results)
        return results

    def late_result(self, result: ChatMessage) -> Event:
        """The event for a result that the tool's own task did not show."""
        event = _events.StepEvent(content=_events.result_content(result))
        if repeats := self._host.repeats:
            repeats.note_result(event, result.call_id, result.text)
        return event

    async def before_model(
        self, request: calls.ModelRequest, model: str
    ) -> calls.ModelRequest | ChatMessage:
        repeats = self._host.repeats
        for result in self.take_unshown(request.results):  # Failures, and people's answers.
            event = self.late_result(result)
            if repeats:  # Plugins must have had it before the model does.
                await send(self._ctx, event, self._agent.name, self._ctx.node_path)
            else:
                self._show(event)
        self._model = model
        if repeats:
            request = replace(request, messages=list(map(repeats.as_stored, request.messages)))
        if self._agent.is_tool and (redactions := self._host.redactions):
            seen = [replace(m, text=redactions.applied_to(m.text)) for m in request.messages]
            request = replace(request, messages=seen)
        if self._agent.answer and request.output_schema is not None:
            self._check_answer(adk.text_of(self._agent.answer))
        with self._plugins.stopping_the_run():
            if self._agent.answer:
                return self._reply(LlmResponse(content=self._agent.answer))
            if self._manager.plugins:
                self._agent.shown(model)
            if self._plugins.have("before_model_callback", "on_model_error_callback"):
                self._request = to_llm_request(request, model)
                response = await self._call("before_model", llm_request=self._request)
                self._agent.tools = self._request.tools_dict
                if response:
                    return self._reply(response)
                request = from_llm_request(self._request, request, model)
            self._ctx.get_invocation_context().increment_llm_call_count()
        return request

    def _check_answer(self, text: str) -> None:
        """Only JSON can stand for a structured output, and a second request says it did not fit."""
        agent = self._agent
        if not agent.has_given_answer:
            with suppress(ValueError):
                from_json(text)
                agent.has_given_answer = True
                return
        if agent.is_tool:  # Its call fails, and the caller's model reads why.
            raise BackendError(f"A plugin has answered for agent {agent.name!r}: {text}")
        with self._plugins.stopping_the_run():
            raise AnsweredInWords(agent.name, text)

    async def on_token(self, text: str) -> str:
        if not self._plugins.have("after_model_callback", "on_event_callback"):
            return text
        # Unless the caller asks for a stream, a plugin may rely on seeing each reply whole.
        if not _chat.asks_for_tokens(self._ctx):
            return ""
        piece = LlmResponse(content=_events.text_content(text), partial=True)
        return adk.text_of((await self._call("after_model", llm_response=piece) or piece).content)

    async def after_model(self, reply: ChatMessage) -> ChatMessage:
        reply = await self._reviewed(reply)
        if self._agent.is_tool and (redactions := self._host.redactions):
            content = _events.reply_content(reply.text, reply.calls, ())
            redactions.unshown.append(Event(author=self._agent.name, content=content))
        return reply

    async def _reviewed(self, reply: ChatMessage) -> ChatMessage:
        reply = self._taken(reply)
        usage = adk.to_usage(reply.usage) if reply.usage else None
        self._response = LlmResponse(model_version=self._model, usage_metadata=usage)
        if not self._plugins.have("after_model_callback"):
            return reply
        response = self._response
        response.content, response.finish_reason = adk.to_content([reply]), types.FinishReason.STOP
        self._response = response = (
            await self._call("after_model", llm_response=response) or response
        )
        if response.content == adk.to_content([reply]):
            return reply
        with self._plugins.stopping_the_run():
            return self._reply(response)

    async def on_model_error(self, error: Exception) -> ChatMessage | None:
        if not self._request:
            return None
        response = await self._call("on_model_error", llm_request=self._request, error=error)
        if not response:
            return None
        response = await self._call("after_model", llm_response=response) or response
        with self._plugins.stopping_the_run():
            return self._reply(response)

    def _reply(self, response: LlmResponse) -> ChatMessage:
        """The reply that a plugin has given."""
        messages = adk.from_content(response.content) if response.content else []
        if not messages and response.error_code:
            raise BackendError(
                f"A plugin has stopped agent {self._agent.name!r}: "
                f"{response.error_code}: {response.error_message}"
            )
        self._response, last = response, messages[-1] if messages else ChatMessage("assistant")
        reply = ChatMessage("assistant", last.text, last.calls, attachments=last.attachments)
        return self._taken(reply)

    def _taken(self, reply: ChatMessage) -> ChatMessage:
        """Store which of its calls must not run, as a pause or a crash may come before them."""
        if reply.calls:
            key, offered = self._agent.key, self._agent.tools
            names = [c.name for c in reply.calls if offered is not None and c.name not in offered]
            if names != self._host.withheld.get(key, []):
                self._host.withheld[key] = names
                _state.mark(event := _events.StepEvent(), withheld={key: names})
                self._show(event)
        return self._with_new_ids(reply)

    def _with_new_ids(self, reply: ChatMessage) -> ChatMessage:
        """ADK and its clients pair a response with its call by id, over the whole session."""
        if not reply.calls:
            return reply
        return adk.with_call_ids(reply, [self._host.claim_call_id(c.id) for c in reply.calls])

    async def before_tool(self, use: calls.ToolUse) -> ToolCall | calls.Answer | calls.Ask:
        call, offered = use.call, self._agent.tools if use.agent else None
        if offered is not None:
            is_withheld = call.name not in offered
        else:  # The request may have been made in an earlier call of the workflow.
            is_withheld = call.name in self._host.withheld.get(self._agent.key, ())
        if self._agent.answer or (use.spec and use.agent and is_withheld):
            return calls.Answer({"error": f"The tool {call.name} is not available."})
        if not self._manager.plugins:
            return call
        # A plugin is shown what the model wrote, not what it has made of that before the approval.
        history = self._history(call.id)
        is_as_asked = use.is_approved and history.asked == call.arguments
        written = (history.call.args or {}) if is_as_asked and history.call else call.arguments
        arguments = deepcopy(written)
        context = self._tool_context(use)
        answer = await self._call_for(use, "before_tool", context, tool_args=arguments)
        asking = next(iter(context.actions.requested_tool_confirmations.values()), None)
        if asking and not use.is_approved:
            return calls.Ask(asking.hint)
        if answer is not None:
            return calls.Answer(answer)
        if not use.spec and offered and call.name in offered:  # A plugin has added it.
            with self._plugins.stopping_the_run():
                result = await offered[call.name].run_async(args=arguments, tool_context=context)
            return calls.Answer(result)
        if is_as_asked or arguments == written:
            return call
        return ToolCall.of(call.name, arguments, call.id)

    async def on_tool_start(self, use: calls.ToolUse) -> None:
        if use.call.name == _TRANSFER:
            self.transfer = use.call.arguments.get("agent_name")

    async def after_tool(self, use: calls.ToolUse, result: Any) -> Any:
        if self._plugins.have("after_tool_callback"):
            shown = _as_shown(result)
            context = self._tool_context(use)
            changed = await self._call_for(use, "after_tool", context, result=shown)
            if changed is not None and changed is not shown:
                result = changed
            elif shown != _as_shown(result):
                result = shown
        if self._agent.is_tool and (redactions := self._host.redactions):
            output = result.output if isinstance(result, HarnestEvent) else result
            redactions.unshown.append(self._result_event(use, _as_shown(output)))
        return HarnestEvent(result, route=()) if self._ends_agent else result

    def _result_event(self, use: calls.ToolUse, shown: Any) -> Event:
        response = shown if isinstance(shown, dict) else {"result": shown}
        made = types.FunctionResponse(id=use.call.id, name=use.call.name, response=response)
        content = types.Content(role="user", parts=[types.Part(function_response=made)])
        return Event(author=self._agent.name, content=content)

    async def on_tool_wait(self, use: calls.ToolUse) -> None:
        if self._plugins.have("after_tool_callback"):
            context = self._tool_context(use)
            context.request_confirmation()
            await self._call_for(use, "after_tool", context, result={"error": _WAITING})

    async def on_tool_error(self, use: calls.ToolUse, error: Exception) -> calls.Answer | None:
        self.transfer = None
        if redactions := self._host.redactions:
            events = redactions.unshown if self._agent.is_tool else redactions.failures
            events.append(self._result_event(use, {"error": message_of(error)}))
        if not self._plugins.have("on_tool_error_callback"):
            return None
        answer = await self._call_for(use, "on_tool_error", self._tool_context(use), error=error)
        return None if answer is None else calls.Answer(answer)

    async def _call(self, callback: str, **arguments: Any) -> LlmResponse | None:
        context = self._new_context()
        response: LlmResponse | None = await self._run(
            callback, context, callback_context=context, **arguments
        )
        return response

    def _tool_context(self, use: calls.ToolUse) -> Context:
        context = self._new_context(use.call.id or f"adk-{Event.new_id()}")
        if use.is_approved:
            context.tool_confirmation = ToolConfirmation(confirmed=True)
        return context

    async def _call_for(
        self, use: calls.ToolUse, callback: str, context: Context, **arguments: Any
    ) -> Any:
        tool = ShownTool(use.spec) if use.spec else BaseTool(name=use.call.name, description="")
        arguments.setdefault("tool_args", deepcopy(use.call.arguments))
        result = await self._run(callback, context, tool=tool, tool_context=context, **arguments)
        self._ends_agent |= bool(context.actions.skip_summarization and use.agent)
        return result

    async def _run(self, callback: str, context: Context, /, **arguments: Any) -> Any:
        with self._plugins.stopping_the_run():
            result = await getattr(self._manager, f"run_{callback}_callback")(**arguments)
            actions = context.actions
            if actions.transfer_to_agent or actions.escalate or actions.requested_auth_configs:
                raise UnsupportedError(
                    f"A plugin's {callback}_callback has asked agent {self._agent.name!r} to "
                    "transfer, escalate or sign in. Return a reply or a result from it instead."
                )
        self._host.take_writes(context)
        self._ctx.actions.state_delta.update(actions.state_delta)
        self._ctx.actions.artifact_delta.update(actions.artifact_delta)
        return result

    def _history(self, call_id: str) -> _History:
        history = _History()
        for event in self._host.newest_events() if call_id else ():
            for part in (event.content and event.content.parts) or ():
                if (response := part.function_response) and response.id == call_id:
                    history.has_result = True
                elif (call := part.function_call) and call.id == call_id:
                    # The session shows no call of an agent that is a tool, so this is another's.
                    history.call = None if self._agent.is_tool else call
                    return history
                elif call and (asked := call_asked_about(call)).get("id") == call_id:
                    history.asked = history.asked or asked["arguments"]
        return history


def _as_shown(result: Any) -> Any:
    """A copy without hidden parts, as plugins log what they are given (V6)."""
    with suppress(HarnestError):
        return deepcopy(trees.dump(trees.encode(result)))
    return result
