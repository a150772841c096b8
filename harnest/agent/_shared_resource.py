"""Connections that outlive a task.

A connection belongs to the loop that opened it, while one agent may be called from many: the sync
API has one, a framework may make one for each call, and threads have theirs. So model clients and
MCP sessions live on a loop of their own, where they are reused from run to run, and closed once.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from typing import Any, Generic, TypeVar

from harnest._support.loops import CONNECTIONS, shared_loop

T = TypeVar("T")
R = TypeVar("R")

_CLOSING_SECONDS = 5.0

_lock = threading.Lock()


class _Opening(Generic[T]):
    """One opening of a resource. A single task enters and leaves it, as anyio demands."""

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self.process = os.getpid()
        self.loop = shared_loop(CONNECTIONS)
        self.opened: asyncio.Future[T] = self.loop.create_future()
        self.uses: set[object] = set()
        self.is_retired = False
        self.finalizer: weakref.finalize[..., Any]
        self._closing = asyncio.Event()
        # In an empty context, or the first caller's variables would be kept for good.
        self.closed: Future[None] = Context().run(
            asyncio.run_coroutine_threadsafe, self._keep_open(opener), self.loop
        )

    async def _keep_open(self, opener: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        try:
            async with opener() as resource:
                self.opened.set_result(resource)
                await self._closing.wait()
        except Exception as error:
            if not self.opened.done():
                self.opened.set_exception(error)
                self.opened.exception()  # Whoever asked may have been cancelled since.

    @property
    def is_usable(self) -> bool:
        failed = self.opened.done() and self.opened.exception()
        return self.process == os.getpid() and not (failed or self.is_retired or self.closed.done())

    def close(self, *, waiting: bool) -> None:
        self.finalizer.detach()
        if self.process == os.getpid():
            self.loop.call_soon_threadsafe(self._closing.set)
            if waiting and asyncio._get_running_loop() is not self.loop:
                wait([self.closed], _CLOSING_SECONDS)


def _abandon(opening: _Opening[T]) -> None:
    # The collector may have interrupted any thread, holding any lock, so only the exit waits.
    opening.close(waiting=not threading.main_thread().is_alive())


class SharedResource(Generic[T]):
    """A resource that opens at first use, and closes with this object or with the process.

    `opener` must not refer to this object's owner, which could then never be collected.
    """

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._opener = opener
        self._opening: _Opening[T] | None = None

    async def use(self, work: Callable[[T], Awaitable[R]]) -> R:
        """Await `work(resource)` on the resource's loop, with the caller's context variables."""

        async def on_its_loop() -> R:
            return await work(await asyncio.shield(opening.opened))

        with _lock:
            if not (self._opening and self._opening.is_usable):
                self._opening = _Opening(self._opener)
                self._opening.finalizer = weakref.finalize(self, _abandon, self._opening)
            opening = self._opening
            opening.uses.add(on_its_loop)
        try:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(on_its_loop(), opening.loop)
            )
        finally:
            opening.uses.discard(on_its_loop)  # With no lock, as the collector may be running this.
            if opening.is_retired and not opening.uses:
                opening.close(waiting=False)

    def retire(self, resource: T) -> None:
        """From within a use: the next opens another, and this one closes once its uses end."""
        with _lock:
            opening = self._opening
            if (
                opening
                and opening.is_usable
                and opening.opened.done()
                and opening.opened.result() is resource
            ):
                opening.is_retired = True

    def close(self) -> None:
        """Close it now. The next use opens it again."""
        with _lock:
            opening, self._opening = self._opening, None
        if opening:
            opening.close(waiting=True)
