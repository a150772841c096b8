"""SQLite connections that are opened when needed, and never cross a fork.

A child inherits SQLite's belief that it holds its parent's file locks, but not the locks, even for
connections that it opens anew; it would go on writing to a log that others have removed. So every
connection is closed before a fork, and opened again when next needed.
"""

import os
import sqlite3
import threading
from weakref import WeakSet


class Connection:
    """Whoever uses `open` holds `mutex`."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        self.open: sqlite3.Connection | None = None
        with _census:
            _all.add(self)

    def close(self) -> None:
        if self.open:
            self.open.close()
            self.open = None

    __del__ = close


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
