"""The store that a `Runner` has when it is given none."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from harnest._result import UNFINISHED, Status
from harnest._stores.protocol import Record, RunInfo, cancelled
from harnest._stores.weights import weight_of
from harnest._wording import brief

_log = logging.getLogger("harnest.store")

_RECORDS_OF_A_RUN = 2_048
"""How far back a run's history reaches, at least. A task is a record, and so is a commit."""

_RECORDS_OF_FINISHED_RUNS = 100_000


@dataclass(slots=True)
class _Kept:
    info: RunInfo
    records: list[Record] = field(default_factory=list)
    checkpoints: list[int] = field(default_factory=lambda: [0])
    """The numbers of those still kept. The first is the number of `records[0]`."""

    def forget_before(self, number: int) -> None:
        """Drop the oldest records, up to the last checkpoint that is not after `number`."""
        first = self.checkpoints[0]
        while len(self.checkpoints) > 1 and self.checkpoints[1] <= number:
            del self.checkpoints[0]
        del self.records[: self.checkpoints[0] - first]


class _Shelf:
    """Runs that nobody drives, the longest untouched first, with the records and bytes of each."""

    def __init__(self, max_runs: int, max_records: float, max_bytes: int) -> None:
        self.runs: OrderedDict[str, tuple[int, int]] = OrderedDict()
        self._max_runs, self._max_records, self._max_bytes = max_runs, max_records, max_bytes
        self._records = self._bytes = 0

    def add(self, run_id: str, records: Sequence[Record]) -> None:
        self.runs[run_id] = count, weight = len(records), weight_of(records)
        self._records += count
        self._bytes += weight

    def discard(self, run_id: str) -> None:
        if sizes := self.runs.pop(run_id, None):
            self._records -= sizes[0]
            self._bytes -= sizes[1]

    def surplus(self) -> str | None:
        """The run to forget, if there are too many. No run is too large to be the only one."""
        is_large = self._records > self._max_records or self._bytes > self._max_bytes
        count = len(self.runs)
        return next(iter(self.runs)) if count > self._max_runs or (is_large and count > 1) else None


