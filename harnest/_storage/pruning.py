"""Deleting runs, but none that is being driven or, unless asked, holds a session's state or
its transcript.

The sessions that lost runs then erase those turns' raw words and drop their unused values, and a
durable store is vacuumed. What is owed is noted first, so the next prune finishes after a crash.
"""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack

from harnest._storage.erasing import erase_in_runs, is_gone, unshown_in
from harnest._storage.inheriting import holds_unfinished_turn
from harnest._storage.listing import newest_runs
from harnest._storage.sessions import Session, count_runs, holding_session, read_session
from harnest._storage.stores.headers import read_fields
from harnest._storage.stores.protocol import Rewritable, RunInfo, Store, session_lock
from harnest._storage.unused_values import drop_unused_values
from harnest._support.interrupts import deferring_ctrl_c
from harnest.errors import StoreError

_OWED = "\tpruning"
"""The id of the note that lists the sessions to clean up. No session's id has a tab."""


def prune(store: Store, runs: Sequence[RunInfo], sessions: bool, dry_run: bool) -> list[str]:
    """The ids of those of `runs` that were deleted. They come the oldest first."""

    def delete_runs() -> list[str]:
        spared: set[str] = set()
        for id in affected:
            spared |= _note_erasure(store, id, by_session[id], listed[id], sessions, dry_run)
        chosen = (info for info in runs if info.run_id not in spared)
        deleted = [info for info in chosen if _prune(store, info, sessions, dry_run)]
        for id, gone in _by_session(() if dry_run else deleted).items():
            with deferring_ctrl_c(), holding_session(store, id) as session:
                session.note_pruned(_count(gone))
        return [info.run_id for info in deleted]

    by_session, listed = _by_session(runs), _by_session(store.infos())
    affected = {id for id in listed if _has_lost_runs(store, id, listed[id])} | by_session.keys()
    if dry_run:
        return delete_runs()
    if not store.durable:
        pruned = delete_runs()
        _clean_up(store, affected)
        return pruned
    if not (runs or affected) and store.session(_OWED) is None:
        return []

    with ExitStack() as stack:
        while not _try_to_lock(store, session_lock(_OWED), stack):  # One prune at a time.
            time.sleep(0.05)
        earlier = _read_owed(store)
        _note_owed(store, affected | (earlier or set()))
        pruned = delete_runs()
        deleted = set(pruned)
        owed = {info.session_id for info in runs if info.session_id and info.run_id in deleted}
        owed |= {each for each in affected - owed if read_session(store, each).erasing}
        still_owed = _clean_up(store, owed | (earlier or set()))
        with deferring_ctrl_c():
            if pruned or owed or earlier is not None:
                _note_owed(store, still_owed)  # So that the other ids are erased too.
                store.vacuum()
            if not still_owed:
                _note_owed(store, None)
            stack.close()
    return pruned


def delete_run(store: Store, info: RunInfo) -> bool:
    """Delete a run, unless it is being driven or its header is no longer `info`."""
    if not store.lock(info.run_id):
        return False
    try:
        if unchanged := store.info(info.run_id) == info:
            store.delete(info.run_id)
        return unchanged
    finally:
        store.unlock(info.run_id)


@deferring_ctrl_c()
def _try_to_lock(store: Store, name: str, stack: ExitStack) -> bool:
    if is_ours := store.lock(name):
        stack.callback(store.unlock, name)
    return is_ours


def _read_owed(store: Store) -> set[str] | None:
    if (note := store.session(_OWED)) is None:
        return None
    what = f"The note of an unfinished prune in {store!r}"
    ids = read_fields(what, note).get("sessions")
    if not (isinstance(ids, list) and all(isinstance(each, str) for each in ids)):
        raise StoreError(f"{what} is damaged. Nothing was changed.")
    return set(ids)


@deferring_ctrl_c()
def _note_owed(store: Store, session_ids: Collection[str] | None) -> None:
    if session_ids is None:
        store.set_session(_OWED, None)
    else:
        store.set_session(_OWED, json.dumps({"format": 1, "sessions": sorted(session_ids)}))


def _by_session(runs: Sequence[RunInfo]) -> defaultdict[str, list[RunInfo]]:
    grouped = defaultdict(list)
    for info in runs:
        if info.session_id is not None:
            grouped[info.session_id].append(info)
    return grouped


def _has_lost_runs(store: Store, session_id: str, runs: Sequence[RunInfo]) -> bool:
    """Whether some may have been removed by hand, which leaves their words in the others."""
    try:
        if count_runs(store, session_id) <= _count(runs):
            return False
        read_session(store, session_id)
    except StoreError:  # A damaged session need not hold up the prune of others.
        return False
    return True


