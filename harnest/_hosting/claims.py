"""Keeping two calls off one thread or session, within this process (H9)."""

import asyncio
from collections.abc import Hashable
from concurrent.futures import Future
from contextlib import suppress

from harnest.errors import RunBusyError

_CLOSING_SECONDS = 0.25
"""How long to wait for a call to close. Python closes a dropped async generator only later."""

_holders: dict[Hashable, "Future[bool]"] = {}
"""By key, the end of the call that has it, and whether that call was abandoned."""


class Claim:
    def __init__(self, key: Hashable) -> None:
        self._key = key
        self._end: Future[bool] = Future()
        self._end.set_running_or_notify_cancel()  # So no waiter can cancel it.

    def __enter__(self) -> None:
        if _holders.setdefault(self._key, self._end) is not self._end:
            raise _busy()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        del _holders[self._key]
        self._end.set_result(kind in (GeneratorExit, asyncio.CancelledError))

    async def __aenter__(self) -> None:
        if end := _holders.get(self._key):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(end), _CLOSING_SECONDS)
            if not (end.done() and end.result()):
                raise _busy()
        self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.__exit__(kind)


def _busy() -> RunBusyError:
    return RunBusyError("Another call is under way on this thread or session.")
