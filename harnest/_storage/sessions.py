"""Sessions (T6): one unfinished run at a time, each starting from the last completed one's state.

A session's note names two runs: its latest, and the last that had completed when that one began.
If another came between those, it names that too, for the sake of its transcript (M3).
The note is written before the run is, so a crash between the two leaves it naming no run, which
is read as a latest run that came to nothing. It also lists the messages that a prune is erasing,
and counts the runs, so that a prune can tell when one has been removed by other means.
"""

import json
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from harnest._core.formats import VERSION, check_version, filled
from harnest._core.result import UNFINISHED
from harnest._storage.log import Log
from harnest._storage.stores.headers import holding
from harnest._storage.stores.protocol import RunInfo, Store, session_lock
from harnest.errors import ResumeError, RunBusyError, StoreError


@dataclass(frozen=True)
class Session:
    store: Store
    id: str
    latest: RunInfo | None
    base: RunInfo | None
    """The last completed run, which holds the session's state."""
    before: RunInfo | None = None
    """The run before the latest, which holds the transcript if that one was never written."""
    has_had_before: bool = False
    """Whether there was such a run, though it may have been pruned."""
    erasing: frozenset[str] = frozenset()
    """The ids of pruned turns' messages whose raw words the remaining runs may still hold."""
    runs: int = 0
    """How many runs it has had, less those that were pruned."""

    @property
    def last(self) -> RunInfo | None:
        """The run that holds the session's transcript."""
        return self.latest or self.before or self.base

    def check_is_free(self, drops_pause: bool = False) -> None:
        """Raise unless a new run may begin. That cancels one which its caller has left."""
        latest = self.latest
        if not latest or latest.status not in UNFINISHED:
            return
        is_left = latest.status == "paused" and drops_pause
        if not ((is_left or Log(self.store, latest).is_interrupted()) and self._cancel(latest)):
            raise RunBusyError(
                f"Session {self.id!r} has an unfinished run, {latest.run_id!r}, which is "
                f"{latest.status}. Wait for it, resume it or cancel it."
            )

    def give_to(self, run_id: str) -> None:
        """Make `run_id` the one unfinished run of a session that is free."""
        before = None if self.last is self.base else self.last
        replace(self, runs=self.runs + 1)._note(run_id, self.base, before)

    def check_is_latest(self, run_id: str) -> None:
        """An older run would put its state in place of that of every turn since."""
        if not self.latest or self.latest.run_id != run_id:
            raise ResumeError(
                f"Run {run_id!r} cannot be resumed, because session {self.id!r} has gone on "
                "without it. To run it again outside the session, fork it."
            )

    def _cancel(self, info: RunInfo) -> bool:
        store = self.store
        if not store.lock(info.run_id):
            return False
        try:
            if is_untouched := store.info(info.run_id) == info:
                store.cancel(info.run_id)
            return is_untouched
        finally:
            store.unlock(info.run_id)

    def forget_earlier_state(self) -> None:
        """See to it that deleting `base` starts the session afresh, and not from an older turn."""
        if self.latest and self.latest is self.base:
            self._note(self.latest.run_id, None)

    def note_erasing(self, ids: Collection[str]) -> None:
        """Put `ids` in place of `erasing`."""
        if ids != self.erasing:
            self._amend(erasing=sorted(ids))

    def note_pruned(self, count: int) -> None:
        self._amend(runs=max(self.runs - count, 0))

    def _amend(self, **fields: object) -> None:
        if text := self.store.session(self.id):
            note = {key: part for key, part in json.loads(text).items() if key not in fields}
            self.store.set_session(self.id, json.dumps(note | filled(**fields)))

    def _note(self, latest: str, base: RunInfo | None, before: RunInfo | None = None) -> None:
        note = {"format": VERSION, "latest": latest, "base": base and base.run_id}
        note |= filled(
            before=before and before.run_id, erasing=sorted(self.erasing), runs=self.runs
        )
        self.store.set_session(self.id, json.dumps(note))


def read_session(store: Store, session_id: str) -> Session:
    names, erasing, runs = _read_note(store, session_id)
    infos = [store.info(name) if name else None for name in names]
    latest, base, before = (
        info if info and info.session_id == session_id else None for info in infos
    )
    base = latest if _is_completed(latest) else base
    return Session(store, session_id, latest, base, before, bool(names[2]), erasing, runs)


def count_runs(store: Store, session_id: str) -> int:
    """As `read_session(...).runs`, without reading any run's header."""
    return _read_note(store, session_id)[2]


def _read_note(store: Store, session_id: str) -> tuple[list[str | None], frozenset[str], int]:
    if (text := store.session(session_id)) is None:
        return [None, None, None], frozenset(), 0
    what = f"Session {session_id!r} in {store!r}"
    try:
        note = json.loads(text)
        check_version(note.get("format"), what)
        names = [note["latest"], note["base"], note.get("before")]
        if not all(name is None or name.isprintable() for name in names):
            raise ValueError("it names no run")
        erasing = frozenset(map(str.__str__, note.get("erasing", ())))
        return names, erasing, operator.index(note.get("runs", 0))
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise StoreError(f"{what} is damaged. Nothing was changed.") from None


def _is_completed(info: RunInfo | None) -> bool:
    return info is not None and info.status == "completed"


@contextmanager
def holding_session(store: Store, session_id: str) -> Iterator[Session]:
    """The session, which gains no run but ours until the block ends."""
    with holding(store, session_lock(session_id)):
        yield read_session(store, session_id)
