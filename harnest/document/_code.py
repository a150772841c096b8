"""The functions that a document names. None is imported until a run needs it."""

import inspect
import threading
from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

from harnest._engine.threads import in_thread
from harnest._importing import import_file, import_module
from harnest._model.context import GraphContext
from harnest._model.schemas import schema_for
from harnest._wording import brief, did_you_mean
from harnest.agent._calling import Usable, result_of
from harnest.agent._client import ToolSpec
from harnest.agent._tools import Tool
from harnest.document._wiring import tool_name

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
        if not callable(found):
            raise TypeError(f"{address} is {brief(found)}, and no function.")
        return found


class Function(Usable):
    """Any function as a tool. A template gives text, so arguments are read by their annotations."""

    approval, timeout = False, None

    def __init__(self, id: str, function: Callable[..., Any]) -> None:
        self.spec = ToolSpec(id, "", {})
        self._function = function
        self._signature = _signature_of(function)
        self._parameters = self._signature.parameters if self._signature else {}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = {name: self._read(name, value) for name, value in arguments.items()}
        try:
            if self._signature:
                self._signature.bind(**values | self._context(None))
        except TypeError as error:
            raise ValueError(f"{error}; it takes ({', '.join(self._parameters)})") from None
        return values

    def _read(self, name: str, value: Any) -> Any:
        parameter = self._parameters.get(name)
        if not parameter or parameter.annotation is parameter.empty:
            return value
        try:
            return schema_for(parameter.annotation).validate(value)
        except TypeError:  # An annotation that says nothing about data.
            return value
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def _context(self, context: GraphContext | None) -> dict[str, Any]:
        return {"context": context} if "context" in self._parameters else {}

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        named = self.validate(arguments) | self._context(context)
        return await result_of(partial(self._function, **named))


def _signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:
        return inspect.signature(function)
    except ValueError:  # Many built-ins publish none.
        return None


class LateTool(Tool[..., Any]):
    """An agent's tool that has its name now, and is imported when the model is first told of it."""

    def __init__(self, id: str, code: Code) -> None:
        self._id = id
        self._code = code
        self._real: Tool[..., Any] | None = None
        self.spec = _LateSpec(tool_name(id), lambda: self._tool().spec)

    def _tool(self) -> Tool[..., Any]:
        if not self._real:
            found = self._code.get(self._id)
            self._real = found if isinstance(found, Tool) else Tool(found, name=self.spec.name)
        return self._real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool(), name)


class _LateSpec(ToolSpec):
    def __init__(self, name: str, real: Callable[[], ToolSpec]) -> None:
        vars(self).update(name=name, _real=real)

    def __getattr__(self, name: str) -> Any:
        if name not in ("description", "parameters"):
            raise AttributeError(name)
        return getattr(self._real(), name)
