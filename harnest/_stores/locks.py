"""Named locks among the processes of one machine, which the system frees when a process dies.

Each name is one byte of one empty file. So any number of locks take one file descriptor, nothing
is left to clean up, letting go works on a full disk, and a forked child inherits none of them.
The system drops all of a process's locks on a file when it closes *any* descriptor of that file;
hence the one table for the whole process.
"""

import errno
import hashlib
import os
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

_TAKEN = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)

if sys.platform == "win32":
    import msvcrt

    def _take(fd: int) -> None:
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)

    def _free(fd: int) -> None:
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

    def _test(fd: int) -> None:
        _take(fd)
        _free(fd)

else:

    def _take(fd: int) -> None:
        os.lockf(fd, os.F_TLOCK, 1)

    def _free(fd: int) -> None:
        os.lockf(fd, os.F_ULOCK, 1)

    def _test(fd: int) -> None:
        os.lockf(fd, os.F_TEST, 1)


@dataclass
class _Open:
    fd: int
    held: set[str] = field(default_factory=set)


_mutex = threading.Lock()
_open: dict[Path, _Open] = {}


def _after_fork() -> None:
    global _mutex
    _mutex = threading.Lock()
    while _open:
        os.close(_open.popitem()[1].fd)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _at(fd: int, name: str) -> int:
    digest = hashlib.blake2b(name.encode(), digest_size=5).digest()  # File systems limit offsets.
    os.lseek(fd, int.from_bytes(digest), os.SEEK_SET)
    return fd


class FileLocks:
    """Methods raise `OSError` if the file cannot be opened."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def lock(self, name: str) -> bool:
        with _mutex:
            if self._path not in _open:
                _open[self._path] = _Open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666))
            file = _open[self._path]
            if name in file.held:
                return False
            try:
                _take(_at(file.fd, name))
                file.held.add(name)
            except OSError as error:
                if error.errno not in _TAKEN:
                    raise
            finally:
                self._close_if_idle(file)
            return name in file.held

    def unlock(self, name: str) -> None:
        with _mutex:
            if (file := _open.get(self._path)) and name in file.held:
                file.held.remove(name)
                _free(_at(file.fd, name))
                self._close_if_idle(file)

    def is_locked(self, name: str) -> bool:
        with _mutex:
            file = _open.get(self._path)
            if file and name in file.held:
                return True
            try:
                fd = file.fd if file else os.open(self._path, os.O_RDONLY)
            except FileNotFoundError:
                return False
            try:
                _test(_at(fd, name))
            except OSError as error:
                if error.errno in _TAKEN:
                    return True
                raise
            finally:
                if not file:
                    os.close(fd)
            return False

    def _close_if_idle(self, file: _Open) -> None:
        if not file.held:
            os.close(_open.pop(self._path).fd)
