"""The queue between a run and whoever streams it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Listener(Generic[T]):
    def __init__(self) -> None:
        self._events: deque[T] = deque()
        self._news = asyncio.Event()
        self._idle = asyncio.Event()

    def emit(self, event: T) -> None:
        self._events.append(event)
        self._news.set()
        self._idle.clear()

    async def caught_up(self) -> None:
        """Wait for the reader, so that a run is never more than a step ahead of its stream."""
        await self._idle.wait()

    async def until(self, task: "asyncio.Future[Any]") -> AsyncGenerator[T, None]:
        """The events, as they come, until `task` is done and none is left."""
        task.add_done_callback(lambda _: self._news.set())
        while True:
            while self._events:
                yield self._events.popleft()
            if task.done():
                return
            self._news.clear()
            self._idle.set()
            await self._news.wait()
