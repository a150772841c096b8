"""The nested graph that one node of a conversation stands for.

    START -> advance -> END
             advance -> wait, choose, reply, ... -> advance

`advance` replays its `NodeRules` over the outputs of the tasks so far, and routes to the next.
Each model call is an `Agent`, so it is saved, retried and streamed as any agent's is.
"""

from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from harnest._model.context import GraphContext
from harnest._model.edges import DEFAULT, END, START, Edge
from harnest._model.graph import Graph
from harnest._model.origins import Origin
from harnest._model.replies import Event, Note, Pause
from harnest._templates import Template, TemplateError
from harnest.agent import Agent
from harnest.conversation import _prompts
from harnest.conversation._arguments import ArgumentsOutput, takes_arguments, to_ask_for
from harnest.conversation._bookmarks import Bookmarks
from harnest.conversation._extraction import Extracted, ExtractionOutput
from harnest.conversation._nodes import (
    ConversationNode,
    HandoffNode,
    KnowledgeBaseNode,
    WarmEndNode,
    WebhookNode,
)
from harnest.conversation._options import Menu, Menus, Option, unused
from harnest.conversation._outline import mark_stage
from harnest.conversation._records import CUE
from harnest.conversation._rules import NodeRules, Steps, Task
from harnest.conversation._search import KnowledgeBase

_OUTPUTS = "_conversation_outputs"
_IS_LAST = "_conversation_is_last"


@dataclass(frozen=True)
class Common:
    """What all the nodes of a conversation share."""

    name: str
    model: object
    system_prompt: Template
    settings: Mapping[str, Any] | None
    max_visits: int
    max_history: int | None
    result_keys: Sequence[str]
    identifiers: Mapping[str, str]
    """The name of each node in the graph, by its name as written."""
    last_stops: frozenset[str]


class Stage:
    """Stands in `nodes` in place of its graph, so that a drawing shows the node as one box."""

    def __init__(self, node: ConversationNode, menus: Menus, common: Common) -> None:
        self._node = node
        self._common = common
        self._identifier = common.identifiers[node.name]
        self._prompt = Template(getattr(node, "prompt", ""))
        if isinstance(node, KnowledgeBaseNode):
            self._knowledge = KnowledgeBase(node.read(), node.max_chars)
        choosers = _choosers(menus)
        names = frozenset(common.identifiers)
        self._rules = partial(NodeRules, node, menus, choosers, common.max_visits, names)
        tasks = dict(self._tasks({name: menu for menu, name in choosers.items()}))
        edges = [Edge(START, "advance"), Edge("advance", END, DEFAULT)]
        for name in tasks:
            edges += [Edge("advance", name, _route_to(name)), Edge(name, "advance")]
        nodes = {"advance": self._advance, **tasks}
        graph = Graph(self._agent_name(), nodes, edges, private=[_OUTPUTS, _IS_LAST])
        self.origin = Origin("conversation", type(node).__name__, node.name, node.name)
        self._graph = mark_stage(graph, self.origin, "advance")

    def __repr__(self) -> str:
        return f"<{type(self._node).__name__} {self._node.name}>"

    def to_graph(self) -> Graph:
        return self._graph

    async def _advance(self, value: Any, context: GraphContext) -> AsyncGenerator[Any, None]:
        assert context.parent
        outputs = [*context.state[_OUTPUTS], value] if _OUTPUTS in context.state else []
        # The parent's state is as the visit began, so it is the same in every replay.
        bookmarks = Bookmarks(self._common.name, self._common.last_stops, context.parent.state)
        rules = self._rules(bookmarks, is_replay=_OUTPUTS in context.state)
        events, task = _replay(rules.steps(context.input), outputs)
        if _is_a_tools_reply(value, context):
            yield Note({"author": self._agent_name()}, value)
        for event in events:
            yield (
                event
                if isinstance(event, Event | Note)
                else Event(state_delta=event.writes(context.state))
            )
        if task:
            yield None  # An agent would take any other input for the user's next message.
            writes = {_OUTPUTS: outputs, _IS_LAST: task.is_last}
            yield Event(route=_route_to(task.name), state_delta=writes)

    def _tasks(self, choosers: Mapping[str, Menu]) -> Iterator[tuple[str, object]]:
        node = self._node
        if isinstance(node, HandoffNode):
            yield "announce", partial(_say, self._identifier, Template(node.message))
            yield "hold", partial(_say, self._identifier, Template(node.hold_message))
        else:
            if not isinstance(node, WarmEndNode):
                yield "wait", _wait
            tools = getattr(node, "tools", None)
            yield "reply", self._agent("", self._to_reply, tools=() if tools is None else tools)
        for name, menu in choosers.items():
            instruction = partial(self._to_choose, menu)
            yield name, self._agent("_choose", instruction, output_schema=menu.schema)
        if node.extract is not None:
            output = ExtractionOutput(node.extract)
            yield "extract", self._agent("_extract", self._to_extract, output_schema=output)
        if isinstance(node, WebhookNode):
            if takes_arguments(node):
                given = ArgumentsOutput(node)
                yield "arguments", self._agent("_arguments", self._to_give, output_schema=given)
            yield "request", partial(_request, node)
        if isinstance(node, KnowledgeBaseNode):
            yield "search", _questions

    def _agent_name(self, role: str = "") -> str:
        return unused(self._identifier + role, ["user"])

    def _agent(self, role: str, instruct: Callable[[GraphContext], str], **options: Any) -> Agent:
        common = self._common

        def instruction(context: GraphContext) -> str:
            return _prompts.paragraphs(
                common.system_prompt.render(context.state),
                _prompts.results(common.result_keys, context.state),
                instruct(context),
            )

        name = self._agent_name(role)
        return Agent(
            name,
            self._node.model or common.model,
            instruction,
            history=partial(_prompts.history, name, self._agent_name(), common.max_history),
            settings=common.settings,
            **options,
        )

    def _to_reply(self, context: GraphContext) -> str:
        if isinstance(self._node, WebhookNode) and (
            missing := to_ask_for(self._node, context.outputs.get("arguments"))
        ):
            return _prompts.to_ask_for(missing, self._before_request(context))
        asked = context.outputs.get("search")  # In format 1, that is the excerpt itself.
        excerpt = self._knowledge.excerpt(asked) if isinstance(asked, list) else asked
        return _prompts.paragraphs(
            self._prompt.render(context.state),
            "" if excerpt is None else _prompts.to_answer_from(excerpt),
            _prompts.LAST_REPLY if context.state[_IS_LAST] else "",
        )

    def _to_choose(self, menu: Menu, context: GraphContext) -> str:
        # A webhook's prompt is for a reply, and may name a result that there is not yet.
        purpose = "" if isinstance(self._node, WebhookNode) else self._prompt.render(context.state)
        return _prompts.to_choose(purpose, menu)

    def _to_give(self, context: GraphContext) -> str:
        return _prompts.to_give_arguments(self._node.name, self._before_request(context))

    def _before_request(self, context: GraphContext) -> str:
        """A webhook's own prompt, as written if it names a result that there is not yet."""
        if not (isinstance(self._node, WebhookNode) and self._node.has_own_prompt):
            return ""
        try:
            return self._prompt.render(context.state)
        except TemplateError:
            return self._prompt.source

    def _to_extract(self, context: GraphContext) -> str:
        return _prompts.EXTRACT


