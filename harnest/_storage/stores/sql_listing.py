"""Listing runs from `harnest_runs` at the cost of the page, in SQLite and PostgreSQL alike.

The columns `created`, `graph` and `session_id` repeat fields of the header that never change, so
saving a step touches no index. They are optional: a table from the first release lacks them until
it is upgraded, and a process of that release leaves them NULL. Every listing includes such rows,
and a store fills them in before its first write.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

from harnest._core.result import STATUSES, Status
from harnest._storage.stores.headers import readable_headers
from harnest._storage.stores.protocol import RunInfo, Store

Select: TypeAlias = Callable[[str, dict[str, Any]], list[Any]]
"""Returns the rows of a query, whose parameters are written `:name`."""

# Each query must have just one index that is fit for it, or a planner with poor statistics could
# walk another to its end. So the last two sort by an expression that the first does not have.
INDEXES = (
    "CREATE INDEX harnest_runs_by_age ON harnest_runs (status, created)",
    "CREATE INDEX harnest_runs_by_graph ON harnest_runs (graph, status, (-created))",
    "CREATE INDEX harnest_runs_by_session ON harnest_runs (session_id, status, (-created)) "
    "WHERE session_id IS NOT NULL",
    "DROP INDEX IF EXISTS harnest_runs_by_status",
)

_BATCH = 500  # Older builds of SQLite take 999 parameters.
_HEADERS = "SELECT id, header FROM harnest_runs WHERE"


def list_headers(
    store: Store,
    select: Select,
    is_indexed: bool,
    statuses: Collection[Status] | None,
    graph: str | None,
    session_id: str | None,
    limit: int | None,
) -> list[RunInfo]:
    """`Store.infos`, in one query. `is_indexed` says whether the table has the optional columns."""
    wanted = [status for status in STATUSES if statuses is None or status in statuses]
    if not wanted:
        return []
    if not is_indexed:
        return readable_headers(store, select(f"{_HEADERS} {_among(wanted)}", {}))

    if session_id is not None:  # The `||` keeps the planner from the graph's index.
        of_graph = "" if graph is None else "AND graph || '' = :graph"
        newest = f"session_id = :session_id {of_graph} ORDER BY -created"
    elif graph is not None:
        newest = "graph = :graph ORDER BY -created"
    else:
        newest = "created IS NOT NULL ORDER BY created DESC"
    pages = (
        f"SELECT * FROM ({_HEADERS} status = '{status}' AND {newest} LIMIT :limit) AS page"
        for status in wanted
    )
    query = " UNION ALL ".join([*pages, f"{_HEADERS} {_among(wanted)} AND created IS NULL"])
    most, unreadable = 2**62 if limit is None else min(limit, 2**62), 0
    while True:  # An unreadable run must not take another's place on the page.
        rows = select(query, {"graph": graph, "session_id": session_id, "limit": most + unreadable})
        infos = readable_headers(store, rows)
        if limit is None or len(rows) - len(infos) <= unreadable:
            return infos
        unreadable = len(rows) - len(infos)


def unindexed_runs(store: Store, select: Select) -> Iterator[list[tuple[RunInfo, str]]]:
    """In batches, the runs whose optional columns are NULL, each with the text of its header."""
    query = f"SELECT id FROM harnest_runs WHERE {_among(STATUSES)} AND created IS NULL"
    ids = sorted(run_id for (run_id,) in select(query, {}) if isinstance(run_id, str))
    for start in range(0, len(ids), _BATCH):
        batch = {f"id{n}": run_id for n, run_id in enumerate(ids[start : start + _BATCH])}
        texts = dict(select(f"{_HEADERS} id IN (:{', :'.join(batch)})", batch))
        yield [(info, texts[info.run_id]) for info in readable_headers(store, texts.items())]


def _among(statuses: Collection[Status]) -> str:
    return f"status IN ({', '.join(map(repr, statuses))})"
