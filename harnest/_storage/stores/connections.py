"""SQLite connections that are opened when needed, keep their locks, and never cross a fork.

A child inherits SQLite's belief that it holds its parent's file locks, but not the locks, even for
connections that it opens anew; it would go on writing to a log that others have removed. So every
connection is closed before a fork, and opened again when next needed.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from weakref import WeakSet

from harnest._storage.stores.wal_guard import WalGuard, close_all_spares, close_spares

_BUSY_SECONDS = 30.0


class Connection:
    """A connection to the database at `path`. Whoever calls a method holds `mutex`."""

    def __init__(self, path: Path, sync: bool) -> None:
        self.mutex = threading.Lock()
        self._path = path
        self._sync = sync
        self._db: sqlite3.Connection | None = None
        self._guard = WalGuard(path)
        with _census:
            _all.add(self)

    @property
    def is_open(self) -> bool:
        return self._db is not None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """The connection, for queries that need not keep anyone from writing."""
        if not self._db:
            _wait_until(self._try_to_open)
        if not self._db:  # The file is not in WAL mode, where no lock outlasts a query.
            with closing(self._connect()) as db:
                yield db
            return
        try:
            _wait_until(self._guard.begin_read)
            yield self._db
        finally:
            self._guard.end_read()

    def writing(self) -> sqlite3.Connection:
        """The connection, with the file put in WAL mode."""
        if not self._db:
            with closing(self._connect()) as db:
                _wait_until(lambda: _try_to_enter_wal_mode(db))
            _wait_until(self._try_to_open)
        if not self._db:
            raise sqlite3.OperationalError("it cannot be put in WAL mode")
        return self._db

    def close(self) -> None:
        self._guard.release()  # First, so that the last to close removes the log.
        if self._db:
            self._db.close()
            self._db = None
            close_spares(self._path)

    __del__ = close

    def _try_to_open(self) -> bool:
        """Open the connection if the file is in WAL mode. `False` if it has to be retried."""
        try:
            # A first connection sets up the log, so that ours is never without its guard.
            with closing(self._connect()) as first:
                if first.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                    return True
                if not self._guard.acquire():
                    return False
            self._db = self._connect()
            return True
        finally:
            if not self._db:
                self._guard.release()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            # A step is little to write, so a new file has small pages. A short log is overwritten
            # in place, which syncs faster than a growing one.
            db.executescript(
                f"PRAGMA synchronous = {'FULL' if self._sync else 'NORMAL'}; "
                "PRAGMA fullfsync = ON; PRAGMA page_size = 2048; PRAGMA wal_autocheckpoint = 400; "
                "PRAGMA journal_size_limit = 1000000; PRAGMA secure_delete = ON"
            )
        except BaseException:
            db.close()
            raise
        return db


def _try_to_enter_wal_mode(db: sqlite3.Connection) -> bool:
    """SQLite does not wait by itself when two processes do this at once."""
    try:
        db.execute("PRAGMA journal_mode = WAL").fetchall()
    except sqlite3.OperationalError as error:
        if "BUSY" not in error.sqlite_errorname:
            raise
        return False
    return True


def _wait_until(succeeds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while not succeeds():
        if time.monotonic() > deadline:
            raise TimeoutError("database is locked")
        time.sleep(0.001)


_census = threading.Lock()
_all: WeakSet[Connection] = WeakSet()
_held: list[Connection] = []


def _before_fork() -> None:
    _census.acquire()
    for connection in list(_all):
        connection.mutex.acquire()
        _held.append(connection)
        connection.close()


def _after_fork() -> None:
    while _held:
        _held.pop().mutex.release()
    _census.release()


def _after_fork_in_child() -> None:
    close_all_spares()  # A lock taken through one would be the parent's too.
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
