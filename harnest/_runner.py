"""Running a graph on any backend, through one interface."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from time import time
from typing import Any

from harnest._compiler import compile_graph, configure
from harnest._core.plan import Plan
from harnest._engine.blocking import block_on, iterate
from harnest._engine.cancelling import cancel
from harnest._engine.listener import Listener
from harnest._engine.run import Run, first_progress, new_run_id
from harnest._engine.threads import post
from harnest._model.graph import Graph
from harnest._registry import load_backend
from harnest._result import Result
from harnest.events import RunFinished, StreamEvent


class _Null:
    def add(self, entry: Any) -> None: ...
    async def save(self) -> None: ...


class Runner:
    def __init__(
        self,
        graph: Graph | Plan,
        backend: str = "native",
        store: Any = None,
        *,
        agents: Any = None,
        deps: Any = None,
        **options: Any,
    ) -> None:
        found = load_backend(backend)
        self._plan = (
            graph
            if isinstance(graph, Plan)
            else compile_graph(graph, backend, found, agents, stacklevel=3)
        )
        self._drive = configure(found.driver, self._plan, backend, options)
        self._deps = deps
        self._live: dict[str, Any] = {}

    async def _run(self, input: Any, state: Any, run_id: Any, deps: Any, listener: Any) -> Result:
        run = Run(
            self._plan,
            run_id or new_run_id(),
            first_progress(self._plan, input, state),
            self._deps if deps is None else deps,
            _Null(),
            listener,
        )
        task = asyncio.ensure_future(self._drive(run.scope))
        cancelled = []

        def stop() -> None:
            cancelled.append(1)
            run.scope.stop()
            task.cancel()

        loop = asyncio.get_running_loop()
        self._live[run.id] = lambda: post(loop, stop)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            run.scope.stop()
            await cancel(task)
            raise
        finally:
            del self._live[run.id]
        scope = run.scope
        if not cancelled:
            task.result()
        return Result(
            run.id,
            "cancelled" if cancelled else scope.status,
            run.progress,
            self._plan.private,
            scope.output,
            scope.error,
            run.take_messages(),
        )

    async def arun(
        self, input: Any = None, *, state: Any = None, run_id: Any = None, deps: Any = None
    ) -> Result:
        return await self._run(input, state, run_id, deps, None)

    def run(self, *a: Any, **k: Any) -> Result:
        return block_on(self.arun(*a, **k))

    async def astream(
        self, input: Any = None, *, state: Any = None, run_id: Any = None, deps: Any = None
    ) -> AsyncGenerator[StreamEvent, None]:
        listener: Listener[StreamEvent] = Listener()
        began = time()
        task = asyncio.create_task(self._run(input, state, run_id, deps, listener))
        try:
            async for event in listener.until(task):
                yield event
        finally:
            await cancel(task)
        result = task.result()
        yield RunFinished(result.run_id, "", result.steps, time(), result, time() - began)

    def stream(self, *a: Any, **k: Any) -> Generator[StreamEvent, None, None]:
        return iterate(self.astream(*a, **k))

    def cancel(self, run_id: str) -> None:
        self._live[run_id]()
