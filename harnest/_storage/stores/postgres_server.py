"""Reaching a PostgreSQL server: connections that never hang, their pool, and trying again."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ReadOnlySqlTransaction
from psycopg.rows import TupleRow
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from harnest._storage.stores.postgres_address import Address
from harnest.errors import StoreError

T = TypeVar("T")

_OLDEST_VERSION = 14  # The first with idle_session_timeout.
_RETRY_SECONDS = 0.1
_READ_ONLY_SECONDS = 5.0
"""How long a pool is kept once it is seen to be read-only. The name may lead elsewhere by then."""
_PASSING_STATES = ("08", "57P", "25P03", "40")  # Cut off, shut down, idle for too long, deadlock.

_SETTINGS = """
SELECT set_config('synchronous_commit',
                  replace(current_setting('synchronous_commit'), 'off', 'on'), false),
       set_config('default_transaction_isolation', 'read committed', false),
       set_config('lock_timeout', %s, false),
       set_config('idle_in_transaction_session_timeout', %s, false)
"""

_inherited: list[object] = []
"""What a forked child has from its parent, kept so that no destructor ever acts on it."""


def milliseconds(seconds: float) -> str:
    return str(math.ceil(seconds * 1000))


class Connection(psycopg.Connection[TupleRow]):
    """Gives up on a silent server. TCP would wait many minutes, and for a frozen one for ever."""

    patience = math.inf

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._unless_silent(gen), *arguments, **options)

    def _unless_silent(self, exchange: PQGen[T]) -> PQGen[T]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):  # psycopg also wakes us, with nothing, every 0.1 s.
                    heard = time.monotonic()
                elif time.monotonic() > heard + self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer for {self.patience:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as stop:
            result: T = stop.value
            return result

    @property
    def is_read_only(self) -> bool:
        """The server reports both settings unasked, and again whenever they change."""
        settings = ("in_hot_standby", "default_transaction_read_only")
        return "on" in map(self.info.parameter_status, settings)

    def one(self, query: str, parameters: Any = None) -> Any:
        """The first column of the first row, or `None`."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def disown(self) -> None:
        """In a forked child: drop its copy of the socket, which would outlive the parent."""
        _inherited.append(self)
        if not self.closed:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, self.fileno(), inheritable=False)
            os.close(null)


