"""Writing a stored run (D1, D4)."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from threading import Lock
from time import time

from harnest._core import formats
from harnest._core.appended import Appended
from harnest._core.formats import Data
from harnest._core.progress import Finished, Frame, Progress
from harnest._core.result import Status
from harnest._storage.log import seal
from harnest._storage.packing import Packer
from harnest._storage.records import Checkpoint, Interrupted, Logged, write_record
from harnest._storage.stores.disk import OnDisk
from harnest._storage.stores.protocol import FIXED_FIELDS, Record, RunInfo, Store
from harnest._storage.unpacking import Unpacker
from harnest._support.blocking import has_loop_to_itself
from harnest._support.cancelling import end_of, outlast
from harnest._support.threads import start_thread
from harnest.errors import HarnestError, RunBusyError, RunCancelledError, RunIdError, StoreError

_FEWEST_BETWEEN_CHECKPOINTS = 256

_behind: set["Journal"] = set()
"""The journals of memory stores that have put off a write. Memory outlasts no crash, so a write
only has to come before anyone looks."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_behind.clear)


def catch_up() -> None:
    """For a reader in any thread, who may be a node whose run has not yielded to the loop."""
    for journal in _behind.copy():
        journal.write_due()


def new_info(
    run_id: str, graph: str, session_id: str | None, label: str | None, status: Status
) -> RunInfo:
    """The header of a run that has yet to be written."""
    now = time()
    return RunInfo(
        run_id, graph, session_id, label, now, formats.VERSION, status, 0, now, 0, 0, 0, 0
    )


