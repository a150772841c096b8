"""One call of an `LlmAgent`'s tool, with ADK's callbacks around it.

A call's `"data"` is a dict, with its `place` and:

    id            its id in ADK's events
    reply         what the tools of the request that it answers are remembered by
    is_offered    whether that request had its tool
    is_last       whether a failure may end the run at once, as no other call is still to be made
    confirmation  a person's answer, if the call has asked for one
    reason        what they have said with a no
    hint, payload what it has asked
    question      it is sent only to ask: for a `"confirmation"`, or for the `"result"` of a
                  long-running tool that has returned `interim`
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from google.adk.agents import LlmAgent
from google.adk.events import Event
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from harnest import GraphContext, Pause, ToolCall, UnsupportedError
from harnest.agent import flows
from harnest.interop.adk import text_of
from harnest_adk._importing import events, internals
from harnest_adk._importing.emitting import AgentInvocation
from harnest_adk._importing.program import Site

Call: TypeAlias = dict[str, Any]


class ToolTask(AgentInvocation):
    def __init__(self, agent: LlmAgent, site: Site, call: Call, context: GraphContext) -> None:
        super().__init__(site, call["data"]["place"], context, agent)
        self._agent, self._call, self._data = agent, call, call["data"]

    async def run(self) -> flows.ToolResult:
        call, data = self._call, self._data
        made = types.FunctionCall(id=data["id"], name=call["tool"], args=call["arguments"])
        answer = data.get("confirmation")
        confirmations = {data["id"]: ToolConfirmation(**answer)} if answer else None
        try:
            with self.running():
                event = await internals.handle_function_call_list_async(
                    self.adk, [made], await self._tools(), None, confirmations
                )
        except Exception as error:
            return self.failed(error)
        return self.result(event)

    async def _tools(self) -> dict[str, Any]:
        """Those of the request, which a toolset or a callback may have made just for it."""
        name, tools = self._call["tool"], self.site.program.recall(self._data["reply"])
        if tools is None:
            self.read_events()
            tools = await internals.tools_of(self._agent, self.adk)
            if not self._data["is_offered"]:
                tools.pop(name, None)
            elif name not in tools:
                raise UnsupportedError(
                    f"Agent {self._agent.name!r} no longer has the tool {name!r}, which a request "
                    "in another process had. Give it in `tools`."
                )
        return dict(tools)

    def failed(self, error: Exception) -> flows.ToolResult:
        """ADK makes all the calls of a reply, and keeps their results, before it raises."""
        if self._data["is_last"] and not (self.has_effects or self.site.retry_of(self._agent)):
            raise error
        kept = self.site.program.error_as_data(error, self.context.key)
        kept |= {"tool": self._call["tool"], "node": self.context.node}
        return self._result({"error": kept["message"]}, {"error": kept})

    def result(self, event: Event | None) -> flows.ToolResult:
        if not event:
            return self._result(None, {}, is_final=False)
        self.address(event)
        if reason := self._data.get("reason"):  # ADK's confirmation has no place for one.
            made = event.get_function_responses()[0]
            made.response = {**(made.response or {}), "rejection_reason": reason}
        delta = event.actions.state_delta
        # ADK drops a result with other actions if another call of the reply fails, and one with
        # text if that does not fit `output_schema`.
        is_certain = internals.is_plain_result(event) and not text_of(event.content)
        self.write(event.actions, is_saved=is_certain)
        if delta:
            self.hold(event.id, delta)
        if not events.is_data(response := event.get_function_responses()[0].response):
            self.site.program.remember(event.id, [response])  # Its model decides how to send it.
        output = events.result_of(event)
        if event.actions.requested_tool_confirmations and "confirmation" not in self._data:
            return self._result(output, events.noted(event), is_final=False)
        message = flows.result_message(ToolCall(self._call["tool"]), output)
        return self._result(output, events.noted(event, message))

    def _result(self, output: Any, data: events.Noted, is_final: bool = True) -> flows.ToolResult:
        data = data | {"session": self.place["session"], "is_result": True}
        data |= {"has_ended": True} if self.adk.end_invocation else {}
        is_quiet = self.site.is_quiet
        return flows.ToolResult(output=output, native=data, is_final=is_final, is_quiet=is_quiet)


def question(agent: str, call: Call) -> Pause | None:
    data = call["data"]
    if data.get("question") == "confirmation":
        more = {} if data["payload"] is None else {"payload": Any}
        pause = flows.approval("", agent, call, **more)
        hint = readable(data["hint"], call["tool"], call["arguments"])
        return type(pause)(**vars(pause) | {"prompt": prompt_of(hint, data["payload"])})
    if data.get("question") == "result":
        return Pause(result_prompt(call["tool"], call["arguments"], data["interim"]))
    return None


def readable(hint: str | None, tool: str, arguments: Any) -> str | None:
    """ADK's default hint is for a client that shows the call beside it, and has no arguments."""
    asking = f"Please approve or reject the tool call {tool}"
    if not (hint and hint.startswith(f"{asking}() by responding")):
        return hint
    given = events.as_data(arguments or {})
    return f"{asking}({', '.join(f'{name}={given[name]!r}' for name in sorted(given))})."


def prompt_of(message: str | None, payload: Any) -> Any:
    if payload is None:
        return message or ""
    return {"message": message, "payload": payload} if message else payload


def result_prompt(tool: str | None, arguments: Any, interim: Any) -> dict[str, Any]:
    return {"tool": tool, "arguments": arguments or {}} | ({"result": interim} if interim else {})


def confirmation_from(answer: Any) -> dict[str, Any]:
    """The `ToolConfirmation` that one of a confirmation's choices stands for."""
    if isinstance(answer, Mapping) and "payload" in answer:
        return {"confirmed": True, "payload": answer["payload"]}
    return {"confirmed": answer == "yes"}


def reason_in(answer: Any) -> str:
    return answer.get("no", "").strip() if isinstance(answer, Mapping) else ""
