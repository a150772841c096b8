"""The sync face of async code.

All of it runs on one event loop in a background thread. So the sync methods work where a loop is
already running, as in a notebook, and an async client in `deps` can be used by run after run.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from typing import Any, TypeAlias, TypeVar
from weakref import WeakSet

from harnest._support.cancelling import disregard
from harnest._support.threads import post

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, T]]

_SIGNAL_SECONDS = 0.1
"""A signal does not end a wait if it came just before it, or to another thread."""

_lock = threading.Lock()
_shared: list[asyncio.AbstractEventLoop] = []
_callers: set[object] = set()
_generators: WeakSet[Generator[Any, None, None]] = WeakSet()
if hasattr(os, "register_at_fork"):
    for inherited in (_shared, _callers, _generators):
        os.register_at_fork(after_in_child=inherited.clear)


def has_loop_to_itself() -> bool:
    """Whether the running code serves the one sync call in this process, whose caller waits."""
    return len(_callers) == 1 and asyncio.get_running_loop() in _shared


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while not loop.is_closed():
            # asyncio lets these two out of the loop, having given them to their task as well.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                loop.close()

    threading.Thread(target=serve, name="harnest-loop", daemon=True).start()
    return loop


@contextmanager
def _a_loop() -> Generator[asyncio.AbstractEventLoop, None, None]:
    with _lock:
        if not _shared:
            _shared.append(_start_loop())
    if threading.current_thread().name != "harnest-loop":
        caller = object()
        try:
            _callers.add(caller)
            yield _shared[0]
        finally:
            _callers.discard(caller)
        return
    # An async node has called a sync method, and would wait for the very loop that it blocks.
    loop = _start_loop()
    try:
        yield loop
    finally:
        post(loop, loop.stop)


def _wait(loop: asyncio.AbstractEventLoop, work: Work[T], context: Context) -> T:
    """Ctrl-C can come between any two lines here, so only the loop knows whether `work` began."""
    tasks: list[asyncio.Task[T]] = []
    ended, stopped = _Latch(), _Latch()

    def start() -> None:
        tasks.append(loop.create_task(work(), context=context))
        tasks[0].add_done_callback(ended.open)

    def stop() -> None:
        if tasks:
            tasks[0].cancel()
            tasks[0].add_done_callback(disregard)
            tasks[0].add_done_callback(stopped.open)
        else:
            stopped.open()

    try:
        loop.call_soon_threadsafe(start)
        ended.wait()
    except BaseException:  # Ctrl-C: stop the work, and let it tidy up. A second one does not wait.
        loop.call_soon_threadsafe(stop)
        stopped.wait()
        raise
    return tasks[0].result()


class _Latch:
    """For one waiter. Ctrl-C inside a `threading.Event` can leave its lock held for good."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def open(self, _: object = None) -> None:
        self._lock.release()

    def wait(self) -> None:
        while not self._lock.acquire(timeout=_SIGNAL_SECONDS):
            pass


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end, with the caller's context variables."""
    with _a_loop() as loop:
        return _wait(loop, lambda: work, copy_context())


def iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """`source` as a plain generator. Closing one closes the other."""
    _generators.add(generator := _iterate(source))
    return generator


@atexit.register
def _close_generators() -> None:
    """Stop the runs of unfinished streams while the loop's thread can still do so."""
    for generator in list(_generators):
        with suppress(ValueError):  # A daemon thread is in the middle of it.
            generator.close()


def _iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def take() -> list[T]:
        async for item in source:
            return [item]
        return []

    async def close() -> None:
        await source.aclose()

    context = copy_context()
    with _a_loop() as loop:
        try:
            while items := _wait(loop, take, context):
                yield items[0]
        finally:
            # After a second Ctrl-C it is still running: it has been cancelled, and is tidying up.
            if not getattr(source, "ag_running", False):
                _close(loop, close, context)


def _close(loop: asyncio.AbstractEventLoop, close: Work[None], context: Context) -> None:
    if sys.is_finalizing():  # The loop's thread has stopped for good.
        return
    if asyncio._get_running_loop() is loop:  # The garbage collector, on the loop's own thread.
        loop.create_task(close(), context=context)
    else:
        _wait(loop, close, context)
