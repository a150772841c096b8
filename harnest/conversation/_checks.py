"""What makes a conversation illegal, or suspect. Each check yields, so all are reported at once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import networkx

from harnest._model.edges import END, START
from harnest._support.secrets import secret_variables_in
from harnest._support.wording import brief, did_you_mean, listed
from harnest.conversation._extraction import fields_of
from harnest.conversation._node_checks import is_words, node_problems
from harnest.conversation._nodes import (
    ConversationEdge,
    ConversationNode,
    DefaultNode,
    HandoffNode,
    WarmEndNode,
    WebhookNode,
)
from harnest.conversation._requests import unspaced_state_keys
from harnest.conversation._tools import WebhookTool

_KINDS = (DefaultNode, HandoffNode, WarmEndNode, WebhookNode)
_CODE = re.compile(r"==|!=|<=|>=|&&|\|\||\{\{")

Nodes = Mapping[str, ConversationNode]


def problems(nodes: Sequence[Any], edges: Sequence[ConversationEdge]) -> Iterator[str]:
    by_name: dict[str, ConversationNode] = {}
    for node in nodes:
        if not isinstance(node, _KINDS):
            yield f"{brief(node)} is not a conversation's node, such as DefaultNode('greet')."
        elif not is_name(node.name):
            yield f"Node name {brief(node.name)} is not one line of text."
        elif node.name in (START, END):
            yield f"Node name {node.name!r} is reserved."
        elif node.name in by_name:
            yield f"There are two nodes named {node.name!r}."
        else:
            by_name[node.name] = node
            yield from (f"Node {node.name!r}: {problem}" for problem in node_problems(node))
    asked = (node.global_condition for node in by_name.values())
    for condition in _repeated([each for each in asked if is_words(each)]):
        yield f"Several global nodes have the condition {brief(condition)}."
    yield from _secrets_in_conditions([*by_name.values()], edges)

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


def is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and name.splitlines() == [name]


def _repeated(values: Sequence[object]) -> list[object]:
    return [value for value, count in Counter(values).items() if count > 1]


def _secrets_in_conditions(
    nodes: Sequence[ConversationNode], edges: Sequence[ConversationEdge]
) -> Iterator[str]:
    conditions = [(edge.target, edge.condition) for edge in edges]
    for target, condition in [*conditions, *((n.name, n.global_condition) for n in nodes)]:
        for name in secret_variables_in(condition) if isinstance(condition, str) else ():
            yield (
                f"A condition that leads to {brief(target)} has the value of {name}. Conditions "
                "are drawn and stored, so put that in a prompt, and refer to it here."
            )


def _edge_problems(edge: ConversationEdge, nodes: Nodes) -> Iterator[str]:
    if not isinstance(edge.source, str) or not isinstance(edge.target, str):
        yield "each of its ends must be one node, or its name."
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
    elif edge.condition is not None and not is_words(edge.condition):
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
    yield from dict.fromkeys(_unwritten_values(nodes))  # Nodes may share a tool.


def _unwritten_values(nodes: Sequence[ConversationNode]) -> Iterator[str]:
    """Kapso's manual writes `{{order_id}}` both for a model's value and for the application's."""
    webhooks = [node for node in nodes if isinstance(node, WebhookNode)]
    written = {name for node in nodes if node.extract for name in fields_of(node.extract)}
    written |= {node.result_key for node in webhooks}
    tools = (each for node in nodes for each in getattr(node, "tools", None) or ())
    webhooks += [each.webhook for each in tools if isinstance(each, WebhookTool)]
    for webhook in webhooks:
        if webhook.http_method and not webhook.mock_response_enabled:
            for key in unspaced_state_keys(webhook):
                if key not in written:
                    yield (
                        f"Webhook {webhook.name!r} is not sent unless the state has {key!r}, which "
                        f"no node writes. Write #{{{key}}} for the model to give it, "
                        f"{{{{ deps.{key} }}}} for a secret, or {{{{ {key} }}}}, with the spaces, "
                        "if your application puts it in the state."
                    )
