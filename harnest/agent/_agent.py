"""The agent that a user writes, and the graph that it stands for.

    START -> model -> END
             model -> tools -> model     one item of a Map for each call
             model -> model              after an answer that does not fit, or a request too long

Its shape is the same whatever functions it has as tools, so changing them does not strand a stored
run (D5). With subagents, it is one of several such graphs in that of `_handoffs`.
"""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from harnest._core import format_1
from harnest._core.turns import turns_in
from harnest._model.checks import count_problems
from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge
from harnest._model.graph import Graph
from harnest._model.nodes import Node, Retry, ToolCalls
from harnest._model.origins import Origin
from harnest._model.outlines import Arrow, Details, Outline
from harnest._model.structure import AgentTraits, Traits, agents_in, with_origins, with_traits
from harnest._support.wording import brief, did_you_mean
from harnest.agent._calling import Caller
from harnest.agent._context import with_transcript
from harnest.agent._errors import TransientModelError
from harnest.agent._exchange import OpenExchange
from harnest.agent._handoffs import Handoffs, Transfer, team_graph
from harnest.agent._history import (
    Exchange,
    answers_before,
    from_function,
    from_session,
    own_exchanges,
    with_files,
)
from harnest.agent._hooks import GivenHooks, Hooks
from harnest.agent._instructions import Instruction, instructor, prompt_of
from harnest.agent._models.clients import client_for
from harnest.agent._output import Output
from harnest.agent._reports import cut_short, of_this_turn
from harnest.agent._tools.toolbox import Toolbox
from harnest.agent._tools.usable import result_of
from harnest.agent._turns import Turns
from harnest.errors import GraphError

History = Literal["session", "turn"] | Callable[[GraphContext], Any]

DEFAULT_RETRY = Retry(4, delay=1.0)

_ARROWS = (
    Arrow(START, "model"),
    Arrow("model", "tools", "calls"),
    Arrow("tools", "model", "results"),
    Arrow("model", END, "answer"),
)


