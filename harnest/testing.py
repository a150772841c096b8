"""Helpers for testing your own graphs."""

import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from harnest._core.result import Result
from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage as ScriptedMessage
from harnest._model.chat import ToolCall
from harnest._support.wording import brief
from harnest._tooling.comparison import compare
from harnest._tooling.targets import graph_or_import
from harnest.errors import NotPortableError

if TYPE_CHECKING:
    from harnest._model.calls import ModelRequest as ScriptedRequest
    from harnest.agent._models.scripted import ScriptedModel

__all__ = [
    "ScriptedMessage",
    "ScriptedModel",
    "ScriptedRequest",
    "SkippedBackendWarning",
    "ToolCall",
    "assert_portable",
]


def __getattr__(name: str) -> Any:
    """The scripted model is loaded on demand, as it brings in agents and their templates."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    scripted = import_module("harnest.agent._models.scripted")
    return scripted.ModelRequest if name == "ScriptedRequest" else scripted.ScriptedModel


class SkippedBackendWarning(UserWarning):
    """`assert_portable` left out a backend that cannot be loaded here."""


def assert_portable(
    graph: object,
    input: Any = None,
    *,
    state: Mapping[str, Any] | None = None,
    attachments: Sequence[Attachment] = (),
    answers: Sequence[Any] = (),
    backends: Sequence[str] | None = None,
    allow_failure: bool = False,
    **options: Any,
) -> Result:
    """Run `graph` on every installed backend, assert that they agree, and return the result.

    Compared are status, error, pauses, output, state, messages, steps, each node's output and the
    transcript, with their types. The graph really runs once on each backend, side effects and all.
    A backend that needs a service, as Temporal does, takes part once one is configured.

    A framework's own program, or the graph that `import_graph` made of it, also runs as the
    original. The backends are held to its status, prompts, output and state.

    Args:
        graph: A `Graph`, what `Graph.build` returned, an object with `to_graph()`, or a
            framework's own graph or agent.
        input: The run's input.
        state: The state it starts with.
        attachments: The files that go with the input.
        answers: One for each pause, in the order they open.
        backends: The names of those to compare, which must then all be installed.
        allow_failure: Accept a run that fails, if it fails alike everywhere.
        options: `agents` and `deps`, as for `Runner`.

    Raises:
        AssertionError: With the first difference, or if a backend refuses the graph, or with
            each part of a program that cannot be imported.
        BackendError: If there are fewer than two backends to compare, the original included.
    """
    __tracebackhide__ = True
    try:
        found = graph_or_import(graph)
    except NotPortableError as error:
        raise AssertionError(str(error)) from None
    if not found:
        raise TypeError(
            "assert_portable takes a Graph or what it built, or a framework's own graph or agent, "
            f"not {brief(graph)}."
        )
    if isinstance(answers, str | Mapping) or isinstance(backends, str):
        raise TypeError("assert_portable takes answers and backends as lists.")
    comparison = compare(
        found[0],
        input,
        state=state,
        attachments=attachments,
        answers=answers,
        backends=backends,
        **found[1] | options,
    )
    for name, reason in comparison.skipped.items():
        warnings.warn(f"Skipped {name}: {reason}", SkippedBackendWarning, stacklevel=2)
    if objections := comparison.objections:
        raise AssertionError("\n".join([f"Graph {found[0].name!r} is not portable.", *objections]))
    result = comparison.reference
    if result.error and not allow_failure:
        raise AssertionError(
            f"The backends agree, but only in failing: {result.error}\n"
            "If that is what you are testing, pass allow_failure=True."
        ) from result.error
    return result
