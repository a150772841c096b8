"""Choosing among a store's runs by their headers."""

from collections.abc import Collection

from harnest._core.result import Status
from harnest._storage.stores.protocol import RunInfo, Store


def newest_runs(
    store: Store,
    statuses: Collection[Status] | None = None,
    *,
    graph: str | None = None,
    session_id: str | None = None,
    limit: int | None = None,
) -> list[RunInfo]:
    """Exactly the runs that match, the newest first. A store may return others too."""
    if not all(name.isprintable() for name in (graph, session_id) if name):
        return []  # No run has such a name, and a database may refuse it.
    infos = [
        info
        for info in store.infos(statuses, graph=graph, session_id=session_id, limit=limit)
        if graph in (None, info.graph) and session_id in (None, info.session_id)
    ]
    return sorted(infos, key=lambda info: info.created, reverse=True)[:limit]
