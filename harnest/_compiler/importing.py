"""From a framework's own program to a `Graph`, by way of the backend that owns it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol
from weakref import WeakKeyDictionary

from harnest._compiler.planner import source_of
from harnest._compiler.registry import backend_names, load_backend
from harnest._model.graph import Graph
from harnest._support.wording import brief, type_name
from harnest.errors import BackendError, UnsupportedError


@dataclass(frozen=True)
class OriginalResult:
    """How a program stood when a call of its own framework returned or raised."""

    status: Literal["completed", "paused", "failed"]
    output: Any = None
    state: Mapping[str, Any] | None = None
    """The keys that the imported graph's state has to agree in, if the framework shows any."""
    prompts: Sequence[Any] = ()
    """Those of the open pauses, in the order that the imported graph lists them."""
    error: BaseException | None = None


class Importer(Protocol):
    """The optional `importer` of a `Backend`.

    For the command line and Studio it may have two more methods, which return `None` for a value
    that they do not know. `question_in(prompt)` puts a pause's prompt into words.
    `reply_in(output)` returns the text of a chat's reply, and a dict of the rest of the output.
    """

    def accepts(self, program: object) -> bool:
        """Whether `program` is one of the framework's graphs or agents, importable or not."""

    def import_graph(self, program: Any) -> Graph:
        """A graph with the program's meaning. Raises `NotPortableError` if there is none."""

    def run_original(
        self,
        program: Any,
        input: Any,
        *,
        state: Mapping[str, Any] | None = None,
        answers: Sequence[Any] = (),
        deps: Any = None,
    ) -> list[OriginalResult]:
        """Run `program` on its own framework, in a new session that is then thrown away.

        There is one result for the run, and one more for each answer that the first open pause
        has been given.
        """

    def comparable(self, value: Any) -> Any:
        """`value` without what the framework makes up anew in each run, such as messages' ids."""


@dataclass(frozen=True)
class Original:
    """The program that a graph was imported from."""

    program: object
    importer: Importer


_originals: WeakKeyDictionary[Graph, Original] = WeakKeyDictionary()


def original_of(graph: Graph) -> Original | None:
    """What `import_graph` made `graph` of, if it made it."""
    return _originals.get(graph)


def importer_for(program: object, *, likely_only: bool = False) -> tuple[str, Importer] | None:
    """The name of the backend that can import `program`, and its importer.

    With `likely_only`, a backend is loaded only if the module of one of its classes is named so.
    """
    packages = {cls.__module__.partition(".")[0] for cls in type(program).__mro__}
    if not packages - {"harnest", *sys.stdlib_module_names}:
        return None
    # Loading a backend imports its framework, so the likely owner is asked first.
    modules = " ".join(cls.__module__ for cls in type(program).__mro__)
    for name in sorted(backend_names(), key=lambda name: name not in modules):
        if likely_only and name not in modules:
            break
        try:
            importer = getattr(load_backend(name), "importer", None)
        except BackendError:
            if name in modules:
                raise
            continue
        if importer and importer.accepts(program):
            return name, importer
    return None


def import_graph(program: object) -> Graph:
    """An ordinary graph that does what a framework's own graph or agent does, on any backend.

    Raises:
        NotPortableError: With each part of `program` whose meaning cannot be kept.
        UnsupportedError: If no installed backend imports such a thing.
    """
    if source := source_of(program):
        return source[0]
    if found := importer_for(program):
        graph = found[1].import_graph(program)
        _originals[graph] = Original(program, found[1])
        return graph
    raise UnsupportedError(
        f"No installed backend can import {brief(program)}, a {type_name(type(program))}. "
        "import_graph takes a LangGraph StateGraph, compiled or not, or an ADK agent or workflow."
    )
