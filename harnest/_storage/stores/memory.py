"""The store that a `Runner` has when it is given none."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harnest._core.result import STATUSES, UNFINISHED, Status
from harnest._storage.stores.protocol import Record, RunInfo, cancelled, session_lock
from harnest._storage.stores.size_estimate import estimate_size
from harnest._support.wording import brief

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


@dataclass(slots=True)
class _Session:
    """The ids of a session's runs."""

    runs: set[str] = field(default_factory=set)
    latest: str | None = None
    last_completed: str | None = None
    """The run that holds the session's state."""


class _EvictionQueue:
    """The runs that may be forgotten, the longest untouched first, with the size of each."""

    def __init__(self, max_runs: int, max_records: int, max_bytes: int) -> None:
        self.runs: OrderedDict[str, tuple[int, int]] = OrderedDict()
        self._max_runs, self._max_records, self._max_bytes = max_runs, max_records, max_bytes
        self._records = self._bytes = 0

    def add(self, run_id: str, records: Sequence[Record]) -> None:
        self.runs[run_id] = count, size = len(records), estimate_size(records)
        self._records += count
        self._bytes += size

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
    """Keeps runs in this process, and forgets the oldest of those that have finished.

    It never forgets an unfinished run, the run that holds a session's state, or a session's latest
    run, which holds its transcript. These count towards no limit, and stay until they are pruned.
    A session in which no run has completed is forgotten with its latest, if that was cancelled.

    Args:
        max_finished: How many completed, failed and cancelled runs to keep.
        max_finished_bytes: About how much their values may take in all.
    """

    durable = False

    def __init__(self, *, max_finished: int = 1_000, max_finished_bytes: int = 256 * 2**20) -> None:
        _check_limits(max_finished=max_finished, max_finished_bytes=max_finished_bytes)
        self._mutex = threading.RLock()
        self._runs: dict[str, _Kept] = {}
        self._by_status: dict[Status, dict[str, _Kept]] = {status: {} for status in STATUSES}
        self._values: dict[str, dict[str, str]] = {}
        self._locks: set[str] = set()
        self._notes: dict[str, str] = {}
        self._sessions: dict[str, _Session] = {}
        self._evictable = _EvictionQueue(
            max_finished, _RECORDS_OF_FINISHED_RUNS, max_finished_bytes
        )

    def __repr__(self) -> str:
        return "the memory store"

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        with self._mutex:
            kept = self._runs.get(info.run_id)
            if info.version != (kept.info.version + 1 if kept else 1):
                return False
            if not kept:
                kept = self._runs[info.run_id] = _Kept(info)
                self._by_status[info.status][info.run_id] = kept
            self._set_header(kept, info)
            kept.records += records
            if info.checkpoint != kept.checkpoints[-1]:
                kept.checkpoints.append(info.checkpoint)
                kept.forget_before(info.records - _RECORDS_OF_A_RUN)
            if values:
                self._values.setdefault(info.owner, {}).update(values)
            if info.session_id is not None:
                self._advance_session(info.session_id, info)
            return True

    def replace_records(
        self, info: RunInfo, records: Mapping[int, Record], values: Mapping[str, str]
    ) -> None:
        with self._mutex:
            kept = self._runs[info.run_id]
            for number, record in records.items():
                kept.records[number - kept.checkpoints[0]] = record
            if values:
                self._values.setdefault(info.owner, {}).update(values)

    def cancel(self, run_id: str) -> None:
        with self._mutex:
            if (kept := self._runs.get(run_id)) and cancelled(kept.info) is not kept.info:
                self._set_header(kept, cancelled(kept.info))
                self._offer_for_eviction(run_id)

    def info(self, run_id: str) -> RunInfo | None:
        kept = self._runs.get(run_id)
        return kept.info if kept else None

    def infos(
        self,
        statuses: Collection[Status] | None = None,
        *,
        graph: str | None = None,
        session_id: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        wanted = [status for status in STATUSES if statuses is None or status in statuses]
        with self._mutex:
            return [kept.info for status in wanted for kept in self._by_status[status].values()]

    def read(self, run_id: str, start: int, stop: int) -> list[Record]:
        """The records in that range, without any that have been forgotten."""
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
            self._evictable.discard(run_id)
            if not (kept := self._runs.pop(run_id, None)):
                return
            del self._by_status[kept.info.status][run_id]
            if (session_id := kept.info.session_id) is None:
                self._values.pop(kept.info.owner, None)
                return
            session = self._sessions[session_id]
            session.runs.remove(run_id)
            if not session.runs:
                del self._sessions[session_id]

    def session(self, session_id: str) -> str | None:
        return self._notes.get(session_id)

    def set_session(self, session_id: str, note: str | None) -> None:
        if note is None:
            self._notes.pop(session_id, None)
            self._values.pop(f"session {session_id}", None)
        else:
            self._notes[session_id] = note

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        with self._mutex:
            if fence and not ((now := self.info(fence.run_id)) and now.version == fence.version):
                return False
            known = self._values.get(f"session {session_id}", {})
            for key in known.keys() - keys:
                del known[key]
            return True

    def vacuum(self) -> None:
        pass

    def lock(self, name: str) -> bool:
        with self._mutex:
            if name in self._locks:
                return False
            self._locks.add(name)
            self._evictable.discard(name)
            return True

    def unlock(self, name: str) -> None:
        with self._mutex:
            self._locks.discard(name)
            self._offer_for_eviction(name)

    def is_locked(self, name: str) -> bool:
        return name in self._locks

    def _set_header(self, kept: _Kept, info: RunInfo) -> None:
        if info.status != kept.info.status:
            del self._by_status[kept.info.status][info.run_id]
            self._by_status[info.status][info.run_id] = kept
            self._evictable.discard(info.run_id)
        kept.info = info

    def _advance_session(self, session_id: str, written: RunInfo) -> None:
        """Only a session's latest run is written to. It may take the place of two others."""
        if not (session := self._sessions.get(session_id)):
            session = self._sessions[session_id] = _Session()
        session.runs.add(written.run_id)
        replaced = {session.latest}
        session.latest = written.run_id
        if written.status == "completed":
            replaced.add(session.last_completed)
            session.last_completed = written.run_id
        for run_id in replaced:
            if run_id in session.runs and run_id != written.run_id:
                self._offer_for_eviction(run_id)

    def _offer_for_eviction(self, run_id: str) -> None:
        """Queue a run to be forgotten unless it is needed, and forget any that are then over."""
        if run_id in self._locks or not (kept := self._runs.get(run_id)):
            return
        if not self._is_needed(kept.info):
            self._evictable.discard(run_id)
            self._evictable.add(run_id, kept.records)
            while surplus := self._evictable.surplus():
                self._evict(self._runs[surplus].info)

    def _is_needed(self, info: RunInfo) -> bool:
        if info.status in UNFINISHED:
            return True
        if info.session_id is None:
            return False
        session = self._sessions[info.session_id]
        if info.status == "cancelled" and session.last_completed not in session.runs:
            return False  # The session has come to nothing.
        return info.run_id in (session.latest, session.last_completed)

    def _evict(self, info: RunInfo) -> None:
        self.delete(info.run_id)
        session_id = info.session_id
        if session_id is None or session_id in self._sessions:
            return
        # Whoever has the session's lock may have put a run in the note that is yet to be written.
        if session_lock(session_id) not in self._locks:
            self.set_session(session_id, None)


def _check_limits(**limits: object) -> None:
    for name, limit in limits.items():
        if not (isinstance(limit, int | float) and limit >= 0):
            raise ValueError(f"{name} must be a number from 0, not {brief(limit)}.")
