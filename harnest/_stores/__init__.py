"""Places to keep runs, and the choice among them."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from harnest._stores.memory import MemoryStore
from harnest._stores.protocol import Store
from harnest._wording import type_name
from harnest.errors import StoreError

StoreSpec: TypeAlias = Store | str | os.PathLike[str] | None

_FORMS = "A store is None, a directory's path, 'sqlite:///runs.db' or a Store."


def open_store(spec: StoreSpec) -> Store:
    """The store that a `store=` argument means. Nothing is read or created until it is used."""
    if spec is None:
        return MemoryStore()
    if not isinstance(spec, str | os.PathLike):
        if not isinstance(spec, Store):
            raise StoreError(f"A {type_name(type(spec))} is no store. {_FORMS}")
        return spec
    text = os.fspath(spec)
    if not text.strip() or "\0" in text or text.endswith(":memory:"):
        raise StoreError(f"{text!r} is no store. {_FORMS}")
    if text.startswith("sqlite:///") and (path := text.removeprefix("sqlite:///")):
        from harnest._stores.sqlite import SqliteStore

        return SqliteStore(path)
    if url := re.match(r"([A-Za-z][\w+.-]+):/", text):  # The rest of it may hold a password.
        raise StoreError(f"There is no store at a URL like '{url[1]}:...'. {_FORMS}")
    if Path(text).suffix in (".db", ".sqlite", ".sqlite3") and not Path(text).is_dir():
        raise StoreError(f"A plain path names a directory. For SQLite, write 'sqlite:///{text}'.")
    from harnest._stores.directory import DirectoryStore

    return DirectoryStore(text)
