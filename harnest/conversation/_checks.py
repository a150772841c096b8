"""What makes a conversation illegal, or suspect. Each check yields, so all are reported at once."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, get_origin

import networkx

from harnest._loading.files import ReadError
from harnest._model.checks import count_problems
from harnest._model.edges import END, START
from harnest._support.wording import brief, did_you_mean, listed
from harnest._templates import Template, TemplateError
from harnest.agent._output import Output
from harnest.conversation._extraction import fields_of
from harnest.conversation._nodes import (
    ConversationEdge,
    ConversationNode,
    DefaultNode,
    HandoffNode,
    KnowledgeBaseNode,
    WarmEndNode,
    WebhookNode,
)
from harnest.conversation._records import KEYS
from harnest.conversation._requests import request_problems

_KINDS = (DefaultNode, HandoffNode, WarmEndNode, WebhookNode)
_CODE = re.compile(r"==|!=|<=|>=|&&|\|\||\{\{")
_LEAST_CHARS = 200

Nodes = Mapping[str, ConversationNode]


def problems(nodes: Sequence[Any], edges: Sequence[ConversationEdge]) -> Iterator[str]:
    by_name: dict[str, ConversationNode] = {}
    for node in nodes:
        if not isinstance(node, _KINDS):
            yield f"{brief(node)} is not a conversation's node, such as DefaultNode('greet')."
        elif not isinstance(node.name, str) or not node.name.isidentifier():
            yield f"Node name {brief(node.name)} is not an identifier."
        elif node.name in (START, END):
            yield f"Node name {node.name!r} is reserved."
        elif node.name in by_name:
            yield f"There are two nodes named {node.name!r}."
        else:
            by_name[node.name] = node
            yield from (f"Node {node.name!r}: {problem}" for problem in _node_problems(node))
    asked = (node.global_condition for node in by_name.values())
    for condition in _repeated([each for each in asked if _is_words(each)]):
        yield f"Several global nodes have the condition {brief(condition)}."

    valid = []
    for edge in edges:
        found = [f"Edge {edge}: {problem}" for problem in _edge_problems(edge, by_name)]
        yield from found
        valid += [] if found else [edge]
    starts = [edge.target for edge in edges if edge.source == START]
    if len(starts) != 1:
        has = f"{len(starts)}, to {listed(starts)}" if starts else "none"
        yield f"START_NODE needs exactly one outgoing edge, and has {has}."
    yield from _branching_problems(valid)
    if starts and len(valid) == len(edges):
        yield from _unreached(by_name, valid)


def template_problems(option: str, source: object) -> Iterator[str]:
    if not isinstance(source, str):
        yield f"{option} must be text, not {brief(source)}."
        return
    try:
        Template(source)
    except TemplateError as error:
        yield f"{option}: {error}"


def _is_words(text: object) -> bool:
    return isinstance(text, str) and bool(text.strip())


def _repeated(values: Sequence[object]) -> list[object]:
    return [value for value, count in Counter(values).items() if count > 1]


def _node_problems(node: Any) -> Iterator[str]:
    if node.global_ and not _is_words(node.global_condition):
        yield "a global node needs a global_condition, in words."
    if node.global_condition is not None and not node.global_:
        yield "it has a global_condition, so give it global_=True."
    for option in ("message", "hold_message") if isinstance(node, HandoffNode) else ("prompt",):
        yield from template_problems(option, text := getattr(node, option))
        if option != "prompt" and isinstance(text, str) and not text.strip():
            yield f"{option} is blank, which would leave the user without a reply."
    if node.extract is not None:
        yield from _extract_problems(node.extract)
    if isinstance(node, WarmEndNode | WebhookNode):
        seconds = node.timeout
        if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
            yield f"timeout must be a number of seconds above 0, not {brief(seconds)}."
    if isinstance(node, WebhookNode):
        yield from request_problems(node)
        yield from count_problems("max_bytes", node.max_bytes)
        if not isinstance(node.result_key, str) or node.result_key in KEYS:
            yield f"output_key must be a state key of your own, not {brief(node.result_key)}."
    if isinstance(node, KnowledgeBaseNode):
        yield from count_problems("max_chars", node.max_chars, _LEAST_CHARS)
        yield from _knowledge_problems(node)


def _extract_problems(schema: Any) -> Iterator[str]:
    if not isinstance(schema, type | dict) and not get_origin(schema):
        yield f"extract must be a class or a JSON Schema, not {brief(schema)}."
        return
    try:
        names = fields_of(schema)
        Output(schema)  # Raises for a field that JSON cannot express.
    except (TypeError, RuntimeError) as error:
        yield f"extract cannot be {brief(schema)}: {str(error).splitlines()[0]}."
        return
    if not names:
        yield "extract must have fields, as a dataclass or a pydantic model has."
    if taken := [name for name in names if name in KEYS]:
        yield f"extract cannot write {listed(taken)}, which the conversation keeps."


def _knowledge_problems(node: KnowledgeBaseNode) -> Iterator[str]:
    if (node.text is None) == (node.file is None):
        yield "give it either text= or file=."
    elif not isinstance(node.text, str | None) or not isinstance(node.file, str | PathLike | None):
        yield "text must be text, and file a path."
    else:
        try:
            if not node.read().strip():
                yield f"{'its text' if node.file is None else fspath(node.file)} is empty."
        except ReadError as error:
            yield str(error)


def _edge_problems(edge: ConversationEdge, nodes: Nodes) -> Iterator[str]:
    if not isinstance(edge.source, str) or not isinstance(edge.target, str):
        yield "each of its ends must be the name of one node."
        return
    known = [START, END, *nodes]
    if unknown := [end for end in (edge.source, edge.target) if end not in known]:
        yield from (f"there is no node {brief(end)}.{did_you_mean(end, known)}" for end in unknown)
        return
    source = nodes.get(edge.source)
    if edge.target == START:
        yield "no edge may lead into START_NODE."
    if edge.source == END:
        yield "no edge may leave END_NODE."
    if (edge.source, edge.target) == (START, END):
        yield "START_NODE cannot lead straight to END_NODE."
    if edge.condition is not None and edge.source == START:
        yield "the edge from START_NODE cannot have a condition."
    elif edge.condition is not None and not _is_words(edge.condition):
        yield f"its condition must be words, not {brief(edge.condition)}. A fallback has none."
    if edge.on_error and (edge.condition is not None or not isinstance(source, WebhookNode)):
        yield "on_error is for an edge from a WebhookNode, without a condition."
    if isinstance(source, HandoffNode) and (edge.target != END or not edge.is_fallback):
        yield "a HandoffNode stops the automation, so it leads nowhere but to END_NODE."
    if isinstance(source, WarmEndNode) and edge.is_fallback and edge.target != END:
        yield "a WarmEndNode takes the follow-ups that meet no condition, so give this edge one."


def _branching_problems(edges: Sequence[ConversationEdge]) -> Iterator[str]:
    targets = defaultdict(list)
    for edge in edges:
        targets[edge.source, edge.condition, edge.on_error].append(edge.target)
    for (source, condition, on_error), names in targets.items():
        if len(names) > 1 and source != START:
            kind = "on_error edges" if on_error else "fallbacks (edges without a condition)"
            kind = f"edges with the condition {brief(condition)}" if condition else kind
            yield f"Node {source!r} has {len(names)} {kind}, to {listed(names)}. It can take one."


def _unreached(nodes: Nodes, edges: Sequence[ConversationEdge]) -> Iterator[str]:
    ways = [(edge.source, edge.target) for edge in edges]
    ways += [(START, name) for name, node in nodes.items() if node.global_]
    reached: set[str] = networkx.descendants(networkx.DiGraph(ways), START)
    for name in nodes:
        if name not in reached:
            yield f"Node {name!r} cannot be reached. Add an edge to it, or make it global."


def lints(nodes: Sequence[ConversationNode], edges: Sequence[ConversationEdge]) -> Iterator[str]:
    branches = Counter(edge.source for edge in edges if edge.condition)
    covered = {edge.source for edge in edges if edge.is_fallback}
    for node in nodes:
        has_own_fallback = node.global_ or isinstance(node, WarmEndNode)
        if branches[node.name] > 1 and node.name not in covered and not has_own_fallback:
            yield (
                f"Node {node.name!r} branches and has no fallback, so it stays when no condition "
                "holds. Add an edge without a condition; one to the node itself means to stay."
            )
    conditions = [(f"edge {edge}", edge.condition) for edge in edges]
    conditions += [(f"global node {node.name!r}", node.global_condition) for node in nodes]
    for whose, condition in conditions:
        if condition and (code := _CODE.search(condition)):
            yield (
                f"The condition of {whose} looks like code ({code[0]!r} in {brief(condition)}). "
                "A model reads it and nothing evaluates it, so say it in words."
            )
