"""The tables of a PostgreSQL store: finding them, making them once, and upgrading them."""

from contextlib import suppress

from psycopg.errors import InsufficientPrivilege, InvalidSchemaName, LockNotAvailable, QueryCanceled

from harnest._storage.stores.layout import LAYOUT_VERSION, check_layout
from harnest._storage.stores.postgres_server import Connection
from harnest._storage.stores.sql_listing import INDEXES
from harnest.errors import StoreError

_MAKING = int.from_bytes(b"harnest")
"""The advisory lock under which tables are made. `IF NOT EXISTS` alone fails in a race."""

# Keys are compared as bytes, so that no change in the system's collation can spoil an index.
_TABLES = f"""
CREATE TABLE harnest_format (version integer PRIMARY KEY);
INSERT INTO harnest_format VALUES ({LAYOUT_VERSION});
CREATE TABLE harnest_runs (
    id text COLLATE "C" PRIMARY KEY, status text NOT NULL, version bigint NOT NULL,
    header text NOT NULL
);
CREATE TABLE harnest_records (
    run text COLLATE "C", number bigint, record text NOT NULL, PRIMARY KEY (run, number)
);
CREATE TABLE harnest_values (
    owner text COLLATE "C", key text COLLATE "C", value text NOT NULL, PRIMARY KEY (owner, key)
);
CREATE TABLE harnest_sessions (id text COLLATE "C" PRIMARY KEY, note text NOT NULL);
CREATE TABLE harnest_locks (
    name text COLLATE "C" PRIMARY KEY, holder bigint NOT NULL, turn bigint NOT NULL
);
"""
_LISTING = f"""
ALTER TABLE harnest_runs
    ADD created double precision, ADD graph text COLLATE "C", ADD session_id text COLLATE "C";
{"; ".join(INDEXES)}
"""
_IS_INDEXED = """
SELECT EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = to_regclass('harnest_runs') AND attname = 'created'
)
"""
# Everyone else waits while the table is altered, and while that waits its turn. The limit on idling
# is half of the store's timeout, so they do not give up.
_BRIEFLY = """
SELECT set_config('lock_timeout', '500ms', true), set_config('statement_timeout', half, true)
FROM current_setting('idle_in_transaction_session_timeout') AS half
"""

# Not `to_regclass`, whose cache may not yet know of tables made while we waited for the lock.
_FIND = """
SELECT EXISTS (
    SELECT FROM pg_tables
    WHERE tablename = 'harnest_format' AND schemaname = ANY(current_schemas(false))
)
"""


class Tables:
    def __init__(self, address: str) -> None:
        self._address = address
        self.exist = False
        self.is_indexed = False
        """Whether `harnest_runs` has the columns and indexes that listings use."""

    def find(self, db: Connection) -> None:
        """Update `exist` and `is_indexed`. Raises if they are in another format."""
        if found := db.one(_FIND):
            version = db.one("SELECT max(version) FROM harnest_format")
            check_layout(version, f"The store at {self._address}")
        self.is_indexed = found and db.one(_IS_INDEXED)
        self.exist = found

    def make(self, db: Connection) -> None:
        try:
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(%s)", [_MAKING])
                self.find(db)
                if not self.exist:
                    db.execute(_TABLES + _LISTING)
        except (InsufficientPrivilege, InvalidSchemaName) as error:
            reason = error.diag.message_primary
        else:
            self.find(db)
            return
        raise StoreError(
            f"Could not create the tables of the store at {self._address}: {reason}. Use it once "
            "as a role that may create tables in the first schema of its search_path."
        )

    def add_indexes(self, db: Connection) -> None:
        """Upgrade the first release's tables, unless that takes rights or time that we lack."""
        with suppress(InsufficientPrivilege, LockNotAvailable, QueryCanceled), db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(%s)", [_MAKING])
            if not db.one(_IS_INDEXED):
                db.execute(_BRIEFLY)
                db.execute(_LISTING)
        self.find(db)
