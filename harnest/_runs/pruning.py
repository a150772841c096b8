"""Deleting runs, but none that is being driven or, unless asked, holds a session's state."""

from collections import Counter
from collections.abc import Iterable

from harnest._runs.interrupts import deferring_ctrl_c
from harnest._runs.sessions import holding_session
from harnest._stores.protocol import RunInfo, Store


def prune(store: Store, runs: Iterable[RunInfo], sessions: bool, dry_run: bool) -> list[str]:
    """The ids of those of `runs` that were deleted. They come the oldest first."""
    turns = Counter(info.session_id for info in store.infos())
    pruned = []
    for info in runs:
        if _prune(store, info, sessions, dry_run, is_last_turn=turns[info.session_id] == 1):
            pruned.append(info.run_id)
            turns[info.session_id] -= 1
    return pruned


@deferring_ctrl_c()
def _prune(store: Store, info: RunInfo, sessions: bool, dry_run: bool, is_last_turn: bool) -> bool:
    if info.session_id is None:
        return _delete(store, info, dry_run)
    with holding_session(store, info.session_id) as session:
        if session.base and session.base.run_id == info.run_id:
            if not sessions:
                return False
            if not dry_run:
                session.forget_earlier_state()
        if not _delete(store, info, dry_run):
            return False
        named = {each.run_id for each in (session.latest, session.base) if each}
        if is_last_turn and named <= {info.run_id} and not dry_run:
            store.set_session(info.session_id, None)
        return True


def _delete(store: Store, info: RunInfo, dry_run: bool) -> bool:
    if dry_run:
        return not store.is_locked(info.run_id)
    if not store.lock(info.run_id):
        return False
    try:
        if unchanged := store.info(info.run_id) == info:
            store.delete(info.run_id)
        return unchanged
    finally:
        store.unlock(info.run_id)
