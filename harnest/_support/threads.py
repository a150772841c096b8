"""Threads for blocking code (S6).

The standard executor will not do: it keeps a thread's place, and holds up the interpreter's exit,
until the call returns, while a call that has timed out must block nothing (E1).
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from harnest._support.clocks import Clock, Wait, current_clock

T = TypeVar("T")

MAX_THREADS = 1024
"""How many blocking calls a process runs at once. Abandoned ones do not count."""

_IDLE_SECONDS = 5.0


@dataclass(slots=True)
class _Job:
    work: Callable[[], None]
    running: bool = False
    abandoned: bool = False


class BlockingCalls:
    """Counts the blocking calls that some async code has under way, abandoned ones included."""

    __slots__ = ("_mutex", "_on_idle", "count")

    def __init__(self) -> None:
        self.count = 0
        self._mutex = threading.Lock()
        self._on_idle: Callable[[], None] | None = None

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the calls of the asyncio tasks that are created in this block."""
        token = _counter.set(self)
        try:
            yield
        finally:
            _counter.reset(token)

    def when_idle(self, callback: Callable[[], None]) -> None:
        """Call back once: now if there is no call, or else in the thread of the last to end."""
        with self._mutex:
            if self.count:
                self._on_idle = callback
                return
        callback()

    def __enter__(self) -> None:
        with self._mutex:
            self.count += 1

    def __exit__(self, *raised: object) -> None:
        with self._mutex:
            self.count -= 1
            if self.count or not (callback := self._on_idle):
                return
            self._on_idle = None
        callback()


_counter: ContextVar[BlockingCalls | None] = ContextVar("harnest_blocking_calls", default=None)


class _Pool:
    """Only one idle thread at a time waits with a timeout, and they leave one after another.

    A thread that wants the GIL wakes every 5 ms. If a thousand timed out while another held it, as
    for a garbage collection, they would leave that one no processor time for minutes.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self.reset()

    def reset(self) -> None:
        self._mutex = threading.Lock()
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        """`None` tells a thread to leave, if there is one to spare."""
        self._has_timer = False
        self._spare = 0
        """Threads with no job, less jobs with no thread."""
        self._threads = 0

    def submit(self, job: _Job) -> None:
        with self._mutex:
            self._spare -= 1
            self._queue.put(job)
            self._staff()

    def abandon(self, job: _Job) -> None:
        with self._mutex:
            job.abandoned = True
            if job.running:
                self._threads -= 1
                self._staff()
                if not self._has_timer:  # Its thread may have had that part, and will not be back.
                    self._dismiss_one()

    def is_crowded(self) -> bool:
        return self._spare < 0

    def _staff(self) -> None:
        if self._spare < 0 and self._threads < self._size:
            threading.Thread(target=self._serve, name="harnest-worker", daemon=True).start()
            self._threads += 1
            self._spare += 1

    def _dismiss_one(self) -> None:
        if self._spare > 0:
            self._queue.put(None)

    def _serve(self) -> None:
        job: _Job | None = None
        while True:
            with self._mutex:
                if job:
                    was_running, job.running = job.running, False
                    if was_running and job.abandoned:
                        return
                    job = None  # An idle thread keeps no run's values alive.
                    self._spare += 1
                is_timer, self._has_timer = not self._has_timer, True
            with suppress(Empty):
                job = self._queue.get(timeout=_IDLE_SECONDS if is_timer else None)
            with self._mutex:
                self._has_timer &= not is_timer
                if job:
                    job.running = not job.abandoned
                elif self._spare > 0:
                    self._spare -= 1
                    self._threads -= 1
                    self._dismiss_one()
                    return
            if job and job.running:
                job.work()


_pool = _Pool(MAX_THREADS)
_own_pool = _Pool(16)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
    os.register_at_fork(after_in_child=_own_pool.reset)


def is_crowded() -> bool:
    """Whether a node is waiting for a thread."""
    return _pool.is_crowded()


def post(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """From any thread, call back on `loop`, unless it has closed meanwhile."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


def start_thread(function: Callable[[], T]) -> "asyncio.Future[T]":
    """Begin Harnest's own blocking work, which is never abandoned and never waits for a node's."""
    loop, context = asyncio.get_running_loop(), copy_context()
    done: asyncio.Future[T] = loop.create_future()

    def settle(how: Callable[[Any], None], outcome: Any) -> None:
        if not done.done():
            how(outcome)

    def work() -> None:
        try:
            post(loop, settle, done.set_result, context.run(function))
        except BaseException as error:
            post(loop, settle, done.set_exception, error)

    _own_pool.submit(_Job(work))
    return done


def in_thread(function: Callable[[], T]) -> Coroutine[Any, Any, T]:
    """Call `function` in a thread, with our context variables. If cancelled, abandon it.

    The wait for a free thread counts towards no timeout (E1).
    """
    clock = current_clock()
    return _in_thread_timed(function, clock) if clock else _in_thread(function)


async def _in_thread_timed(function: Callable[[], T], clock: Clock) -> T:
    loop, had_expired = asyncio.get_running_loop(), clock.has_expired

    def work() -> T:
        if clock.has_expired and not had_expired:  # Its cancellation is still on the way.
            raise asyncio.CancelledError
        began = clock.tick()
        post(loop, lambda: wait.end(clock.tick() - began))
        return function()

    with Wait(clock) as wait:
        return await _in_thread(work)


async def _in_thread(function: Callable[[], T]) -> T:
    loop = asyncio.get_running_loop()
    # The error travels as a value: a future refuses StopIteration and rewrites some others.
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = copy_context()

    def settle(value: Any, error: BaseException | None) -> None:
        if not done.done():
            done.set_result((value, error))

    def work() -> None:
        try:
            with context.get(_counter) or nullcontext():
                value = context.run(function)
            post(loop, settle, value, None)
        except BaseException as error:
            post(loop, settle, None, error)

    def submit() -> None:
        try:
            _pool.submit(job)
        except RuntimeError as error:  # The system has no thread to give.
            _pool.abandon(job)
            settle(None, error)

    job = _Job(work)
    loop.call_soon(submit)  # After whatever the loop has due, which the thread may rely on.
    try:
        value, error = await done
    except asyncio.CancelledError:
        _pool.abandon(job)
        raise
    if error is not None:
        raise error
    result: T = value
    return result