class Agent:
    """A language model as a node. Each model call and each tool call is a saved task.

    Its input is the node's value, as JSON unless it is text. Its output is the reply.

    Args:
        name: An identifier. Agents of one name share their history.
        model: A name such as `"gemini-2.5-flash"` or `"openai:gpt-5"`, `"NAME@URL"` for an
            OpenAI-compatible server, a model of pydantic-ai, LangChain or ADK, or a
            `harnest.testing.ScriptedModel`.
        instruction: A Jinja2 template over state, or a function of the context.
        description: Shown by frameworks that list agents, and to agents that may use this one.
        tools: Typed functions, agents, graphs, LangChain's and ADK's tools, what `tool` made of
            any of those, and `McpServer`s.
        subagents: Agents that it may hand the chat to. They may hand it back, or to one another.
        input_schema: A type, or a JSON Schema, that the input is validated against.
        output_key: A state key to write the output to as well.
        output_schema: A type, or a JSON Schema, for the model to answer in.
        history: `"session"`, `"turn"`, or a function of the context that returns a list of
            `ChatMessage` or of `{"role": "user" | "assistant", "text": ...}`.
        max_history: How many of the latest exchanges of that history are sent. By default, all.
        max_turns: How many times the model may be called for one input.
        max_repairs: How many answers are sent back, for not fitting `output_schema` or for being
            empty after a tool call.
        max_handoffs: How many times the chat may be handed over for one input.
        settings: pydantic-ai's model settings, such as `{"temperature": 0}`.
        speak: Whether a text reply is streamed, and is a message.
        retry: For rate limits, server errors and broken replies. `None` never tries again.
        before_model: A hook, or a list of them, as are the next three. Called with each
            `ModelRequest`, it may return another, or a reply in the model's place.
        after_model: Called with each reply. It may return another.
        before_tool: Called with each `ToolCall`. It may return another, or the result.
        after_tool: Called with each `ToolCall` and its result. It may return another result.

    Raises:
        GraphError: With every problem found.
    """

    def __init__(
        self,
        name: str,
        model: object,
        instruction: Instruction = None,
        description: str = "",
        tools: Iterable[object] = (),
        *,
        subagents: Sequence["Agent"] = (),
        input_schema: Any = None,
        output_key: str | None = None,
        output_schema: Any = None,
        history: History = "session",
        max_history: int | None = None,
        max_turns: int = 25,
        max_repairs: int = 2,
        max_handoffs: int = 8,
        settings: Mapping[str, Any] | None = None,
        speak: bool = True,
        retry: Retry | None = DEFAULT_RETRY,
        before_model: GivenHooks = None,
        after_model: GivenHooks = None,
        before_tool: GivenHooks = None,
        after_tool: GivenHooks = None,
    ) -> None:
        self.name, self.description, self.subagents = name, description, subagents
        problems = [
            *count_problems("max_turns", max_turns),
            *count_problems("max_repairs", max_repairs, 0),
            *count_problems("max_history", max_history or 0, 0),
            *count_problems("max_handoffs", max_handoffs),
            *_option_problems(history, output_key, settings, retry),
            *_subagent_problems(self, subagents),
        ]

        def made(make: Callable[[Any], Any], given: object, label: str = "") -> Any:
            try:
                return make(given)
            except (TypeError, ValueError) as error:
                problems.append(f"{label}{error}")

        client = made(client_for, model)
        instruct = made(instructor, instruction, "instruction: ")
        toolbox = made(partial(Toolbox, has_output=output_schema is not None), tools)
        around_model = {"before_model": before_model, "after_model": after_model}
        around_tool = {"before_tool": before_tool, "after_tool": after_tool}
        hooks = made(lambda given: Hooks.of(**given), around_model | around_tool)
        if toolbox and any(name in agents_in(each.graph) for each in toolbox.graphs):
            problems.append("an agent among its tools has the same name. Rename one.")
        output = output_schema
        if not isinstance(output, Output | None):
            output = made(Output, output_schema, "output_schema: ")
        if problems:
            gap = "\n- " if len(problems) > 1 else " "
            raise GraphError(gap.join([f"Agent {brief(name)}:", *problems]), problems=problems)

        if retry and retry.on == DEFAULT_RETRY.on:
            retry = replace(retry, on=TransientModelError)
        self._input_schema, self._retry = input_schema, retry
        self._history, self._max_history = history, max_history
        self._turns = Turns(
            agent=AgentTraits(name, speak and output is None, remembers=history == "session"),
            client=client,
            instruction=instruct,
            prompt=prompt_of(instruction),
            recall=partial(_recall, name, history, max_history),
            toolbox=toolbox,
            hooks=hooks,
            handoffs=Handoffs({}, max_handoffs),
            output=output,
            output_key=output_key,
            settings=dict(settings or {}),
            max_turns=max_turns,
            max_repairs=max_repairs,
        )
        self._graph = self._lower(lambda agent: agent._turns)

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def to_graph(self) -> Graph:
        return self._graph

    def build(self, backend: str = "adk", **options: Any) -> Any:
        """The agent by itself, as `Graph.build` returns it."""
        return self._graph.build(backend, **options)

    def _as_tool(self) -> Graph:
        """As another agent's tool, it neither speaks to the user nor reads the session."""

        def quiet(agent: Agent) -> Turns:
            history: History = agent._history if callable(agent._history) else "turn"
            recall = partial(_recall, agent.name, history, agent._max_history)
            traits = AgentTraits(agent.name, speaks=False, remembers=False)
            return replace(agent._turns, agent=traits, recall=recall)

        return self._lower(quiet, is_tool=True)

    def _lower(self, turns_of: Callable[["Agent"], Turns], is_tool: bool = False) -> Graph:
        if not self.subagents:
            return _lower(turns_of(self), self.description, self._input_schema, self._retry)
        hooks: dict[Agent, Hooks] = {}
        targets: dict[Agent, dict[str, str]] = {}
        for agent, parent in _family(self, None):
            own = hooks.get(agent, agent._turns.hooks)
            hooks[agent] = hooks[parent].around(own) if parent else own
            near = [*agent.subagents, *([parent, *parent.subagents] if parent else [])]
            others = {each.name: each.description for each in near if each is not agent}
            targets.setdefault(agent, {}).update(others)
        members, team = {}, {agent.name for agent in targets}
        for agent in targets:
            turns, handoffs = turns_of(agent), replace(self._turns.handoffs, targets=targets[agent])
            try:
                toolbox = turns.toolbox.with_tool(Transfer(handoffs.targets))
            except ValueError as error:
                raise GraphError(f"Agent {agent.name!r}: {error}") from None
            turns = replace(turns, recall=partial(turns.recall, team=team))
            turns = replace(turns, toolbox=toolbox, hooks=hooks[agent], handoffs=handoffs, levels=2)
            graph = _lower(turns, agent.description, agent._input_schema, agent._retry)
            members[agent.name] = graph, handoffs
        return team_graph(members, self.description, self._input_schema, is_tool=is_tool)


