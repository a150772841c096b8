"""What a session's new run takes from the runs before it: their state and their transcript."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace

from harnest._core import format_1
from harnest._core.plan import Plan
from harnest._core.progress import Progress
from harnest._core.sessions import expired_keys, kept_state, whole_transcript
from harnest._core.transcript import Pages, entries_of
from harnest._storage.log import Loaded, Log
from harnest._storage.sessions import Session
from harnest._storage.stores.protocol import RunInfo
from harnest._storage.unpacking import Unpacker
from harnest._values import Tree
from harnest.errors import StoreError

CACHED_BYTES = 64 * 2**20

_logger = logging.getLogger("harnest.store")


class PageCache:
    """The transcripts of the sessions that were read last, so that a turn reads only what is new.

    Values go by the hash of their content, and one is used only where a stored record refers to
    it. So nothing here can be out of date.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._sessions: OrderedDict[str, tuple[dict[str, Tree], int]] = OrderedDict()
        """The values of each by key, and how much text has been fetched for it."""
        self._size = 0

    def load(self, log: Log) -> Loaded:
        """As `log.load`. Afterwards, its unpacker's `cache` has the values of the transcript."""
        if (session_id := log.info.session_id) is None:
            return log.load()
        unpacker = log.unpacker
        with self._mutex:
            unpacker.cache, size = self._sessions.pop(session_id, ({}, 0))
            self._size -= size
        met = dict(unpacker.cache)
        unpacker.met = met
        loaded = log.load()
        parts = set(map(id, _parts_of(loaded.progress.transcript))) if met else set()
        unpacker.cache = {key: tree for key, tree in met.items() if id(tree) in parts}
        if unpacker.cache:
            self._keep(session_id, unpacker.cache, size + sum(map(len, unpacker.texts.values())))
        return loaded

    def _keep(self, session_id: str, values: dict[str, Tree], size: int) -> None:
        with self._mutex:
            self._size += size - self._sessions.get(session_id, ({}, 0))[1]
            self._sessions[session_id] = values, size
            while self._size > CACHED_BYTES:
                self._size -= self._sessions.popitem(last=False)[1][1]


def _parts_of(pages: Pages) -> Iterator[Tree]:
    """The pages; the files, which may be given again; and all that is inside the last page,
    which the next turn will copy."""
    for page in pages:
        yield page
        for file in (file for entry in page for file in entry.get("attachments", ())):
            yield file["value"].get("data", {}).get("value")
    inside: list[Tree] = [*pages[-1]] if pages else []
    for part in inside:
        yield part
        if type(part) is list or type(part) is dict:
            inside += part.values() if type(part) is dict else part


def inherit(
    session: Session, progress: Progress, plan: Plan, cache: PageCache
) -> tuple[Unpacker | None, Pages]:
    """Put the session's state under that of a new run (T6).

    Returns what has read values that the run need not store again, and the session's transcript.
    """
    store, base, last = session.store, session.base, session.last
    if not last:
        return None, ()
    try:
        loaded = cache.load(log := Log(store, last))
    except StoreError as error:
        if last.status != "cancelled" or "is damaged" not in str(error):
            raise
        # To cancel a damaged run is how its session is freed.
        _logger.warning("Session %r goes on without a turn. %s", session.id, error)
        return inherit(replace(session, latest=None, before=None), progress, plan, cache)
    with log.checking():
        status = "completed" if last is base else "failed"
        pages = whole_transcript(loaded.progress, last.run_id, status, loaded.ended.output)
        kept = {} if last is base else kept_state(plan, loaded.progress)

    stored, state = log.unpacker, {}
    if last is not base:
        # A prune may delete that run, so only what our first record refers to counts as stored.
        stored.texts = {}
        if base:
            earlier = Log(store, base)
            earlier.unpacker.cache = stored.cache
            loaded = earlier.load()
            stored.texts = earlier.unpacker.texts
    if base:
        state = {
            k: tree for k, tree in loaded.progress.top.state.items() if k not in loaded.private
        }
    state |= kept
    gone = {*plan.private, *format_1.history_keys(state), *expired_keys(state)}
    progress.top.state = {k: state[k] for k in state if k not in gone} | progress.top.state
    progress.kept = [key for key in kept if key not in gone]
    return stored, pages


def holds_unfinished_turn(session: Session, info: RunInfo) -> bool:
    """Whether the run has failed or been cancelled, and the next is to be told what it did (M3)."""
    if info != session.last or info.status not in ("failed", "cancelled"):
        return False
    try:
        top = Log(session.store, info).load().progress.top
    except StoreError:
        return False
    entries = entries_of([*top.messages, *top.uncommitted_messages()])
    return session.has_had_before or any(each["role"] in ("assistant", "tool") for each in entries)
