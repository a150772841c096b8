"""A function's signature and docstring, as the parameters that a model is offered."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, get_args

from harnest._model.context import GraphContext
from harnest._support.extras import is_installed, needs
from harnest.agent._tools.frameworks import is_subclass
from harnest.agent._tools.injected import Injected, injected


@dataclass(frozen=True)
class Signature:
    """Who fills in each parameter of a function."""

    visible: list[inspect.Parameter]
    """Those that the model fills in."""
    injected: list[Injected]
    wants_context: bool
    tool_context: str | None
    """The name of the one that takes ADK's `ToolContext`."""
    positional: list[inspect.Parameter]
    """Those of any kind that cannot be passed by name."""


def signature_of(function: Callable[..., Any]) -> Signature:
    parameters = dict(_evaluated(function).parameters)
    # What a partial has bound, such as an account, is not the model's to see or replace.
    for layer in layers(function):
        for name in layer.keywords if isinstance(layer, partial) else ():
            parameters.pop(name, None)
    positional = [each for each in parameters.values() if each.kind is each.POSITIONAL_ONLY]
    if tool_context := _tool_context_in(parameters):
        del parameters[tool_context]
    wants_context = parameters.pop("context", None)
    visible, hidden = [], []
    # The model would be asked to fill in any of these.
    if next(iter(parameters), None) == "self":
        raise TypeError("a method needs its object, so write tool(an_object.method).")
    for each in parameters.values():
        if each.annotation is GraphContext:
            raise TypeError(
                f"for the run's context, name the parameter 'context', not {each.name!r}."
            )
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise TypeError(f"a model cannot fill in {each}; name each parameter.")
        if found := _injected(each):
            hidden.append(found)
        else:
            visible.append(each)
    if wants_context and (found := _injected(wants_context)):  # Then it is not Harnest's.
        hidden.append(found)
        wants_context = None
    return Signature(visible, hidden, wants_context is not None, tool_context, positional)


def _injected(parameter: inspect.Parameter) -> Injected | None:
    is_required = parameter.default is parameter.empty
    return injected(parameter.name, parameter.annotation, is_required=is_required)


def _evaluated(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError as error:
        # ADK lets a module import this name for type checkers only.
        if error.name != "ToolContext" or not is_installed("google.adk"):
            raise
    from google.adk.tools.tool_context import ToolContext

    return inspect.signature(function, eval_str=True, locals={"ToolContext": ToolContext})


def _tool_context_in(parameters: Mapping[str, inspect.Parameter]) -> str | None:
    """As in ADK, the parameter with that type, or else with that name."""
    for name, each in parameters.items():
        kinds = (each.annotation, *get_args(each.annotation))
        if any(is_subclass(kind, "google.adk.agents.context", "Context") for kind in kinds):
            return name
    if not (named := parameters.get("tool_context")) or named.annotation is GraphContext:
        return None
    if not is_installed("google.adk"):
        raise TypeError(
            "tool_context is ADK's, which is not installed. Run: pip install 'harnest[adk]'. "
            "Or, for the run's context, name the parameter 'context'."
        )
    return named.name


def layers(function: Any) -> Iterator[Any]:
    """`function`, and each that it wraps as a partial, a decorator or a tool does."""
    for _ in range(sys.getrecursionlimit()):  # A proxy may make up a `__wrapped__` without end.
        if function is None:
            return
        yield function
        is_partial = isinstance(function, partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def arguments_model(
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


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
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
