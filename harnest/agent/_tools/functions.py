"""Typed functions as tools, and the way in for every other kind."""

import inspect
import json
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, overload

from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._model.graph import Graph
from harnest._model.schemas import schema_for
from harnest._support.wording import brief
from harnest.agent._client import TOOL_NAME
from harnest.agent._tools.frameworks import check_adk_function, is_instance
from harnest.agent._tools.graphs import GraphTool
from harnest.agent._tools.injected import values_of
from harnest.agent._tools.langchain_results import from_langchain
from harnest.agent._tools.options import check_name, check_options, with_options
from harnest.agent._tools.signatures import arguments_model, layers, read_docstring, signature_of
from harnest.agent._tools.usable import Approval, Toolset, Usable, result_of
from harnest.errors import GraphError

__all__ = ["TOOL_NAME", "Tool", "as_tool", "is_tool_object", "tool", "tool_inside"]

P = ParamSpec("P")
R = TypeVar("R")

_LANGCHAIN = "langchain_core.tools.base"


class Tool(Usable, Generic[P, R]):
    """A function that a model may call. `tool` makes one, and it can still be called as before."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        approval: Approval | None = None,
        timeout: float | None = None,
        sequential: bool | None = None,
    ) -> None:
        plain: Any = function
        while isinstance(plain, partial):
            plain = plain.func
        # Binding, decorating or renaming a tool must not let it run unasked.
        if inner := tool_inside(function):
            name = name or inner.spec.name
            description = inner.spec.description if description is None else description
            approval = _approval_of(inner, function) if approval is None else approval
            timeout = inner.timeout if timeout is None else timeout
            sequential = inner.sequential if sequential is None else sequential
        name = name or str(getattr(plain, "__name__", type(plain).__name__))
        approval = False if approval is None else approval
        try:
            _check(plain)
            check_name(name)
            check_options(approval, timeout)
            summary, notes = read_docstring(inspect.getdoc(plain) or "")
            self._signature = signature_of(function)
            self._schema = schema_for(arguments_model(name, self._signature.visible, notes))
            schema = self._schema.json_schema()
        except (TypeError, ValueError, NameError, RuntimeError) as error:
            raise GraphError(f"Tool {name!r}: {str(error).splitlines()[0]}") from None
        for described in (schema, *schema["properties"].values()):
            described.pop("title", None)  # Pydantic's only repeat the names.
        update_wrapper(self, plain, updated=())
        self.function = self.__wrapped__ = function
        self.spec = ToolSpec(name, summary if description is None else description, schema)
        self.approval, self.timeout = approval, timeout
        # In ADK, the calls of one turn see each other's writes.
        self.sequential = bool(self._signature.tool_context if sequential is None else sequential)

    def __repr__(self) -> str:
        return f"<Tool {self.spec.name}>"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = vars(self._schema.validate(json.dumps(arguments))).values()
        return dict(zip((each.name for each in self._signature.visible), values, strict=True))

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        return await self._run(arguments, context, is_approved=False)

    async def run_approved(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        return await self._run(arguments, context, is_approved=True)

    async def _run(
        self, arguments: dict[str, Any], context: GraphContext, *, is_approved: bool
    ) -> Any:
        name, signature = self.spec.name, self._signature
        named = self.validate(arguments) | values_of(name, signature.injected, context)
        if signature.wants_context:
            named["context"] = context
        if not (parameter := signature.tool_context):
            return await self._call(named)
        from harnest.agent._tools.adk_context import call_with_tool_context

        return await call_with_tool_context(
            name, lambda it: self._call(named | {parameter: it}), context, is_approved=is_approved
        )

    async def _call(self, named: dict[str, Any]) -> Any:
        placed = [named.pop(each.name, each.default) for each in self._signature.positional]
        function: Callable[..., Any] = self.function
        return from_langchain(self.spec.name, await result_of(partial(function, *placed, **named)))


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    function: object,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
) -> Usable | Toolset: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: object = None, /, **options: Any) -> Any:
    """Make a tool of a typed function, as `@tool` or `@tool(...)`.

    The model is given its signature and docstring. A parameter named `context` gets the
    `GraphContext`, and is hidden from the model. If `function` is already a tool, or a partial or
    a decorated form of one, the options that are not given are that tool's.

    It also takes a LangChain tool or toolkit, an ADK tool or toolset, or an `McpServer`. The
    options of a toolset hold for each of its tools.

    Args:
        name: By default, the function's.
        description: By default, the docstring's text.
        approval: Whether a person must allow each call; or a function that decides that, from
            the dict of its arguments.
        timeout: The seconds that a call may take.
        sequential: Whether a call waits for those before it, and those after wait for it.
    """
    return partial(as_tool, **options) if function is None else as_tool(function, **options)


def as_tool(given: Any, **options: Any) -> Usable | Toolset:
    """Anything that may stand in an agent's `tools`, with the options of `tool`."""
    if isinstance(given, Usable | Toolset) and not options:
        return given
    if isinstance(given, Graph) or hasattr(type(given), "to_graph"):
        return GraphTool(given, **options)
    adapt = _adapter_for(given)
    if not adapt and (isinstance(given, Tool) or not isinstance(given, Usable | Toolset)):
        return Tool(given, **options)
    wrapped = getattr(given, "func", None) or getattr(given, "coroutine", None)
    if (inner := tool_inside(wrapped)) and options.get("approval") is None:
        options["approval"] = _approval_of(inner, wrapped)  # A framework's wrapper drops no guard.
    try:
        return with_options(adapt(given) if adapt else given, **options)
    except (TypeError, ValueError, NameError, RuntimeError) as error:
        own = given.spec.name if isinstance(given, Usable) else getattr(given, "name", None)
        name = options.get("name") or own or type(given).__name__
        raise GraphError(f"Tool {name!r}: {str(error).splitlines()[0]}") from None