class MemoryStore:
    """Keeps runs in this process, and forgets the oldest so that it never grows without bound.

    Args:
        max_finished: How many completed, failed and cancelled runs to keep.
        max_waiting: How many runs to keep that are unfinished or hold a session's state.
            Forgetting one is logged as a warning. A run that is being driven is never forgotten.
        max_finished_bytes: About how much the values of the first kind may take in all.
        max_waiting_bytes: Likewise for the second kind.
    """

    durable = False

    def __init__(
        self,
        *,
        max_finished: int = 1_000,
        max_waiting: int = 10_000,
        max_finished_bytes: int = 256 * 2**20,
        max_waiting_bytes: int = 1024 * 2**20,
    ) -> None:
        _check_limits(
            max_finished=max_finished,
            max_waiting=max_waiting,
            max_finished_bytes=max_finished_bytes,
            max_waiting_bytes=max_waiting_bytes,
        )
        self._mutex = threading.RLock()
        self._runs: dict[str, _Kept] = {}
        self._values: dict[str, dict[str, str]] = {}
        self._locks: set[str] = set()
        self._notes: dict[str, str] = {}
        self._turns: dict[str, set[str]] = {}
        self._last_completed: dict[str, str] = {}
        """By session, the run that holds its state."""
        self._waiting = _Shelf(max_waiting, inf, max_waiting_bytes)
        self._finished = _Shelf(max_finished, _RECORDS_OF_FINISHED_RUNS, max_finished_bytes)

    def __repr__(self) -> str:
        return "the memory store"

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        with self._mutex:
            kept = self._runs.get(info.run_id)
            if info.version != (kept.info.version + 1 if kept else 1):
                return False
            if not kept:
                kept = self._runs[info.run_id] = _Kept(info)
                if info.session_id is not None:
                    self._turns.setdefault(info.session_id, set()).add(info.run_id)
            kept.info = info
            kept.records += records
            if info.checkpoint != kept.checkpoints[-1]:
                kept.checkpoints.append(info.checkpoint)
                kept.forget_before(info.records - _RECORDS_OF_A_RUN)
            if values:
                self._values.setdefault(info.owner, {}).update(values)
            if info.session_id is not None and info.status == "completed":
                earlier = self._last_completed.get(info.session_id)
                self._last_completed[info.session_id] = info.run_id
                if earlier is not None:
                    self._shelve(earlier)
            return True

    def cancel(self, run_id: str) -> None:
        with self._mutex:
            if (kept := self._runs.get(run_id)) and cancelled(kept.info) is not kept.info:
                kept.info = cancelled(kept.info)
                self._shelve(run_id)

    def info(self, run_id: str) -> RunInfo | None:
        kept = self._runs.get(run_id)
        return kept.info if kept else None

    def infos(self, statuses: Collection[Status] | None = None) -> list[RunInfo]:
        with self._mutex:
            infos = [kept.info for kept in self._runs.values()]
        return [info for info in infos if statuses is None or info.status in statuses]

    def read(self, run_id: str, start: int, stop: int) -> list[Record]:
        """Without any that have been forgotten."""
        with self._mutex:
            if not (kept := self._runs.get(run_id)):
                return []
            first = kept.checkpoints[0]
            return kept.records[max(start - first, 0) : max(stop - first, 0)]

    def values(self, info: RunInfo, keys: Collection[str]) -> dict[str, str]:
        known = self._values.get(info.owner, {})
        return {key: known[key] for key in keys if key in known}

    def delete(self, run_id: str) -> None:
        with self._mutex:
            self._unshelve(run_id)
            if not (kept := self._runs.pop(run_id, None)):
                return
            if (session_id := kept.info.session_id) is None:
                self._values.pop(kept.info.owner, None)
                return
            self._turns[session_id].remove(run_id)
            if not self._turns[session_id]:
                del self._turns[session_id]
            if self._last_completed.get(session_id) == run_id:
                del self._last_completed[session_id]

    def session(self, session_id: str) -> str | None:
        return self._notes.get(session_id)

    def set_session(self, session_id: str, note: str | None) -> None:
        if note is None:
            self._notes.pop(session_id, None)
            self._values.pop(f"session {session_id}", None)
        else:
            self._notes[session_id] = note

    def lock(self, name: str) -> bool:
        with self._mutex:
            if name in self._locks:
                return False
            self._locks.add(name)
            self._unshelve(name)
            return True

    def unlock(self, name: str) -> None:
        with self._mutex:
            self._locks.discard(name)
            self._shelve(name)

    def is_locked(self, name: str) -> bool:
        return name in self._locks

    def _unshelve(self, run_id: str) -> None:
        self._waiting.discard(run_id)
        self._finished.discard(run_id)

    def _shelve(self, run_id: str) -> None:
        """Put a run in line to be forgotten, and forget whichever that leaves over."""
        if run_id in self._locks or not (kept := self._runs.get(run_id)):
            return
        self._unshelve(run_id)
        if kept.info.status in UNFINISHED or self._holds_state(kept.info):
            self._waiting.add(run_id, kept.records)
        else:
            self._finished.add(run_id, kept.records)

        while surplus := self._finished.surplus():
            self._forget(surplus)
        while surplus := self._waiting.surplus():
            oldest = self._runs[surplus].info
            _log.warning(
                "The memory store is full, and forgot the %s run %r (session %r). To keep every "
                "run, give the Runner a store on disk.",
                *(oldest.status, oldest.run_id, oldest.session_id),
            )
            self._forget(oldest.run_id)

    def _holds_state(self, info: RunInfo) -> bool:
        session_id = info.session_id
        return session_id is not None and self._last_completed.get(session_id) == info.run_id

    def _forget(self, run_id: str) -> None:
        info = self._runs[run_id].info
        if info.session_id is not None and self._holds_state(info):
            # Or the session would go on from an older state, as if that were its latest.
            for turn in self._turns[info.session_id] & self._finished.runs.keys():
                self.delete(turn)
        self.delete(run_id)
        if info.session_id is not None and info.session_id not in self._turns:
            self.set_session(info.session_id, None)


def _check_limits(**limits: object) -> None:
    for name, limit in limits.items():
        if not (isinstance(limit, int | float) and limit >= 0):
            raise ValueError(f"{name} must be a number from 0, not {brief(limit)}.")
