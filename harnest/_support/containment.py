"""Keeping a node's `SystemExit` from stopping the event loop, and with it every other run (E3).

asyncio lets `SystemExit` and `KeyboardInterrupt` out of the loop as soon as they end any task. So
they become ordinary exceptions where they leave a node, or an asyncio task that a node has made.
"""

import asyncio
from collections.abc import Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from typing import Any

from harnest._support.exits import Carried, describe, is_interrupt

_in_node: ContextVar[bool] = ContextVar("harnest_in_node", default=False)


def is_failure(error: BaseException) -> bool:
    """Whether `error`, caught around a node's code, could be that node's failure."""
    if isinstance(error, GeneratorExit):  # Closing a coroutine raises one afresh in each frame.
        return bool(error.__traceback__ and error.__traceback__.tb_next)
    return not is_interrupt(error)


def contain(error: BaseException) -> None:
    """Raise `Carried` if `error` is a failure that the engine would otherwise let through."""
    if not isinstance(error, Exception | asyncio.CancelledError) and is_failure(error):
        raise Carried(describe(error)) from error


def node_context() -> Context:
    """A copy of the current context, in which to run a node's async code."""
    loop, context = asyncio.get_running_loop(), copy_context()
    if loop.get_task_factory() is None:  # A program's own factory is not ours to replace.
        loop.set_task_factory(_create_task)
    context.run(_in_node.set, True)
    return context


def _create_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> "asyncio.Task[Any]":
    if _in_node.get() and isinstance(coro, Coroutine):
        coro = _Contained(coro)
    return asyncio.Task(coro, loop=loop, **options)


class _Contained(Coroutine[Any, Any, Any]):
    """A proxy, since an `async def` wrapper that is cancelled early never starts its coroutine."""

    __slots__ = ("_coroutine",)

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        try:
            return self._coroutine.send(value)
        except (SystemExit, KeyboardInterrupt) as error:
            contain(error)
            raise

    def throw(self, *thrown: Any) -> Any:
        try:
            return self._coroutine.throw(*thrown)
        except (SystemExit, KeyboardInterrupt) as error:
            contain(error)
            raise

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        """anyio and debuggers read the state and the frame of a task's coroutine."""
        return getattr(self._coroutine, name)