class Server:
    """`on_contact` is given the first connection, and the first after each break."""

    def __init__(
        self, address: Address, size: int, timeout: float, on_contact: Callable[[Connection], None]
    ) -> None:
        self._address = address
        self._size = size
        self._timeout = timeout
        self._on_contact = on_contact
        self._opening = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None
        self._pool_expires = math.inf
        self._was_reached = self._was_writable = False
        self._down_since: float | None = None
        self._back_since = -math.inf
        self._last_reason = "no answer"

    def __repr__(self) -> str:
        return f"the store at {self._address.shown}"

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    @property
    def seconds_up(self) -> float:
        """How long ago the last break that we noticed ended."""
        return 0.0 if self.is_down else time.monotonic() - self._back_since

    def close(self) -> None:
        if pool := self._pool:
            self._discard(pool)

    def after_fork(self) -> None:
        _inherited.append(self._pool)
        self._opening, self._pool = threading.Lock(), None

    def call(self, verb: str, work: Callable[[Connection], T]) -> T:
        """Do `work` on a connection of the pool. It must be harmless to do twice."""
        return self.persist(verb, lambda: self._on_pool(work))

    def persist(self, verb: str, attempt: Callable[[], T]) -> T:
        """Try until `attempt` succeeds, fails for good, or the server has been away too long.

        A server that has never been reached is not waited for: the URL is probably wrong. The
        time is counted for all calls together, so that those queued for a thread do not add up.

        A server that took writes and is now read-only counts as away: a failover is under way.
        One that never took any is given a second try, since the first was on an old connection.
        """
        began, deadline, is_first_try = time.monotonic(), math.inf, True
        while True:
            try:
                result = attempt()
            except psycopg.Error as error:
                reason, may_pass = _reason(error), _may_pass(error)
                is_read_only = isinstance(error, ReadOnlySqlTransaction)
            else:
                if self.is_down:
                    self._back_since, self._down_since = time.monotonic(), None
                return result
            if is_read_only and is_first_try:
                is_first_try = False
                continue
            if not (self._was_writable if is_read_only else may_pass and self._was_reached):
                break
            now = time.monotonic()
            self._last_reason = reason
            self._down_since = since = self._down_since or now
            deadline = min(deadline, since + self._timeout)
            if now > max(deadline, began + _RETRY_SECONDS):  # A stale connection is no verdict.
                break
            time.sleep(_RETRY_SECONDS)
        # With no cause or context: psycopg's error holds the connection, and that the password.
        raise StoreError(f"Could not {verb} {self!r}: {reason}.")

    @contextmanager
    def turn_at(self, mutex: threading.Lock) -> Iterator[None]:
        """Hold `mutex`, without queueing for long behind a thread that waits for the server."""
        if not mutex.acquire(timeout=1.0 if self.is_down else self._timeout):
            raise psycopg.OperationalError(self._last_reason)
        try:
            yield
        finally:
            mutex.release()

    def connect(self) -> Connection:
        """A connection outside the pool."""
        db = Connection.connect(**self._parameters())
        try:
            db.patience = self._timeout
            self._check(db)
            self._configure(db)
            self._on_contact(db)
        except BaseException:
            db.close()
            raise
        self._was_reached = True
        self._was_writable |= not db.is_read_only
        return db

    def _parameters(self) -> dict[str, Any]:
        usual = {
            "connect_timeout": math.ceil(self._timeout / 2),
            "fallback_application_name": "harnest",
        }
        return usual | self._address.parameters | {"client_encoding": "UTF8", "autocommit": True}

    def _configure(self, db: Connection) -> None:
        db.patience = self._timeout
        # A process that stalls in a transaction is thrown out before those behind it give up.
        db.execute(_SETTINGS, [milliseconds(self._timeout * part) for part in (0.75, 0.5)])

    def _check(self, db: Connection) -> None:
        version, encoding = db.info.server_version, db.info.parameter_status("server_encoding")
        if version < _OLDEST_VERSION * 10_000:
            fault = f"it needs PostgreSQL {_OLDEST_VERSION} or later, not {version // 10_000}"
        elif encoding not in ("UTF8", "SQL_ASCII"):
            fault = f"{encoding} cannot hold all text. Create a database with ENCODING 'UTF8'"
        elif self._shares_its_session(db):
            fault = (
                "a pooler shares its sessions among clients, and locks need one each. "
                "Connect directly, or set the pooler's pool_mode to session"
            )
        else:
            return
        raise StoreError(f"Could not use {self!r}: {fault}.")

    def _shares_its_session(self, db: Connection) -> bool:
        query = "SELECT pg_backend_pid()"
        if (pid := db.one(query)) == db.info.backend_pid:  # A pooler makes up the second.
            return False
        with closing(Connection.connect(**self._parameters())) as other:
            other.patience = self._timeout
            return bool(other.one(query) == pid or db.one(query) != pid)

    def _on_pool(self, work: Callable[[Connection], T]) -> T:
        pool, db = self._borrow()
        try:
            return work(db)
        except ReadOnlySqlTransaction:
            self._discard(pool)
            raise
        finally:
            if db.closed:
                self._discard(pool)
            elif db.is_read_only and pool is self._pool:
                self._pool_expires = min(self._pool_expires, time.monotonic() + _READ_ONLY_SECONDS)
            pool.putconn(db)

    def _borrow(self) -> tuple[ConnectionPool[Connection], Connection]:
        if (pool := self._pool) and time.monotonic() > self._pool_expires:
            self._discard(pool)
        while True:
            pool = self._pool or self._open_pool()
            try:
                return pool, pool.getconn()
            except PoolClosed:  # Another thread has just discarded it.
                continue
            except PoolTimeout:
                if pool.pop_stats().get("connections_errors"):
                    self._discard(pool)
                raise

    def _open_pool(self) -> ConnectionPool[Connection]:
        with self.turn_at(self._opening):
            if not (pool := self._pool):
                self.connect().close()  # The pool connects in threads, and keeps the reason quiet.
                self._pool_expires = math.inf
                pool = self._pool = ConnectionPool(
                    connection_class=Connection,
                    kwargs=self._parameters(),
                    configure=self._configure,
                    min_size=1,
                    max_size=self._size,
                    max_idle=60,
                    timeout=self._timeout / 2,
                    num_workers=1,
                    name="harnest",
                    open=True,
                )
            return pool

    def _discard(self, pool: ConnectionPool[Connection]) -> None:
        """When one connection breaks, so have the rest; and the pool would back off for minutes."""
        if self._pool is pool:
            self._pool = None
        with suppress(RuntimeError):  # A finalizer may run in a thread that this joins.
            pool.close(timeout=1)


def _may_pass(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_PASSING_STATES)
    return isinstance(error, psycopg.OperationalError)


def _reason(error: psycopg.Error) -> str:
    text = error.diag.message_primary or str(error)
    return " ".join(text.removeprefix("connection failed: ").split()).rstrip(".?")
