"""What the stores on a local disk share."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harnest._storage.stores import byte_locks
from harnest._storage.stores.locks import FileLocks, WholeFileLocks
from harnest._storage.stores.permissions import Permissions
from harnest._support.wording import brief, text_of
from harnest.errors import StoreError

if sys.platform == "darwin":
    import fcntl

    def flush(fd: int) -> None:
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # A plain fsync stops at the drive's cache.

else:
    flush = getattr(os, "fdatasync", os.fsync)


def flush_folder(folder: Path) -> None:
    """Make the names in `folder` outlast a loss of power."""
    if sys.platform != "win32":
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def full_path(path: str | os.PathLike[str]) -> Path:
    """Where a store is, wherever the process goes afterwards. Raises `StoreError`."""
    if isinstance(path, str) and "://" in path:  # Not shown, as it may hold a password.
        raise StoreError("This store takes a path. Pass a URL as it is: Runner(graph, store=url)")
    try:
        found = Path(path).expanduser().resolve()
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        reason = text_of(error).rstrip(".")[:200]
        raise StoreError(f"{brief(path)} cannot be the path of a store: {reason}.") from None
    if not found.name:
        raise StoreError(f"{brief(path)} cannot be the path of a store: it has no name.")
    return found


class OnDisk(ABC):
    """A store at a path, with its locks in a file."""

    durable = True
    _FAULTS: tuple[type[Exception], ...] = (OSError, UnicodeError, MemoryError, RecursionError)
    """The last three: from a damaged database's messages and sizes, or an endless path."""

    def __init__(self, path: Path, lock_file: Path, sync: bool) -> None:
        self.path = path
        self._sync = sync
        locks = FileLocks if byte_locks.HAS_BYTE_LOCKS else WholeFileLocks
        self._locks = locks(lock_file, self._make_file)

    def __repr__(self) -> str:
        return f"the store at {self.path}"

    @contextmanager
    def _trying_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._FAULTS as error:
            raise self._could_not(verb, error) from error

    def _could_not(self, verb: str, error: Exception) -> StoreError:
        reason = getattr(error, "strerror", None) or text_of(error) or type(error).__name__
        return StoreError(f"Could not {verb} {self!r}: {reason}.")

    @abstractmethod
    def _permissions(self) -> Permissions:
        """The permissions that the store's new files get."""

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            self._permissions().create_folder(folder)
            self._flush_names(folder.parent)

    def _make_file(self, path: Path) -> None:
        """Make an empty file and its folders, unless there is one."""
        self._make_folder(path.parent)
        self._permissions().create_file(path)

    def _flush_names(self, folder: Path) -> None:
        if self._sync:
            flush_folder(folder)

    def lock(self, name: str) -> bool:
        try:
            return self._locks.lock(name)
        except self._FAULTS as error:
            raise self._could_not("write to", error) from error

    def unlock(self, name: str) -> None:
        self._locks.unlock(name)

    def is_locked(self, name: str) -> bool:
        with self._trying_to("read"):
            return self._locks.is_locked(name)
