"""The prebuilt nodes, in forms that let a host's guards change their calls (H7).

Each is a copy, made for one attempt. The guards come inside all middleware, next to the call.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from harnest import ChatMessage, ToolCall
from harnest.backend import aio, calls
from harnest_langgraph._importing.calls import internals as prebuilt
from harnest_langgraph._importing.calls.guards import Amended, Guards, amendable
from harnest_langgraph._importing.calls.requests import call_of, content_for, result_in
from harnest_langgraph._importing.chat.approvals import hosts_request
from harnest_langgraph._messages import to_langchain


def guarded(node: Any, guards: Guards, answers: Sequence[Any]) -> Runnable[Any, Any]:
    """`node` as it is, unless it is a prebuilt one. `answers` are those to its interrupts."""
    sync, other = (prebuilt.variables_of(getattr(node, name, None)) for name in ("func", "afunc"))
    if isinstance(node, ToolNode):
        tools = _Tools(guards, answers)
        node = prebuilt.around_tools(node, tools.execute, tools.aexecute)
    elif prebuilt.EXECUTE in sync:
        node = copy(node)
        execute = partial(_ask, _AgentCall, sync[prebuilt.EXECUTE])
        aexecute = partial(_aask, _AgentCall, other[prebuilt.AEXECUTE])
        node.func = prebuilt.with_variable(node.func, prebuilt.EXECUTE, execute)
        node.afunc = prebuilt.with_variable(node.afunc, prebuilt.AEXECUTE, aexecute)
    elif isinstance(steps := sync.get(prebuilt.STATIC_MODEL), RunnableSequence):
        node, call, last = copy(node), _ReactCall(guards), steps.last
        model: Any = RunnableLambda(
            partial(_ask, call, last.invoke), partial(_aask, call, last.ainvoke), "model"
        )
        model = RunnableSequence(*steps.steps[:-1], model)
        node.func = prebuilt.with_variable(node.func, prebuilt.STATIC_MODEL, model)
        node.afunc = prebuilt.with_variable(node.afunc, prebuilt.STATIC_MODEL, model)
    runnable: Runnable[Any, Any] = node
    return runnable


def _ask(kind: Any, execute: Any, request: Any) -> Any:
    is_amended = False
    while True:
        try:
            with amendable(is_amended):
                return execute(request)
        except Amended as amended:
            if amended.reply:
                return kind.response(_message(amended.reply))
            request, is_amended = kind.request(request, amended), True


async def _aask(kind: Any, execute: Any, request: Any) -> Any:
    is_amended = False
    while True:
        try:
            with amendable(is_amended):
                return await execute(request)
        except Amended as amended:
            if amended.reply:
                return kind.response(_message(amended.reply))
            request, is_amended = kind.request(request, amended), True


def _message(reply: ChatMessage) -> BaseMessage:
    made = tuple(ToolCall.of(c.name, c.arguments, c.id or str(uuid4())) for c in reply.calls)
    return to_langchain(replace(reply, calls=made, id=str(uuid4())))


class _AgentCall:
    """That of `create_agent`."""

    @staticmethod
    def request(request: Any, amended: Amended) -> Any:
        tools = [it for it in request.tools if getattr(it, "name", None) not in amended.without]
        return request.override(system_message=None, messages=[*amended.messages], tools=tools)

    @staticmethod
    def response(message: BaseMessage) -> Any:
        from langchain.agents.middleware import ModelResponse  # The backend does not require it.

        return ModelResponse(result=[message])


class _ReactCall:
    """That of `create_react_agent`, whose model has its tools bound already."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards

    def request(self, request: Any, amended: Amended) -> Any:
        if amended.without:
            self._guards.refuse("taken a tool from the model of a create_react_agent")
        return [*amended.messages]

    def response(self, message: BaseMessage) -> Any:
        return message


class _Tools:
    """Runs each call of a `ToolNode` between the guards."""

    def __init__(self, guards: Guards, answers: Sequence[Any]) -> None:
        self._guards, self._hooks, self._answers = guards, guards.hooks, answers

    def execute(self, execute: Any, request: Any, *more: Any) -> Any:
        use, request, output = self._before(request)
        try:
            output = output or execute(request, *more)
        except Exception as error:
            output = self._failed(use, error)
        return self._after(use, output)

    async def aexecute(self, execute: Any, request: Any, *more: Any) -> Any:
        use, request, output = await aio.in_thread(partial(self._before, request))
        try:
            output = output or await execute(request, *more)
        except Exception as error:
            output = await aio.in_thread(partial(self._failed, use, error))
        return await aio.in_thread(partial(self._after, use, output))

    def _before(self, request: Any) -> tuple[calls.ToolUse, Any, ToolMessage | None]:
        """The call, the request to run, and any result in its place."""
        guards, written, tool = self._guards, request.tool_call, request.tool
        call = call_of(written["name"], written["args"], written["id"])
        spec = tool and calls.ToolSpec(tool.name, tool.description, {})
        guards.by_node.add(call.id)
        use = calls.ToolUse(guards.agent, call, spec)
        if isinstance(seen := guards.wait(self._hooks.before_tool(use)), calls.Ask):
            use, seen = self._ask_person(use, seen.reason)
        if isinstance(seen, calls.Answer):
            return use, request, _result(call, seen.result)
        if isinstance(seen, ToolCall) and seen != call:
            request = request.override(tool_call={**written, "args": seen.arguments})
            use = replace(use, call=seen)
        guards.wait(self._hooks.on_tool_start(use))
        return use, request, None

    def _ask_person(self, use: calls.ToolUse, reason: str) -> tuple[calls.ToolUse, Any]:
        call, decision = use.call, None
        while not decision:  # Calls that run at once may take each other's turn at the answers.
            interrupt(hosts_request(call, reason))
            own = (it for it in self._answers if type(it) is dict and it.get("call") == call.id)
            decision = next(own, None)
        if decision["type"] == "reject":
            refusal = f"A person has refused this call. {decision.get('message', '')}"
            return use, calls.Answer({"error": refusal.strip()})
        if decision["type"] == "edit":
            call = ToolCall.of(call.name, decision["edited_action"]["args"], call.id)
        use = replace(use, call=call, is_approved=True)
        seen = self._guards.wait(self._hooks.before_tool(use))
        return use, call if isinstance(seen, calls.Ask) else seen

    def _failed(self, use: calls.ToolUse, error: Exception) -> ToolMessage:
        if not isinstance(error, GraphBubbleUp) and (
            answer := self._guards.wait(self._hooks.on_tool_error(use, error))
        ):
            return _result(use.call, answer.result)
        raise error

    def _after(self, use: calls.ToolUse, output: Any) -> Any:
        if self._guards.review(use, result_in(output, use.call.id), None):
            self._guards.refuse(f"changed the result of {use.call.name!r}, which has no message")
        return output


def _result(call: ToolCall, result: Any) -> ToolMessage:
    return ToolMessage(content_for(result), name=call.name, tool_call_id=call.id)
