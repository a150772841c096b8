"""The agent that a user writes, and the graph that it stands for.

    START -> model -> END
             model -> tools -> model     one item of a Map for each call
             model -> model              after an answer that does not fit, or is empty

Its shape is the same whatever the tools, so changing them does not strand a stored run (D5).
"""

import operator
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from harnest._model.checks import count_problems
from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Map, Node, Retry
from harnest._model.origins import Origin
from harnest._model.structure import with_origins
from harnest._support.wording import brief, did_you_mean
from harnest._templates import Template
from harnest.agent._calling import Caller, Usable, result_of
from harnest.agent._client import OUTPUT_TOOL
from harnest.agent._context import TRANSCRIPT
from harnest.agent._errors import TransientModelError
from harnest.agent._history import HISTORY_KEY, from_lines, from_session
from harnest.agent._mcp import McpServer
from harnest.agent._mcp_tools import with_distinct_names
from harnest.agent._messages import Message
from harnest.agent._models import client_for
from harnest.agent._output import Output
from harnest.agent._tools import Tool
from harnest.agent._turns import Turns
from harnest.errors import GraphError, GraphWarning

Instruction = str | Callable[[GraphContext], Any] | None
History = Literal["session", "turn"] | Callable[[GraphContext], Any]

DEFAULT_RETRY = Retry(4, delay=1.0)

_ADK_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)\??\}(?!\})")


class Agent:
    """A language model as a node. Each model call and each tool call is a saved task.

    Its input is the node's value, as JSON unless it is text. Its output is the reply.

    Args:
        name: An identifier. Agents of one name share their history.
        model: A name such as `"openai:gpt-5"`, `"NAME@URL"` for an OpenAI-compatible server, a
            pydantic-ai model, or a `harnest.testing.ScriptedModel`.
        instruction: A Jinja2 template over state, or a function of the context.
        description: Shown by frameworks that list agents.
        tools: Typed functions, what `tool` made of them, and `McpServer`s.
        input_schema: A type, or a JSON Schema, that the input is validated against.
        output_key: A state key to write the output to as well.
        output_schema: A type, or a JSON Schema, for the model to answer in.
        history: `"session"`, `"turn"`, or a function of the context that returns a list of
            `{"role": "user" | "assistant", "text": ...}`.
        max_history: How many of the latest exchanges of that history are sent. By default, all.
        max_turns: How many times the model may be called for one input.
        max_repairs: How many answers are sent back, for not fitting `output_schema` or for being
            empty after a tool call.
        settings: pydantic-ai's model settings, such as `{"temperature": 0}`.
        speak: Whether a text reply is streamed, and is a message.
        retry: For rate limits, server errors and broken replies. `None` never tries again.

    Raises:
        GraphError: With every problem found.
    """

    def __init__(
        self,
        name: str,
        model: object,
        instruction: Instruction = None,
        description: str = "",
        tools: Iterable[Callable[..., Any] | McpServer] = (),
        *,
        input_schema: Any = None,
        output_key: str | None = None,
        output_schema: Any = None,
        history: History = "session",
        max_history: int | None = None,
        max_turns: int = 25,
        max_repairs: int = 2,
        settings: Mapping[str, Any] | None = None,
        speak: bool = True,
        retry: Retry | None = DEFAULT_RETRY,
    ) -> None:
        problems = [
            *count_problems("max_turns", max_turns),
            *count_problems("max_repairs", max_repairs, 0),
            *count_problems("max_history", max_history or 0, 0),
            *_option_problems(history, output_key, settings, retry),
        ]

        def made(make: Callable[[Any], Any], given: object, label: str = "") -> Any:
            try:
                return make(given)
            except (TypeError, ValueError) as error:
                problems.append(f"{label}{error}")

        client = made(client_for, model)
        instruct = made(instructor, instruction, "instruction: ")
        toolbox = made(partial(_Toolbox, has_output=output_schema is not None), tools)
        output = output_schema
        if not isinstance(output, Output | None):
            output = made(Output, output_schema, "output_schema: ")
        if problems:
            gap = "\n- " if len(problems) > 1 else " "
            raise GraphError(gap.join([f"Agent {brief(name)}:", *problems]), problems=problems)

        turns = Turns(
            agent=name,
            client=client,
            instruction=instruct,
            history=partial(_recall, name, history, max_history),
            tools=toolbox.by_name,
            output=output,
            output_key=output_key,
            settings=dict(settings or {}),
            max_turns=max_turns,
            max_repairs=max_repairs,
            speaks=speak,
            remembers=history == "session",
        )
        if retry and retry.on == DEFAULT_RETRY.on:
            retry = replace(retry, on=TransientModelError)
        self.name, self.description = name, description
        origin = Origin("agent", "Agent", name, name, "part")
        graph = Graph(
            name,
            {
                "model": Node(turns.take, retry=retry),
                "tools": Map(Caller(toolbox.by_name).graph(origin), on_error="collect"),
            },
            [
                Edge(START, "model"),
                Edge("model", "tools", route="tools"),
                Edge("model", "model", route="repair"),
                Edge("model", END, route=DEFAULT),  # A route here would be the agent's own (C1).
                Edge("tools", "model"),
            ],
            description,
            input_schema=input_schema,
            reducers={TRANSCRIPT: operator.add, HISTORY_KEY: operator.add},
            private=[TRANSCRIPT],
            max_steps=2 * max_turns,
        )
        self._graph = with_origins(graph, {"model": replace(origin, call="model"), "tools": origin})

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def to_graph(self) -> Graph:
        return self._graph

    def build(self, backend: str = "adk", **options: Any) -> Any:
        """The agent by itself, as `Graph.build` returns it."""
        return self._graph.build(backend, **options)


