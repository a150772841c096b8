"""LangChain's tools and toolkits. This module is imported only once one has been given."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from langchain_core.tools import BaseTool, BaseToolkit, StructuredTool, Tool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.pydantic import get_fields
from pydantic import ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._model.replies import Event
from harnest._model.schemas import schema_for
from harnest._support.threads import in_thread
from harnest.agent._tools.frameworks import check_names, final, refusal, with_defaults
from harnest.agent._tools.injected import Injected, call_id, config_of, injected, values_of
from harnest.agent._tools.langchain_results import from_langchain, outside_langgraph
from harnest.agent._tools.options import accepted_name
from harnest.agent._tools.usable import Toolset, Usable

_CALLBACKS = ("run_manager", "callbacks")
"""LangChain hides these by name, and fills them itself."""


class LangChainTool(Usable):
    """Runs a `BaseTool` by its own `invoke`, so its callbacks and error handlers apply."""

    approval, timeout = False, None

    def __init__(self, tool: BaseTool) -> None:
        if tool.extras:
            advice = "Pass its model_copy(update={'extras': None})."
            raise TypeError(refusal(f"extras for one provider ({', '.join(tool.extras)})", advice))
        self._tool = self.own = tool
        hidden = {each.name: each for each in _hidden_in(tool)}
        self._injected = [each for each in hidden.values() if each.source != "config"]
        self._aliases = _aliases(tool)
        self._hidden = {*hidden, *(self._aliases.get(name, name) for name in hidden)}
        schema = _schema_of(tool, self._hidden)
        self._hidden |= {name for name in _CALLBACKS if name not in schema["properties"]}
        self._model: Any = None
        if isinstance(tool.args_schema, dict) or _takes_one_text(tool):
            self._json_schema = schema_for(schema)
        else:
            # The whole model has the tool's validators, but also demands the hidden fields.
            self._model = _visible_model(tool, hidden) if hidden else tool.get_input_schema()
        self._is_open = isinstance(tool.args_schema, dict) or schema.get("additionalProperties")
        self.spec = ToolSpec(tool.name, tool.description, schema)

    def __repr__(self) -> str:
        return f"<LangChain tool {self.spec.name}>"

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        offered = list(self.spec.parameters["properties"])
        checked = {n: v for n, v in arguments.items() if n in self._hidden or not self._is_open}
        check_names(checked, offered)
        if not self._model:
            self._json_schema.validate(arguments)
            return with_defaults(arguments, self.spec.parameters)
        try:
            given = (
                self._by_alias(arguments) if self._model is self._tool.args_schema else arguments
            )
            values = dict(self._model(**copy.deepcopy(given)))
        except (ValidationError, ValidationErrorV1) as error:
            raise ValueError(self._explained(error)) from None
        return {name: value for name, value in values.items() if name not in self._hidden}

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        self.validate(arguments)
        tool, name = self._tool, self.spec.name
        given = self._by_alias(arguments | values_of(name, self._injected, context))
        call = {"type": "tool_call", "name": tool.name, "id": call_id(context), "args": given}
        config = config_of(context)
        try:
            with outside_langgraph(name):
                if _is_async(tool):
                    reply = await tool.ainvoke(call, config)
                else:  # `ainvoke` would take a thread that a timeout cannot abandon.
                    reply = await in_thread(partial(tool.invoke, call, config))
        except (ValidationError, ValidationErrorV1) as error:
            raise ValueError(_reasons(error)) from None
        result = from_langchain(name, reply)
        if not tool.return_direct:
            return result
        return final(result if isinstance(result, Event) else Event(result))

    def _by_alias(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """LangChain describes a field by its name, and then reads it by its alias."""
        return {self._aliases.get(name, name): value for name, value in arguments.items()}

    def _explained(self, error: ValidationError | ValidationErrorV1) -> str:
        handler = self._tool.handle_validation_error
        if callable(handler):
            return handler(error)
        return handler if handler and isinstance(handler, str) else _reasons(error)


class LangChainToolkit(Toolset):
    def __init__(self, toolkit: BaseToolkit) -> None:
        self._members = [LangChainTool(each) for each in toolkit.get_tools()]
        for each in self._members:
            each.spec = replace(each.spec, name=accepted_name(each.spec.name))

    async def _tools(self, context: GraphContext) -> Sequence[Usable]:
        return self._members


def _reasons(error: ValidationError | ValidationErrorV1) -> str:
    """Pydantic's own text quotes the input, hidden arguments and all."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]]))
        for each in error.errors()
    )


