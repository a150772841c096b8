"""The graph that one tool call runs through: check it, perhaps ask a person, then run it.

    START -> check -> run -> END
                      run -> run                     for a tool that asks for approval itself
                      run -> a graph -> finish       for a tool that is a graph or an agent
             check or run -> decline

The task that comes to the result also puts it in the transcript, so that it stays there whatever
becomes of the turn (M3).
"""

import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from harnest._model.chat import ToolCall
from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge, labels
from harnest._model.graph import Graph
from harnest._model.nodes import Node
from harnest._model.origins import Origin
from harnest._model.replies import Event, Failure, Note, Pause
from harnest._model.structure import with_origins
from harnest._support.clocks import within
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import encode
from harnest._values.content import content_of
from harnest.agent._client import OUTPUT_TOOL
from harnest.agent._context import enclosing
from harnest.agent._hooks import Answer, Hooks
from harnest.agent._spans import tool_call
from harnest.agent._tools.graphs import GraphTool
from harnest.agent._tools.usable import NeedsApproval, Usable, result_of

Call: TypeAlias = dict[str, Any]
"""A tool's name under "tool", whatever the model wrote under "arguments", and any "id"."""

_ALLOWED = ("yes", "edit")


class BadCall(Exception):
    """The model named no tool that there is, or gave it arguments that do not fit."""


@dataclass(frozen=True)
class Caller:
    tools: Callable[[GraphContext], Awaitable[Mapping[str, Usable]]]
    agent: str = ""
    graphs: Sequence[GraphTool] = ()
    hooks: Hooks = field(default_factory=Hooks)
    levels: int = 2
    """How far out the graph lies that the user's functions are shown."""
    needs_context: bool = False
    """Whether `tools` does. A task that takes no context costs less to send to a worker."""

    def graph(self, origin: Origin) -> Graph:
        """The graph of one call, made for the authored node that `origin` names."""
        has_context = self.needs_context or self.hooks.before_tool
        check = self._check if has_context else self._check_alone
        nodes: dict[str, object] = {"check": check, "run": self._run, "decline": _decline}
        edges = [Edge(START, "check"), Edge("decline", END)]
        for asker in ("check", "run"):
            edges += [Edge(asker, "run", _ALLOWED), Edge(asker, "decline", "no")]
            edges.append(Edge(asker, END, DEFAULT))
        for tool in self.graphs:
            name = tool.spec.name.replace("-", "_")
            while name in (*nodes, "finish", START, END) or not name.isidentifier():
                name = f"_{name}"
            nodes[name] = Node(tool.graph, timeout=tool.timeout) if tool.timeout else tool.graph
            edges += [Edge("run", name, _route_to(tool)), Edge(name, "finish")]
        if self.graphs:
            nodes["finish"] = self._finish_graph
            edges.append(Edge("finish", END))
        origins = dict.fromkeys(nodes, origin) | {"run": replace(origin, call="tool")}
        return with_origins(Graph("call", nodes, edges), origins)

    async def _check_alone(self, call: Call) -> Event | Pause:
        return await self._verdict(call, GraphContext())

    async def _check(self, call: Call, context: GraphContext) -> AsyncGenerator[Any, None]:
        outer = enclosing(context, self.levels)
        if isinstance(guarded := await self._guard(call, outer), Answer):
            for reply in self._result(call, guarded.result):
                yield reply
        else:
            yield guarded
            yield await self._verdict(guarded, outer)

    async def _guard(self, call: Call, context: GraphContext) -> Call | Answer:
        """The call as the hooks leave it. One whose arguments are no object can never run."""
        if not isinstance(call["arguments"], dict):
            return call
        seen = await self.hooks.on_call(_as_tool_call(call), context)
        if isinstance(seen, Answer):
            return seen
        return call | {"tool": seen.name, "arguments": seen.arguments}

    async def _verdict(self, call: Call, context: GraphContext) -> Event | Pause:
        tool = await self._find(call["tool"], context)
        values, approval = _validated(tool, call["arguments"]), tool.approval
        if await result_of(partial(approval, values)) if callable(approval) else approval:
            return _approval(tool, call["arguments"])
        return Event(route="yes")

    async def _run(self, value: Any, context: GraphContext) -> AsyncGenerator[Any, None]:
        outer, call = enclosing(context, self.levels), value
        if not _is_call(value, context):  # What a person has edited is guarded afresh.
            call = await self._guard(_edited(context), outer)
        if isinstance(call, Answer):
            for reply in self._result(_edited(context), call.result):
                yield reply
            return
        tool = await self._find(call["tool"], outer)
        if "edited" in call:
            _validated(tool, call["arguments"])
        if isinstance(tool, GraphTool):
            yield await tool.run(call["arguments"], outer)
            yield Event(route=_route_to(tool))
            return
        start = tool.run_approved if "run" in context.outputs else tool.run
        with tool_call(tool.spec, call["arguments"], call.get("id")) as results:
            run = partial(start, call["arguments"], outer)
            results.append(result := await (within(tool.timeout, run) if tool.timeout else run()))
        if isinstance(result, NeedsApproval):
            yield call
            yield _approval(tool, call["arguments"], result.reason)
        elif isinstance(result, Pause):
            yield _as_question(result)
        else:
            for reply in self._result(call, await self._reviewed(call, result, outer)):
                yield reply

    async def _finish_graph(self, output: Any, context: GraphContext) -> AsyncGenerator[Any, None]:
        checked = context.outputs["check"]
        call = checked if _is_call(checked, context) else _edited(context)
        result = await self._reviewed(call, output, enclosing(context, self.levels))
        for reply in self._result(call, result):
            yield reply

    async def _reviewed(self, call: Call, result: Any, context: GraphContext) -> Any:
        """Hooks are shown an `Event`'s output, and a value that they return replaces only that."""
        if not self.hooks.after_tool:
            return result
        event = result if isinstance(result, Event) else None
        output = event.output if event else result
        output = await self.hooks.on_result(_as_tool_call(call), output, context)
        if not event:
            return output
        if not isinstance(output, Event):
            return replace(event, output=output)
        return replace(output, state_delta={**event.state_delta, **output.state_delta})

    def _result(self, call: Call, result: Any) -> Iterator[Any]:
        """What the task yields for a result. A route is for the agent, not for this graph."""
        event = result if isinstance(result, Event) else Event(result)
        yield event.output  # By itself, as an event without an output would pass on the call.
        yield replace(event, output=None, route=None)
        if "id" not in call:
            return
        text, attachments = content_of(encode(event.output))
        if "edited" in call:
            edited = json.dumps(call["arguments"], ensure_ascii=False)
            text = f"A person changed the arguments to {edited}. The result:\n{text}"
        entry = {"role": "tool", "author": self.agent, "call": call["id"], "tool": call["tool"]}
        more = {"text": text, "attachments": attachments}
        if event.route is not None:  # Even an empty one ends the agent.
            entry["routes"] = list(labels(event.route))
        yield Note(entry | {name: part for name, part in more.items() if part})

    async def _find(self, name: str, context: GraphContext) -> Usable:
        tools = await self.tools(context)
        if name in tools:
            return tools[name]
        if name == OUTPUT_TOOL:
            raise BadCall("Not taken. Read the other results, then call this tool by itself.")
        raise BadCall(
            f"There is no tool {brief(name)}.{did_you_mean(name, tools)} "
            f"The tools are: {listed(tools) or 'none'}."
        )