def _option_problems(
    history: object, output_key: object, settings: object, retry: object
) -> Iterator[str]:
    if history not in ("session", "turn") and not callable(history):
        hint = did_you_mean(history, ["session", "turn"])
        yield f"history must be 'session', 'turn' or a function, not {brief(history)}.{hint}"
    if not isinstance(output_key, str | None) or output_key in ("", *format_1.AGENT_REDUCERS):
        yield f"output_key must be a state key of your own, not {brief(output_key)}."
    if not isinstance(settings, Mapping | None):
        yield f"settings must be a dict, not {brief(settings)}."
    if not isinstance(retry, Retry | None):
        yield f"retry must be a Retry or None, not {brief(retry)}."


def _subagent_problems(agent: Agent, subagents: object) -> Iterator[str]:
    if not isinstance(subagents, list | tuple) or not all(isinstance(a, Agent) for a in subagents):
        yield f"subagents must be a list of Agent, not {brief(subagents)}."
        return
    members = {id(each): each for each, _ in _family(agent, None)}.values()
    for name, count in Counter(each.name for each in members).items():
        if count > 1:
            yield f"two of its agents are named {name!r}."


def _family(agent: Agent, parent: Agent | None) -> Iterator[tuple[Agent, Agent | None]]:
    """`agent` and all below it, each with its parent."""
    yield agent, parent
    for each in agent.subagents:
        yield from _family(each, agent)


def _lower(turns: Turns, description: str, input_schema: Any, retry: Retry | None) -> Graph:
    name, toolbox = turns.agent.name, turns.toolbox
    caller = Caller(
        toolbox.by_name, name, toolbox.graphs, turns.hooks, turns.levels + 1, toolbox.needs_context
    )
    facts = {"Description": description} if description else {}
    details = Details(turns.prompt, turns.client.model_name, toolbox.details(), facts)
    model = Node(turns.take, retry=retry)
    return agent_graph(turns.agent, model, caller, description, input_schema, details)


def agent_graph(
    agent: AgentTraits,
    model: object,
    caller: Caller,
    description: str,
    input_schema: Any = None,
    details: Details | None = None,
) -> Graph:
    name = agent.name
    origin = Origin("agent", "Agent", name, name, "part")
    tools = ToolCalls(caller.graph(origin), on_error="collect" if caller.catches else "fail")
    graph = Graph(
        name,
        {"model": model, "tools": tools},
        [
            Edge(START, "model"),
            Edge("model", "tools", route="tools"),
            Edge("model", "model", route="repair"),
            Edge("model", END, route=DEFAULT),
            Edge("tools", "model"),
        ],
        description,
        input_schema=input_schema,
        reducers=format_1.AGENT_REDUCERS,
        private=[format_1.EXCHANGE],
        max_steps=sys.maxsize,  # `max_turns` is what bounds it.
    )
    origins = {"model": replace(origin, call="model"), "tools": origin.as_role("calls")}
    with_origins(graph, origins, Outline(_ARROWS, details={"": details} if details else {}))
    return with_traits(graph, Traits(agent))


async def _recall(
    agent: str,
    history: History,
    most: int | None,
    exchange: OpenExchange,
    context: GraphContext,
    team: Collection[str] = (),
) -> list[Exchange]:
    earlier: Iterable[Exchange] = ()
    if callable(history):
        before = with_transcript(context, exchange.earlier)
        earlier = from_function(await result_of(partial(history, before)))
    elif history == "session":
        earlier = from_session(agent, exchange.earlier.newest(), team)
    exchanges = [*islice(earlier, most)][::-1]
    own = [message for each in own_exchanges(agent, exchange.entries) for message in each]
    if exchanges and not (own and own[0].role == "user"):  # With no input, it continues the last.
        own = [*exchanges.pop(), *own]
    turn = next(turns_in(exchange.earlier.newest()), [{"role": "start"}])
    if history == "session" or turn[0].get("text") == exchange.entries[0].get("text", ""):
        own = with_files(own, turn, answers_before(agent, turn) if history == "session" else ())
    if history == "session":  # Its own calls are among `exchanges`, if it is sent any.
        reports = of_this_turn(turn, team if most == 0 else {*team} - {agent})
        reports += cut_short(turn, {agent, *team}, may_be_inside=exchange.is_in_call)
    else:
        reports = of_this_turn(exchange.of_team(turn), team) if team else []
    return [*exchanges, [*reports, *own]]  # The input stays the user's last message.
