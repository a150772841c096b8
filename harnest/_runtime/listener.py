"""The queue between a run and whoever reads its stream.

A run gets at most a step ahead of its reader. To wait for the reader, it queues a callback after
its events, which the reader calls on reaching it.
"""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import TypeAlias

from harnest._support.cancelling import cancel
from harnest._support.threads import post
from harnest.events import StreamEvent

Item: TypeAlias = StreamEvent | Callable[[], object]


class Listener(ABC):
    @abstractmethod
    def put(self, item: Item) -> None:
        """Safe in any thread."""

    async def caught_up(self) -> None:
        """Wait until the reader has taken every event so far, and asks for more."""
        loop = asyncio.get_running_loop()
        reached = loop.create_future()
        self.put(partial(_settle, loop, threading.get_ident(), reached))
        await reached


class ThreadListener(Listener):
    """For a reader in a thread of its own."""

    def __init__(self, put: Callable[[Item], None]) -> None:
        self._put = put

    def put(self, item: Item) -> None:
        self._put(item)


class LoopListener(Listener):
    """For a reader on the run's event loop."""

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self._waiter: asyncio.Future[None] | None = None
        """Set while the reader waits for more events."""

    def put(self, item: Item) -> None:
        self._items.append(item)
        if (waiter := self._waiter) and not waiter.done():
            _settle(self._loop, self._thread, waiter)

    async def caught_up(self) -> None:
        await asyncio.sleep(0)  # A reader that keeps up takes its turn in this pass of the loop.
        if self._items or not self._waiter:
            await super().caught_up()

    async def read(
        self, start: Callable[["Listener"], Awaitable[StreamEvent]]
    ) -> AsyncGenerator[StreamEvent, None]:
        """The events of `start(self)` as they come, then the one that it returns.

        Closing this early stops the work (E4).
        """
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        task, items = asyncio.ensure_future(start(self)), self._items
        task.add_done_callback(self._wake)
        try:
            while items or not task.done():
                if not items:
                    self._waiter = waiter = self._loop.create_future()
                    if not items:  # Another thread may have put one just now.
                        await waiter
                    self._waiter = None
                elif isinstance(item := items.popleft(), StreamEvent):
                    yield item
                else:
                    item()
        finally:
            await cancel(task)
        yield task.result()

    def _wake(self, _: object = None) -> None:
        if waiter := self._waiter:
            _settle(self._loop, self._thread, waiter)


def _settle(loop: asyncio.AbstractEventLoop, thread: int, future: "asyncio.Future[None]") -> None:
    if threading.get_ident() != thread:
        post(loop, _settle, loop, thread, future)
    elif not future.done():
        future.set_result(None)
