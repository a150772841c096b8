"""What each task of a tool call does, with the host's hooks and the agent's own around it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from harnest._model.calls import Answer, Ask, CallHooks, ToolUse
from harnest._model.chat import ToolCall
from harnest._model.context import GraphContext
from harnest._model.edges import labels
from harnest._model.replies import Event, Failure, Note, Pause
from harnest._support.clocks import within
from harnest._support.exits import message_of
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import encode
from harnest._values.content import content_of
from harnest.agent._approvals import approval, as_question
from harnest.agent._client import OUTPUT_TOOL
from harnest.agent._hooks import Hooks
from harnest.agent._spans import tool_call
from harnest.agent._tools.graphs import RUNNING, GraphTool
from harnest.agent._tools.usable import NeedsApproval, Usable, result_of

Call: TypeAlias = dict[str, Any]
"""A tool's name under "tool", whatever the model wrote under "arguments", and any "id". It is
marked once a person has been "asked", and if they have "edited" it."""

Replies: TypeAlias = list[Any]
"""What the task yields."""


class BadCall(Exception):
    """The model named no tool that there is, or gave it arguments that do not fit."""


def route_to(tool: GraphTool) -> str:
    return f"run {tool.spec.name}"


def failure_text(failure: Failure) -> str:
    return f"{failure.type}: {failure.message}"


@dataclass
class CallTask:
    agent: str
    call: Call
    """As the hooks have left it so far."""
    tools: Mapping[str, Usable]
    hooks: Hooks
    host: CallHooks | None
    context: GraphContext
    _host_asks: Ask | None = None

    async def check(self) -> Replies:
        """Guard the call, and ask a person if its tool wants that."""
        if answer := await self._ask_host():
            return await self._answered(answer)
        return await self._attempt(self._check)

    async def run(self, is_edit: bool, has_asked: bool) -> Replies:
        """`has_asked`: the tool itself has asked for the approval that has now been given."""
        if (is_edit or "asked" in self.call) and (answer := await self._ask_host()):
            return await self._answered(answer)
        return await self._attempt(partial(self._run, is_edit, has_asked))

    async def finish(self, result: Any) -> Replies:
        """Hooks are shown an `Event`'s output, and a value that they return replaces only that."""
        if self.host:
            result = await _reviewed(result, partial(self.host.after_tool, self._use))
        if self.hooks.after_tool:
            review = partial(self.hooks.on_result, self._use.call, context=self.context)
            result = await _reviewed(result, review)
        return self._result(result)

    async def fail(self, failure: Failure, inside: str = "") -> Replies:
        """`inside` lists the calls that were made inside this one (M3)."""
        error = type(failure.type, (Exception,), {})(failure.message)
        if self.host and (answer := await self.host.on_tool_error(self._use, error)):
            return await self._answered(answer)
        return [failure, *self._note(failure_text(failure) + inside, failed=True)]

    @property
    def _use(self) -> ToolUse:
        call, tool = self.call, self.tools.get(self.call["tool"])
        made = ToolCall.of(call["tool"], call["arguments"] or {}, call.get("id", ""))
        spec, is_approved = tool.spec if tool else None, "asked" in call or "edited" in call
        return ToolUse(self.agent, made, spec, tool and tool.own, is_approved)

    async def _ask_host(self) -> Answer | None:
        seen = await self.host.before_tool(self._use) if self.host else None
        if isinstance(seen, Ask):
            self._host_asks, seen = seen, None
        return self._take(seen) if seen else None

    async def _ask_hooks(self) -> Answer | None:
        """A call whose arguments are no object can never run, and needs no guard."""
        if not (self.hooks.before_tool and isinstance(self.call["arguments"], dict)):
            return None
        return self._take(await self.hooks.on_call(self._use.call, self.context))

    def _take(self, seen: ToolCall | Answer) -> Answer | None:
        if isinstance(seen, Answer):
            return seen
        self.call = self.call | {"tool": seen.name, "arguments": seen.unparsed or seen.arguments}
        return None

    async def _answered(self, answer: Answer) -> Replies:
        """A result in the tool's place, which only the host is still shown."""
        if not self.host:
            return self._result(answer.result)
        return self._result(
            await _reviewed(answer.result, partial(self.host.after_tool, self._use))
        )

    async def _attempt(self, work: Callable[[], Awaitable[Replies | Answer]]) -> Replies:
        """`work` gives the replies, or the tool's own result as an `Answer`."""
        try:
            outcome = await work()
        except Exception as error:
            if self.host and (answer := await self.host.on_tool_error(self._use, error)):
                return await self._answered(answer)
            if "edited" not in self.call or not self.agent:
                raise
            # The model has to learn which arguments have failed.
            failure = Failure(self.context.node, type(error).__name__, message_of(error), self.call)
            return [failure, *self._note(failure_text(failure), failed=True)]
        return await self.finish(outcome.result) if isinstance(outcome, Answer) else outcome

    async def _check(self) -> Replies:
        if answer := await self._ask_hooks():
            return await self._answered(answer)
        values, needs = self._validated(), self._tool().approval
        if self._host_asks:
            return await self._ask_person(self._host_asks.reason)
        if await result_of(partial(needs, values)) if callable(needs) else needs:
            return await self._ask_person()
        return [self.call, Event(route="yes")]

    async def _run(self, is_edit: bool, has_asked: bool) -> Replies | Answer:
        if is_edit and (answer := await self._ask_hooks()):
            return await self._answered(answer)
        if is_edit or self.host:
            self._validated()
        tool, arguments = self._tool(), self.call["arguments"]
        if self.host:
            await self.host.on_tool_start(self._use)
        if isinstance(tool, GraphTool):
            running = self.call | {"agent": self.agent, "reviewed": bool(self.hooks.after_tool)}
            going = Event(route=route_to(tool), state_delta={RUNNING: running})
            return [await tool.run(arguments, self.context), going]
        run = partial(tool.run_approved if has_asked else tool.run, arguments, self.context)
        with tool_call(tool.spec, arguments, self.call.get("id")) as results:
            results.append(result := await (within(tool.timeout, run) if tool.timeout else run()))
        if isinstance(result, NeedsApproval):
            return await self._ask_person(result.reason)
        if not isinstance(result, Pause):
            return Answer(result)
        if self.host:
            await self.host.on_tool_wait(self._use)
        return [as_question(result)]

    async def _ask_person(self, reason: str = "") -> Replies:
        if self.host:
            await self.host.on_tool_wait(self._use)
        question = approval(self.agent, self._use.call, self._tool().spec, reason)
        return [self.call | {"asked": True}, question]

    def _tool(self) -> Usable:
        if (name := self.call["tool"]) in self.tools:
            return self.tools[name]
        if name == OUTPUT_TOOL:
            raise BadCall("Not taken. Read the other results, then call this tool by itself.")
        raise BadCall(
            f"There is no tool {brief(name)}.{did_you_mean(name, self.tools)} "
            f"The tools are: {listed(self.tools) or 'none'}."
        )

    def _validated(self) -> dict[str, Any]:
        tool, arguments = self._tool(), self.call["arguments"]
        try:
            if not isinstance(arguments, dict):
                raise ValueError(f"they must be a JSON object, not {brief(arguments)}")
            return tool.validate(arguments)
        except ValueError as error:
            raise BadCall(f"The arguments do not fit: {error}") from None

    def _result(self, result: Any) -> Replies:
        """The output goes by itself, as `None` may be it. A route is for the agent."""
        event = result if isinstance(result, Event) else Event(result)
        replies = [event.output, replace(event, output=None, route=None)]
        if "id" not in self.call:
            return replies
        text, attachments = content_of(encode(event.output, "output", self.context.node))
        more: dict[str, Any] = {"attachments": attachments, "wrote": [*event.state_delta]}
        more = {name: part for name, part in more.items() if part}
        if event.route is not None:  # Even an empty one ends the agent.
            more["routes"] = list(labels(event.route))
        return [*replies, *self._note(text, **more)]

    def _note(self, text: str, **fields: Any) -> list[Note]:
        if "id" not in (call := self.call):
            return []
        if "edited" in call:
            edited = json.dumps(call["arguments"], ensure_ascii=False)
            text = f"A person changed the arguments to {edited}. The result:\n{text}"
        entry = {"role": "tool", "author": self.agent, "call": call["id"], "tool": call["tool"]}
        return [Note(entry | {"text": text} | fields)]


async def _reviewed(result: Any, review: Callable[[Any], Awaitable[Any]]) -> Any:
    if not isinstance(result, Event):
        return await review(result)
    if not isinstance(output := await review(result.output), Event):
        return replace(result, output=output)
    writes = {**result.state_delta, **output.state_delta}
    return replace(
        output, route=result.route if output.route is None else output.route, state_delta=writes
    )