def _route_to(task: str) -> str:
    """Unlike any route of the conversation, which `advance` returns when the visit is over."""
    return f"run {task}"


def _is_a_tools_reply(value: Any, context: GraphContext) -> bool:
    """Whether a tool has ended the reply with text, as `return_direct` does. Nobody has said it."""
    is_text = isinstance(value, str) and bool(value.strip())
    if not (is_text and context.outputs.get("reply") == value):
        return False
    return [each.role for each in context.transcript[-1:]] == ["tool"]


def _replay(
    steps: Steps[Event], outputs: Sequence[Any]
) -> tuple[list[Event | Note | Extracted], Task | None]:
    """The events that follow from the last of `outputs`, and the next task, if there is one."""
    events: list[Event | Note | Extracted] = []
    pending, reply = list(outputs), None
    while True:
        try:
            step = steps.send(reply)
        except StopIteration as stop:
            return [*events, stop.value], None
        if not isinstance(step, Task):
            events.append(step)
            reply = None
        elif pending:
            events, reply = [], pending.pop(0)
        else:
            return events, step


def _choosers(menus: Menus) -> dict[Menu, str]:
    """A task's name for each menu that leaves a choice. Menus that are alike share one."""
    names: dict[tuple[Option, ...], str] = {}
    found = {}
    for moment in ("answered", "opening", "arriving", "leaving"):
        menu: Menu = getattr(menus, moment)
        if len(menu.options) > 1:
            found[menu] = names.setdefault(tuple(menu.options.values()), f"choose_{moment}")
    return found


async def _wait(_: None) -> Pause:
    return Pause(CUE, schema=str)


def _say(author: str, template: Template, _: None, context: GraphContext) -> Iterator[Any]:
    yield (text := template.render(context.state))
    yield Note({"author": author}, text)


async def _questions(_: None, context: GraphContext) -> list[str]:
    """What to search for. A follow-up such as "and abroad?" needs the question before it.

    The excerpt goes straight into the instruction, since a task's output is stored and shown.
    """
    return _prompts.latest_questions(context, 2)


async def _request(node: WebhookNode, _: None, context: GraphContext) -> Event:
    from harnest.conversation._webhook import call  # Only a webhook needs httpx.

    result = await call(node, context.outputs.get("arguments", {}), context)
    return Event(result["error"], state_delta={node.result_key: result})
