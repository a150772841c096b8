"""Taking the raw words of pruned turns out of the transcripts that a session's later runs carry.

Before a run is deleted, the session's note lists its messages. From then on a new turn starts
without their words, so only the runs that exist already have to be rewritten. The list is cleared
once they all are, which is how the next prune finishes after a crash.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace

from harnest._core.erasure import erased, unshown_by_run
from harnest._core.requests import after_prune
from harnest._core.sessions import whole_transcript
from harnest._core.transcript import Pages
from harnest._storage.inheriting import PageCache
from harnest._storage.log import Log, find, seal
from harnest._storage.packing import Packer
from harnest._storage.sessions import Session
from harnest._storage.stores.protocol import Record, Rewritable, RunInfo, Store
from harnest._support.interrupts import deferring_ctrl_c
from harnest.errors import RunNotFoundError, StoreError


def unshown_in(store: Store, runs: Iterable[RunInfo]) -> dict[str, set[str]]:
    """By run, the ids of a session's messages that hold words which no agent is shown.

    A run's transcript tells of the turns before it too, even if their runs are damaged or gone.
    """
    ids: dict[str, set[str]] = {}
    cache = PageCache()
    for info in sorted(runs, key=lambda info: info.created, reverse=True):
        if info.run_id in ids:
            continue
        try:
            loaded = cache.load(log := Log(store, info))
            with log.checking():
                status = "completed" if info.status == "completed" else "failed"
                pages = whole_transcript(loaded.progress, info.run_id, status, loaded.ended.output)
                ids = unshown_by_run(pages) | ids
        except (RunNotFoundError, StoreError) as error:
            _raise_unless_unreadable(error)
    return ids


def is_gone(store: Store, run_id: str) -> bool:
    """One whose header is damaged is in no listing, but is not gone."""
    try:
        return store.info(run_id) is None
    except StoreError as error:
        _raise_unless_unreadable(error)
        return False


def erase_for_next_turn(session: Session, pages: Pages) -> tuple[Session, Pages]:
    """The session and its transcript, as a new run is to have them.

    Where runs cannot be rewritten, the list is cleared once a completed turn is without the words.
    """
    shown = erased(pages, session.erasing)
    if (
        shown is pages
        and session.last is session.base
        and not isinstance(session.store, Rewritable)
    ):
        session = replace(session, erasing=frozenset())
    return session, shown


def erase_in_runs(store: Store, runs: Iterable[RunInfo], ids: Collection[str]) -> bool:
    """Rewrite the runs of one session. Returns `False` if one was being driven."""
    rewriter, is_done = _Rewriter(store, ids), True
    for info in sorted(runs, key=lambda info: info.created):
        try:
            is_done &= rewriter.rewrite(info)
        except (RunNotFoundError, StoreError) as error:
            _raise_unless_unreadable(error)
            if isinstance(error, StoreError):
                logging.getLogger("harnest.store").warning(
                    "%s It keeps the words of pruned turns until it is pruned itself.", error
                )
    return is_done


class _Rewriter:
    """A session's runs share most of their pages, so each is read, packed and stored once."""

    def __init__(self, store: Store, ids: Collection[str]) -> None:
        self._store, self._ids = store, ids
        self._cache, self._packer = PageCache(), Packer()
        self._stored: set[str] = set()
        self._pages: Pages = ()
        """Those of the last checkpoint that was rewritten. The packer knows them by identity."""

    @deferring_ctrl_c()
    def rewrite(self, info: RunInfo) -> bool:
        store, log = self._store, Log(self._store, info)
        pages = self._cache.load(log).progress.transcript
        self._stored.update(log.unpacker.texts)
        with log.checking():
            if (shown := erased(pages, self._ids)) is pages:
                return True
        same = [old if old == new else new for old, new in zip(self._pages, shown, strict=False)]
        self._pages = [*same, *shown[len(same) :]]
        if not store.lock(info.run_id):
            return False
        try:
            log.info = find(store, info.run_id)
            if log.info.is_handed_over:
                return False
            if log.info.created == info.created:  # Or else a new run has taken its id.
                self._replace_records(log)
            return True
        finally:
            store.unlock(info.run_id)

    def _replace_records(self, log: Log) -> None:
        """Its checkpoints, and the model requests that may quote the transcript."""
        store, raw = self._store, log.raw(0)
        first = log.info.records - len(raw)
        records = enumerate(log.parse(raw, first), first)
        chosen = {
            n: each for n, each in records if each["kind"] == "checkpoint" or "requests" in each
        }
        log.fetch([*chosen.values()])
        self._stored.update(log.unpacker.texts)
        new: dict[int, Record] = {}
        with log.checking():
            for number, packed in chosen.items():
                record = {key: part for key, part in log.whole(packed).items() if key != "check"}
                if "progress" in record:  # A run never changes the transcript that it began with.
                    record["progress"] = record["progress"] | {"transcript": self._pages}
                elif (requests := [*map(after_prune, record["requests"])]) != record["requests"]:
                    record["requests"] = requests
                else:
                    continue
                new[number] = seal(self._packer.fields(record), number) if store.durable else record
        values = self._packer.take_values()
        assert isinstance(store, Rewritable)
        store.replace_records(log.info, new, {k: values[k] for k in values.keys() - self._stored})


def _raise_unless_unreadable(error: RunNotFoundError | StoreError) -> None:
    if not isinstance(error, RunNotFoundError) and "is damaged" not in str(error):
        raise error
