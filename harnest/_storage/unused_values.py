"""Dropping the values of a session that none of its runs refers to: mark and sweep.

The session's latest run may be writing meanwhile. It takes two kinds of value to be stored already:
those of its own records, and those of the run that it started from, which a prune spares. Any other
it sends along with its next write, and that write either comes after the sweep or calls it off.
"""

import logging
import re
import time
from collections.abc import Iterable

from harnest._storage.stores.protocol import RunInfo, Store

_CHASE_SECONDS = 10.0

# Finding keys by their look needs no parsing, so a damaged record keeps its values too.
_KEY = re.compile(r'"([0-9a-f]{32})"')


def drop_unused_values(
    store: Store, session_id: str, runs: Iterable[RunInfo], latest: RunInfo | None
) -> bool:
    """Keep only the values of `runs`, which include `latest`. The caller holds the session's lock.

    Returns `False`, with nothing dropped, if `latest` leaves no opening.
    """
    used: set[str] = set()
    for info in runs:
        _mark(store, info, 0, used)
    deadline = time.monotonic() + _CHASE_SECONDS
    while not (latest and latest.is_handed_over) and time.monotonic() < deadline:
        if store.retain_values(session_id, used, latest):
            return True
        if latest:
            marked, latest = latest.records, store.info(latest.run_id)
            if latest:
                _mark(store, latest, marked, used)
    logging.getLogger("harnest.store").warning(
        "Session %r is busy. The next prune will erase the values of its deleted runs.", session_id
    )
    return False


def _mark(store: Store, info: RunInfo, start: int, used: set[str]) -> None:
    """Add the keys that a run's records from `start` on refer to, at any depth."""
    texts: Iterable[str] = store.read(info.run_id, start, info.records)
    while found := {key for text in texts for key in _KEY.findall(str(text))} - used:
        used |= found
        texts = store.values(info, found).values()