def _count(runs: Sequence[RunInfo]) -> int:
    """As a session's note counts them. In format 1 it did not."""
    return sum(info.format > 1 for info in runs)


def _note_erasure(
    store: Store,
    session_id: str,
    runs: Sequence[RunInfo],
    listed: Sequence[RunInfo],
    sessions: bool,
    dry_run: bool,
) -> set[str]:
    """List in the session's note the messages that go with `runs`, and those of any run that is
    gone already. `listed` are all of the session's. Returns the runs to spare."""
    session = read_session(store, session_id)
    spared = {info.run_id for info in runs if _is_needed(session, info, sessions, dry_run=True)}
    doomed = {info.run_id for info in runs} - spared
    if not doomed and session.runs <= _count(listed):
        return spared
    ids = {run: each for run, each in unshown_in(store, listed).items() if each}
    gone = {run for run in ids.keys() - {info.run_id for info in listed} if is_gone(store, run)}
    if not (erasing := ids.keys() & (doomed | gone)):
        return spared
    with deferring_ctrl_c(), holding_session(store, session_id) as session:
        if _is_mid_turn(session, dry_run):  # Its driver has those words, and would write them.
            return spared | erasing
        spared |= {info.run_id for info in runs if _is_needed(session, info, sessions, dry_run)}
        if not dry_run:
            session.note_erasing(session.erasing.union(*(ids[run] for run in erasing - spared)))
    return spared


def _is_needed(session: Session, info: RunInfo, sessions: bool, dry_run: bool) -> bool:
    if session.latest and session.latest.is_handed_over and session.store.durable:
        return True  # The service has values in the store that no record names.
    if session.base and session.base.run_id == info.run_id:
        return not sessions or _is_mid_turn(session, dry_run)
    return not sessions and holds_unfinished_turn(session, info)


@deferring_ctrl_c()
def _prune(store: Store, info: RunInfo, sessions: bool, dry_run: bool) -> bool:
    with ExitStack() as stack:
        if info.session_id is not None:
            session = stack.enter_context(holding_session(store, info.session_id))
            if _is_needed(session, info, sessions, dry_run):
                return False
            if session.base and session.base.run_id == info.run_id and not dry_run:
                session.forget_earlier_state()
        return not store.is_locked(info.run_id) if dry_run else delete_run(store, info)


def _is_mid_turn(session: Session, dry_run: bool) -> bool:
    """Whether a driver has the latest run. It takes every value of `session.base` to be stored."""
    store, latest = session.store, session.latest
    if not latest or latest.status != "running":
        return False
    if dry_run:
        return store.is_locked(latest.run_id)
    if is_free := store.lock(latest.run_id):  # This also fences a driver whose lease has run out.
        store.unlock(latest.run_id)
    return not is_free


def _clean_up(store: Store, session_ids: Collection[str]) -> set[str]:
    """Remove what the sessions no longer need. Returns those that were too busy for it."""
    began = time.time()
    listed = _by_session(store.infos() if session_ids else ())
    busy = {each for each in session_ids if not _erase(store, each, listed[each])}
    return busy | {
        each for each in session_ids if not _clean_up_session(store, each, listed[each], began)
    }


def _erase(store: Store, session_id: str, runs: list[RunInfo]) -> bool:
    """Erase what the session's note lists from `runs`. Returns `False` if one was too busy."""
    # A store that cannot be rewritten keeps the list, for the sake of the turns to come.
    if not isinstance(store, Rewritable) or not (ids := read_session(store, session_id).erasing):
        return True
    if not erase_in_runs(store, runs, ids):
        logging.getLogger("harnest.store").warning(
            "Session %r is busy. The next prune will erase the words of its deleted runs.",
            session_id,
        )
        return False
    with deferring_ctrl_c(), holding_session(store, session_id) as session:
        session.note_erasing(session.erasing - ids)
    return True


@deferring_ctrl_c()
def _clean_up_session(store: Store, session_id: str, runs: list[RunInfo], listed: float) -> bool:
    """`runs` are the session's, from a listing that began at the time `listed`."""
    with holding_session(store, session_id) as session:
        latest = session.latest
        if latest and not (latest in runs and latest.updated < listed):  # It may have gained runs.
            runs = newest_runs(store, session_id=session_id)
        runs = list({info.run_id: info for info in (*runs, session.base, latest) if info}.values())
        if not runs:
            store.set_session(session_id, None)
            return True
        return not store.durable or drop_unused_values(store, session_id, runs, latest)
