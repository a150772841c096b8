"""Named locks among the processes of many machines.

A lock is a row of `harnest_locks` that names its holder, and it counts while that holder is alive.
A holder shows that it is by keeping one advisory lock, its own random number, on one connection.
The server frees that when the connection closes, or when our heartbeat has stopped for a lease.

So any number of locks take one place in the server's lock table, names never collide, and each
schema has its own. And as the row outlasts the connection, a holder that comes back after a break
still has what nobody took meanwhile, while a write can check, in its own transaction, that the
lock it relies on has never changed hands.
"""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from psycopg.errors import ReadOnlySqlTransaction

from harnest._storage.stores.postgres_server import Connection, Server, milliseconds
from harnest.errors import StoreError

_BEAT_SECONDS = 0.5
_RETURN_SECONDS = 2.0
"""How long after a break in the server's service others have to come back for their locks."""
_LINGER_SECONDS = 60.0
_UNLOCK_SECONDS, _UNLOCK_SECONDS_ON_A_LOOP = 2.0, 0.05

# Asking takes a shared lock, so it is in the way of no other asker. On a holder's own connection
# it succeeds for that holder's rows: these are locks that it has let go of, and may take again.
_IS_ALIVE = (
    "SELECT NOT pg_try_advisory_xact_lock_shared(holder) FROM harnest_locks WHERE name = %(name)s"
)

_TAKE = """
WITH found AS (
    SELECT NOT pg_try_advisory_xact_lock_shared(holder) AS is_alive, holder
    FROM harnest_locks WHERE name = %(name)s
), obstacle AS (
    SELECT is_alive FROM found WHERE is_alive OR (holder <> %(holder)s AND %(may_return)s)
), taken AS (
    INSERT INTO harnest_locks AS old
    SELECT %(name)s, %(holder)s, %(turn)s WHERE NOT EXISTS (SELECT FROM obstacle)
    ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, turn = excluded.turn
    WHERE pg_try_advisory_xact_lock_shared(old.holder)
    RETURNING 1
)
SELECT CASE WHEN EXISTS (SELECT FROM obstacle WHERE NOT is_alive) THEN NULL
            ELSE EXISTS (SELECT FROM taken) END
"""

_OURS = "name = ANY(%(names)b::text[]) AND holder = %(holder)s AND turn = ANY(%(turns)b::bigint[])"

# This need not wait for the disk: should the row come back in a crash, `_connect` removes it.
_FREE = f"""
WITH freed AS (DELETE FROM harnest_locks WHERE {_OURS})
SELECT set_config('synchronous_commit', 'off', true)
"""

_END_OLD_SESSION = """
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
  AND (classid::bigint << 32 | objid::bigint) = %s
"""

FENCE = f"""
fence AS (
    SELECT count(*) = cardinality(%(turns)b::bigint[]) AS holds
    FROM (SELECT FROM harnest_locks WHERE {_OURS} FOR SHARE) AS ours
)"""
"""Whether the locks in `Locks.fence` are still ours. If so, they stay ours until the commit."""


@dataclass(frozen=True, slots=True)
class _Lock:
    name: str
    turn: int
    """Tells this taking of the lock from the same holder's others."""
    thread: int = field(default_factory=threading.get_ident)
    freed: threading.Event = field(default_factory=threading.Event)


