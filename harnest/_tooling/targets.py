"""From a command line's target to a graph: a Python file or module, a document, or a folder."""

import os
import re
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from harnest._compiler.planner import source_of
from harnest._loading.importing import TargetError, import_file, import_module
from harnest._model.graph import Graph
from harnest._model.nodes import unwrap
from harnest._support.wording import did_you_mean, listed, type_name
from harnest.errors import GraphWarning, HarnestError

__all__ = [
    "IN_A_FOLDER",
    "Target",
    "TargetError",
    "file_at",
    "graph_of",
    "is_address",
    "load_target",
    "split_target",
]

_USUAL_NAMES = ("root_agent", "graph")
_PORTABLE_OPTIONS = ("agents", "deps")
_FRAMEWORKS = ("google.adk.", "langgraph.pregel.")
_DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_FORMS = (
    "A target is file.py, file.py:name, module:name, a document in .yaml, .yml or .json, "
    "or a folder that holds agent.py or graph.yaml."
)

_DOCUMENTS = (".yaml", ".yml", ".json")
IN_A_FOLDER = ("agent.py", "__init__.py", *(f"graph{suffix}" for suffix in _DOCUMENTS))
"""The files that a folder may stand for. The first that it holds is the one."""


@dataclass(frozen=True)
class Target:
    graph: Graph
    options: Mapping[str, Any]
    """The build options that hold on any backend: `agents` and `deps`."""
    address: str
    """A target that loads this graph again; for a file, from any working directory."""
    outline: Callable[[], Graph] | None = None
    """Makes a graph to draw that has a document's own nodes, without their helpers."""
    warnings: tuple[str, ...] = ()
    """A document's own warnings, which its graph does not hold."""


def graph_of(thing: object) -> tuple[Graph, dict[str, Any]] | None:
    """The graph and options of a `Graph`, a built object, or anything with `to_graph()`."""
    if isinstance(thing, Graph):
        return thing, {}
    if source := source_of(thing):
        graph, options = source
        return graph, {name: options[name] for name in _PORTABLE_OPTIONS if name in options}
    if convert := getattr(type(thing), "to_graph", None):
        return (made, {}) if isinstance(made := convert(thing), Graph) else None
    return None


def load_target(target: str) -> Target:
    """Raises `TargetError`, or the Harnest error that constructing the graph raised."""
    place, name = split_target(target)
    file = file_at(place)
    if file and file.suffix.lower() in _DOCUMENTS:
        if name:
            raise TargetError(f"A document holds one graph, so write {place} without :{name}.")
        return _load_document(file)
    with _blaming(place):
        module = import_file(file) if file else _import_named(place)
        export = name or _main_export(module, place)
        thing = _named(module, export, place)
        found = graph_of(thing)
    if not found:
        raise TargetError(f"{place}:{export} is a {type_name(type(thing))}. {_advice(thing)}")
    if not file:
        return Target(*found, f"{place}:{export}")
    return Target(*found, f"{file}:{name}" if name else str(file))


def _advice(thing: object) -> str:
    if any(cls.__module__.startswith(_FRAMEWORKS) for cls in type(thing).__mro__):
        return (
            "That is a framework's own object. To run it here, make it a node of a Graph: "
            'Graph("name", {"it": it}, [Edge(START, "it")])'
        )
    return (
        "It must be a Graph, what Graph.build returned, or an object whose to_graph() returns a "
        "Graph."
    )


def _load_document(file: Path) -> Target:
    from harnest.document._loading import Loader  # Python targets need not wait for these.
    from harnest.document._outline import outline
    from harnest.document._source import Source

    here = Path.cwd()
    shown = file.relative_to(here) if file.is_relative_to(here) else file
    loaded = Loader().load(Source.of_file(shown))
    lints = tuple(map(str, loaded.warnings))
    for text in lints:
        warnings.warn(text, GraphWarning, stacklevel=3)
    drawing = partial(outline, loaded.wiring)
    return Target(loaded.graph, {}, str(file), drawing, lints)


def is_address(text: str) -> bool:
    """Whether `text` could be a `Target.address`. A bare word, though it may import, is none."""
    place, name = split_target(text)
    return _has_known_suffix(Path(place)) or bool(name and _DOTTED.fullmatch(place))


def _has_known_suffix(path: Path) -> bool:
    return path.suffix == ".py" or path.suffix.lower() in _DOCUMENTS


