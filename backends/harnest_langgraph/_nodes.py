"""What the nodes of a lowered graph do."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import push_message
from langgraph.types import Command

from harnest.backend import (
    BackendError,
    GraphContext,
    Host,
    Message,
    Scope,
    Suspended,
    decode,
    in_thread,
)
from harnest_langgraph import _thread
from harnest_langgraph._channels import Whole
from harnest_langgraph._graph import LoweredGraph
from harnest_langgraph._visit import VISIT, Layout, Visit

Work: TypeAlias = Callable[[Layout, Visit, Whole, RunnableConfig], Awaitable[Command[str]]]


class Step(Runnable[Whole, Command[str]]):
    """One async function as a node that works under `invoke` too."""

    def __init__(self, name: str, layout: Layout, work: Work) -> None:
        self.name = name
        self._layout = layout
        self._work = work

    async def ainvoke(self, input: Whole, config: Any = None, **kwargs: Any) -> Command[str]:
        return await self._work(self._layout, _visit_of(config), input, config)

    def invoke(self, input: Whole, config: Any = None, **kwargs: Any) -> Command[str]:
        visit = _visit_of(config)

        async def stoppable() -> Command[str]:
            task = asyncio.current_task()
            if visit.stopped or not task:
                raise asyncio.CancelledError
            visit.running.add(task)
            task.add_done_callback(visit.running.discard)
            return await self.ainvoke(input, config)

        assert visit.loop
        return asyncio.run_coroutine_threadsafe(stoppable(), visit.loop).result()


def _visit_of(config: RunnableConfig) -> Visit:
    visit: Visit | None = config["configurable"].get(VISIT)
    if visit is None:
        raise BackendError(
            "This graph was compiled again from its builder, which Harnest cannot follow. "
            "Pass the checkpointer to Graph.build('langgraph', checkpointer=...) instead."
        )
    return visit


async def enter(layout: Layout, visit: Visit, keys: Whole, config: RunnableConfig) -> Command[str]:
    update = _thread.begin(layout, visit, keys, config) if visit.is_hosted else {}
    return await _advance(layout, visit, update)


async def run_tasks(
    node: str,
    subgraph: LoweredGraph | None,
    layout: Layout,
    visit: Visit,
    keys: Whole,
    config: RunnableConfig,
) -> Command[str]:
    scope = visit.scope or _thread.restore(layout, visit, keys, config)
    host = _NodeHost(visit, subgraph, config)
    await scope.run_node(node, host)
    if host.interrupt and node in scope.suspended:
        raise host.interrupt
    update = {"value": decode(scope.output_of(node))} if scope.run.is_hosted else {}
    if not visit.is_wide:
        return await _advance(layout, visit, update)
    if visit.is_durable:
        update["harnest_tasks"] = scope.save_node(node)
    return Command(update=update, goto=layout.commit)


async def commit(layout: Layout, visit: Visit, keys: Whole, config: RunnableConfig) -> Command[str]:
    scope = visit.scope or _thread.restore(layout, visit, keys, config)
    if scope.pending:  # Some of the step's nodes ran in an earlier call.
        for saved in keys.get("harnest_tasks", ()):
            scope.load_node(saved)
    return await _advance(layout, visit, {})


async def halt(layout: Layout, visit: Visit, keys: Whole, config: RunnableConfig) -> Command[str]:
    """It is this node that waits, as LangGraph runs an interrupted node again (P1)."""
    if visit.scope:
        raise visit.scope.error or _thread.interruption(visit.scope.run)
    run = _thread.restore(layout, visit, keys, config).run
    if _thread.is_paused(keys):
        _thread.answer(run, config)
        visit.scope = run.scope
    return await _advance(layout, visit, {})


async def _advance(layout: Layout, visit: Visit, update: dict[str, Any]) -> Command[str]:
    """Commit the step, and go to what runs next."""
    scope = visit.scope
    assert scope
    nodes = await scope.advance()
    visit.is_wide = len(nodes) > 1
    goto = [layout.names[node] for node in nodes]
    if visit.is_hosted:
        update |= _thread.committed(scope.run, visit.is_durable)
        if scope.status in ("paused", "failed"):
            goto = [layout.halt]
    return Command(update=update or None, goto=goto)


class _NodeHost(Host):
    def __init__(self, visit: Visit, subgraph: LoweredGraph | None, config: RunnableConfig) -> None:
        self._visit = visit
        self._subgraph = subgraph
        self._config = config
        self._context = copy_context()
        self._streamed: set[str] = set()
        self.interrupt: GraphInterrupt | None = None

    def say(self, message: Message) -> None:
        # Through the outermost node, as LangGraph hides what a subgraph streams by default.
        if self._visit.say:
            self._visit.say(message)
        elif self._visit.is_hosted:
            self._context.run(self._stream, message)

    def _stream(self, message: Message) -> None:
        get_stream_writer()(message)
        if message.partial:
            self._streamed.add(message.id)
            push_message(AIMessageChunk(content=message.text, id=message.id), state_key=None)
        elif message.id not in self._streamed:  # Chat clients would show it after its own tokens.
            push_message(AIMessage(message.text, id=message.id), state_key=None)

    async def run_graph(self, scope: Scope) -> None:
        assert self._subgraph
        await self._subgraph.drive(scope, replace(self._visit, say=self.say))

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        assert isinstance(node, Runnable)
        config = self._config.copy()
        if self._visit.max_concurrency:
            config["max_concurrency"] = self._visit.max_concurrency
        try:
            if self._visit.loop:  # Under `invoke`, the checkpointer may have no async methods.
                return await in_thread(lambda: node.invoke(value, config))
            return await node.ainvoke(value, config)
        except GraphInterrupt as interrupt:
            self.interrupt = interrupt
            raise Suspended from None
