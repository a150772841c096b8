"""A document's functions, in the forms that a `tool_call` node and an agent can call."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from harnest._model.context import GraphContext
from harnest._model.schemas import Schema, schema_for
from harnest.agent._calling import Usable, result_of
from harnest.agent._client import ToolSpec
from harnest.agent._tools import Tool
from harnest.document._code import Code


class Function(Usable):
    """Any function as a tool. A template gives text, so arguments are read by their annotations."""

    approval, timeout = False, None

    def __init__(self, id: str, function: Callable[..., Any]) -> None:
        self.spec = ToolSpec(id, "", {})
        self._function = function
        self._signature = None
        with suppress(ValueError):  # Many built-ins publish none.
            self._signature = inspect.signature(function)
        self._parameters = self._signature.parameters if self._signature else {}
        self._schemas = {
            name: _schema_of(each, function) for name, each in self._parameters.items()
        }

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = {name: self._read(name, value) for name, value in arguments.items()}
        try:
            if self._signature:
                self._signature.bind(**values | self._context(None))
        except TypeError as error:
            raise ValueError(f"{error}; it takes ({', '.join(self._parameters)})") from None
        return values

    def _read(self, name: str, value: Any) -> Any:
        try:
            return schema.validate(value) if (schema := self._schemas.get(name)) else value
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def _context(self, context: GraphContext | None) -> dict[str, Any]:
        return {"context": context} if "context" in self._parameters else {}

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        named = self.validate(arguments) | self._context(context)
        return await result_of(partial(self._function, **named))


def _schema_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Schema | None:
    """Each annotation is evaluated by itself, as some may name what only a type checker imports."""
    if (annotation := parameter.annotation) is parameter.empty or parameter.name == "context":
        return None
    while isinstance(function, partial):
        function = function.func
    module = inspect.getmodule(function := inspect.unwrap(function))
    names = getattr(function, "__globals__", vars(module) if module else {})
    try:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return schema_for(get_type_hints(holder, names, include_extras=True)["it"])
    except (NameError, AttributeError, SyntaxError, TypeError):  # It says nothing about data.
        return None


class LateTool(Tool[..., Any]):
    """An agent's tool that has its name now, and is imported when the model is first told of it."""

    def __init__(self, id: str, code: Code) -> None:
        self._id = id
        self._code = code
        self._real: Tool[..., Any] | None = None
        name = re.sub(r"[^A-Za-z0-9_-]", "_", id)[:64]  # As model providers take it.
        self.spec = _LateSpec(name, lambda: self._tool().spec)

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
