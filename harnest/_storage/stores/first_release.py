"""Stores that were written for the first release, whose protocol had fewer members."""

from collections.abc import Collection
from typing import Any

from harnest._core.result import Status
from harnest._storage.stores.protocol import RunInfo

_MEMBERS = (
    *("durable", "write", "cancel", "info", "infos", "read", "values", "delete"),
    *("session", "set_session", "lock", "unlock", "is_locked"),
)


def is_first_release_store(store: object) -> bool:
    return all(hasattr(store, name) for name in _MEMBERS)


class FirstReleaseStore:
    """Such a store as a `Store`. A session's values stay in it until the session is pruned."""

    def __init__(self, store: Any) -> None:
        self._store = store
        vars(self).update({name: getattr(store, name) for name in _MEMBERS if name != "infos"})

    def __repr__(self) -> str:
        return repr(self._store)

    def infos(self, statuses: Collection[Status] | None = None, **hints: object) -> list[RunInfo]:
        return list(self._store.infos(statuses))

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        return True

    def vacuum(self) -> None:
        pass
