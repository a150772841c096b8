"""Cancellation that a node cannot swallow (E4)."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def guarded(work: Coroutine[Any, Any, T], stop: Callable[[], None]) -> T:
    """Await `work`. If cancelled, call `stop` first, then cancel `work` and let it tidy up."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        stop()
        await cancel(task)
        raise


async def cancel(task: "asyncio.Task[Any]") -> None:
    """Cancel `task` and wait for it to end, whatever it ends with."""
    if task.cancel():
        await asyncio.wait([task])
    disregard(task)


def disregard(done: "asyncio.Future[Any]") -> None:
    """Keep asyncio from reporting an exception that nobody is left to read."""
    if not done.cancelled():
        done.exception()
