"""The compiled graph that `build` returns.

It differs from its base only at the door: each call gets a `Visit`, and LangGraph's defaults for
steps and threads, which would otherwise change a result (S1, S5), are lifted.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.graph import Graph as Drawing
from langgraph.config import get_config
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph

from harnest.backend import Scope, block_on, iterate
from harnest_langgraph._channels import with_input
from harnest_langgraph._internals import is_default, limits_in, without_checkpointer
from harnest_langgraph._visit import VISIT, Visit

if TYPE_CHECKING:
    _Base = Any  # Or each override would have to repeat LangGraph's overloads.
else:
    _Base = CompiledStateGraph

HELPER = "harnest_helper"
"""In a helper node's metadata: "entry" is drawn as `START`, and "hidden" not at all."""

_NO_LIMIT = 10**9
_DONE = object()


class LoweredGraph(_Base):  # type: ignore[misc]
    @classmethod
    def of(cls, compiled: Any) -> "LoweredGraph":
        compiled.__class__ = cls
        lowered: LoweredGraph = compiled
        return lowered

    async def drive(self, scope: Scope, outer: Visit | None = None) -> None:
        """Run a scope that a `Runner` or a parent graph owns."""
        visit = Visit(scope=scope, is_hosted=False)
        if outer:
            visit.say, visit.loop, visit.limits = outer.say, outer.loop, outer.limits
        # The scope's owner keeps its progress, so it needs no checkpoints of its own.
        config = without_checkpointer({"configurable": {}})
        async for _ in self.astream({}, config, stream_mode="updates", visit=visit):
            pass

    async def astream(
        self, input: Any, config: Any = None, *, visit: Visit | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        if not visit:
            visit, input = Visit.of(input), with_input(input)
        chunks = super().astream(input, self._config(config, visit, is_sync=False), **options)
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        finally:
            visit.leave()
        if visit.refusal:
            raise visit.refusal

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        visit, input, invoke = Visit.of(input), with_input(input), super().invoke

        async def call() -> Any:
            async with _sync_call(visit) as aside:
                return await aside(lambda: invoke(input, config, visit=visit, **options))

        return block_on(call())

    def stream(
        self, input: Any, config: Any = None, *, visit: Visit | None = None, **options: Any
    ) -> Iterator[Any]:
        if visit:  # From `invoke`, and in its thread.
            yield from super().stream(input, self._config(config, visit, is_sync=True), **options)
            return
        visit = Visit.of(input)
        chunks = super().stream(
            with_input(input), self._config(config, visit, is_sync=True), **options
        )

        async def relay() -> AsyncGenerator[Any, None]:
            async with _sync_call(visit, chunks.close) as aside:
                while (chunk := await aside(lambda: next(chunks, _DONE))) is not _DONE:
                    yield chunk

        yield from iterate(relay())

    def _config(self, config: RunnableConfig | None, visit: Visit, is_sync: bool) -> RunnableConfig:
        given: dict[str, Any] = {**(config or {})}
        asked = limits_in({**_inherited(), **(self.config or {}), **given})
        if visit.is_hosted:
            visit.limits = asked
        elif not visit.limits:
            visit.limits = limits_in({})
        if not visit.is_hosted or is_default(visit.limits["recursion_limit"]):
            given["recursion_limit"] = _NO_LIMIT
        # The scope applies the caller's limit, in task order; LangGraph must hold no node back.
        if asked["max_concurrency"] or is_sync:  # Its pool of threads has a limit by default.
            given["max_concurrency"] = _NO_LIMIT
        given["configurable"] = {**given.get("configurable", {}), VISIT: visit}
        return cast(RunnableConfig, given)

    def get_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_helpers(super().get_graph(config, **options))

    async def aget_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_helpers(await super().aget_graph(config, **options))

    def _without_helpers(self, drawing: Drawing) -> Drawing:
        roles = {name: (node.metadata or {}).get(HELPER) for name, node in self.nodes.items()}
        nodes = {name: node for name, node in drawing.nodes.items() if not roles.get(name)}
        edges = [
            edge._replace(
                source=START if roles.get(edge.source) else edge.source,
                conditional=edge.data is not None,
            )
            for edge in drawing.edges
            if not roles.get(edge.target) and roles.get(edge.source) != "hidden"
        ]
        return Drawing(nodes, edges)


def _inherited() -> RunnableConfig:
    try:
        return get_config()
    except RuntimeError:
        return {}


@asynccontextmanager
async def _sync_call(
    visit: Visit, close: Callable[[], object] = lambda: None
) -> AsyncGenerator[Callable[[Callable[[], Any]], "asyncio.Future[Any]"], None]:
    """Gives a way to run LangGraph's sync loop in a thread aside.

    On Ctrl-C, or when a stream is closed, that loop waits for its nodes. From outside it we can
    stop them first (E4).
    """
    loop = visit.loop = asyncio.get_running_loop()
    context, thread = copy_context(), ThreadPoolExecutor(1, "harnest-langgraph")

    def aside(work: Callable[[], Any]) -> "asyncio.Future[Any]":
        return loop.run_in_executor(thread, context.run, work)

    try:
        yield aside
    finally:
        visit.stop()
        closed = aside(close)
        thread.shutdown(wait=False)
        try:
            await closed
        finally:
            visit.leave()
    if visit.refusal:
        raise visit.refusal
