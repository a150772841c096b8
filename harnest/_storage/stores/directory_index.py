"""Which runs of a directory store are queued or running, so that a poll reads no others.

    .index/drivable/<run's folder>    an empty file for each
    .index/complete-1-<stamp>         marks the index as complete

An entry is on disk before the write that makes its run drivable, and goes after the write that ends
that. So a crash can leave an entry too many, but never one too few.

A process of the first release keeps no index, and may share the store during a deploy. It drafts
each new run in a folder that we leave alone, so that folder's modification time, the *stamp*, tells
when to rebuild. Its answer to a pause leaves no such trace. But it can open only runs of format 1,
so the index is rebuilt now and then for as long as one of those could be resumed.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harnest._core.result import Status
from harnest._storage.stores.layout import LAYOUT_VERSION
from harnest._storage.stores.protocol import DRIVABLE, RunInfo

_REBUILD_SECONDS = 30.0
_SETTLED_NS = 2 * 10**9
"""A disk's clock is coarse, so a folder that changed lately can change again under one stamp."""


class DrivableIndex:
    """The index of the store at `root`. Methods raise `OSError`."""

    def __init__(
        self,
        root: Path,
        old_drafts: Path,
        make_file: Callable[[Path], None],
        flush_names: Callable[[Path], None],
    ) -> None:
        self._root, self._old_drafts = root, old_drafts
        self._folder = root / ".index"
        self._entries = self._folder / "drivable"
        self._make_file, self._flush_names = make_file, flush_names
        self._trusted = (0, 0.0)
        """The stamp at our last rebuild, and until when that will do without a mark on disk."""

    def names(self) -> list[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self._entries)
        return []

    @contextmanager
    def changing(self, name: str, old: Status | None, new: Status) -> Iterator[None]:
        """Put around a write that takes a run from one status to another, under its write lock."""
        if new in DRIVABLE and old not in DRIVABLE:
            self._make_file(self._entries / name)
            self._flush_names(self._entries)
        yield
        if old in DRIVABLE and new not in DRIVABLE:
            with suppress(OSError):  # The write has been made. A poll will try again.
                self.remove(name)

    def remove(self, name: str) -> None:
        (self._entries / name).unlink(missing_ok=True)

    def start_if_new(self) -> None:
        """Call before a run is created. The index of a store with no runs is complete."""
        if not self._folder.exists():
            with os.scandir(self._root) as found:
                if all(entry.name.startswith(".") for entry in found):
                    self._make_file(self._mark(0))

    def is_complete(self) -> bool:
        stamp, (trusted, until) = self._stamp(), self._trusted
        return self._mark(stamp).exists() or (stamp == trusted and time.monotonic() < until)

    def rebuild(self, scan: Callable[[], dict[str, RunInfo]]) -> dict[str, RunInfo]:
        """Add what is missing, and return what `scan` found: every header, by its folder's name."""
        stamp = self._stamp()
        is_settled = abs(time.time_ns() - stamp) > _SETTLED_NS
        if not (runs := scan()):
            return runs
        with suppress(OSError):  # Whoever may only read has to scan each time.
            for name, info in runs.items():
                if info.status in DRIVABLE:
                    self._make_file(self._entries / name)
            if self._entries.exists():
                self._flush_names(self._entries)
            for outdated in self._folder.glob("complete-*"):
                outdated.unlink(missing_ok=True)
            if is_settled and any(map(_is_open_to_first_release, runs.values())):
                self._trusted = stamp, time.monotonic() + _REBUILD_SECONDS
            elif is_settled:
                self._make_file(self._mark(stamp))
        return runs

    def _stamp(self) -> int:
        with suppress(FileNotFoundError):
            return self._old_drafts.stat().st_mtime_ns
        return 0

    def _mark(self, stamp: int) -> Path:
        return self._folder / f"complete-{LAYOUT_VERSION}-{stamp}"


def _is_open_to_first_release(info: RunInfo) -> bool:
    return info.format == 1 and info.status not in ("completed", "cancelled")