def _option_problems(
    history: object, output_key: object, settings: object, retry: object
) -> Iterator[str]:
    if history not in ("session", "turn") and not callable(history):
        hint = did_you_mean(history, ["session", "turn"])
        yield f"history must be 'session', 'turn' or a function, not {brief(history)}.{hint}"
    if not isinstance(output_key, str | None) or output_key in ("", HISTORY_KEY, TRANSCRIPT):
        yield f"output_key must be a state key of your own, not {brief(output_key)}."
    if not isinstance(settings, Mapping | None):
        yield f"settings must be a dict, not {brief(settings)}."
    if not isinstance(retry, Retry | None):
        yield f"retry must be a Retry or None, not {brief(retry)}."


def instructor(instruction: Instruction) -> Callable[[GraphContext], Any]:
    if not isinstance(instruction, str | None) and not callable(instruction):
        raise TypeError(f"it must be text or a function of the context, not {brief(instruction)}.")
    write = instruction if callable(instruction) else _filler(instruction or "")

    async def instruct(context: GraphContext) -> str:
        text = await result_of(partial(write, context))
        if not isinstance(text, str):
            raise TypeError(f"the instruction function must return text, not {brief(text)}")
        return text.strip()

    return instruct


def _filler(text: str) -> Callable[[GraphContext], str]:
    template, placeholders = Template(text), set(_ADK_PLACEHOLDER.findall(text))

    def fill(context: GraphContext) -> str:
        for key in [key for key in placeholders.copy() if key in context.state]:
            placeholders.discard(key)
            advice = f"An instruction's {{{key}}} is sent as it is. Write {{{{ {key} }}}}."
            warnings.warn(f"Node {context.node!r}: {advice}", GraphWarning, stacklevel=1)
        around = {"state": context.state, "input": context.input, "outputs": context.outputs}
        return template.render(ChainMap(context.state, around))  # type: ignore[arg-type]

    return fill


async def _recall(
    agent: str, history: History, most: int | None, context: GraphContext
) -> list[Message]:
    if callable(history):
        exchanges = from_lines(await result_of(partial(history, context)))
    else:
        exchanges = list(from_session(agent, context)) if history == "session" else []
    first = 0 if most is None else max(0, len(exchanges) - most)
    return [message for exchange in exchanges[first:] for message in exchange]


class _Toolbox:
    def __init__(self, given: Iterable[Any], *, has_output: bool) -> None:
        if not isinstance(given, Iterable) or isinstance(given, str | Mapping):
            raise TypeError(f"tools must be a list, not {brief(given)}.")
        given = list(given)
        self._servers = [each for each in given if isinstance(each, McpServer)]
        functions = [each for each in given if not isinstance(each, McpServer)]
        self._own = [each if isinstance(each, Tool) else Tool(each) for each in functions]
        self._taken = [*_by_name(self._own), *[OUTPUT_TOOL] * has_output]

    async def by_name(self) -> dict[str, Usable]:
        served = [tool for server in self._servers for tool in await server._tools()]
        return _by_name([*self._own, *with_distinct_names(served, self._taken)])


def _by_name(tools: Sequence[Usable]) -> dict[str, Usable]:
    found: dict[str, Usable] = {}
    for tool in tools:
        if found.setdefault(tool.spec.name, tool) is not tool:
            raise ValueError(
                f"Two tools are named {tool.spec.name!r}. Rename one, with tool(name=...) or "
                "McpServer(prefix=...)."
            )
    return found
