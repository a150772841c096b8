"""Which of a module's names is the graph that a target means."""

import gc
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from harnest._compiler.importing import importer_for
from harnest._compiler.planner import source_of
from harnest._loading.importing import TargetError
from harnest._model.graph import Graph
from harnest._model.nodes import unwrap
from harnest._support.wording import did_you_mean, listed

_USUAL_NAMES = ("root_agent", "graph")
_MOST_OBJECTS = 200_000
"""How far the search for a program's parts goes. It may lead into a model's client or an index."""


def named(module: ModuleType, dotted: str, place: str) -> object:
    thing: object = module
    for part in dotted.split("."):
        if not hasattr(thing, part):
            graphs = _graphs_in(module) or programs_in(module)
            raise TargetError(
                f"{place} defines nothing named {dotted!r}.{did_you_mean(dotted, graphs)}"
                + (f" Its graphs are {listed(graphs)}." if graphs else "")
            )
        thing = getattr(thing, part)
    return thing


def main_export(module: ModuleType, place: str) -> str:
    """A usual name for a graph, or else that of the only one that is not part of another.

    A framework's objects count only in a module that has no graph of Harnest's. Elsewhere they are
    likely to be its nodes or its hosts, and to ask about them would load their backends.
    """
    if graphs := _graphs_in(module):
        found = _main_graphs(graphs)
    else:
        found = _main_programs(programs_in(module), module)
    if not found:
        for name in _USUAL_NAMES:
            if name in vars(module) and not isinstance(vars(module)[name], ModuleType):
                return name  # The error then says what it is.
        raise TargetError(f"{place} defines no Graph at its top level. Assign one to a name.")
    if len(found) > 1:
        raise TargetError(
            f"{place} defines several graphs: {listed(found)}. Name one, as in {place}:{found[0]}"
        )
    return found[0]


def programs_in(module: ModuleType) -> dict[str, object]:
    """The frameworks' own graphs and agents, in the order of their definitions."""
    things = {k: it for k, it in vars(module).items() if not isinstance(it, type | ModuleType)}
    # To ask every backend about a model's client would import every framework.
    likely = {name: it for name, it in things.items() if importer_for(it, likely_only=True)}
    return likely or {name: it for name, it in things.items() if importer_for(it)}


def _graphs_in(module: ModuleType) -> dict[str, object]:
    """Without calling any `to_graph`, which may fail for something that is only a part."""
    return {
        name: thing
        for name, thing in vars(module).items()
        if isinstance(thing, Graph) or source_of(thing) or hasattr(type(thing), "to_graph")
    }


def _main_graphs(things: Mapping[str, object]) -> list[str]:
    sources = {name: source for name in things if (source := source_of(things[name]))}
    for name in _USUAL_NAMES:
        if name in things:
            # A graph that the file also builds is meant to run with the options of that build.
            built = [other for other in sources if sources[other][0] is things[name]]
            return built if len(built) == 1 else [name]

    parts: list[object] = []
    for graph, options in sources.values():
        agents = options.get("agents") or {}
        parts += [graph, *map(unwrap, graph.nodes.values()), *agents.values()]
    for thing in things.values():
        parts += map(unwrap, thing.nodes.values()) if isinstance(thing, Graph) else []
    inner = set(map(id, parts))
    outer = {id(thing): name for name, thing in things.items() if id(thing) not in inner}
    return list(outer.values())


def _main_programs(programs: Mapping[str, object], module: ModuleType) -> list[str]:
    names = list({id(program): name for name, program in programs.items()}.values())
    for usual in _USUAL_NAMES:
        if usual in programs:
            # What is compiled from a builder, or made of an agent, has the settings to run with.
            inner = programs[usual]
            around = [name for name in names if _wraps(programs[name], inner, module)]
            return around or [usual]
    parts = {name: _parts(programs[name], programs, module) for name in names}

    def holds(whole: str, part: str) -> bool:
        # A sub-agent refers to its parent too. Of two such, the whole is the one defined later.
        is_mutual = id(programs[whole]) in parts[part]
        is_later = names.index(whole) > names.index(part)
        return id(programs[part]) in parts[whole] and (is_later or not is_mutual)

    return [name for name in names if not any(holds(other, name) for other in names)]


def _wraps(outer: object, inner: object, module: ModuleType) -> bool:
    is_held = any(value is inner for value in getattr(outer, "__dict__", {}).values())
    return is_held and not _parts(inner, {"": outer}, module)


def _parts(whole: object, programs: Mapping[str, object], module: ModuleType) -> set[int]:
    """The ids of those `programs` that `whole` refers to, or holds a copy of, however deeply."""
    ids = {id(program) for program in programs.values()}
    kinds = set(map(type, programs.values()))
    copied = {(type(each), _name_of(each)): id(each) for each in programs.values()}
    found, seen, queue = set(), {id(whole)}, [whole]
    for holder in queue:
        for thing in _referents(holder, module):
            if id(thing) in seen or issubclass(type(thing), type | ModuleType):
                continue
            seen.add(id(thing))
            queue.append(thing)
            if id(thing) in ids:
                found.add(id(thing))
            elif type(thing) in kinds and (name := _name_of(thing)) not in (None, _name_of(whole)):
                found.add(copied.get((type(thing), name), 0))
        if len(queue) > _MOST_OBJECTS:
            break
    return found & ids


def _name_of(program: object) -> str | None:
    return name if isinstance(name := getattr(program, "name", None), str) else None


def _referents(thing: object, module: ModuleType) -> Iterator[object]:
    """A function refers to the globals that it names, such as a subgraph that a node calls."""
    if type(thing) is FunctionType:
        yield from (thing.__closure__, thing.__defaults__, vars(thing))
        if (scope := vars(module)) is thing.__globals__:
            yield from (scope[name] for name in _names_in(thing.__code__) if name in scope)
    elif thing is not vars(module):
        yield from filter(gc.is_tracked, gc.get_referents(thing))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
