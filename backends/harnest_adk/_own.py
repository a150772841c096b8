"""Running one of ADK's own nodes as a task."""

from collections.abc import Mapping
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event as AdkEvent
from google.adk.workflow import BaseNode

from harnest.backend import Event, GraphContext, Tree
from harnest_adk import _chat
from harnest_adk._internals import is_given_its_input, run_child, seeing, told
from harnest_adk._session import as_state
from harnest_adk._visit import Visit


async def run_own(ctx: Context, node: BaseNode, value: Any, context: GraphContext) -> Context:
    """The node's context once it has ended, with its output, error or interrupts."""
    # The same on a resume, so that ADK finds the node's earlier events and its answers.
    run_id = f"t{context.key.rpartition(':')[2].replace('.', '-')}-{context.attempt}"
    if state := {key: tree for key, tree in _unpublished(ctx).items() if key in context.state}:
        ctx = seeing(ctx, as_state(state))
    reads_the_chat = isinstance(node, BaseAgent) and not is_given_its_input(node)
    if not reads_the_chat or value is None or _was_just_said(ctx, value):
        return await run_child(ctx, node, value, run_id)
    with told(ctx, node, value, run_id):
        return await run_child(ctx, node, value, run_id)


def _was_just_said(ctx: Context, value: Any) -> bool:
    latest = next((event for event in reversed(ctx.session.events) if event.content), None)
    if not latest or latest.author != "user" or latest.branch:
        return False
    return isinstance(value, str) and value == _chat.text_of(latest.content)


def _unpublished(ctx: Context) -> Mapping[str, Tree]:
    """The state that the session does not hold: private keys, and nested graphs' writes."""
    state: dict[str, Tree] = {}
    inner: Context | None = ctx
    while inner:
        if visit := Visit.of(inner):
            state = visit.scope.local_state | state
            if not visit.scope.path:
                break
        inner = inner.parent_ctx
    return state


def reply_of(child: Context) -> Event:
    output = _chat.input_of(child.output)
    if output is None:  # Such as a SequentialAgent, which only speaks.
        texts = (
            _chat.text_of(event.content)
            for event in reversed(child.session.events)
            if _is_from(child, event)
        )
        output = next(filter(None, texts), None)
    return Event(output, child.route)


def _is_from(child: Context, event: AdkEvent) -> bool:
    return (
        event.invocation_id == child.invocation_id
        and event.author != "user"
        and f"{event.node_info.path}/".startswith(f"{child.node_path}/")
    )
