"""Checking a document and those that it names, and making a graph of them."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from harnest._model.checks import node_problems
from harnest._model.graph import Graph
from harnest._wording import brief, did_you_mean
from harnest.document._checks import Checks
from harnest.document._code import Code
from harnest.document._fields import fatal_faults, validate
from harnest.document._lowering import lower
from harnest.document._models import Document
from harnest.document._problems import DocumentError, Fault, Place, Problem, refusal
from harnest.document._sketch import Sketch
from harnest.document._source import SUFFIXES, Source
from harnest.document._template_checks import TemplateChecks
from harnest.document._wiring import Wiring, size_faults
from harnest.errors import GraphError, GraphWarning

MAX_NESTING = 10
"""How many documents may lie inside one another, the top one included."""
_DEFAULT_ID = "document"

AnyPath: TypeAlias = str | PathLike[str]
Given: TypeAlias = Mapping[str, object] | None
Tools: TypeAlias = Mapping[str, Callable[..., Any]] | None


def load(
    path: AnyPath, *, agents: Given = None, tools: Tools = None, graphs: Given = None
) -> Graph:
    """The graph of a YAML or JSON document. None of the code that it names is imported.

    Args:
        path: A file whose name ends in `.json` is JSON, and any other is YAML.
        agents: By `agent_id`: an `Agent`, a graph, or a function of the input.
        tools: By `tool_id` or `callable_id`: a function, or what `tool` made of one.
        graphs: By `graph_id`: a `Graph`, or anything else that can be a node.

    These three win over what the document defines, and hold in the documents that it names.

    Raises:
        DocumentError: With every problem found.
    """
    loaded = Loader(agents, tools, graphs).load(Source.of_file(path))
    for warning in loaded.warnings:
        warnings.warn(str(warning), GraphWarning, stacklevel=2)
    return loaded.graph


def check(
    document: Document | Mapping[str, Any] | str | Path,
    *,
    path: AnyPath | None = None,
    agents: Given = None,
    tools: Tools = None,
    graphs: Given = None,
    root: AnyPath | None = None,
) -> list[Problem]:
    """Every error and warning of a model, plain data, a document's text, or the file at a `Path`.

    Args:
        path: Where it is or would be saved. That decides whether text is JSON, and which
            documents are beside it.
        root: A folder outside which no document beside it is read, even through a link.
    """
    file = None if path is None else Path(path)
    try:
        if isinstance(document, PathLike):
            source = Source.of_file(document)
        elif isinstance(document, str):
            source = Source.of_bytes(document.encode("utf-8", "surrogatepass"), file)
        else:
            source = Source.of_data(document, file)
    except DocumentError as error:
        return list(error.details)
    return Loader(agents, tools, graphs, root).check(source)


@dataclass(frozen=True)
class Loaded:
    graph: Graph
    wiring: Wiring
    warnings: list[Problem]


@dataclass
class _Examined:
    graph: Graph | None = None
    wiring: Wiring | None = None
    height: int = 1
    inner: dict[str, "_Examined"] = field(default_factory=dict)


class Loader:
    """For one document. Each that it names is read once, however often it is named."""

    def __init__(
        self, agents: Given, tools: Tools, graphs: Given, root: AnyPath | None = None
    ) -> None:
        self._agents, self._tools, self._graphs = agents or {}, tools or {}, graphs or {}
        self._root = None if root is None else Path(os.path.realpath(root))
        self._problems: list[Problem] = []
        self._done: dict[str, _Examined] = {}
        self._open: list[str] = []
        self._ids: dict[Path, dict[str, list[Path]]] = {}

    def check(self, source: Source) -> list[Problem]:
        self._examine(source)
        return self._problems

    def load(self, source: Source) -> Loaded:
        examined = self._examine(source)
        if not (examined.graph and examined.wiring):
            raise refusal(self._problems)
        return Loaded(examined.graph, examined.wiring, self._problems)

    def _examine(self, source: Source) -> _Examined:
        examined, first = _Examined(), len(self._problems)
        self._open.append(os.path.realpath(source.path) if source.path else "")
        faults = list(fatal_faults(source.data)) or self._faults(source, examined)
        self._open.pop()
        found = sorted(map(source.problem, dict.fromkeys(faults)), key=lambda each: each.line or 0)
        self._problems[first:first] = found
        return examined

    def _faults(self, source: Source, examined: _Examined) -> list[Fault]:
        document, faults = validate(source.data)
        sketch = Sketch(source.data)
        faults += Checks(sketch, self._agents, self._tools).faults()
        faults += size_faults(document) if document else ()
        if document and not _has_error(faults):
            examined.wiring = Wiring(document)
            faults += examined.wiring.faults()
        faults += TemplateChecks(sketch, source).faults()
        faults += self._given_faults(sketch)
        for node in sketch.nodes:
            for place, id in node.texts("graph_id"):
                faults += () if id in self._graphs else self._nest(source, place, id, examined)
        inner = {id: each.graph for id, each in examined.inner.items()}
        if (wiring := examined.wiring) and all(inner.values()) and not _has_error(faults):
            folder = source.path.absolute().parent if source.path else None
            code = Code(self._tools, wiring.document.tools, folder)
            id = wiring.document.id or (source.path.stem if source.path else _DEFAULT_ID)
            try:
                examined.graph = lower(wiring, id, self._agents, {**inner, **self._graphs}, code)
            except GraphError as error:
                faults += (Fault((), problem) for problem in error.problems)
        return faults

    def _given_faults(self, sketch: Sketch) -> Iterator[Fault]:
        for node in sketch.nodes:
            for name, given in (("agent", self._agents), ("graph", self._graphs)):
                for place, id in node.texts(f"{name}_id"):
                    for problem in node_problems(given[id]) if id in given else ():
                        yield Fault(place, f"The {name} given as {brief(id)}: {problem}")
            for place, id in node.texts("tool_id"):
                if id in self._tools and not callable(tool := self._tools[id]):
                    yield Fault(
                        place, f"The tool given as {brief(id)} is {brief(tool)}: no function."
                    )

    def _nest(self, source: Source, place: Place, id: str, examined: _Examined) -> Iterator[Fault]:
        folder = source.path.parent if source.path else None
        files = self._beside(folder, id) if folder else []
        if len(files) != 1:
            yield Fault(place, self._why_not(folder, id, files))
            return
        real = os.path.realpath(files[0])
        if real in self._open:
            cycle = [*self._open[self._open.index(real) :], real]
            names = " -> ".join(map(os.path.basename, cycle))
            yield Fault(place, f"The documents name one another in a cycle: {names}.")
            return
        if real not in self._done and len(self._open) < MAX_NESTING:
            try:
                self._done[real] = self._examine(Source.of_file(files[0]))
            except DocumentError as error:
                self._problems += error.details
                self._done[real] = _Examined()
        inner = examined.inner[id] = self._done.get(real, _Examined())
        examined.height = max(examined.height, inner.height + 1)
        if real not in self._done or (inner.graph and len(self._open) + inner.height > MAX_NESTING):
            yield Fault(place, f"Documents are nested deeper than the limit of {MAX_NESTING}.")
        elif not inner.graph:
            yield Fault(place, f"Its graph, {files[0].name}, has problems of its own.")

    def _beside(self, folder: Path, id: str) -> list[Path]:
        """The documents of that file name, or else of that id."""
        files = self._documents_in(folder)
        if named := [file for file in files if file.stem == id]:
            return named
        if folder not in self._ids:
            self._ids[folder] = {}
            for file in files:
                with suppress(DocumentError):
                    data = Source.of_file(file).data
                    if isinstance(data, dict) and "nodes" in data and data.get("id"):
                        self._ids[folder].setdefault(str(data["id"]), []).append(file)
        return self._ids[folder].get(id, [])

    def _documents_in(self, folder: Path) -> list[Path]:
        try:
            files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
        except OSError:
            return []
        root = self._root
        return [file for file in files if not root or root in Path(os.path.realpath(file)).parents]

    def _why_not(self, folder: Path | None, id: str, files: list[Path]) -> str:
        if files:
            return f"Both {files[0].name} and {files[1].name} could be {brief(id)}. Rename one."
        known = [*self._graphs]
        if folder:
            known += [*self._ids[folder], *(file.stem for file in self._documents_in(folder))]
        fix = " Put a document of that name beside this one, or give it to load(graphs=...)."
        return f"There is no graph {brief(id)}.{did_you_mean(id, known) or fix}"


def _has_error(faults: list[Fault]) -> bool:
    return any(fault.severity == "error" for fault in faults)
