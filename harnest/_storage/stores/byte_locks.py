"""Locks on single bytes of a file, in each system's own calls.

A classic POSIX lock belongs to the process, which loses it on closing *any* descriptor of the file.
A node that searches the working directory does just that. So on Linux and macOS these are
open-file-description (OFD) locks, which belong to the descriptor that took them. The two kinds
exclude each other, so a process that takes classic locks can share the file. On the BSDs only
`flock` belongs to a descriptor, and it covers a whole file.
"""

import errno
import os
import struct
import sys
from collections.abc import Callable

HAS_OFD_LOCKS = sys.platform in ("linux", "darwin")
HAS_BYTE_LOCKS = HAS_OFD_LOCKS or sys.platform == "win32"

_TAKEN = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)


def _succeeds(call: Callable[..., object], *arguments: object) -> bool:
    try:
        call(*arguments)
    except OSError as error:
        if error.errno not in _TAKEN:
            raise
        return False
    return True


if sys.platform == "win32":
    import msvcrt

    def _locking(fd: int, mode: int, offset: int) -> None:
        os.lseek(fd, offset, os.SEEK_SET)
        msvcrt.locking(fd, mode, 1)

    def lock_byte(fd: int, offset: int, shared: bool = False) -> bool:
        return _succeeds(_locking, fd, msvcrt.LK_NBLCK, offset)

    def unlock_byte(fd: int, offset: int) -> None:
        _locking(fd, msvcrt.LK_UNLCK, offset)

    def is_byte_locked(fd: int, offset: int) -> bool:
        if is_free := lock_byte(fd, offset):
            unlock_byte(fd, offset)
        return not is_free

else:
    import fcntl

    # `struct flock` has its fields in another order on macOS.
    if sys.platform == "linux":
        _SET, _GET = fcntl.F_OFD_SETLK, fcntl.F_OFD_GETLK
        _FLOCK, _TYPE_FIELD = struct.Struct("hhqqi0q"), 0

        def _request(kind: int, offset: int) -> bytes:
            return _FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0)

    else:
        # F_OFD_SETLK and F_OFD_GETLK, which a Python built for an older macOS does not name.
        _SET, _GET = 90, 92
        _FLOCK, _TYPE_FIELD = struct.Struct("qqihhi0q"), 3

        def _request(kind: int, offset: int) -> bytes:
            return _FLOCK.pack(offset, 1, 0, kind, os.SEEK_SET, 0)

    def lock_byte(fd: int, offset: int, shared: bool = False) -> bool:
        """Take the lock, or return `False` if another's is in the way."""
        kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
        return _succeeds(fcntl.fcntl, fd, _SET, _request(kind, offset))

    def unlock_byte(fd: int, offset: int) -> None:
        fcntl.fcntl(fd, _SET, _request(fcntl.F_UNLCK, offset))

    def is_byte_locked(fd: int, offset: int) -> bool:
        """Whether anyone but `fd` has the byte."""
        found = fcntl.fcntl(fd, _GET, _request(fcntl.F_WRLCK, offset))
        return bool(_FLOCK.unpack(found)[_TYPE_FIELD] != fcntl.F_UNLCK)


def lock_file(fd: int, wait: bool = False) -> bool:
    """As `lock_byte`, for the whole file and until `fd` is closed. Not on Windows."""
    assert sys.platform != "win32"
    return _succeeds(fcntl.flock, fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
