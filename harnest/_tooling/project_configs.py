"""A `langgraph.json`: the graphs that it lists, loaded as `langgraph dev` loads them."""

import inspect
import os
import re
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, NoReturn, Self

from harnest._loading.files import parse_json, read_text
from harnest._loading.importing import TargetError, add_to_path, import_file, own_siblings
from harnest._support.blocking import iterate
from harnest._support.wording import brief, did_you_mean, listed
from harnest._tooling.environment import read_env_file, set_variables
from harnest._tooling.exports import main_export, named

PROJECT_CONFIG = "langgraph.json"

_CONFIG_NAME = re.compile(r"langgraph(\.[\w-]+)?\.json")
_NO_NAME = "LangGraph"
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")

_open_factories: list[Generator[object, None, None]] = []
"""A factory's context, such as its MCP sessions, lasts until the process exits."""


def is_project_config(file: PurePath) -> bool:
    return bool(_CONFIG_NAME.fullmatch(file.name))


class ProjectConfig:
    """Reading one runs no code. Raises `TargetError` or `ReadError`."""

    def __init__(self, file: Path) -> None:
        self._file, self._folder = file, file.resolve().parent
        data = parse_json(read_text(file), str(file))
        self._data: dict[str, Any] = data if isinstance(data, dict) else {}
        graphs = self._data.get("graphs")
        if not graphs or not isinstance(graphs, dict):
            self._refuse('lists no graphs. Write "graphs": {"agent": "./agent.py:graph"}')
        self.names: list[str] = list(graphs)

    def choose(self, name: str, place: str) -> str:
        """The name of the graph that a target means, which gives `name` or none."""
        if not name and len(self.names) > 1:
            raise TargetError(
                f"{place} lists several graphs: {listed(self.names)}. "
                f"Name one, as in {place}:{self.names[0]}"
            )
        if name and name not in self.names:
            raise TargetError(
                f"{place} lists no graph {name!r}.{did_you_mean(name, self.names)} "
                f"Its graphs are {listed(self.names)}."
            )
        return name or self.names[0]

    def load(self, name: str) -> object:
        """What the entry names or, if that is a factory, what it makes."""
        (place, variable), roots = self._entry(name), self._roots()
        self._set_env()
        with ExitStack() as stack:
            for root in roots:
                add_to_path(root)
                stack.enter_context(own_siblings(root))
            module = self._import(place, name)
            thing = named(module, variable or main_export(module, place), place)
            # A factory may import the project's modules too.
            return _named_as_listed(_made_by(thing, name) if callable(thing) else thing, name)

    def _entry(self, name: str) -> tuple[str, str]:
        entry = self._data["graphs"][name]
        path = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(path, str) or not path.rpartition(":")[0]:
            self._refuse(
                f'has {brief(entry)} for graph {name!r}. Write "./file.py:name" or "module:name", '
                'alone or as an object\'s "path".'
            )
        place, _, variable = path.rpartition(":")
        if place.endswith(_JAVASCRIPT):
            self._refuse(f"has graph {name!r} in JavaScript. Only Python can be imported.")
        return place, variable

    def _roots(self) -> list[Path]:
        """Where its modules are. A dependency that is no folder is a package to install."""
        given = self._data.get("dependencies") or []
        if not isinstance(given, list) or not all(isinstance(each, str) for each in given):
            self._refuse(f'must have a list of texts as "dependencies", not {brief(given)}.')
        folders = [self._folder / each for each in (".", *given)]
        # A deployment installs each, which makes the packages under its src/ importable.
        folders += [folder / "src" for folder in folders if not _is_package(folder / "src")]
        return list(dict.fromkeys(each.resolve() for each in folders if os.path.isdir(each)))

    def _set_env(self) -> None:
        """As in `langgraph dev`, these replace exported variables, and the file may be missing."""
        env = self._data.get("env") or {}
        if isinstance(env, str):
            if os.path.isfile(file := self._folder / env):
                set_variables(read_env_file(file), file.resolve(), override=True)
        elif isinstance(env, dict) and all(isinstance(each, str) for each in env.values()):
            set_variables(env, self._file.resolve(), override=True)
        else:  # Its values may be secrets, so they are not shown.
            self._refuse('must have a file\'s path or an object of texts as "env".')

    def _import(self, place: str, name: str) -> ModuleType:
        if "/" not in place and not place.endswith(".py"):
            # The project's own comes first, as an earlier target may have one of that name.
            paths = (root.joinpath(*place.split(".")) for root in self._roots())
            for file in (
                each for path in paths for each in (path / "__init__.py", Path(f"{path}.py"))
            ):
                if os.path.isfile(file):
                    return import_file(file)
            invalidate_caches()
            return import_module(place)
        if not place.endswith(".py") or not os.path.isfile(file := self._folder / place):
            self._refuse(f"has graph {name!r} in {place}, and there is no such Python file.")
        return import_file(file)

    def _refuse(self, why: str) -> NoReturn:
        raise TargetError(f"{self._file} {why}")


def _named_as_listed(graph: Any, name: str) -> object:
    """As the server names one that has no name. A worker tells its graphs apart by their names."""
    if hasattr(type(graph), "compile"):
        graph = graph.compile()
    return graph.copy({"name": name}) if getattr(graph, "name", None) == _NO_NAME else graph


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _made_by(factory: Callable[..., Any], name: str) -> object:
    """A factory takes a config, a runtime, both or neither, and may be async or a context."""
    parameters = inspect.signature(factory).parameters.values()
    runtimes = [each.name for each in parameters if "Runtime" in str(each.annotation)]
    if len(runtimes) > 1 or len(parameters) - len(runtimes) > 1:
        raise TargetError(
            f"The factory of graph {name!r} takes {listed(each.name for each in parameters)}. "
            "It may take a config, a runtime that is annotated as ServerRuntime, or both."
        )
    config = {"configurable": {"graph_id": name}}
    arguments = {
        each.name: _ServerRuntime() if each.name in runtimes else config for each in parameters
    }

    async def opened() -> AsyncGenerator[object, None]:
        made = factory(**arguments)
        if isinstance(made, AbstractAsyncContextManager):
            async with made as graph:
                yield graph
        elif isinstance(made, AbstractContextManager):
            with made as graph:
                yield graph
        else:
            yield await made if inspect.isawaitable(made) else made

    # On the loop that runs nodes, to which the factory's async clients then belong.
    _open_factories.append(held := iterate(opened()))
    return next(held)


@dataclass(frozen=True)
class _ServerRuntime:
    """What the server gives a factory for a run with no user, context or store."""

    access_context: str = "threads.create_run"
    user: None = None
    context: None = None
    store: None = None

    @property
    def execution_runtime(self) -> Self:
        return self

    def ensure_user(self) -> NoReturn:
        raise PermissionError("There is no authenticated user outside LangGraph's server.")
