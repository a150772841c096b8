"""Every use of ADK that goes past its public API, in one place."""

import asyncio
import copy
from collections import ChainMap
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.events._branch_path import _BranchPath
from google.adk.events._internal_metadata import INTERNAL_METADATA_PREFIX
from google.adk.sessions import Session
from google.adk.utils.content_utils import to_user_content
from google.adk.workflow import BaseNode, Workflow
from google.adk.workflow._errors import NodeInterruptedError, WorkflowInvariantError
from google.adk.workflow._graph import Graph
from opentelemetry.context import get_current
from pydantic import Field

from harnest.backend import Wait, current_clock

try:
    from google.adk.events._internal_metadata import add_unstored_event, remove_unstored_event
except ImportError:  # Before 2.17, a session kept no count of the events that it does not store.

    def add_unstored_event(session: Session, event: Event, index: int | None = None) -> None:
        session.events.append(event)

    def remove_unstored_event(session: Session, event: Event) -> None:
        session.events.remove(event)


UNSENT = f"{INTERNAL_METADATA_PREFIX}harnest"
"""A key of an event's `custom_metadata` that ADK stores, but leaves out of all that it serves."""

__all__ = [
    "UNSENT",
    "Graph",
    "LoweredWorkflow",
    "SteeredGraph",
    "interruption",
    "is_given_its_input",
    "run_child",
    "seeing",
    "told",
    "trace_children_in",
]


class SteeredGraph(Graph):
    """A graph in which a node's route names the nodes to run next.

    ADK's own matching knows no step barrier, takes `True` for `1`, and refuses a loop without a
    route. Steering round it with helper nodes would need an edge to and from every node, which
    buries the authored edges in ADK's drawing.
    """

    def get_next_pending_nodes(self, node_name: str, routes_to_match: Any) -> list[str]:
        return list(routes_to_match or ())

    def validate_graph(self) -> None:
        """The graph was checked when it was constructed, by Harnest's rules."""
        sources = {edge.from_node.name for edge in self.edges}
        self._terminal_node_names = {node.name for node in self.nodes} - sources


class LoweredWorkflow(Workflow):
    """A workflow whose pauses can still be answered after a finished node has been removed.

    ADK gets back to a waiting node by replaying the events of all before it, and looks each up.
    """

    stand_in: Callable[[str], BaseNode] = Field(exclude=True, repr=False)
    on_exit: Callable[[Context], None] = Field(exclude=True, repr=False)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as events:
                async for event in events:
                    yield event
        finally:
            self.on_exit(ctx)

    def _get_static_node_by_name(self, name: str) -> BaseNode:
        try:
            return super()._get_static_node_by_name(name)
        except WorkflowInvariantError:
            return self.stand_in(name)


async def run_child(ctx: Context, node: BaseNode, value: Any, run_id: str) -> Context:
    """As `ctx.run_node`, but the child's route, error and interrupts are left for us to read."""
    if not isinstance(ctx.telemetry_context, _UnderTheCurrentSpan):
        ctx._telemetry_context = _UnderTheCurrentSpan(ctx.telemetry_context)  # type: ignore[assignment]
    if current_clock() and type(queue := ctx._invocation_context._event_queue) is asyncio.Queue:
        ctx = copy.copy(ctx)  # The parent's own events are no part of the child's task.
        ctx._invocation_context = ctx._invocation_context.model_copy()
        ctx._invocation_context._event_queue = _UntimedQueue(queue)  # type: ignore[assignment]
    child: Context = await ctx._run_node_internal(
        node, value, run_id=run_id, use_sub_branch=True, return_ctx=True
    )
    return child


class _UntimedQueue:
    """ADK holds a node at each event until the runner's reader has taken it. No timeout counts
    that wait (E1)."""

    def __init__(self, queue: "asyncio.Queue[Any]") -> None:
        self._queue = queue

    async def put(self, item: tuple[object, asyncio.Event | None]) -> None:
        await self._queue.put(item)
        if processed := item[1]:
            with Wait(current_clock()):
                await processed.wait()


class _UnderTheCurrentSpan:
    """ADK puts a child's span under its node's. It belongs under that of the task which runs it,
    and a node may have many tasks at once."""

    def __init__(self, telemetry: object) -> None:
        self._telemetry = telemetry

    @property
    def otel_context(self) -> object:
        return get_current()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._telemetry, name)


def trace_children_in(ctx: Context, otel_context: Any) -> None:
    ctx._telemetry_context = replace(ctx.telemetry_context, otel_context=otel_context)


def interruption(ctx: Context, interrupt_ids: set[str]) -> BaseException:
    """What a node raises to wait for those of its children's interrupts."""
    ctx._interrupt_ids.update(interrupt_ids)  # Only since 2.16 can the error carry them.
    return NodeInterruptedError()


def seeing(ctx: Context, state: dict[str, Any]) -> Context:
    """A twin of `ctx`, whose children see `state` on top of the session's."""
    session = ctx.session.model_copy(update={"state": ChainMap(state, ctx.session.state)})
    twin = copy.copy(ctx)
    twin._invocation_context = ctx._invocation_context.model_copy(update={"session": session})
    return twin


def is_given_its_input(agent: BaseAgent) -> bool:
    """ADK hands a node's input only to a lone `LlmAgent`. Other agents just read the chat."""
    from google.adk.agents import LlmAgent  # These two take a second to import.
    from google.adk.workflow._llm_agent_wrapper import _effective_llm_agent_mode

    return isinstance(agent, LlmAgent) and _effective_llm_agent_mode(agent) != "chat"


@contextmanager
def told(ctx: Context, node: BaseNode, value: Any, run_id: str) -> Iterator[None]:
    """Meanwhile, `value` is the user's latest message for that `run_child` alone."""
    branch = _BranchPath.create_sub_branch(ctx.branch, name=node.name, run_id=run_id)
    event = Event(author="user", content=to_user_content(value), branch=branch)
    add_unstored_event(ctx.session, event)
    try:
        yield
    finally:
        remove_unstored_event(ctx.session, event)
