"""Where runs are kept. Pass one of these, or any `Store`, as `Runner(store=...)`."""

from harnest._storage.stores import open_store
from harnest._storage.stores.directory import DirectoryStore
from harnest._storage.stores.memory import MemoryStore
from harnest._storage.stores.postgres import PostgresStore
from harnest._storage.stores.protocol import Rewritable, RunInfo, Store, cancelled
from harnest._storage.stores.sqlite import SqliteStore

__all__ = [
    "DirectoryStore",
    "MemoryStore",
    "PostgresStore",
    "Rewritable",
    "RunInfo",
    "SqliteStore",
    "Store",
    "cancelled",
    "open_store",
]
