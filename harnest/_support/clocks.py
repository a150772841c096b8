"""Timeouts, which count a task's own time (E1).

An attempt with a timeout has a `Clock`, and so has each task inside it; other tasks have none.
Code that waits for a thread, a worker or a stream's reader does so in a `Wait`. A clock stops while
something inside it waits and nothing inside it works.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import perf_counter
from typing import Any, Self, TypeVar

from harnest._support.cancelling import disregard
from harnest._support.containment import contain

T = TypeVar("T")

_TIDY_SECONDS = 0.05
"""How long a timed-out attempt has to run its `finally` blocks before it is abandoned."""

_LEAST_SECONDS = 1e-6
"""Not every event loop takes a timer that is already due."""

_current: ContextVar["Clock | None"] = ContextVar("harnest_clock", default=None)
current_clock = _current.get


class Clock:
    """Measures the own time of the code in its `with` block. For one event loop's thread.

    Args:
        parent: The clock of the task that this code is a part of.
        tick: Returns the time in seconds.
        elapsed: The own time that has been used already.
    """

    def __init__(
        self,
        parent: "Clock | None" = None,
        tick: Callable[[], float] = perf_counter,
        elapsed: float = 0.0,
    ) -> None:
        self.tick = tick
        self.is_running = True
        self._parent = parent
        self._changed = tick()
        self._began = self._changed - elapsed
        self._stopped_for = 0.0
        self._working = 0
        """How many of its children are running."""
        self._waiting = 0
        """How many of its children are stopped, plus its own waits."""
        self._restarted: asyncio.Future[Any] | None = None
        self._is_closed = self._is_expired = False

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        if self._parent:
            self._parent._count(1, 0)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._is_closed = True
        if kind is GeneratorExit:  # The garbage collector, in some other context.
            return
        _current.reset(self._token)
        if self._parent:
            self._parent._count(*((-1, 0) if self.is_running else (0, -1)))

    @property
    def elapsed(self) -> float:
        """The own time so far, in seconds."""
        return (self.tick() if self.is_running else self._changed) - self._began - self._stopped_for

    @property
    def has_expired(self) -> bool:
        """Whether this code, or a task around it, has timed out. Safe in any thread."""
        return self._is_expired or bool(self._parent and self._parent.has_expired)

    def _count(self, working: int, waiting: int, ago: float = 0.0) -> None:
        self._working += working
        self._waiting += waiting
        if self.is_running == bool(self._working or not self._waiting):
            return
        self.is_running = not self.is_running
        now = max(self.tick() - ago, self._changed)
        if self.is_running:
            self._stopped_for += now - self._changed
            if self._restarted and not self._restarted.done():
                self._restarted.set_result(None)
        self._changed = now
        if self._parent and not self._is_closed:
            step = 1 if self.is_running else -1
            self._parent._count(step, -step, ago)

    async def _wait_for(self, task: "asyncio.Future[Any]", limit: float) -> None:
        """Return once `task` is done, or the clock shows `limit`."""
        while True:
            stopped_for = self._stopped_for
            await asyncio.wait([task], timeout=max(limit - self.elapsed, _LEAST_SECONDS))
            # If it never stopped, the timer decides: a replayed history has no second timer.
            never_stopped = self.is_running and self._stopped_for == stopped_for
            if task.done() or never_stopped or self.elapsed >= limit:
                return
            if not self.is_running:
                self._restarted = asyncio.get_running_loop().create_future()
                await asyncio.wait([task, self._restarted], return_when=asyncio.FIRST_COMPLETED)
                if task.done():
                    return


class Wait:
    """A `with` block whose time is not the own time of `clock`, if there is one."""

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock

    def __enter__(self) -> Self:
        if self._clock:
            self._clock._count(0, 1)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not GeneratorExit:
            self.end()

    def end(self, ago: float = 0.0) -> None:
        """End the wait before its block ends: the work began `ago` seconds ago."""
        if clock := self._clock:
            self._clock = None
            clock._count(0, -1, ago)


async def within(
    seconds: float,
    start: Callable[[], Awaitable[T]],
    clock: Clock | None = None,
    abandon: Callable[[], None] = lambda: None,
) -> T:
    """Await `start()`, or raise `TimeoutError` after `seconds` of its own time.

    Args:
        seconds: The limit.
        start: Begins the work.
        clock: By default a new one, inside the current one.
        abandon: Called just before unfinished work is cancelled.
    """

    async def work() -> T:
        try:
            return await start()
        except (SystemExit, KeyboardInterrupt) as error:
            contain(error)
            raise

    with clock or Clock(current_clock()) as clock:
        # In a task of its own, so that the deadline holds even if it ignores its cancellation.
        task = asyncio.create_task(work())
        task.add_done_callback(disregard)  # It may fail in the very turn in which we are cancelled.
        try:
            await clock._wait_for(task, seconds)
            if task.done():
                return task.result()
        finally:
            if not task.done():
                clock._is_expired = True
                abandon()
                task.cancel()
                await asyncio.wait([task], timeout=_TIDY_SECONDS)
    raise TimeoutError(f"no result within {seconds:g} seconds")
