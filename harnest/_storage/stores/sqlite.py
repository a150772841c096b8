"""Runs in one SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from harnest._core.result import Status
from harnest._storage.stores import byte_locks
from harnest._storage.stores.connections import Connection
from harnest._storage.stores.disk import OnDisk, full_path
from harnest._storage.stores.headers import header_in, header_text, holding
from harnest._storage.stores.layout import LAYOUT_VERSION, check_layout
from harnest._storage.stores.permissions import Permissions
from harnest._storage.stores.protocol import Record, RunInfo, cancelled
from harnest._storage.stores.sql_listing import INDEXES, list_headers, unindexed_runs
from harnest.errors import StoreError

T = TypeVar("T")

# SQLite's own write lock is lost if a node reads the `-shm` file meanwhile, so writers take ours
# too. No run's id has a tab.
_WRITING, _VACUUMING = "\twriting", "\tvacuuming"

# The names are prefixed, and the version has a table, so that the file may be an application's own.
_TABLES = (
    "CREATE TABLE harnest_format (version INTEGER NOT NULL)",
    f"INSERT INTO harnest_format VALUES ({LAYOUT_VERSION})",
    "CREATE TABLE harnest_runs (id TEXT PRIMARY KEY, status TEXT NOT NULL, "
    "version INTEGER NOT NULL, header TEXT NOT NULL)",
    "CREATE TABLE harnest_records (run TEXT NOT NULL, number INTEGER NOT NULL, "
    "record TEXT NOT NULL, PRIMARY KEY (run, number)) WITHOUT ROWID",
    "CREATE TABLE harnest_values (owner TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, "
    "PRIMARY KEY (owner, key))",
    "CREATE TABLE harnest_sessions (id TEXT PRIMARY KEY, note TEXT NOT NULL)",
)
_LISTING = (
    "ALTER TABLE harnest_runs ADD created REAL",
    "ALTER TABLE harnest_runs ADD graph TEXT",
    "ALTER TABLE harnest_runs ADD session_id TEXT",
    *INDEXES,
)
_IS_INDEXED = "SELECT 1 FROM pragma_table_info('harnest_runs') WHERE name = 'created'"


class SqliteStore(OnDisk):
    """Keeps runs in the SQLite database at `path`, for the processes of one machine.

    With `sync=False` a saved step survives the death of the process, but not a loss of power.
    """

    _FAULTS: tuple[type[Exception], ...] = (*OnDisk._FAULTS, sqlite3.Error)

    def __init__(self, path: str | os.PathLike[str], *, sync: bool = True) -> None:
        file = full_path(path)
        super().__init__(file, file.with_name(f"{file.name}-locks"), sync)
        # Two, so that reads do not wait for writes.
        self._reader, self._writer = Connection(file, sync), Connection(file, sync)
        self._checked: sqlite3.Connection | None = None
        """The connection that last found the tables, in a layout that we know."""

    def close(self) -> None:
        """Let go of the file. Using the store again opens it again."""
        for connection in (self._reader, self._writer):
            with connection.mutex:
                connection.close()

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        return self._transact(_append, info, records, values)

    def replace_records(
        self, info: RunInfo, records: Mapping[int, Record], values: Mapping[str, str]
    ) -> None:
        self._transact(_replace_records, info, records, values)

    def cancel(self, run_id: str) -> None:
        def change(db: sqlite3.Connection) -> None:
            rows = db.execute("SELECT header FROM harnest_runs WHERE id = ?", [run_id]).fetchall()
            for (header,) in rows:
                _put_header(db, cancelled(header_in(self, run_id, header)))

        self._transact(change)

    def info(self, run_id: str) -> RunInfo | None:
        rows = self._select("SELECT header FROM harnest_runs WHERE id = ?", run_id)
        return header_in(self, run_id, rows[0][0]) if rows else None

    def infos(
        self,
        statuses: Collection[Status] | None = None,
        *,
        graph: str | None = None,
        session_id: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        is_indexed = bool(self._select(_IS_INDEXED))
        return list_headers(self, self._query, is_indexed, statuses, graph, session_id, limit)

    def read(self, run_id: str, start: int, stop: int) -> list[Record]:
        rows = self._select(
            "SELECT record FROM harnest_records WHERE run = ? AND number >= ? AND number < ? "
            "ORDER BY number",
            *(run_id, start, stop),
        )
        return [record for (record,) in rows]

    def values(self, info: RunInfo, keys: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        wanted = list(keys)
        for start in range(0, len(wanted), 500):  # Older builds take 999 parameters.
            some = wanted[start : start + 500]
            query = (
                f"SELECT key, value FROM harnest_values WHERE owner = ? AND key IN ({_marks(some)})"
            )
            found.update(self._select(query, info.owner, *some))
        return found

    def delete(self, run_id: str) -> None:
        self._transact(_delete, run_id)

    def session(self, session_id: str) -> str | None:
        rows = self._select("SELECT note FROM harnest_sessions WHERE id = ?", session_id)
        return str(rows[0][0]) if rows else None

    def set_session(self, session_id: str, note: str | None) -> None:
        self._transact(_set_session, session_id, note)

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        return self._transact(_retain_values, f"session {session_id}", keys, fence)

    def vacuum(self) -> None:
        with holding(self, _VACUUMING, patient_during=_VACUUMING):
            self._with_writer(_rewrite_tables)
            self._with_writer(_empty_the_log)

    def _permissions(self) -> Permissions:
        return Permissions.like(self.path) or Permissions()  # SQLite's other files do the same.

    def _select(self, query: str, *parameters: object) -> list[Any]:
        return self._query(query, parameters)

    def _query(self, query: str, parameters: Sequence[object] | dict[str, Any]) -> list[Any]:
        def ask(db: sqlite3.Connection) -> list[Any]:
            return db.execute(query, parameters).fetchall() if self._has_tables(db) else []

        reader = self._reader
        with self._trying_to("read"), reader.mutex:
            if not reader.is_open and not self.path.exists():
                return []
            try:
                with reader.reading() as db:
                    return ask(db)
            except sqlite3.OperationalError as error:
                if not self._is_shut_and_read_only(error):
                    raise
            with closing(sqlite3.connect(f"{self.path.as_uri()}?immutable=1", uri=True)) as db:
                return ask(db)

    def _is_shut_and_read_only(self, error: sqlite3.Error) -> bool:
        """SQLite makes a log even to read. Where there is none, the file alone is the database."""
        name = getattr(error, "sqlite_errorname", "")
        cannot_write = name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
        return cannot_write and not os.path.exists(f"{self.path}-wal")

    def _transact(self, change: Callable[..., T], *arguments: object) -> T:
        def transaction(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN IMMEDIATE")
                return change(db, *arguments)

        return self._with_writer(transaction)

    def _with_writer(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if not byte_locks.HAS_BYTE_LOCKS:
            raise StoreError(
                f"Could not write to {self!r}: on this system, a node that reads SQLite's files "
                "can corrupt them. Use a directory or PostgreSQL."
            )
        writer = self._writer
        try:
            with writer.mutex, holding(self, _WRITING, patient_during=_VACUUMING):
                if not writer.is_open:
                    self._prepare()
                return work(writer.writing())
        except self._FAULTS as error:
            raise self._could_not("write to", error) from error

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        if db is self._checked:
            return True
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'harnest_format'").fetchall():
            return False
        ((version,),) = db.execute("SELECT max(version) FROM harnest_format").fetchall()
        check_layout(version, f"The store at {self.path}")
        self._checked = db
        return True

    def _prepare(self) -> None:
        """Open the writer, and bring the tables up to date."""
        self._make_file(self.path)
        try:
            with self._writer.reading() as db:
                self._has_tables(db)  # A newer format is refused before anything is changed.
            with self._writer.writing() as db:
                db.execute("BEGIN IMMEDIATE")
                for statement in () if self._has_tables(db) else _TABLES:
                    db.execute(statement)
                for statement in () if db.execute(_IS_INDEXED).fetchall() else _LISTING:
                    db.execute(statement)
                for batch in unindexed_runs(self, lambda *query: db.execute(*query).fetchall()):
                    db.executemany(_INDEX_RUN, [_listed_by(info) for info, _ in batch])
        except BaseException:
            self._writer.close()
            raise


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _append(
    db: sqlite3.Connection, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]
) -> bool:
    if not _put_header(db, info):
        return False
    for number, record in enumerate(records, info.records - len(records)):
        db.execute("INSERT INTO harnest_records VALUES (?, ?, ?)", (info.run_id, number, record))
    _add_values(db, info, values)
    return True


def _replace_records(
    db: sqlite3.Connection, info: RunInfo, records: Mapping[int, Record], values: Mapping[str, str]
) -> None:
    rows = [(record, info.run_id, number) for number, record in records.items()]
    db.executemany("UPDATE harnest_records SET record = ? WHERE run = ? AND number = ?", rows)
    _add_values(db, info, values)


def _add_values(db: sqlite3.Connection, info: RunInfo, values: Mapping[str, str]) -> None:
    for key, text in values.items():
        db.execute("INSERT OR IGNORE INTO harnest_values VALUES (?, ?, ?)", (info.owner, key, text))


def _delete(db: sqlite3.Connection, run_id: str) -> None:
    db.execute("DELETE FROM harnest_runs WHERE id = ?", [run_id])
    db.execute("DELETE FROM harnest_records WHERE run = ?", [run_id])
    db.execute("DELETE FROM harnest_values WHERE owner = ?", [f"run {run_id}"])


def _set_session(db: sqlite3.Connection, session_id: str, note: str | None) -> None:
    if note is None:
        db.execute("DELETE FROM harnest_sessions WHERE id = ?", [session_id])
        db.execute("DELETE FROM harnest_values WHERE owner = ?", [f"session {session_id}"])
    else:
        db.execute("REPLACE INTO harnest_sessions VALUES (?, ?)", [session_id, note])


def _retain_values(
    db: sqlite3.Connection, owner: str, keys: Collection[str], fence: RunInfo | None
) -> bool:
    unchanged = "SELECT 1 FROM harnest_runs WHERE id = ? AND version = ?"
    if fence and not db.execute(unchanged, [fence.run_id, fence.version]).fetchall():
        return False
    stored = db.execute("SELECT key FROM harnest_values WHERE owner = ?", [owner]).fetchall()
    unused = [(owner, key) for (key,) in stored if key not in keys]
    db.executemany("DELETE FROM harnest_values WHERE owner = ? AND key = ?", unused)
    return True


def _rewrite_tables(db: sqlite3.Connection) -> None:
    """Even `secure_delete` misses the copies that a row leaves when it moves between pages.

    Emptying a table zeroes all its pages. `VACUUM` would do, but it can renumber the rows of the
    application's own tables.
    """
    db.execute("ATTACH '' AS scratch")  # A temporary file that has no name.
    try:
        db.executescript("PRAGMA scratch.secure_delete = OFF; PRAGMA scratch.journal_mode = OFF")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for table in ("harnest_runs", "harnest_records", "harnest_values", "harnest_sessions"):
                db.execute(f"CREATE TABLE scratch.{table} AS SELECT * FROM main.{table}")
                db.execute(f"DELETE FROM main.{table}")
                db.execute(f"INSERT INTO main.{table} SELECT * FROM scratch.{table}")
    finally:
        db.execute("DETACH scratch")


def _empty_the_log(db: sqlite3.Connection) -> None:
    ((is_busy, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    if is_busy:
        raise sqlite3.OperationalError("a reader keeps its log in use. Prune again later")


def _listed_by(info: RunInfo) -> tuple[float, str, str | None, str]:
    return info.created, info.graph, info.session_id, info.run_id


_INDEX_RUN = "UPDATE harnest_runs SET created = ?, graph = ?, session_id = ? WHERE id = ?"
_NEW_HEADER = (
    "INSERT OR IGNORE INTO harnest_runs (version, header, status, created, graph, session_id, id) "
    "VALUES (?, ?, ?, ?, ?, ?, ?)"
)
# Setting the status at all rewrites a page of each index, and it seldom changes.
_SAME_STATUS = (
    "UPDATE harnest_runs SET version = ?, header = ? WHERE status = ? AND id = ? AND version = ?"
)
_NEW_STATUS = (
    "UPDATE harnest_runs SET version = ?, header = ?, status = ? WHERE id = ? AND version = ?"
)


def _put_header(db: sqlite3.Connection, info: RunInfo) -> bool:
    row = (info.version, header_text(info), info.status)
    if info.version == 1:
        return db.execute(_NEW_HEADER, (*row, *_listed_by(info))).rowcount == 1
    fenced = (*row, info.run_id, info.version - 1)
    return bool(
        db.execute(_SAME_STATUS, fenced).rowcount or db.execute(_NEW_STATUS, fenced).rowcount
    )
