"""The tables of a PostgreSQL store: finding them, and making them once."""

from psycopg.errors import InsufficientPrivilege, InvalidSchemaName

from harnest._stores.layout import LAYOUT_VERSION, check_layout
from harnest._stores.postgres_server import Connection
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
CREATE INDEX harnest_runs_by_status ON harnest_runs (status);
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

    def find(self, db: Connection) -> None:
        """Update `exist`. Raises if they are in another format."""
        if found := db.one(_FIND):
            version = db.one("SELECT max(version) FROM harnest_format")
            check_layout(version, f"The store at {self._address}")
        self.exist = found

    def make(self, db: Connection) -> None:
        try:
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(%s)", [_MAKING])
                self.find(db)
                if not self.exist:
                    db.execute(_TABLES)
        except (InsufficientPrivilege, InvalidSchemaName) as error:
            reason = error.diag.message_primary
        else:
            self.exist = True
            return
        raise StoreError(
            f"Could not create the tables of the store at {self._address}: {reason}. Use it once "
            "as a role that may create tables in the first schema of its search_path."
        )