def _route_to(tool: GraphTool) -> str:
    return f"run {tool.spec.name}"


def _as_tool_call(call: Call) -> ToolCall:
    return ToolCall.of(call["tool"], call["arguments"], call.get("id", ""))


def _validated(tool: Usable, arguments: Any) -> dict[str, Any]:
    try:
        if not isinstance(arguments, dict):
            raise ValueError(f"they must be a JSON object, not {brief(arguments)}")
        return tool.validate(arguments)
    except ValueError as error:
        raise BadCall(f"The arguments do not fit: {error}") from None


def _approval(tool: Usable, arguments: dict[str, Any], reason: str = "") -> Pause:
    # Whole, and by repr, so that nothing in them can hide or pose as part of the question.
    shown = ", ".join(
        f"{name if name.isidentifier() else repr(name)}={value!r}"
        for name, value in arguments.items()
    )
    choices: dict[str, Any] = {"yes": None, "no": None}
    if (schema := tool.spec.parameters).get("properties"):
        choices["edit"] = _schema_of_edit(schema)
    prompt = f"Allow {tool.spec.name}({shown})? {reason}".strip()
    return Pause(prompt, choices=choices, otherwise="no")


def _schema_of_edit(parameters: dict[str, Any]) -> dict[str, Any]:
    """An argument that is left out stays as the model gave it, so a form must offer no default."""

    def without(schema: Any, key: str) -> Any:
        return {k: schema[k] for k in schema if k != key} if isinstance(schema, dict) else schema

    properties = {name: without(each, "default") for name, each in parameters["properties"].items()}
    about = "The arguments to change. Those that are left out stay as they are."
    return {**without(parameters, "required"), "properties": properties, "description": about}


def _is_call(value: dict[str, Any], context: GraphContext) -> bool:
    """Whether an approval's output is still the call, and not the arguments of an edit."""
    is_same = value.get("id") == context.input.get("id")
    return is_same and value.keys() >= {"tool", "arguments"}


def _edited(context: GraphContext) -> Call:
    """The model's call, with the arguments that a person has given at either approval."""
    call: Call = context.input
    for answer in map(context.outputs.get, ("check", "run")):
        if isinstance(answer, dict) and not _is_call(answer, context):
            call = call | {"arguments": call["arguments"] | answer, "edited": True}
    return call


async def _decline(answer: Call | str, context: GraphContext) -> Failure:
    reason = f" They said: {answer}" if isinstance(answer, str) and answer.strip() else ""
    message = f"A person did not allow this call.{reason}"
    return Failure(context.node, "Declined", message, context.input)


def _as_question(pause: Pause) -> Pause:
    """A choice would become a route, which the model never sees. It must be the result."""
    if pause.choices is None:
        return pause
    if isinstance(pause.choices, Mapping | str):
        raise TypeError("a tool's Pause takes a schema, or its choices as a list")
    return replace(pause, choices=None, schema={"enum": list(labels(list(pause.choices)))})