class Journal:
    """Gathers a run's entries, and writes them a batch at a time. Its owner holds the run's lock.

    `info` is the header last written; `status`, `tries` and `claim` go into the next. `stored`
    has read values that need not be written again.
    """

    def __init__(
        self,
        store: Store,
        info: RunInfo,
        progress: Progress,
        shape: list[Data],
        stored: Unpacker | None = None,
    ) -> None:
        self.info = info
        self.progress = progress
        self.shape = shape
        self.status = info.status
        self.tries = info.tries
        self.claim = 0
        self.error: HarnestError | None = None
        """Why nothing more can be written, once that is so."""
        self.on_error: Callable[[], None] | None = None
        self._store = store
        self._is_local = isinstance(store, OnDisk)
        self._packer = None
        if store.durable:
            self._packer = Packer(stored.texts, stored.cache) if stored else Packer()
        self._entries: list[Logged] = []
        self._checkpoint = info.checkpoint
        self._next_checkpoint = self._checkpoint + spacing(progress.top) if info.version else 0
        self._writing: asyncio.Future[None] | None = None
        self._mutex = Lock()
        """Between the run and a reader who makes its write."""
        self._due = (0, 0)
        """How many of the entries count as saved, and the run's step as of those."""
        self._written = 0
        """How many of them a reader has written."""

    def add(self, entries: Iterable[Logged]) -> None:
        for entry in entries:
            if type(entry) is Finished:
                if entry.outcome.error:  # Its traceback would keep the task's frames alive.
                    entry = write_record(entry)
                else:  # A failure is no headway: that task runs again after every crash.
                    self.tries = 0
            self._entries.append(entry)

    def checkpoint(self) -> None:
        self._checkpoint = self.info.records + len(self._entries)
        self._next_checkpoint = self._checkpoint + spacing(self.progress.top)
        self._entries.append(Checkpoint(self.shape, formats.write_progress(self.progress)))

    def interrupt(self) -> None:
        """Note, as the last record, that the run's caller has walked away (T6)."""
        self._entries.append(Interrupted())
        self._next_checkpoint = self.info.records + len(self._entries) + 1

    def write(self, copied: Sequence[Record] = (), values: Mapping[str, str] | None = None) -> None:
        """Write the header and the entries so far, in this thread. Raises if that fails."""
        with self._mutex:
            _behind.discard(self)
            if not self.error:
                self._put_or_note(*self._take(), copied, values)
        if self.error:
            raise self.error

    async def save(self) -> None:
        """As `write`, for tasks: a failure stops the run, where no `ERROR` edge can catch it."""
        if not self.save_at_once(False) and not self.error:
            await self._save_aside()
        if self.error:
            self._stop()
            raise asyncio.CancelledError

    def save_at_once(self, is_idle: bool) -> bool:
        if self._packer and not (
            is_idle and self._is_local and not self._is_writing and has_loop_to_itself()
        ):
            return False  # Else the way to a thread and back would cost as much as the write.
        return self.save_in_thread()

    def save_in_thread(self) -> bool:
        if self._packer or (count := len(self._entries)) >= _FEWEST_BETWEEN_CHECKPOINTS:
            self.flush()
        else:
            self._due = (count, self.progress.top.ledger.step)
            _behind.add(self)
        return not self.error

    def flush(self) -> None:
        """Write any entries, in this thread. If that fails, `error` says why."""
        with self._mutex:
            _behind.discard(self)
            if self._entries and not self.error:
                self._put_or_note(*self._take())

    def write_due(self) -> None:
        """Make a write that was put off, from any thread, while the run may be adding entries."""
        with self._mutex:
            _behind.discard(self)
            count, step = self._due
            if count > self._written and not self.error:
                entries, self._written = self._entries[self._written : count], count
                self._put_or_note(self._next_header(self.info.status, step, entries), entries)

    def _stop(self) -> None:
        if self.on_error:
            self.on_error()

    async def settle(self) -> None:
        """Wait for a write that is under way."""
        if self._writing and self._is_writing:
            await end_of(self._writing)

    async def finish_writing(self) -> None:
        """As `settle`, for a driver that is about to release the run whatever happens."""
        if self._writing:
            await outlast(self._writing)

    @property
    def _is_writing(self) -> bool:
        return self._writing is not None and not self._writing.done()

    async def _save_aside(self) -> None:
        # Tasks that finish during one write share the next.
        if self._is_writing:
            await self.settle()
        if self._entries and not self.error and not self._is_writing:
            self._writing = start_thread(partial(self._put_or_note, *self._take()))
        await self.settle()

    def _take(self) -> tuple[RunInfo, list[Logged]]:
        del self._entries[: self._written]
        self._due, self._written = (0, 0), 0
        is_time = self.info.records + len(self._entries) >= self._next_checkpoint
        if is_time and self.status == "running":
            self.checkpoint()
        entries, self._entries = self._entries, []
        return self._next_header(self.status, self.progress.top.ledger.step, entries), entries

    def _next_header(self, status: Status, step: int, entries: list[Logged]) -> RunInfo:
        old = self.info
        count = old.records + len(entries)
        new = (status, old.version + 1, time(), step, count, self._checkpoint, self.tries)
        self.info = RunInfo._make((*old[:FIXED_FIELDS], *new, self.claim))
        return self.info

    def _put_or_note(
        self,
        info: RunInfo,
        entries: list[Logged],
        copied: Sequence[Record] = (),
        values: Mapping[str, str] | None = None,
    ) -> None:
        # No write may follow a refused one: its version would fit the header that refused this.
        try:
            records: list[Record] = entries
            values = values or {}
            if packer := self._packer:
                records = [
                    seal(packer.fields(write_record(entry, keep_appended=True)), number)
                    for number, entry in enumerate(entries, info.records - len(entries))
                ]
                values = {**values, **packer.take_values()}
            if not self._store.write(info, [*copied, *records] if copied else records, values):
                self.error = self._refusal(info)
        except HarnestError as error:
            self.error = error
        except Exception as error:
            self.error = StoreError(f"Could not write to {self._store!r}: {error!r}.")
            self.error.__cause__ = error

    def _refusal(self, refused: RunInfo) -> HarnestError:
        if refused.version == 1:
            return used_id(refused.run_id)
        return lost(refused.run_id, self._store.info(refused.run_id))


def used_id(run_id: str) -> RunIdError:
    return RunIdError(f"There is a run {run_id!r} already. Resume it, or choose another id.")


def lost(run_id: str, stored: RunInfo | None) -> HarnestError:
    """Why a driver may no longer write, given the header that it finds."""
    if stored and stored.status == "cancelled":
        return RunCancelledError(f"Run {run_id!r} was cancelled.")
    return RunBusyError(f"Run {run_id!r} was taken over or removed; this driver has stopped.")


def spacing(top: Frame) -> int:
    """Entries from one checkpoint to the next: more for a larger one, so that cost stays linear."""
    frames, size = [top], 0
    for frame in frames:
        size += len(frame.ledger.tasks) + len(frame.messages) + len(frame.state)
        size += len(frame.outputs) + sum(map(len, frame.writes.values()))
        size += sum(each.length for each in frame.state.values() if type(each) is Appended) // 64
        frames += frame.children.values()
    return max(_FEWEST_BETWEEN_CHECKPOINTS, size)
