"""Named locks among the processes of one machine, which the system frees when a process dies.

Each name is one byte of one empty file. So any number of locks take one file descriptor, nothing
is left to clean up, and letting go works on a full disk. The descriptors are in one table for the
whole process, so that a forked child can close its copies, which would keep the locks alive after
its parent's death.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
    """For a system that has no byte locks: each is a file beside `path` while it is held."""

    def lock(self, name: str) -> bool:
        path = self._file_of(name)
        with _mutex:
            self._create(self._path)  # The store's other files take their permissions from it.
            while path not in _open:
                with ExitStack() as stack, suppress(FileNotFoundError):
                    self._create(path)
                    stack.callback(os.close, fd := os.open(path, os.O_RDWR))
                    if not lock_file(fd):
                        break
                    if os.fstat(fd).st_nlink:  # Or else its last holder has just removed it.
                        stack.pop_all()
                        _open[path] = _Open(fd)
                        return True
            return False

    def unlock(self, name: str) -> None:
        with _mutex:
            if file := _open.pop(path := self._file_of(name), None):
                with suppress(OSError):  # A file that is left, as after a crash, locks nothing.
                    path.unlink()
                os.close(file.fd)

    def is_locked(self, name: str) -> bool:
        with _mutex, suppress(FileNotFoundError), open(self._file_of(name), "rb") as file:
            return not lock_file(file.fileno(), shared=True)
        return False

    def _file_of(self, name: str) -> Path:
        return self._path.with_name(f"{self._path.name}-{_offset(name):010x}")
