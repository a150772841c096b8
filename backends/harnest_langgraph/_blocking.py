"""A checkpointer for sync calls. They run on the async graph, as nodes may be async."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.base import BaseCheckpointSaver

if TYPE_CHECKING:
    _Base = Any  # Or each override would have to repeat LangGraph's signature.
else:
    _Base = BaseCheckpointSaver

_BLOCKING = ("get_tuple", "put", "put_writes", "get_transcript", "get_delta_channel_history")


class BlockingCheckpointer(_Base):  # type: ignore[misc]
    """Makes async methods of another's sync ones, which may be all that it has.

    One thread makes the calls, so they reach the database in the order in which they were made.
    """

    def __init__(self, inner: Any) -> None:
        super().__init__(serde=inner.serde)
        self.inner: Any = inner.inner if isinstance(inner, BlockingCheckpointer) else inner
        self._thread = ThreadPoolExecutor(1, "harnest-checkpointer")
        for name in (*_BLOCKING, "list", "get_next_version"):
            setattr(self, name, getattr(self.inner, name))
        for name in _BLOCKING:
            setattr(self, f"a{name}", self._in_thread(getattr(self.inner, name)))

    async def alist(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        for saved in await self._in_thread(lambda: [*self.inner.list(*arguments, **options)])():
            yield saved

    def with_allowlist(self, extra_allowlist: Any) -> "BlockingCheckpointer":
        return BlockingCheckpointer(self.inner.with_allowlist(extra_allowlist))

    def _in_thread(self, method: Callable[..., Any]) -> Callable[..., Any]:
        thread = self._thread

        @wraps(method)  # LangGraph reads the signature.
        async def call(*arguments: Any, **options: Any) -> Any:
            work = partial(copy_context().run, method, *arguments, **options)
            return await asyncio.get_running_loop().run_in_executor(thread, work)

        return call
