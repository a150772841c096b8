"""The functions that a document names. None is imported until a run needs it."""

import threading
from collections.abc import Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

from harnest._loading.importing import import_file, import_module
from harnest._support.threads import in_thread
from harnest._support.wording import brief, did_you_mean
from harnest.agent._tools.functions import is_tool_object

_importing = threading.RLock()  # Importing a file changes `sys.path`.


class Code:
    """Those given by id, or else those at the addresses that a document in `folder` lists."""

    def __init__(
        self, given: Mapping[str, Any], addresses: Mapping[str, str], folder: Path | None
    ) -> None:
        self._found = dict(given)
        self._addresses = addresses
        self._folder = folder

    async def find(self, id: str) -> Any:
        return self._found[id] if id in self._found else await in_thread(partial(self.get, id))

    def get(self, id: str) -> Any:
        if id not in self._found:
            with _importing:
                self._found[id] = self._import(id, self._addresses[id])
        return self._found[id]

    def _import(self, id: str, address: str) -> Any:
        name, _, attribute = address.partition(":")
        stem = self._folder and self._folder.joinpath(*name.split("."))
        files = [stem.with_suffix(".py"), stem / "__init__.py"] if stem else []
        file = next((file for file in files if file.is_file()), None)
        try:
            module = import_file(file) if file else import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # Something that the module imports.
                raise
            raise ImportError(
                f"Tool {id!r} is {address}, but there is no {name.replace('.', '/')}.py beside the "
                "document, and no such module is installed."
            ) from None
        try:
            found = reduce(getattr, attribute.split("."), module)
        except AttributeError:
            hint = did_you_mean(attribute, vars(module))
            raise ImportError(f"{name} defines nothing named {attribute!r}.{hint}") from None
        if not (callable(found) or is_tool_object(found)):
            raise TypeError(f"{address} is {brief(found)}, and no function.")
        return found