def _takes_one_text(tool: BaseTool) -> bool:
    return isinstance(tool, Tool) and not tool.args_schema


def _is_async(tool: BaseTool) -> bool:
    if type(tool)._arun in (Tool._arun, StructuredTool._arun):
        return getattr(tool, "coroutine", None) is not None
    return type(tool)._arun is not BaseTool._arun or type(tool).ainvoke is not BaseTool.ainvoke


def _schema_of(tool: BaseTool, hidden: set[str]) -> dict[str, Any]:
    """The parameters as LangChain describes them, less any hidden one that it would show."""
    shown = tool.tool_call_schema
    schema: dict[str, Any]
    if _takes_one_text(tool):
        schema = convert_to_openai_function(tool)["parameters"]
    elif isinstance(shown, dict):
        schema = shown
    else:
        # `convert_to_openai_function` would cut a recursive model short.
        model: Any = shown
        schema = getattr(model, "model_json_schema", model.schema)()
    schema = {key: value for key, value in schema.items() if key not in ("title", "description")}
    properties = {n: p for n, p in schema.get("properties", {}).items() if n not in hidden}
    schema = copy.deepcopy(schema | {"type": "object", "properties": properties})
    for described in schema["properties"].values():
        if isinstance(described, dict):
            described.pop("title", None)
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in hidden]
    return _without_unused_definitions(schema) if hidden else schema


def _without_unused_definitions(schema: dict[str, Any]) -> dict[str, Any]:
    unused = dict(schema.get("$defs", {}))
    kept = {key: value for key, value in schema.items() if key != "$defs"}
    while used := [name for name in unused if f"#/$defs/{name}" in str(kept)]:
        kept.setdefault("$defs", {}).update({name: unused.pop(name) for name in used})
    return kept


def _visible_model(tool: BaseTool, hidden: Iterable[str]) -> Any:
    """LangChain's model of a call, which still has any field that only the signature hides."""
    model: Any = tool.tool_call_schema
    left = [name for name in hidden if name in get_fields(model)]
    namespace = {"__module__": __name__, "__annotations__": dict.fromkeys(left, Any)}
    return type(model)(model.__name__, (model,), namespace | dict.fromkeys(left))


def _fields(tool: BaseTool) -> dict[str, Any]:
    has_model = not (isinstance(tool.args_schema, dict) or _takes_one_text(tool))
    return dict(get_fields(tool.get_input_schema())) if has_model else {}


def _aliases(tool: BaseTool) -> dict[str, str]:
    fields = _fields(tool) if tool.args_schema else {}
    aliases = {n: getattr(f, "validation_alias", None) or f.alias for n, f in fields.items()}
    return {name: alias for name, alias in aliases.items() if isinstance(alias, str)}


def _hidden_in(tool: BaseTool) -> Iterator[Injected]:
    """A parameter is hidden if either the function's signature or the schema says so."""
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    for function in filter(None, functions if any(functions) else [tool._run, tool._arun]):
        for parameter in _parameters(function):
            is_required = parameter.default is parameter.empty
            if found := injected(parameter.name, parameter.annotation, is_required=is_required):
                yield found
    if fields := _fields(tool):
        for name, annotation in get_all_basemodel_annotations(tool.get_input_schema()).items():
            field = fields[name]
            is_required = field.is_required() if hasattr(field, "is_required") else field.required
            if found := injected(name, annotation, is_required=is_required):
                yield found


def _parameters(function: Any) -> Iterator[inspect.Parameter]:
    """Each annotation is evaluated by itself, as some may name what only a type checker imports."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Many built-ins publish none.
        return
    while isinstance(function, partial):
        function = function.func
    module = inspect.getmodule(function := inspect.unwrap(function))
    names = getattr(function, "__globals__", vars(module) if module else {})
    for parameter in parameters.values():
        with suppress(NameError, AttributeError, SyntaxError, TypeError):
            holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
            hints = get_type_hints(holder, names, include_extras=True)
            yield parameter.replace(annotation=hints["it"])
