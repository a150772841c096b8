"""Stand-ins for the locks that SQLite loses when a node reads the database's files.

SQLite takes classic POSIX locks, and a process loses those on closing any descriptor of the file.
Other processes then believe that they are alone: one that closes deletes the write-ahead log under
us, and one that opens resets the `-shm` file that we have mapped. So we hold SQLite's shared locks
a second time, as OFD locks. Their places are part of its file format.
"""

import os
from contextlib import suppress
from pathlib import Path
from random import Random

from harnest._storage.stores.byte_locks import HAS_OFD_LOCKS, lock_byte, unlock_byte

_IN_USE = 0x4000_0002
"""In the database, the first byte of the SHARED lock. It keeps the log from being deleted."""
_MAPPED = 128
"""In the `-shm` file, the "dead man switch". It keeps that file from being reset."""
_READING = 123
"""In the `-shm` file, read lock 0. It holds off checkpoints, and so the reuse of the log."""

_OTHERS_CHECKED = 8
"""Not all, or closing many stores would take the square of their number."""

_spares: dict[tuple[Path, str], list[int]] = {}
"""Descriptors that are not in use, by database and suffix. Closing one would take the locks from
the application's own connections, so that waits until the database has none. A finalizer may come
here at any time, hence no mutex."""


class WalGuard:
    """The locks of one connection to the database at `path`, which is in WAL mode."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: dict[str, tuple[int, int]] = {}
        """By a file's suffix, its descriptor and the byte that is locked."""

    def acquire(self) -> bool:
        """Call while some connection is open. `False` if it has to be retried."""
        shm = f"{self._path}-shm"
        # One who may only read cannot reset a stale `-shm` file, and must not vouch for it.
        if not HAS_OFD_LOCKS or (os.path.exists(shm) and not os.access(shm, os.W_OK)):
            return True
        for suffix, byte in (("", _IN_USE), ("-shm", _MAPPED)):
            try:
                fd = _borrow(self._path, suffix)
            except FileNotFoundError:
                return False
            self._held[suffix] = fd, byte
            if not lock_byte(fd, byte, shared=True):
                return False
        return True

    def release(self) -> None:
        while self._held:
            suffix, (fd, byte) = self._held.popitem()
            unlock_byte(fd, byte)
            _spares.setdefault((self._path, suffix), []).append(fd)

    def begin_read(self) -> bool:
        """`False` while a checkpoint is under way."""
        return not self._held or lock_byte(self._held["-shm"][0], _READING, shared=True)

    def end_read(self) -> None:
        if self._held:
            unlock_byte(self._held["-shm"][0], _READING)


def close_spares(database: Path) -> None:
    """Close those of `database`, and of a few others, if no connection has them open."""
    others = list({path for path, _ in list(_spares)} - {database})
    for path in (database, *Random().sample(others, min(len(others), _OTHERS_CHECKED))):
        if not os.path.exists(f"{path}-shm"):
            _close(path)


def close_all_spares() -> None:
    for path, _ in list(_spares):
        _close(path)


def _close(path: Path) -> None:
    for suffix in ("", "-shm"):
        spares = _spares.pop((path, suffix), [])
        with suppress(IndexError):
            while True:
                os.close(spares.pop())


def _borrow(path: Path, suffix: str) -> int:
    name = f"{path}{suffix}"
    present = os.stat(name)
    with suppress(LookupError):
        while not os.path.samestat(os.fstat(fd := _spares[path, suffix].pop()), present):
            os.close(fd)
        return fd
    return os.open(name, os.O_RDONLY)
