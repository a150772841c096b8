"""Typed functions as tools."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial, update_wrapper
from typing import Annotated, Any, Generic, Literal, ParamSpec, TypeVar, overload

from harnest._model.context import GraphContext
from harnest._model.schemas import schema_for
from harnest._support.extras import needs
from harnest._support.wording import brief
from harnest.agent._client import OUTPUT_TOOL, ToolSpec
from harnest.agent._usable import Approval, Toolset, Usable, is_duration, result_of
from harnest.errors import GraphError

P = ParamSpec("P")
R = TypeVar("R")

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider takes."""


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
            _check(plain, name, approval, timeout)
            summary, notes = _read_docstring(inspect.getdoc(plain) or "")
            self._parameters, self._wants_context = _parameters_of(function)
            self._schema = schema_for(_arguments_model(name, self._parameters, notes))
            schema = self._schema.json_schema()
        except (TypeError, ValueError, NameError, RuntimeError) as error:
            raise GraphError(f"Tool {name!r}: {str(error).splitlines()[0]}") from None
        for described in (schema, *schema["properties"].values()):
            described.pop("title", None)  # Pydantic's only repeat the names.
        update_wrapper(self, plain, updated=())
        self.function = self.__wrapped__ = function
        self.spec = ToolSpec(name, summary if description is None else description, schema)
        self.approval, self.timeout, self.sequential = approval, timeout, bool(sequential)

    def __repr__(self) -> str:
        return f"<Tool {self.spec.name}>"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = vars(self._schema.validate(json.dumps(arguments))).values()
        return dict(zip((each.name for each in self._parameters), values, strict=True))

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        named = self.validate(arguments) | ({"context": context} if self._wants_context else {})
        placed = [named.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        function: Callable[..., Any] = self.function
        return await result_of(partial(function, *placed, **named))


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
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a typed function, as `@tool` or `@tool(...)`.

    The model is given its signature and docstring. A parameter named `context` gets the
    `GraphContext`, and is hidden from the model. If `function` is already a tool, or a partial or
    a decorated form of one, the options that are not given are that tool's.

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
    return Tool(given, **options)


def tool_inside(function: object) -> Tool[..., Any] | None:
    """The tool that `function` is, or that it wraps."""
    return next((each for each in _layers(function) if isinstance(each, Tool)), None)


def _layers(function: Any) -> Iterator[Any]:
    """`function`, and each that it wraps as a partial, a decorator or a tool does."""
    for _ in range(sys.getrecursionlimit()):  # A proxy may make up a `__wrapped__` without end.
        if function is None:
            return
        yield function
        is_partial = isinstance(function, partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def _bound_in(function: object) -> dict[str, Any]:
    """The arguments that partials have fixed, by name."""
    bound: dict[str, Any] = {}
    for each in _layers(function):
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


def _check(function: Any, name: str, approval: object, timeout: object) -> None:
    if not callable(function):
        hint = " Pass its .func." if callable(getattr(function, "func", None)) else ""
        raise TypeError(f"a tool is a function or an McpServer, not {brief(function)}.{hint}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool returns its result, and cannot yield.")
    if not TOOL_NAME.fullmatch(name) or name == OUTPUT_TOOL:
        raise ValueError(
            f"a name is up to 64 ASCII letters, digits, _ and -, and is not {OUTPUT_TOOL!r}. "
            "Give one with tool(function, name=...)."
        )
    if not isinstance(approval, bool) and not callable(approval):
        raise TypeError(f"approval must be a bool or a function, not {brief(approval)}.")
    if not is_duration(timeout):
        raise ValueError(f"timeout must be a positive number of seconds, not {brief(timeout)}.")


def _parameters_of(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], bool]:
    """The parameters that the model fills in, and whether there is also `context`."""
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    # What a partial has bound, such as an account, is not the model's to see or replace.
    for layer in _layers(function):
        for name in layer.keywords if isinstance(layer, partial) else ():
            parameters.pop(name, None)
    wants_context = parameters.pop("context", None) is not None
    # The model would be asked to fill in any of these.
    if next(iter(parameters), None) == "self":
        raise TypeError("a method needs its object, so write tool(an_object.method).")
    for each in parameters.values():
        if each.name == "tool_context" or each.annotation is GraphContext:  # The first is ADK's.
            raise TypeError(
                f"for the run's context, name the parameter 'context', not {each.name!r}."
            )
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise TypeError(f"a model cannot fill in {each}; name each parameter.")
    return list(parameters.values()), wants_context


def _arguments_model(
    name: str, parameters: list[inspect.Parameter], notes: Mapping[str, str]
) -> type:
    from pydantic import ConfigDict, Field, create_model

    # Under aliases, as a field could not be named `json`, `_id` or `model_config`.
    fields: dict[str, Any] = {}
    for index, each in enumerate(parameters):
        note: dict[str, Any] = {"description": notes[each.name]} if each.name in notes else {}
        kind = Any if each.annotation is each.empty else each.annotation
        default = ... if each.default is each.empty else each.default
        fields[f"field_{index}"] = (Annotated[kind, Field(alias=each.name, **note)], default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """What the tool does, and what each parameter means."""
    style: Literal["sphinx", "numpy", "google"]
    if re.search(r"^:param ", text, re.MULTILINE):
        style = "sphinx"
    elif re.search(r"^Parameters\n-{3,}$", text, re.MULTILINE):
        style = "numpy"
    elif re.search(r"^(Args|Arguments|Parameters):$", text, re.MULTILINE):
        style = "google"
    else:
        return text, {}
    needs("Reading a tool's docstring", griffe="griffelib")
    from griffe import Docstring, DocstringSectionParameters, DocstringSectionText

    sections = Docstring(f"\n{text}", parser=style, parser_options={"warnings": False}).parse()
    prose = [each.value for each in sections if isinstance(each, DocstringSectionText)]
    lists = [each.value for each in sections if isinstance(each, DocstringSectionParameters)]
    return "\n\n".join(prose), {p.name: p.description for each in lists for p in each}
