"""Places to keep runs, and the choice among them."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from harnest._storage.stores.disk import full_path
from harnest._storage.stores.memory import MemoryStore
from harnest._storage.stores.protocol import Store
from harnest._support.wording import type_name
from harnest.errors import StoreError

StoreSpec: TypeAlias = Store | str | os.PathLike[str] | None

_FORMS = (
    "A store is None, a directory's path, 'sqlite:///runs.db', 'postgresql://host/database' "
    "or a Store."
)
_MANGLED_ADDRESS = re.compile(
    r"://|^\W*postgres(ql)?:|(^|[\s;])(password|dbname)\s*=", re.IGNORECASE
)


def open_store(spec: StoreSpec) -> Store:
    """The store that a `store=` argument means. Nothing is read or created until it is used."""
    if spec is None:
        return MemoryStore()
    if not isinstance(spec, str | os.PathLike):
        if isinstance(spec, type):  # A store's class has the protocol's members too.
            raise StoreError(f"{spec.__name__} is a class. Pass an instance: {spec.__name__}(...)")
        if not isinstance(spec, Store):
            raise StoreError(f"A {type_name(type(spec))} is no store. {_FORMS}")
        return spec
    text = os.fsdecode(spec)
    if text.startswith(("postgresql://", "postgres://")):
        from harnest._storage.stores.postgres import shared_store

        return shared_store(text)
    path = text.removeprefix("sqlite:///")
    if path in (text, ""):
        _refuse_an_address(text)
    if not text.strip() or "\0" in text or text.endswith(":memory:"):
        raise StoreError(f"{text!r} is no store. {_FORMS}")
    if path != text:
        from harnest._storage.stores.sqlite import SqliteStore

        return SqliteStore(full_path(path))
    if Path(text).suffix in (".db", ".sqlite", ".sqlite3") and not os.path.isdir(text):
        raise StoreError(f"A plain path names a directory. For SQLite, write 'sqlite:///{text}'.")
    from harnest._storage.stores.directory import DirectoryStore

    return DirectoryStore(text)


def _refuse_an_address(text: str) -> None:
    """It may hold a password, which must be neither shown nor made the name of a directory."""
    if url := re.match(r"([A-Za-z][\w+.-]+):/", text):
        raise StoreError(f"There is no store at a URL like '{url[1]}:...'. {_FORMS}")
    if _MANGLED_ADDRESS.search(text):
        raise StoreError(f"The store looks like a database's address, but is no URL. {_FORMS}")
