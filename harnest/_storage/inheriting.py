"""What a session's new run takes from the runs before it: their state and their transcript."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

from harnest._core import format_1
from harnest._core.plan import Plan
from harnest._core.progress import Progress
from harnest._core.sessions import kept_state, whole_transcript
from harnest._core.transcript import Pages
from harnest._storage.log import Loaded, Log
from harnest._storage.sessions import Session
from harnest._storage.unpacking import Unpacker
from harnest._values import Tree

CACHED_BYTES = 64 * 2**20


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
        met: dict[str, Tree] = {}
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
    """The pages, and all that is inside the last, which the next turn will copy."""
    yield from pages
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
    log = Log(store, last)
    loaded = cache.load(log)
    with log.checking():
        status = "completed" if last is base else "failed"
        pages = whole_transcript(loaded.progress, last.run_id, status, loaded.ended.output)
        kept = {} if last is base else kept_state(plan, loaded.progress)

    stored, state = log.unpacker, {}
    if last is not base:
        # A prune may delete that run, so only what our first record refers to counts as stored.
        stored.texts = {}
        if base:
            loaded = (earlier := Log(store, base)).load()
            stored.texts = earlier.unpacker.texts
    if base:
        state = {
            k: tree for k, tree in loaded.progress.top.state.items() if k not in loaded.private
        }
    state |= kept
    gone = {*plan.private, *format_1.history_keys(state)}
    progress.top.state = {k: state[k] for k in state if k not in gone} | progress.top.state
    progress.kept = [key for key in kept if key not in gone]
    return stored, pages