def split_target(target: str) -> tuple[str, str]:
    """The file, folder or module, and the name after its colon, which is empty if there is none."""
    place, _, name = target.rpartition(":")
    if place and _DOTTED.fullmatch(name) and not os.path.exists(target):
        return place, name
    return target, ""


def file_at(place: str) -> Path | None:
    """The file to load, or `None` if `place` names a module."""
    path = Path(os.path.expanduser(place))
    may_be_module = _DOTTED.fullmatch(place) and not _has_known_suffix(path)
    if place and os.path.isdir(path):
        for file in (path / name for name in IN_A_FOLDER):
            if os.path.isfile(file):
                return file.absolute()
        if not may_be_module:
            raise _no_agent_in(place)
    elif os.path.isfile(path):
        if _has_known_suffix(path):
            return path.absolute()
        if path.suffix or not may_be_module:
            raise TargetError(f"{place} is not a kind of file that defines a graph. {_FORMS}")
    if may_be_module:
        return None
    raise TargetError(f"There is no file {place!r}.{_near_miss(path)} {_FORMS}")


def _no_agent_in(place: str) -> TargetError:
    folder = Path(os.path.expanduser(place))
    inside = [*folder.glob("graph.py"), *sorted(file.parent for file in folder.glob("*/agent.py"))]
    hint = f"Inside it, {listed(map(str, inside))} may be what you mean." if inside else _FORMS
    return TargetError(f"The folder {place} holds no agent.py. {hint}")


def _near_miss(path: Path) -> str:
    try:
        return did_you_mean(path.name, os.listdir(path.parent))
    except OSError:
        return ""


def _import_named(name: str) -> ModuleType:
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # Something that the module imports.
            raise
        hint = " For the folder that you are in, write a dot." * (Path.cwd().name == name)
        raise TargetError(
            f"There is no file or module {name!r}.{hint or _near_miss(Path(name))} {_FORMS}"
        ) from None
    if os.path.isdir(name) and not vars(module).get("__file__"):  # Any folder imports.
        raise _no_agent_in(name)
    return module


@contextmanager
def _blaming(place: str) -> Generator[None, None, None]:
    try:
        yield
    except HarnestError:
        raise
    except SystemExit as error:
        raise TargetError(
            f"{place} exited while it was being imported. "
            'Put what it does as a script under if __name__ == "__main__".'
        ) from error
    except Exception as error:
        raise TargetError(f"{place} failed to load: {type(error).__name__}: {error}") from error


def _named(module: ModuleType, dotted: str, place: str) -> object:
    thing: object = module
    for part in dotted.split("."):
        if not hasattr(thing, part):
            graphs = _graphs_in(module)
            raise TargetError(
                f"{place} defines nothing named {dotted!r}.{did_you_mean(dotted, graphs)}"
                + (f" Its graphs are {listed(graphs)}." if graphs else "")
            )
        thing = getattr(thing, part)
    return thing


def _graphs_in(module: ModuleType) -> dict[str, object]:
    """Without calling any `to_graph`, which may fail for something that is only a part."""
    return {
        name: thing
        for name, thing in vars(module).items()
        if isinstance(thing, Graph) or source_of(thing) or hasattr(type(thing), "to_graph")
    }


def _main_export(module: ModuleType, place: str) -> str:
    """A usual name for a graph, or else that of the only one that is not part of another."""
    things = _graphs_in(module)
    sources = {name: source for name in things if (source := source_of(things[name]))}
    for name in _USUAL_NAMES:
        if name in things:
            # A graph that the file also builds is meant to run with the options of that build.
            built = [other for other in sources if sources[other][0] is things[name]]
            return built[0] if len(built) == 1 else name

    parts: list[object] = []
    for graph, options in sources.values():
        agents = options.get("agents") or {}
        parts += [graph, *map(unwrap, graph.nodes.values()), *agents.values()]
    for thing in things.values():
        parts += map(unwrap, thing.nodes.values()) if isinstance(thing, Graph) else []
    inner = set(map(id, parts))
    outer = {id(thing): name for name, thing in things.items() if id(thing) not in inner}
    if not outer:
        for name in _USUAL_NAMES:
            if name in vars(module) and not isinstance(vars(module)[name], ModuleType):
                return name  # The error then says what it is.
        raise TargetError(f"{place} defines no Graph at its top level. Assign one to a name.")
    first, *others = outer.values()
    if others:
        raise TargetError(
            f"{place} defines several graphs: {listed(outer.values())}. "
            f"Name one, as in {place}:{first}"
        )
    return first
