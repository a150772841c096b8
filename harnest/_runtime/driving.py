"""Driving one run as far as it will go, and saving how it ended."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import perf_counter, time
from typing import Any, TypeAlias, TypeVar

from harnest._compiler.registry import Driver
from harnest._core.result import Result
from harnest._runtime.listener import Listener
from harnest._runtime.live import Watch
from harnest._runtime.observer import observed
from harnest._runtime.run import Run
from harnest._storage.journal import Journal
from harnest._storage.log import Log
from harnest._storage.opening import Hold, Take
from harnest._storage.records import Ended, write_error
from harnest._storage.stores.protocol import Store
from harnest._support.cancelling import cancel, end_of, outlast
from harnest._support.threads import start_thread
from harnest.errors import HarnestError, RunCancelledError
from harnest.events import RunFinished, StreamEvent

T = TypeVar("T")

Events: TypeAlias = Listener[StreamEvent] | None


async def _blocking(store: Store, work: Callable[..., T], *arguments: object) -> T:
    return await off_the_loop(partial(work, *arguments)) if store.durable else work(*arguments)


async def off_the_loop(work: Callable[[], T]) -> T:
    """If cancelled, this still waits for `work`: the lock must outlast any write."""
    done = start_thread(work)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        await outlast(done)
        raise


async def drive(
    hold: Hold, take: Take, driver: Driver, deps: Any, listener: Events
) -> Result | None:
    """Take hold of a run and drive it. `None` if `take` finds nothing to do."""
    store = hold.setting.store
    try:
        if not (journal := await _blocking(store, take, hold)):
            return None
        del take  # The run may wait for long, among thousands.
        if journal.status == "running":
            run = Run(hold.setting.plan, hold.run_id, journal.progress, deps, journal, listener)
            run.defers_faults = True
            with observed(run, journal.info.session_id):
                await _until_it_stops(store, run, journal, driver)
                return await _blocking(store, _end, run, journal, hold)
    except RunCancelledError:
        pass
    except asyncio.CancelledError:
        await _leave(hold)
        raise
    finally:
        hold.release()
    return await _blocking(store, _stored_result, store, hold.run_id)


async def _leave(hold: Hold) -> None:
    """Keep what has finished, and note that this was no crash."""
    if (journal := hold.journal) and journal.status == "running":
        await journal.finish_writing()
        journal.tries = 0
        if hold.has_caller:
            journal.interrupt()
        with suppress(HarnestError):
            await _blocking(hold.setting.store, journal.write)


def _stored_result(store: Store, run_id: str) -> Result:
    return Log.of(store, run_id).result()


async def _until_it_stops(store: Store, run: Run, journal: Journal, driver: Driver) -> None:
    task = asyncio.ensure_future(driver(run.scope))
    watch = Watch(store, journal, run.scope, task)
    journal.on_error = watch.stop
    try:
        await end_of(task)
    except asyncio.CancelledError:
        run.scope.stop()
        await cancel(task)
        raise
    finally:
        watch.close()
        journal.on_error = None
    await journal.settle()
    if journal.error:
        await cancel(task)
        raise journal.error
    task.result()
    run.scope.check_ended()


def _end(run: Run, journal: Journal, hold: Hold) -> Result:
    scope = run.scope
    run.drop_faults(run.progress.top, ())
    new_messages = run.take_messages()
    if scope.status != "paused":
        journal.add(Ended(scope.output, write_error(scope.error) if scope.error else None))
    journal.status, journal.tries = scope.status, 0
    journal.write()
    hold.release()  # Whoever sees the pause may answer it, without waiting for our event loop.
    return Result(
        *(run.id, scope.status, run.progress, run.plan.private),
        *(scope.output, scope.error, new_messages),
    )


async def streamed(
    work: Callable[[Events], Awaitable[Result]],
) -> AsyncGenerator[StreamEvent, None]:
    """The events of `work`, then its result. Closing this early stops the work (E4)."""
    listener: Listener[StreamEvent] = Listener()
    began = perf_counter()
    task = asyncio.ensure_future(work(listener))
    try:
        async for event in listener.until(task):
            yield event
    finally:
        await cancel(task)
    result = task.result()
    yield RunFinished(result.run_id, "", result.steps, time(), result, perf_counter() - began)
