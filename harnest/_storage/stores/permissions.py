"""Who may use the files that a store creates.

A new store is its owner's alone. Whatever is added later takes after one of the store's files,
whatever the umask and whoever adds it, so a store that has been shared stays shared.
"""

import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Permissions:
    """The mode, owner and group for new files. The default is for the process's user alone."""

    mode: int = 0o600
    user: int = -1
    group: int = -1

    @classmethod
    def like(cls, file: Path) -> Self | None:
        """The permissions of `file`, if it exists."""
        try:
            found = file.stat()
        except FileNotFoundError:
            return None
        return cls(0o600 | found.st_mode & 0o066, found.st_uid, found.st_gid)

    @classmethod
    def within(cls, folder: Path) -> Self:
        """Permissions for a new store in `folder`, open to a group that the folder singles out.

        Mode 755 does not: that is what a plain `mkdir` leaves.
        """
        try:
            found = folder.stat()
        except FileNotFoundError:
            return cls()
        group, others = found.st_mode >> 3 & 0o6, found.st_mode & 0o6
        is_shared = group != others or found.st_mode & stat.S_ISGID
        return cls(0o600 | group << 3, found.st_uid, found.st_gid) if is_shared else cls()

    def create_file(self, path: Path) -> None:
        """Make an empty file, unless there is one."""
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            self._apply(path, self.mode)

    def create_folder(self, path: Path) -> None:
        """Make a folder, unless there is one."""
        try:
            path.mkdir(0o700)
        except FileExistsError:
            if not path.is_dir():
                raise
        else:
            self._apply(path, self.mode | (self.mode & 0o444) >> 2)

    def _apply(self, path: Path, mode: int) -> None:
        if sys.platform == "win32":
            return
        with suppress(PermissionError):  # We are not in the group, or the disk has no owners.
            if os.geteuid() == 0 and self.user > 0:  # Or root would lock the owner out.
                os.chown(path, self.user, self.group, follow_symlinks=False)
            elif mode & 0o070:
                os.chown(path, -1, self.group, follow_symlinks=False)
            if mode & 0o077:
                os.chmod(path, mode | path.stat().st_mode & stat.S_ISGID)
