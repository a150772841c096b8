"""Recognising another framework's objects without importing it, and what its tools share."""

import sys
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Final, TypeVar, get_origin

from harnest._model.context import GraphContext
from harnest._model.replies import Event
from harnest._support.wording import brief, did_you_mean, listed
from harnest.errors import GraphWarning, UnsupportedError

E = TypeVar("E", bound=Exception)

MISSING: Final[Any] = object()

# What Harnest lacks of ADK, each with what to do instead.
SIGN_IN = "an interactive sign-in (request_credential)", "Give the tool a key or a token."
ESCALATE = "actions.escalate", "To leave a loop, return Event(route=...)."
ARTIFACTS = "ADK's artifact service", "Return an Attachment, or pass your own storage in deps."
MEMORY = "ADK's memory service", "Pass your own store in deps."

_ADK_FUNCTIONS = {
    "google.adk.tools.exit_loop_tool": ESCALATE,
    "google.adk.tools.load_memory_tool": MEMORY,
}


def is_subclass(given: object, module: str, name: str) -> bool:
    """Whether `given` is that class, a subclass, or one of those with type arguments.

    Nothing can be one while its module has not been imported.
    """
    base, given = getattr(sys.modules.get(module), name, None), get_origin(given) or given
    return isinstance(base, type) and isinstance(given, type) and base in given.__mro__


def is_instance(given: object, module: str, name: str) -> bool:
    return is_subclass(type(given), module, name)


def provided(name: str, context: GraphContext) -> Any:
    """The key or attribute `name` of `deps`, or else the run's own id of that name, or `MISSING`.

    Never from state, which a model may have filled from the user's words.
    """
    deps = context.deps
    found = deps.get(name, MISSING) if isinstance(deps, Mapping) else getattr(deps, name, MISSING)
    ids = {"user_id": context.user_id, "session_id": context.session_id}
    return (ids.get(name) or MISSING) if found is MISSING else found


def not_provided(tool: str, name: str) -> LookupError:
    return _warned(
        LookupError(
            f"Tool {tool!r} needs {name!r}, which is never taken from the model or from state. "
            f"Pass deps={{{name!r}: ...}}."
        )
    )


def not_in_state(tool: str, key: str) -> LookupError:
    return _warned(LookupError(f"Tool {tool!r} needs the state key {key!r}, which is unset."))


def unsupported(tool: str, what: str, advice: str) -> UnsupportedError:
    """The error for a feature whose use shows only when the tool is called."""
    return _warned(UnsupportedError(f"Tool {tool!r}: {refusal(what, advice)}"))


def refusal(what: str, advice: str) -> str:
    return f"{what} is not supported in a Harnest agent. {advice}"


def check_adk_function(function: object) -> None:
    """Raise `TypeError` for one of ADK's own functions that could only fail."""
    if reason := _ADK_FUNCTIONS.get(getattr(function, "__module__", "")):
        raise TypeError(refusal(*reason))


def final(event: Event) -> Event:
    """`event`, ending the agent with its output: no model reads it first."""
    return replace(event, route=()) if event.route is None else event


def _warned(error: E) -> E:
    # A tool's error goes to the model, or the tool swallows it. Only its author can fix these.
    warnings.warn(str(error), GraphWarning, stacklevel=1)
    return error


def check_names(arguments: Mapping[str, Any], parameters: Collection[str]) -> None:
    """Raise `ValueError` for an argument that the model was not offered."""
    for name in arguments:
        if name not in parameters:
            raise ValueError(
                f"there is no parameter {brief(name)}.{did_you_mean(name, parameters)} "
                f"The parameters are: {listed(parameters) or 'none'}."
            )


def with_defaults(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A function that decides on approval gets every argument, as it does for any other tool."""
    described = schema.get("properties", {}).items()
    defaults = {n: p["default"] for n, p in described if isinstance(p, dict) and "default" in p}
    return defaults | dict(arguments)
