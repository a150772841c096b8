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
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import Context, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import WeakSet

from harnest._support.cancelling import disregard
from harnest._support.loops import NODES, is_on, shared_loop, start_loop
from harnest._support.threads import post

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, T]]

_SIGNAL_SECONDS = 0.1
"""A signal does not end a wait if it came just before it, or to another thread."""

_callers: set[object] = set()
_generators: WeakSet[Generator[Any, None, None]] = WeakSet()
if hasattr(os, "register_at_fork"):
    for inherited in (_callers, _generators):
        os.register_at_fork(after_in_child=inherited.clear)


def has_loop_to_itself() -> bool:
    """Whether the running code serves the one sync call in this process, whose caller waits."""
    return len(_callers) == 1 and is_on(NODES)


@contextmanager
def _a_loop() -> Generator[asyncio.AbstractEventLoop, None, None]:
    if threading.current_thread().name != NODES:
        caller = object()
        try:
            _callers.add(caller)
            yield shared_loop(NODES)
        finally:
            _callers.discard(caller)
        return
    # An async node has called a sync method, and would wait for the very loop that it blocks.
    loop = start_loop(NODES)
    try:
        yield loop
    finally:
        post(loop, loop.stop)


class _Job(Generic[T]):
    """Work on the loop, for a caller in another thread.

    Ctrl-C can come between any two lines of the caller, so only the loop knows whether it began.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Work[T], context: Context) -> None:
        self._loop, self._work, self._context = loop, work, context
        self._task: asyncio.Task[T] | None = None

    def start(self, on_end: Callable[[object], None]) -> None:
        def start() -> None:
            self._task = self._loop.create_task(self._work(), context=self._context)
            self._task.add_done_callback(on_end)

        self._loop.call_soon_threadsafe(start)

    def result(self) -> T:
        assert self._task
        return self._task.result()

    def stop(self) -> None:
        """Cancel the work, and let it clean up. A second Ctrl-C does not wait."""
        stopped = _Latch()

        def stop() -> None:
            if self._task:
                self._task.cancel()
                self._task.add_done_callback(disregard)
                self._task.add_done_callback(stopped.open)
            else:
                stopped.open()

        if not sys.is_finalizing():  # Else the loop's thread has stopped for good.
            self._loop.call_soon_threadsafe(stop)
            if asyncio._get_running_loop() is not self._loop:  # Else it is the garbage collector.
                stopped.wait()


def _wait(loop: asyncio.AbstractEventLoop, work: Work[T], context: Context) -> T:
    job, ended = _Job(loop, work, context), _Latch()
    try:
        job.start(ended.open)
        ended.wait()
    except BaseException:
        job.stop()
        raise
    return job.result()


class _Latch:
    """A signal for one waiter. Ctrl-C in a `threading.Event` can leave its lock held for good."""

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


def relay(
    produce: Callable[[Callable[[Any], None]], Coroutine[Any, Any, None]],
) -> Generator[Any, None, None]:
    """What `produce` passes to its argument, from any thread, until it ends or this is closed.

    A callable is not yielded but called, once the reader has asked for what follows it.
    """
    _generators.add(generator := _relay(produce))
    return generator


def _relay(
    produce: Callable[[Callable[[Any], None]], Coroutine[Any, Any, None]],
) -> Generator[Any, None, None]:
    items: SimpleQueue[Any] = SimpleQueue()
    with _a_loop() as loop:
        job = _Job(loop, lambda: produce(items.put), copy_context())
        try:
            job.start(lambda _: items.put(job))
            while True:
                try:
                    item = items.get(timeout=_SIGNAL_SECONDS)
                except Empty:
                    continue
                if item is job:
                    break
                if callable(item):
                    item()
                else:
                    yield item
        except BaseException:
            job.stop()
            raise
    job.result()


def iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """`source` as a plain generator, which reads no further ahead. Closing one closes the other."""

    async def produce(put: Callable[[Any], None]) -> None:
        loop = asyncio.get_running_loop()
        async with aclosing(source):
            async for item in source:
                taken = asyncio.Event()
                put([item])
                put(partial(post, loop, taken.set))
                await taken.wait()

    def unwrap(items: Generator[list[T], None, None]) -> Generator[T, None, None]:
        with closing(items):
            for (item,) in items:
                yield item

    return unwrap(relay(produce))


@atexit.register
def _close_generators() -> None:
    """Stop the runs of unfinished streams while the loop's thread can still do so."""
    for generator in list(_generators):
        with suppress(ValueError):  # A daemon thread is in the middle of it.
            generator.close()