class Locks:
    def __init__(self, server: Server, lease: float) -> None:
        self._server = server
        self._lease = lease
        self._reset()

    def _reset(self) -> None:
        self._holder = secrets.randbits(62) | 1 << 62
        self._turns = count()
        self._held: dict[str, _Lock] = {}
        self._to_free: SimpleQueue[_Lock | None] = SimpleQueue()
        self._is_closing = self._is_behind = False
        self._mutex = threading.Lock()  # For the two below, and for adding to `_held`.
        self._db: Connection | None = None
        self._keeper: threading.Thread | None = None

    def after_fork(self) -> None:
        if self._db:
            self._db.disown()
        self._reset()

    def close(self) -> None:
        """Disconnect once no lock is held. A finalizer may call this, so it takes no mutex."""
        self._is_closing = True
        self._to_free.put(None)

    def lock(self, name: str) -> bool:
        lock = _Lock(name, next(self._turns))
        try:
            while (taken := self._server.persist("write to", partial(self._take, lock))) is None:
                time.sleep(0.05)
        except BaseException:  # The server may have granted it all the same.
            if self._held.get(name) is lock:
                del self._held[name]
            if self._keeper:
                self._to_free.put(lock)
            raise
        return taken

    def unlock(self, name: str) -> None:
        """Never fails. The keeper does the work, so that an event loop need not wait for it."""
        if not (lock := self._held.get(name)):
            return
        self._to_free.put(lock)  # First, or the keeper might find nothing left to stay for.
        self._held.pop(name, None)
        if self._server.is_down:
            return
        if not asyncio._get_running_loop():
            lock.freed.wait(_UNLOCK_SECONDS)
        elif not self._is_behind:
            self._is_behind = not lock.freed.wait(_UNLOCK_SECONDS_ON_A_LOOP)

    def is_locked(self, name: str) -> bool:
        def ask(db: Connection) -> bool | None:
            is_alive = db.one(_IS_ALIVE, {"name": name})
            return None if is_alive is False and self._may_return else bool(is_alive)

        if name in self._held:
            return True
        while (answer := self._server.call("read", ask)) is None:
            time.sleep(0.05)
        return answer

    def fence(self, name: str | None, in_this_thread: str | None = None) -> dict[str, Any]:
        """The parameters of `FENCE`, for those of the two locks that we believe we hold."""
        locks = [lock] if name and (lock := self._held.get(name)) else []
        other = self._held.get(in_this_thread) if in_this_thread else None
        if other and other.thread == threading.get_ident():
            locks.append(other)
        return self._naming(locks)

    @property
    def _may_return(self) -> bool:
        return self._server.seconds_up < _RETURN_SECONDS

    def _naming(self, locks: list[_Lock]) -> dict[str, Any]:
        names, turns = [lock.name for lock in locks], [lock.turn for lock in locks]
        return {"holder": self._holder, "names": names, "turns": turns}

    def _take(self, lock: _Lock) -> bool | None:
        """`None` if its holder is gone, but perhaps only because the server was."""
        with self._connection() as db:
            self._is_closing = False
            if lock.name in self._held:
                return False
            parameters = {"name": lock.name, "holder": self._holder, "turn": lock.turn}
            taken: bool | None = db.one(_TAKE, parameters | {"may_return": self._may_return})
            if taken:
                self._held[lock.name] = lock
            return taken

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._server.turn_at(self._mutex):
            if not self._db or self._db.closed:
                self._db = self._connect()
            if not self._keeper:
                keeper = threading.Thread(target=self._keep, name="harnest-locks", daemon=True)
                keeper.start()
                self._keeper = keeper
            try:
                yield self._db
            except ReadOnlySqlTransaction:  # A new connection may reach the new primary.
                self._db.close()
                raise

    def _connect(self) -> Connection:
        db = self._server.connect()
        try:
            lease = milliseconds(self._lease)
            db.execute("SELECT set_config('idle_session_timeout', %s, false)", [lease])
            if self._db:  # The server may not have noticed yet that it is broken.
                db.execute(_END_OLD_SESSION, [self._holder])
            db.execute("SELECT pg_advisory_lock(%s)", [self._holder])
            if self._db:
                db.execute(
                    f"DELETE FROM harnest_locks WHERE holder = %(holder)s AND NOT ({_OURS})",
                    self._naming(list(self._held.copy().values())),
                )
        except BaseException:
            db.close()
            raise
        return db

    def _keep(self) -> None:
        """The keeper's thread: beat, free locks, and reconnect, until there is nothing to keep."""
        freeing: list[_Lock] = []
        last_used = time.monotonic()
        while True:
            freeing += self._wait_for_work()
            if freeing or self._held:
                last_used = time.monotonic()
            try:
                self._server.persist("write to", partial(self._beat, freeing))
            except StoreError:
                is_needless = True  # To disconnect is another way to free them.
            else:
                self._is_behind = False
                while freeing:
                    freeing.pop().freed.set()
                is_needless = self._is_closing or time.monotonic() > last_used + _LINGER_SECONDS
            with self._mutex:
                if is_needless and not self._held and self._to_free.empty():
                    if self._db:
                        self._db.close()
                    self._keeper = None
                    return

    def _wait_for_work(self) -> list[_Lock]:
        work = []
        with suppress(Empty):
            work.append(self._to_free.get(timeout=min(_BEAT_SECONDS, self._lease / 4)))
            while True:
                work.append(self._to_free.get_nowait())
        return [lock for lock in work if lock]

    def _beat(self, freeing: list[_Lock]) -> None:
        """A write even with nothing to free, so that a server which turns read-only is noticed."""
        with self._connection() as db:
            db.execute(_FREE, self._naming(freeing))
