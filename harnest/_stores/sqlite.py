"""Runs in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from harnest._result import STATUSES, Status
from harnest._stores.connections import Connection
from harnest._stores.disk import OnDisk, full_path
from harnest._stores.headers import header_in, header_text, readable_headers
from harnest._stores.layout import LAYOUT_VERSION, check_layout
from harnest._stores.protocol import Record, RunInfo, cancelled

T = TypeVar("T")

_BUSY_SECONDS = 30.0

# The names are prefixed, and the version has a table, so that the file may be an application's own.
_TABLES = (
    "CREATE TABLE harnest_format (version INTEGER NOT NULL)",
    f"INSERT INTO harnest_format VALUES ({LAYOUT_VERSION})",
    "CREATE TABLE harnest_runs (id TEXT PRIMARY KEY, status TEXT NOT NULL, "
    "version INTEGER NOT NULL, header TEXT NOT NULL)",
    "CREATE INDEX harnest_runs_by_status ON harnest_runs (status)",
    "CREATE TABLE harnest_records (run TEXT NOT NULL, number INTEGER NOT NULL, "
    "record TEXT NOT NULL, PRIMARY KEY (run, number)) WITHOUT ROWID",
    "CREATE TABLE harnest_values (owner TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, "
    "PRIMARY KEY (owner, key))",
    "CREATE TABLE harnest_sessions (id TEXT PRIMARY KEY, note TEXT NOT NULL)",
)


class SqliteStore(OnDisk):
    """Keeps runs in the SQLite database at `path`, for the processes of one machine.

    With `sync=False` a saved step survives the death of the process, but not a loss of power.
    """

    _FAULTS: tuple[type[Exception], ...] = (*OnDisk._FAULTS, sqlite3.Error)

    def __init__(self, path: str | os.PathLike[str], *, sync: bool = True) -> None:
        file = full_path(path)
        super().__init__(file, file.with_name(f"{file.name}-locks"), sync)
        self._reader, self._writer = Connection(), Connection()  # So reads never wait for writes.

    def close(self) -> None:
        """Let go of the file. Using the store again opens it again."""
        for connection in (self._reader, self._writer):
            with connection.mutex:
                connection.close()

    def write(self, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]) -> bool:
        return self._transact(_append, info, records, values)

    def cancel(self, run_id: str) -> None:
        def change(db: sqlite3.Connection) -> None:
            rows = db.execute("SELECT header FROM harnest_runs WHERE id = ?", [run_id]).fetchall()
            for (header,) in rows:
                _put_header(db, cancelled(header_in(self, run_id, header)))

        self._transact(change)

    def info(self, run_id: str) -> RunInfo | None:
        rows = self._select("SELECT header FROM harnest_runs WHERE id = ?", run_id)
        return header_in(self, run_id, rows[0][0]) if rows else None

    def infos(self, statuses: Collection[Status] | None = None) -> list[RunInfo]:
        wanted = STATUSES if statuses is None else statuses
        query = f"SELECT id, header FROM harnest_runs WHERE status IN ({_marks(wanted)})"
        return readable_headers(self, self._select(query, *wanted))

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

    def _select(self, query: str, *parameters: object) -> list[Any]:
        reader = self._reader
        with self._trying_to("read"), reader.mutex:
            if not reader.open and self.path.exists():
                try:
                    reader.open = self._connect_to_tables()
                except sqlite3.OperationalError as error:
                    if not self._is_shut_and_read_only(error):
                        raise
                    uri = f"{self.path.as_uri()}?immutable=1"
                    with closing(sqlite3.connect(uri, uri=True)) as db:
                        has_tables = self._has_tables(db)
                        return db.execute(query, parameters).fetchall() if has_tables else []
            return reader.open.execute(query, parameters).fetchall() if reader.open else []

    def _is_shut_and_read_only(self, error: sqlite3.Error) -> bool:
        """SQLite makes a log even to read. Where there is none, the file alone is the database."""
        cannot_write = error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
        return cannot_write and not os.path.exists(f"{self.path}-wal")

    def _connect_to_tables(self) -> sqlite3.Connection | None:
        with ExitStack() as stack:
            db = stack.enter_context(closing(self._connect()))
            if not self._has_tables(db):
                return None
            stack.pop_all()
            return db

    def _transact(self, change: Callable[..., T], *arguments: object) -> T:
        writer = self._writer
        try:
            with writer.mutex:
                if not writer.open:
                    self._prepare()
                    writer.open = self._connect()
                with writer.open as db:
                    db.execute("BEGIN IMMEDIATE")
                    return change(db, *arguments)
        except self._FAULTS as error:
            raise self._could_not("write to", error) from error

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            # A step is little to write, so a new file has small pages. A short log is overwritten
            # in place, which syncs faster than a growing one.
            db.executescript(
                f"PRAGMA synchronous = {'FULL' if self._sync else 'NORMAL'}; "
                "PRAGMA fullfsync = ON; PRAGMA page_size = 2048; PRAGMA wal_autocheckpoint = 400; "
                "PRAGMA journal_size_limit = 1000000"
            )
        except BaseException:
            db.close()
            raise
        return db

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'harnest_format'").fetchall():
            return False
        ((version,),) = db.execute("SELECT max(version) FROM harnest_format").fetchall()
        check_layout(version, f"The store at {self.path}")
        return True

    def _prepare(self) -> None:
        self._make_folder(self.path.parent)
        with closing(self._connect()) as db:
            self._has_tables(db)  # A newer format is refused before anything is changed.
            deadline = time.monotonic() + _BUSY_SECONDS
            while True:  # SQLite does not wait by itself when two processes do this at once.
                try:
                    db.execute("PRAGMA journal_mode = WAL").fetchall()
                    break
                except sqlite3.OperationalError as error:
                    if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                        raise
                    time.sleep(0.005)
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not self._has_tables(db):
                    for statement in _TABLES:
                        db.execute(statement)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _append(
    db: sqlite3.Connection, info: RunInfo, records: Sequence[Record], values: Mapping[str, str]
) -> bool:
    if not _put_header(db, info):
        return False
    for number, record in enumerate(records, info.records - len(records)):
        db.execute("INSERT INTO harnest_records VALUES (?, ?, ?)", (info.run_id, number, record))
    for key, text in values.items():
        db.execute("INSERT OR IGNORE INTO harnest_values VALUES (?, ?, ?)", (info.owner, key, text))
    return True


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


_NEW_HEADER = "INSERT OR IGNORE INTO harnest_runs (version, header, status, id) VALUES (?,?,?,?)"
# Setting the status at all rewrites a page of its index, and it seldom changes.
_SAME_STATUS = (
    "UPDATE harnest_runs SET version = ?, header = ? WHERE status = ? AND id = ? AND version = ?"
)
_NEW_STATUS = (
    "UPDATE harnest_runs SET version = ?, header = ?, status = ? WHERE id = ? AND version = ?"
)


def _put_header(db: sqlite3.Connection, info: RunInfo) -> bool:
    row = (info.version, header_text(info), info.status, info.run_id)
    if info.version == 1:
        return db.execute(_NEW_HEADER, row).rowcount == 1
    fenced = (*row, info.version - 1)
    return bool(
        db.execute(_SAME_STATUS, fenced).rowcount or db.execute(_NEW_STATUS, fenced).rowcount
    )
