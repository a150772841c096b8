"""Taking the lease on a run, new or stored, to drive it or queue it. Everything here blocks."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from harnest._core import formats
from harnest._core.erasure import owned_by
from harnest._core.formats import Data
from harnest._core.plan import Plan
from harnest._core.progress import Progress
from harnest._core.result import Result, Status
from harnest._core.run import answer_entries, check_fit, resume_entries
from harnest._core.scoped_keys import check_may_leave
from harnest._core.sessions import go_on_from
from harnest._core.shape import changes, misfits
from harnest._core.transcript import Pages
from harnest._model.attachments import Attachment
from harnest._storage.erasing import erase_for_next_turn
from harnest._storage.forks import Fork
from harnest._storage.inheriting import PageCache, inherit
from harnest._storage.journal import Journal, catch_up, new_info, used_id
from harnest._storage.log import Loaded, Log, check_id, find
from harnest._storage.record_checks import reporting_damage
from harnest._storage.records import Ended, write_error
from harnest._storage.sessions import holding_session
from harnest._storage.stores.protocol import RunInfo, Store, finishing_lock
from harnest._storage.unpacking import Unpacker
from harnest._support.interrupts import deferring_ctrl_c
from harnest._support.threads import BlockingCalls
from harnest._support.wording import brief
from harnest._values import accept_changes
from harnest.errors import (
    GraphChangedError,
    ResumeError,
    RunBusyError,
    RunCrashedError,
    StoreError,
)

DRIVABLE: tuple[Status, ...] = ("queued", "running")
"""The statuses in which a run needs nothing but a driver."""

_MOST_CHANGES_SHOWN = 20
_HANDOVER_SECONDS = 5.0


@dataclass(frozen=True)
class Setting:
    """What all the runs of one `Runner` have in common."""

    plan: Plan
    shape: list[Data]
    backend: str
    store: Store
    label: str | None
    is_abandoned: Callable[[RunInfo], bool] | None = None
    """Whether the service, if there is one, has let go of a run that was handed over to it."""
    pages: PageCache = field(default_factory=PageCache)


class Lease:
    """One run's lock (D4). Opening the run returns its journal, or `None` if nothing is to do."""

    __slots__ = ("_is_held", "_store", "has_caller", "journal", "run_id", "setting")

    def __init__(self, setting: Setting, run_id: str) -> None:
        self.setting = setting
        self.run_id = run_id
        self.journal: Journal | None = None
        """The run's journal, once the run has been opened."""
        self.has_caller = True
        """False for a worker, which leaves a run to other workers when it stops."""
        self._store = setting.store
        self._is_held = False

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._store.unlock(self.run_id)

    def mark_finishing(self, calls: BlockingCalls) -> None:
        """Let any process see that the cancelled run still acts, until `calls` have returned."""
        name = finishing_lock(self.run_id)

        def unlock() -> None:
            with suppress(StoreError):
                self._store.unlock(name)

        with suppress(StoreError):
            if self._store.lock(name):
                calls.when_idle(unlock)

    @deferring_ctrl_c()
    def queue(self, take: "Take") -> Result:
        """Lock the run only to leave it to a worker."""
        try:
            take(self)
            return Log.of(self._store, self.run_id).result()
        finally:
            self.release()

    def start(
        self, progress: Progress, session_id: str | None, transcript: Pages | None, status: Status
    ) -> Journal:
        """`transcript` is in place of the session's."""
        setting, store = self.setting, self._store
        self._check_given(progress.top.state, status)
        self._lock_new()
        info = new_info(self.run_id, setting.plan.name, session_id, setting.label, status)
        stored: Unpacker | None = None
        pages: Pages = ()
        follows_failure = False
        with ExitStack() as stack:
            if session_id is not None:
                check_id(session_id, "session id")
                session = stack.enter_context(holding_session(store, session_id))
                if store.info(self.run_id):
                    raise used_id(self.run_id)
                session.check_is_free(setting.plan.drops_pauses)
                stored, pages = inherit(session, progress, setting.plan, setting.pages)
                if session.erasing:
                    stored = None  # The prune may drop values that the earlier runs have now.
                    session, pages = erase_for_next_turn(session, pages)
                follows_failure = transcript is None and session.last is not session.base
                session.give_to(self.run_id)
            if stored and transcript is not None:
                stored.cache = {}  # No record of ours will keep those values from a prune.
            if transcript is not None:
                pages = [owned_by(self.run_id, page) for page in transcript]
            go_on_from(progress, pages, self.run_id, follows_failure)
            self._note_backend(progress, status)
            journal = Journal(store, info, progress, setting.shape, stored)
            journal.checkpoint()
            self._begin(journal, status)
        return journal

    def resume(
        self,
        answers: Mapping[str, Any] | None,
        state: Mapping[str, Any] | None,
        attachments: Sequence[Attachment],
        allow_changed: bool,
        status: Status,
    ) -> Journal | None:
        if answers is not None and not isinstance(answers, Mapping):
            raise ResumeError(f"answers must be a dict by pause id, not {brief(answers)}.")
        self._lock_unless_final()
        log = Log.of(self._store, self.run_id)
        if log.info.status == "cancelled":
            raise ResumeError(
                f"Run {self.run_id!r} was cancelled, which is final. Fork it instead."
            )
        if log.info.status == "completed":
            answer_entries(log.load().progress, answers or {}, self.run_id)
            if state:
                raise ResumeError(f"Run {self.run_id!r} has completed, so its state is final.")
            return None
        if self._is_driven_elsewhere(log.info):
            raise RunBusyError(
                f"Run {self.run_id!r} is being driven already, by a service such as Temporal. "
                "If its driver there was ended, resume it on that backend."
            )

        journal = self._reopen(log, allow_changed, status)
        plan, progress = self.setting.plan, journal.progress
        entries = resume_entries(plan, progress, self.run_id, answers, state, attachments)
        self._check_given(state or (), status)
        for entry in entries:
            entry.apply(journal.progress)
        journal.add(entries)
        if log.info.status == "failed":
            journal.tries = 0
        with ExitStack() as stack:
            if log.info.status != "paused" and (session_id := log.info.session_id) is not None:
                session = stack.enter_context(holding_session(self._store, session_id))
                session.check_is_latest(self.run_id)
            self._begin(journal, status)
        return journal

    def take_over(self, seen: RunInfo, max_tries: int) -> Journal | None:
        """For a worker: a run that is queued or has lost its driver, if it is still as `seen`."""
        self.has_caller = False
        # Asked first too, so as not to be in the way of whoever has a use for it now.
        if find(self._store, self.run_id) != seen or not self._lock():
            return None
        log = Log.of(self._store, self.run_id)
        if log.info != seen or self._is_driven_elsewhere(seen):
            return None
        has_tries_left = seen.tries < max_tries
        journal = self._reopen(log, False, "running" if has_tries_left else "failed")
        if has_tries_left:
            self._begin(journal, "running")
            return journal
        waiting = ", ".join(dict.fromkeys(name for name, _ in journal.progress.top.ledger.tasks))
        error = RunCrashedError(
            f"Run {self.run_id!r} was given up: its driver died {journal.tries} times in a row "
            f"while running {waiting}. Fix the node, then resume the run."
        )
        journal.add([Ended(error=write_error(error))])
        journal.status = "failed"
        journal.write()
        return journal

    def fork(
        self, source: str, step: int, state: Mapping[str, Any] | None, allow_changed: bool
    ) -> Journal:
        setting = self.setting
        catch_up()
        log = Log.of(self._store, source)
        fork = Fork(log, step, state, setting.plan)
        self._check_given(state or (), "running")
        self._check_shape(source, fork.loaded, allow_changed)
        fork.loaded.shape = setting.shape
        if allow_changed:
            _accept_changed_values(fork.loaded)
        self._note_backend(fork.loaded.progress, "running")
        self._lock_new()
        label = log.info.label if setting.label is None else setting.label
        info = new_info(self.run_id, setting.plan.name, None, label, "running")
        self.journal = fork.write(self._store, info._replace(tries=1))
        return self.journal

    def _begin(self, journal: Journal, status: Status) -> None:
        journal.status = status
        journal.tries += status == "running"
        journal.write()
        self.journal = journal

    def _note_backend(self, progress: Progress, status: Status) -> bool:
        """Whether the run changes backend. A queued one may go to any, unless a service has it."""
        is_ours = status == "running" or (status == "queued" and self.setting.is_abandoned)
        return bool(is_ours) and progress.note_backend(self.setting.backend)

    def _check_given(self, keys: Iterable[str], status: Status) -> None:
        if status == "queued" or self.setting.is_abandoned:
            check_may_leave(self.setting.plan, keys)

    def _is_driven_elsewhere(self, info: RunInfo) -> bool:
        is_abandoned = self.setting.is_abandoned
        return info.is_handed_over and not (is_abandoned and is_abandoned(info))

    def _lock(self) -> bool:
        self._is_held = self._store.lock(self.run_id)
        return self._is_held

    def _lock_unless_final(self) -> None:
        """Whoever holds a run that is not running is about to start it or let go, so we wait."""
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while (status := find(self._store, self.run_id).status) not in ("completed", "cancelled"):
            if self._lock():
                return
            if status == "running" or time.monotonic() > deadline:
                raise RunBusyError(f"Run {self.run_id!r} is being driven already.")
            time.sleep(0.001)

    def _lock_new(self) -> None:
        check_id(self.run_id, "run id")
        if not self._lock():
            raise used_id(self.run_id)

    def _reopen(self, log: Log, allow_changed: bool, status: Status) -> Journal:
        loaded = self.setting.pages.load(log)
        changed = self._check_shape(self.run_id, loaded, allow_changed)
        changed |= allow_changed and _accept_changed_values(loaded)
        changed |= self._note_backend(loaded.progress, status)
        shape, progress = self.setting.shape, loaded.progress
        progress.caller = progress.caller._replace(session_id=log.info.session_id)
        journal = Journal(self._store, log.info, loaded.progress, shape, log.unpacker)
        if changed:
            journal.checkpoint()  # It holds the run's shape, values and backend from here on.
        return journal

    def _check_shape(self, run_id: str, loaded: Loaded, allow_changed: bool) -> bool:
        """Whether the graph has changed. Raises unless the run may resume all the same (D5)."""
        found = changes(loaded.shape, self.setting.shape)
        if found and not allow_changed:
            if len(found) > _MOST_CHANGES_SHOWN:
                found[_MOST_CHANGES_SHOWN:] = [f"and {len(found) - _MOST_CHANGES_SHOWN} more"]
            raise GraphChangedError(
                f"The graph has changed since run {run_id!r} began: {'; '.join(found)}. Resume it "
                "on the graph that it began with, or allow the change with allow_changed=True."
            )
        if found:
            check_fit(self.setting.plan, loaded.progress, run_id)
        elif self._store.durable:
            with reporting_damage(f"Run {run_id!r} in {self._store!r}"):
                if misfit := next(misfits(loaded.progress.top, self.setting.plan), None):
                    raise ValueError(f"{misfit}, which its own graph has no place for")
        return bool(found)


def _accept_changed_values(loaded: Loaded) -> bool:
    """Rewrite the values that need `allow_changed=True` (V5), and say whether there were any."""
    stored = formats.write_progress(loaded.progress)
    if (accepted := accept_changes(stored)) == stored:
        return False
    loaded.progress = formats.read_progress(accepted)
    return True


Take: TypeAlias = Callable[[Lease], Journal | None]
"""A way to open a run: one of the methods of `Lease`, with its arguments."""
