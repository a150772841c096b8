"""Where runs are kept. Pass one of these, or any `Store`, as `Runner(store=...)`."""

from harnest._stores import open_store
from harnest._stores.directory import DirectoryStore
from harnest._stores.memory import MemoryStore
from harnest._stores.postgres import PostgresStore
from harnest._stores.protocol import RunInfo, Store, cancelled
from harnest._stores.sqlite import SqliteStore

__all__ = [
    "DirectoryStore",
    "MemoryStore",
    "PostgresStore",
    "RunInfo",
    "SqliteStore",
    "Store",
    "cancelled",
    "open_store",
]
