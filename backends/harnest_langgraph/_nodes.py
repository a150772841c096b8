"""What the nodes of a lowered graph do."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.base import TextAccessor
from langchain_core.runnables import AddableDict, Runnable, RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import push_message
from langgraph.types import Command, Interrupt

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
from harnest_langgraph._internals import without_checkpointer
from harnest_langgraph._visit import VISIT, Layout, Visit

Work: TypeAlias = Callable[[Layout, Visit, Whole, RunnableConfig], Awaitable[Command[str]]]


class Step(Runnable[Whole, Command[str]]):
    """One async function as a node that works under `invoke` too."""

    def __init__(self, name: str, layout: Layout, work: Work) -> None:
        self.name = name
        self._layout = layout
        self._work = work

    async def ainvoke(self, input: Whole, config: Any = None, **kwargs: Any) -> Command[str]:
        visit = _visit_of(config)
        config.update(visit.limits)  # Lifted for our graph, not for those that its nodes call.
        return await self._work(self._layout, visit, input, config)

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
    if node in scope.suspended:
        raise GraphInterrupt(host.interrupts)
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
    if visit.scope and visit.scope.status == "completed":
        # Only now does a checkpoint hold `value` and `state`, whose writes LangGraph never saves.
        return Command(update={"harnest_run": None})
    if visit.scope:
        raise visit.scope.error or _thread.interruption(visit.scope.run)
    run = _thread.restore(layout, visit, keys, config).run
    if _thread.status_of(keys) == "paused":
        _thread.answer(run, visit, config)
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
        update |= _thread.committed(scope.run, visit)
        if not nodes and (visit.is_durable or scope.status != "completed"):
            goto = [layout.halt]
    return Command(update=update or None, goto=goto)


class _NodeHost(Host):
    def __init__(self, visit: Visit, subgraph: LoweredGraph | None, config: RunnableConfig) -> None:
        self._visit = visit
        self._subgraph = subgraph
        self._config = config
        self._context = copy_context()
        self._streamed: set[str] = set()
        self.interrupts: list[Interrupt] = []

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
        config = self._config
        if not context.node.isidentifier():
            # An item, or in a nested graph. LangGraph would find its checkpoints again by the
            # order of calls, and so could give one item another's result.
            config = without_checkpointer(config)
        try:
            if self._visit.loop:  # Under `invoke`, the checkpointer may have no async methods.
                return _plain(await in_thread(lambda: node.invoke(value, config)))
            return _plain(await node.ainvoke(value, config))
        except GraphInterrupt as interrupt:
            self.interrupts += interrupt.args[0]
            raise Suspended from None


def _plain(output: Any) -> Any:
    """LangChain gives a message's text as a subclass of `str`, which is not data (V2)."""
    if type(output) is list:
        return [_plain(item) for item in output]
    if type(output) in (dict, AddableDict):
        return {key: _plain(item) for key, item in output.items()}
    return str(output) if isinstance(output, TextAccessor) else output
