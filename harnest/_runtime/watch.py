"""How a driver learns, while its tasks run, that the run was cancelled or taken from it (E4, D4).

Its next write would be refused anyway; this is so that a long task does not hold out until then.
"""

import asyncio
from contextlib import suppress

from harnest._runtime.tasks import TaskRunner
from harnest._storage.journal import Journal, lost
from harnest._storage.live import watchers
from harnest._storage.stores.protocol import Store
from harnest._support.threads import post, start_thread
from harnest.errors import StoreError

_LOOK_SECONDS = 0.2
_MOST_LOOKS_A_SECOND = 1000


class Watch:
    __slots__ = ("_driver", "_journal", "_loop", "_store", "_tasks", "_timer", "run_id")

    def __init__(
        self, store: Store, journal: Journal, tasks: TaskRunner, driver: "asyncio.Future[None]"
    ) -> None:
        self.run_id = journal.info.run_id
        self._store = store
        self._journal = journal
        self._tasks, self._driver = tasks, driver
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        watchers.add(self)
        self._plan_a_look()

    def close(self) -> None:
        watchers.discard(self)
        if self._timer:
            self._timer.cancel()

    def stop(self) -> None:
        if not self._tasks.is_stopped:
            self._tasks.stop()
            self._driver.cancel()

    def wake(self) -> None:
        """Look at once. Blocks, in any thread."""
        with suppress(StoreError):  # If the store stays unreadable, the next write will say so.
            stored = self._store.info(self.run_id)
            # The journal's header is read second: it is never behind a write of its own.
            ours = self._journal.info
            if not stored or stored.status == "cancelled" or stored.version > ours.version:
                self._journal.error = self._journal.error or lost(self.run_id, stored)
                post(self._loop, self.stop)

    def _plan_a_look(self) -> None:
        if self._store.durable and self in watchers:
            delay = max(_LOOK_SECONDS, len(watchers) / _MOST_LOOKS_A_SECOND)
            self._timer = self._loop.call_later(delay, self._look)

    def _look(self) -> None:
        start_thread(self.wake).add_done_callback(lambda _: self._plan_a_look())
