"""The graph that one tool call runs through: check it, perhaps ask a person, then run it."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from inspect import isawaitable
from typing import Any, TypeAlias

from harnest._model.callables import is_async
from harnest._model.context import GraphContext
from harnest._model.edges import START, Edge, labels
from harnest._model.graph import Graph
from harnest._model.origins import Origin
from harnest._model.replies import Event, Failure, Pause
from harnest._model.structure import with_origins
from harnest._support.clocks import within
from harnest._support.threads import in_thread
from harnest._support.wording import brief, did_you_mean, listed
from harnest.agent._client import OUTPUT_TOOL, ToolSpec
from harnest.agent._context import enclosing
from harnest.agent._spans import tool_call

Approval: TypeAlias = bool | Callable[[dict[str, Any]], bool | Awaitable[bool]]
Call: TypeAlias = dict[str, Any]
"""A tool's name under "tool", and under "arguments" whatever the model wrote."""


class Usable(ABC):
    """A function, or one of an MCP server's tools."""

    spec: ToolSpec
    approval: Approval
    timeout: float | None

    @abstractmethod
    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Raises `ValueError` with the reasons."""

    @abstractmethod
    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any: ...


class BadCall(Exception):
    """The model named no tool that there is, or gave it arguments that do not fit."""


def is_duration(timeout: Any) -> bool:
    return timeout is None or (type(timeout) in (int, float) and 0 < timeout < math.inf)


async def result_of(function: Callable[[], Any]) -> Any:
    """Call a user's function, which if it blocks must not stall the loop (S6)."""
    result = function() if is_async(function) else await in_thread(function)
    return await result if isawaitable(result) else result


@dataclass(frozen=True)
class Caller:
    tools: Callable[[], Awaitable[Mapping[str, Usable]]]

    def graph(self, origin: Origin) -> Graph:
        """The graph of one call, made for the authored node that `origin` names."""
        edges = [
            Edge(START, "check"),
            Edge("check", "run", route="yes"),
            Edge("check", "decline", route="no"),
        ]
        graph = Graph("call", {"check": self.check, "run": self.run, "decline": _decline}, edges)
        run = replace(origin, call="tool")
        return with_origins(graph, {"check": origin, "run": run, "decline": origin})

    async def check(self, call: Call) -> Event | Pause:
        tool, arguments = await self._find(call["tool"]), call["arguments"]
        try:
            if not isinstance(arguments, dict):
                raise ValueError(f"they must be a JSON object, not {brief(arguments)}")
            values = tool.validate(arguments)
        except ValueError as error:
            raise BadCall(f"The arguments do not fit: {error}") from None
        approval = tool.approval
        if not (await result_of(partial(approval, values)) if callable(approval) else approval):
            return Event(route="yes")
        # Whole, and by repr, so that nothing in them can hide or pose as part of the question.
        shown = ", ".join(
            f"{name if name.isidentifier() else repr(name)}={value!r}"
            for name, value in arguments.items()
        )
        return Pause(f"Allow {tool.spec.name}({shown})?", choices=["yes", "no"])

    async def run(self, call: Call, context: GraphContext) -> AsyncGenerator[Any, None]:
        tool = await self._find(call["tool"])
        with tool_call(tool.spec, call["arguments"], context) as results:
            result = await _in_time(tool, call["arguments"], enclosing(context, levels=2))
            results.append(result)
        if isinstance(result, Event):
            yield None  # Else an event without an output would give the call as its result.
        yield _as_question(result) if isinstance(result, Pause) else result

    async def _find(self, name: str) -> Usable:
        tools = await self.tools()
        if name in tools:
            return tools[name]
        if name == OUTPUT_TOOL:
            raise BadCall("Not taken. Read the other results, then call this tool by itself.")
        raise BadCall(
            f"There is no tool {brief(name)}.{did_you_mean(name, tools)} "
            f"The tools are: {listed(tools) or 'none'}."
        )


async def _in_time(tool: Usable, arguments: dict[str, Any], context: GraphContext) -> Any:
    run = partial(tool.run, arguments, context)
    return await (within(tool.timeout, run) if tool.timeout else run())


async def _decline(call: Call, context: GraphContext) -> Failure:
    return Failure(context.node, "Declined", "A person did not allow this call.", call)


def _as_question(pause: Pause) -> Pause:
    """A choice would become a route, which the model never sees. It must be the result."""
    if pause.choices is None:
        return pause
    if isinstance(pause.choices, Mapping | str):
        raise TypeError("a tool's Pause takes a schema, or its choices as a list")
    return replace(pause, choices=None, schema={"enum": list(labels(list(pause.choices)))})
