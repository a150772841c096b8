"""Runs in a PostgreSQL database.

Any call may be made again after a break, when it is unknown whether the first took effect, so each
is harmless to repeat. A write is one statement: one round trip, and no moment at which a stalled
process holds rows that others need.
"""

import os
import re
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from harnest._core.result import Status
from harnest._storage.stores.headers import header_in, header_text
from harnest._storage.stores.protocol import FIXED_FIELDS, Record, RunInfo, cancelled, session_lock
from harnest._storage.stores.sql_listing import list_headers, unindexed_runs
from harnest._support.extras import needs
from harnest._support.wording import brief
from harnest.errors import RunBusyError

if TYPE_CHECKING:
    from harnest._storage.stores.postgres_server import Connection

_LONGEST_SECONDS = 86_400

# Each of these follows the fence, which says whether the writer still has its locks.
_APPEND = """
records AS (
    INSERT INTO harnest_records
    SELECT %(id)s, %(first)s::bigint + place - 1, record
    FROM header, unnest(%(records)b::text[]) WITH ORDINALITY AS new (record, place)
), kept AS (
    INSERT INTO harnest_values
    SELECT %(owner)s, key, value
    FROM header, unnest(%(keys)b::text[], %(values)b::text[]) AS new (key, value)
    ON CONFLICT DO NOTHING
)
SELECT holds, EXISTS (SELECT FROM header) FROM fence
"""
_INSERT = f"""
header AS (
    INSERT INTO harnest_runs SELECT %(id)s, %(status)s, 1, %(header)s{{}} FROM fence WHERE holds
    ON CONFLICT DO NOTHING RETURNING 1
), {_APPEND}"""
_WRITE_FIRST = _INSERT.format(", %(created)s, %(graph)s, %(session_id)s")
_WRITE_FIRST_UNINDEXED = _INSERT.format("")
_WRITE_NEXT = f"""
header AS (
    UPDATE harnest_runs SET status = %(status)s, version = version + 1, header = %(header)s
    WHERE id = %(id)s AND version = %(previous)s::bigint AND (SELECT holds FROM fence) RETURNING 1
), {_APPEND}"""
_REPLACE_RECORDS = """
records AS (
    UPDATE harnest_records SET record = new.record
    FROM fence, unnest(%(numbers)s::bigint[], %(records)b::text[]) AS new (number, record)
    WHERE holds AND run = %(id)s AND harnest_records.number = new.number
), kept AS (
    INSERT INTO harnest_values
    SELECT %(owner)s, key, value
    FROM fence, unnest(%(keys)b::text[], %(values)b::text[]) AS new (key, value)
    WHERE holds ON CONFLICT DO NOTHING
)
SELECT holds FROM fence
"""
_DELETE_RUN = """
header AS (DELETE FROM harnest_runs USING fence WHERE holds AND id = %(id)s),
records AS (DELETE FROM harnest_records USING fence WHERE holds AND run = %(id)s),
kept AS (DELETE FROM harnest_values USING fence WHERE holds AND owner = 'run ' || %(id)s)
SELECT holds FROM fence
"""
_SET_SESSION = """
note AS (
    INSERT INTO harnest_sessions SELECT %(id)s, %(note)s FROM fence WHERE holds
    ON CONFLICT (id) DO UPDATE SET note = excluded.note
)
SELECT holds FROM fence
"""
_DELETE_SESSION = """
note AS (DELETE FROM harnest_sessions USING fence WHERE holds AND id = %(id)s),
kept AS (DELETE FROM harnest_values USING fence WHERE holds AND owner = 'session ' || %(id)s)
SELECT holds FROM fence
"""
# While the run's row is locked its writes wait, and then find that a value is gone and add it.
_RETAIN_VALUES = """
run AS (SELECT FROM harnest_runs WHERE id = %(id)s AND version = %(version)s::bigint FOR SHARE),
verdict AS (SELECT holds, %(id)s::text IS NULL OR EXISTS (SELECT FROM run) AS is_same FROM fence),
unused AS (
    DELETE FROM harnest_values USING verdict
    WHERE holds AND is_same AND owner = %(owner)s
      AND NOT EXISTS (SELECT FROM unnest(%(keys)b::text[]) AS kept WHERE kept = key)
)
SELECT holds, is_same FROM verdict
"""
# A row that is being written is left for another time, so this waits for nobody.
_INDEX_RUNS = """
WITH found AS (
    SELECT id, new.created, new.graph, new.session_id
    FROM harnest_runs JOIN unnest(%b::text[], %b::text[], %b::float8[], %b::text[], %b::text[])
        AS new (id, header, created, graph, session_id) USING (id, header)
    FOR UPDATE OF harnest_runs SKIP LOCKED
)
UPDATE harnest_runs SET created = found.created, graph = found.graph, session_id = found.session_id
FROM found WHERE harnest_runs.id = found.id
"""

_HEADER = "SELECT header FROM harnest_runs WHERE id = %s"