def is_tool_object(given: object) -> bool:
    """Whether `given` is one tool already, Harnest's or a framework's, and no mere function."""
    return (
        isinstance(given, Usable)
        or is_instance(given, _LANGCHAIN, "BaseTool")
        or is_instance(given, "google.adk.tools.base_tool", "BaseTool")
    )


def _adapter_for(given: object) -> Callable[[Any], Usable | Toolset] | None:
    """The class that makes a tool or a toolset of a framework's object, if `given` is one."""
    if is_instance(given, _LANGCHAIN, "BaseTool") or is_instance(given, _LANGCHAIN, "BaseToolkit"):
        from harnest.agent._tools.langchain import LangChainTool, LangChainToolkit

        return LangChainTool if is_tool_object(given) else LangChainToolkit
    if is_instance(given, "google.adk.tools.base_tool", "BaseTool"):
        from harnest.agent._tools.adk import AdkTool

        return AdkTool
    if is_instance(given, "google.adk.tools.base_toolset", "BaseToolset"):
        from harnest.agent._tools.adk import AdkToolset

        return AdkToolset
    return None


def tool_inside(function: object) -> Tool[..., Any] | None:
    """The tool that `function` is, or that it wraps."""
    return next((each for each in layers(function) if isinstance(each, Tool)), None)


def _bound_in(function: object) -> dict[str, Any]:
    """The arguments that partials have fixed, by name."""
    bound: dict[str, Any] = {}
    for each in layers(function):
        if isinstance(each, partial):
            placed = zip(inspect.signature(each.func).parameters, each.args, strict=False)
            bound = dict(placed) | each.keywords | bound
    return bound


def _approval_of(inner: Tool[..., Any], function: object) -> Approval:
    """A function that decides still gets the arguments that have been bound since."""
    if not callable(decide := inner.approval):
        return decide
    bound = _bound_in(function)
    return lambda arguments: decide(bound | arguments)


def _check(function: Any) -> None:
    if not callable(function):
        raise TypeError(
            "a tool is a function, an McpServer, or a tool or toolset of LangChain or ADK, "
            f"not {brief(function)}."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool returns its result, and cannot yield.")
    check_adk_function(function)
