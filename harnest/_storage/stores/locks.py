"""Named locks among the processes of one machine, which the system frees when a process dies.

Where the system allows, each name is one byte of one empty file. So any number of locks take one
file descriptor, nothing is left to clean up, and letting go works on a full disk. The descriptors
are in one table for the whole process, so that a forked child can close its copies, which would
keep the locks alive after its parent's death.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harnest._storage.stores.byte_locks import is_byte_locked, lock_byte, lock_file, unlock_byte


@dataclass
class _Open:
    fd: int
    held: set[str] = field(default_factory=set)


_mutex = threading.RLock()
_open: dict[Path, _Open] = {}


def _after_fork_in_child() -> None:
    while _open:
        os.close(_open.popitem()[1].fd)
    _mutex.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_after_fork_in_child
    )


def _offset(name: str) -> int:
    digest = hashlib.blake2b(name.encode(), digest_size=5).digest()  # File systems limit offsets.
    return int.from_bytes(digest)


class FileLocks:
    """The locks in the file at `path`, which `create` makes when it is missing.

    Methods raise `OSError` if the file cannot be opened.
    """

    def __init__(self, path: Path, create: Callable[[Path], None]) -> None:
        self._path = path.resolve()
        self._create = create

    def lock(self, name: str) -> bool:
        with _mutex:
            if not (file := _open.get(self._path)):
                if not self._path.exists():
                    self._create(self._path)
                file = _open[self._path] = _Open(os.open(self._path, os.O_RDWR))
            try:
                if is_ours := name not in file.held and lock_byte(file.fd, _offset(name)):
                    file.held.add(name)
                return is_ours
            finally:
                self._close_if_idle(file)

    def unlock(self, name: str) -> None:
        with _mutex:
            if (file := _open.get(self._path)) and name in file.held:
                file.held.remove(name)
                unlock_byte(file.fd, _offset(name))
                self._close_if_idle(file)

    def is_locked(self, name: str) -> bool:
        with _mutex:
            if file := _open.get(self._path):
                return name in file.held or is_byte_locked(file.fd, _offset(name))
            try:
                fd = os.open(self._path, os.O_RDONLY)
            except FileNotFoundError:
                return False
            try:
                return is_byte_locked(fd, _offset(name))
            finally:
                os.close(fd)

    def _close_if_idle(self, file: _Open) -> None:
        if not file.held:
            os.close(_open.pop(self._path).fd)


class WholeFileLocks(FileLocks):
    """Where bytes cannot be locked, each name is a file beside `path` while it is held.

    Processes take turns at those files by a lock on `path`, so that looking at one, or removing it,
    never gets in the way of taking it.
    """

    def lock(self, name: str) -> bool:
        self._create(self._path)
        with self._turn():
            self._create(path := self._file_of(name))
            if is_ours := lock_file(fd := os.open(path, os.O_RDONLY)):
                _open[path] = _Open(fd)
            else:
                os.close(fd)
            return is_ours

    def unlock(self, name: str) -> None:
        with _mutex:
            if file := _open.pop(path := self._file_of(name), None):
                with suppress(OSError), self._turn():  # One that is left locks nothing.
                    path.unlink()
                os.close(file.fd)

    def is_locked(self, name: str) -> bool:
        with suppress(FileNotFoundError), self._turn(), open(self._file_of(name), "rb") as file:
            return not lock_file(file.fileno())
        return False

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with _mutex, open(self._path, "rb") as file:
            lock_file(file.fileno(), wait=True)
            yield

    def _file_of(self, name: str) -> Path:
        return self._path.with_name(f"{self._path.name}-{_offset(name):010x}")