class PostgresStore:
    """Keeps runs in a PostgreSQL database, for the processes of any number of machines.

    Args:
        url: As libpq reads it: `postgresql://user:password@host:port/database?option=value`.
        connections: The size of the pool. Locks take one connection more.
        timeout: How many seconds to wait for a silent server, and for a lost one to come back.
        lease: After how many seconds the locks of a stalled or cut-off process are free.
    """

    durable = True

    def __init__(
        self, url: str, *, connections: int = 8, timeout: float = 10.0, lease: float = 30.0
    ) -> None:
        needs("The PostgreSQL store", psycopg="'psycopg[binary]'", psycopg_pool="psycopg-pool")
        from harnest._storage.stores.postgres_address import read_address
        from harnest._storage.stores.postgres_locks import FENCE, Locks
        from harnest._storage.stores.postgres_server import Server
        from harnest._storage.stores.postgres_tables import Tables

        _check_options(connections, timeout=timeout, lease=lease)
        address = read_address(url)
        self._fence = f"WITH {FENCE},"
        self._tables = Tables(address.shown)
        self._is_prepared = False
        self._server = Server(address, connections, timeout, self._tables.find)
        self._locks = Locks(self._server, lease)
        for part in (self._server, self._locks):
            weakref.finalize(self, part.close)
        _stores.add(self)

    def __repr__(self) -> str:
        return repr(self._server)

    def close(self) -> None:
        """Disconnect, once no lock is held. Using the store again connects again."""
        self._locks.close()
        self._server.close()

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        self._make_tables()
        first = _WRITE_FIRST if self._tables.is_indexed else _WRITE_FIRST_UNINDEXED
        query = self._fence + (first if info.version == 1 else _WRITE_NEXT)
        # The session's lock is a fence too: without it, a run could begin beside another (T6).
        parameters = self._locks.fence(info.run_id, _session_lock(info.session_id)) | {
            "id": info.run_id,
            "status": info.status,
            "previous": info.version - 1,
            "header": header_text(info),
            "created": info.created,
            "graph": info.graph,
            "session_id": info.session_id,
            "first": info.records - len(records),
            "records": list(records),
            "owner": info.owner,
            "keys": list(values),
            "values": list(values.values()),
        }
        tries = 0

        def attempt(db: "Connection") -> bool:
            nonlocal tries
            tries += 1
            ((holds, is_written),) = db.execute(query, parameters).fetchall()
            if is_written or (tries > 1 and self._is_written(db, info)):
                return True
            if not holds:
                raise self._lost(f"run {info.run_id!r}")
            return False

        return self._server.call("write to", attempt)

    def replace_records(
        self, info: RunInfo, records: Mapping[int, Record], values: Mapping[str, str]
    ) -> None:
        query = self._fence + _REPLACE_RECORDS
        parameters = self._locks.fence(info.run_id) | {
            "id": info.run_id,
            "numbers": list(records),
            "records": list(records.values()),
            "owner": info.owner,
            "keys": list(values),
            "values": list(values.values()),
        }
        ((holds,),) = self._server.call(
            "write to", lambda db: db.execute(query, parameters).fetchall()
        )
        if not holds:
            raise self._lost(f"run {info.run_id!r}")

    def cancel(self, run_id: str) -> None:
        def attempt(db: "Connection") -> None:
            with db.transaction():
                if (header := db.one(f"{_HEADER} FOR UPDATE", [run_id])) is not None:
                    info = cancelled(header_in(self, run_id, header))
                    db.execute(
                        "UPDATE harnest_runs SET status = %s, version = %s, header = %s "
                        "WHERE id = %s",
                        [info.status, info.version, header_text(info), run_id],
                    )

        if self._has_tables():
            self._server.call("write to", attempt)

    def info(self, run_id: str) -> RunInfo | None:
        rows = self._select(_HEADER, run_id)
        return header_in(self, run_id, rows[0][0]) if rows else None

    def infos(
        self,
        statuses: Collection[Status] | None = None,
        *,
        graph: str | None = None,
        session_id: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        if not self._tables.is_indexed:  # Another process may have seen to it.
            self._server.call("read", self._tables.find)
        is_indexed = self._tables.is_indexed
        return list_headers(self, self._query, is_indexed, statuses, graph, session_id, limit)

    def read(self, run_id: str, start: int, stop: int) -> list[Record]:
        rows = self._select(
            "SELECT record FROM harnest_records WHERE run = %s AND number >= %s AND number < %s "
            "ORDER BY number",
            *(run_id, start, stop),
        )
        return [record for (record,) in rows]

    def values(self, info: RunInfo, keys: Collection[str]) -> dict[str, str]:
        query = "SELECT key, value FROM harnest_values WHERE owner = %s AND key = ANY(%b::text[])"
        return dict(self._select(query, info.owner, list(keys)))

    def delete(self, run_id: str) -> None:
        if self._has_tables():
            self._change(f"run {run_id!r}", _DELETE_RUN, self._locks.fence(run_id), id=run_id)

    def session(self, session_id: str) -> str | None:
        rows = self._select("SELECT note FROM harnest_sessions WHERE id = %s", session_id)
        return str(rows[0][0]) if rows else None

    def set_session(self, session_id: str, note: str | None) -> None:
        self._make_tables()
        query = _DELETE_SESSION if note is None else _SET_SESSION
        fence = self._locks.fence(_session_lock(session_id))
        self._change(f"session {session_id!r}", query, fence, id=session_id, note=note)

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        self._make_tables()
        query = self._fence + _RETAIN_VALUES
        parameters = self._locks.fence(session_lock(session_id)) | {
            "id": fence and fence.run_id,
            "version": fence and fence.version,
            "owner": f"session {session_id}",
            "keys": list(keys),
        }
        ((holds, is_same),) = self._server.call(
            "write to", lambda db: db.execute(query, parameters).fetchall()
        )
        if not holds:
            raise self._lost(f"session {session_id!r}")
        return bool(is_same)

    def vacuum(self) -> None:
        """The server's files are left to its own autovacuum."""

    def lock(self, name: str) -> bool:
        self._make_tables()
        return self._locks.lock(name)

    def unlock(self, name: str) -> None:
        self._locks.unlock(name)

    def is_locked(self, name: str) -> bool:
        return self._has_tables() and self._locks.is_locked(name)

    def _is_written(self, db: "Connection", info: RunInfo) -> bool:
        """Whether an earlier write, whose reply was lost, took effect. Its time identifies it."""
        if (header := db.one(_HEADER, [info.run_id])) is None:
            return False
        compared = FIXED_FIELDS if info.version == 1 else None  # A new run may have gone on since.
        return header_in(self, info.run_id, header)[:compared] == info[:compared]

    def _lost(self, what: str) -> RunBusyError:
        return RunBusyError(
            f"This process was stalled, or cut off from {self!r}, and another took its place. "
            f"It has written nothing more to {what}."
        )

    def _change(self, what: str, query: str, fence: dict[str, Any], **parameters: object) -> None:
        query = self._fence + query
        if not self._server.call("write to", lambda db: db.one(query, fence | parameters)):
            raise self._lost(what)

    def _select(self, query: str, *parameters: object) -> list[Any]:
        if not self._has_tables():
            return []
        return self._server.call("read", lambda db: db.execute(query, parameters).fetchall())

    def _query(self, query: str, parameters: dict[str, Any]) -> list[Any]:
        """For a query whose parameters are written `:name`. It is planned for their values."""
        if not self._tables.exist:
            return []
        query = re.sub(r":(\w+)", r"%(\1)s", query)
        return self._server.call(
            "read", lambda db: db.execute(query, parameters, prepare=False).fetchall()
        )

    def _has_tables(self, verb: str = "read") -> bool:
        if not self._tables.exist:
            self._server.call(verb, self._tables.find)
        return self._tables.exist

    def _make_tables(self) -> None:
        """Before our first write, create the tables or bring them up to date."""
        if self._is_prepared and self._tables.exist:
            return
        if not self._has_tables("write to"):
            self._server.call("write to", self._tables.make)
        if not self._tables.is_indexed:
            self._server.call("write to", self._tables.add_indexes)
        if self._tables.is_indexed:
            self._index_runs()
        self._is_prepared = True

    def _index_runs(self) -> None:
        has_changed = False
        for batch in filter(None, unindexed_runs(self, self._query)):
            rows = [(i.run_id, text, i.created, i.graph, i.session_id) for i, text in batch]
            self._execute(_INDEX_RUNS, *map(list, zip(*rows, strict=True)))
            has_changed = True
        if has_changed:  # Or the planner goes on believing that every row is unindexed.
            self._execute("ANALYZE (SKIP_LOCKED) harnest_runs")

    def _execute(self, statement: str, *parameters: object) -> None:
        self._server.call("write to", lambda db: db.execute(statement, parameters))


def _session_lock(session_id: str | None) -> str | None:
    return None if session_id is None else session_lock(session_id)


def _check_options(connections: object, **times: object) -> None:
    if type(connections) is not int or connections < 1:
        raise ValueError(f"connections must be a whole number from 1, not {brief(connections)}.")
    for name, seconds in times.items():
        if not (isinstance(seconds, int | float) and 1 <= seconds <= _LONGEST_SECONDS):
            raise ValueError(
                f"{name} must be 1 to {_LONGEST_SECONDS} seconds, not {brief(seconds)}."
            )


_stores: weakref.WeakSet[PostgresStore] = weakref.WeakSet()
_by_url: weakref.WeakValueDictionary[str, PostgresStore] = weakref.WeakValueDictionary()


def shared_store(url: str) -> PostgresStore:
    """One store for all who name `url`, so that many runners do not make many pools."""
    return _by_url.get(url) or _by_url.setdefault(url, PostgresStore(url))


def _after_fork() -> None:
    for store in _stores:
        store._server.after_fork()
        store._locks.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
