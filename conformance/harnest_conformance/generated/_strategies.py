"""Hypothesis strategies for trials.

Every draw gives a legal graph, and the first option of each choice is the plainest. A part names
other parts by their distance, so Hypothesis can delete any of them while it shrinks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any

from hypothesis import strategies as st

from harnest_conformance.generated import _joins
from harnest_conformance.generated._specs import (
    Act,
    Code,
    EdgeSpec,
    GraphSpec,
    JoinSpec,
    MapSpec,
    NodeSpec,
    Routes,
    Signal,
    Spec,
    Trial,
    When,
    routes_in,
)


def _odds(*weighted: tuple[Any, int]) -> st.SearchStrategy[Any]:
    return st.sampled_from([option for option, weight in weighted for _ in range(weight)])


def _rarely(once_in: int) -> st.SearchStrategy[bool]:
    return _odds((False, once_in - 1), (True, 1))


_ROUTES: list[Routes] = ["a", "b", 1, True, "1", 0, False, Signal.A, ("b", 1), (True, Signal.ONE)]
_EDGE_ROUTES = _odds(
    *[(None, 24), ("a", 3), ("b", 2), *((route, 1) for route in _ROUTES[2:])],
    *[(When.DEFAULT, 3), (When.ERROR, 2)],
)
_LIMITS = _odds((None, 3), (1, 1), (2, 1))
_FAULTS = _odds(
    *[((None, None), 40), (("ValueError", None), 1), (("ConnectionError", None), 1)],
    *[(("not data", None), 1)],
)
_PASSING_FAULTS = _odds(
    *[((None, None), 2), (("ConnectionError", 1), 4), (("ConnectionError", 2), 1)],
    *[(("ValueError", 1), 1), (("not data", 1), 1)],
)
_OUTPUTS = _odds(("digest", 12), ("input", 2), ("odd", 2), ("a", 1))
_WRITES = _odds(
    *[((), 12), (("log",), 5), (("x",), 2), (("y",), 1), (("own",), 2)],
    *[(("log", "own", "log"), 1), (("y", "x", "y"), 1)],
)
_MESSAGES = _odds((0, 4), (1, 2), (2, 1))
_PAUSES = _odds((None, 6), ("any", 2), ("int", 1), ("data", 1), ("choices", 2))
_GIVEN_ROUTES = _odds(("own", 14), ("two", 10), ("none", 2), ("any", 2))
_FORMS = _odds(("async def", 4), ("def", 1), ("async generator", 1), ("generator", 1))
_DELAYS = _odds((0, 3), (1, 1), (3, 1))
_KINDS = _odds(("code", 11), ("join", 5), ("graph", 2), ("map", 2))
_DISTANCES = _odds((0, 5), (1, 4), (2, 3), (3, 1), (4, 1), (5, 1))
_EXITS = _odds((None, 14), ("loop", 2), ("catch", 2), ("END", 1), ("anywhere", 1))
_KNOT_KINDS = _odds(("code", 1), ("join", 2))
_KNOT_EXITS = _odds((None, 1), ("restart", 4), ("loop", 1), ("anywhere", 1))
_MAX_STEPS = _odds((None, 16), (1, 1), (2, 1), (3, 1), (4, 1), (6, 1))
_DEEPEST = 2


@dataclass(frozen=True)
class _Setting:
    depth: int = 0
    pauses: bool = False
    is_knot: bool = False
    """Little but joins and loops, for the rare corners of J3."""
    is_retried: bool = False
    """A graph or `Map` around it is retried, and nothing on the way there catches a failure."""


@dataclass(frozen=True)
class _Part:
    """A node before it has a name."""

    node: Spec
    sources: list[tuple[int, Routes | When]]
    exit: tuple[str, int] | None
    """An edge that leaves it, and how far back that leads."""
    rank: int


@st.composite
def _acts(draw: st.DrawFn, pauses: bool, is_retried: bool) -> Act:
    """The node's edges are not known yet, so its route and choices are stand-ins for `_settle`."""
    fault, mends_after = draw(_PASSING_FAULTS if is_retried else _FAULTS)
    return Act(
        output=draw(_OUTPUTS),
        route=(draw(_GIVEN_ROUTES), draw(_DISTANCES)),
        writes=draw(_WRITES),
        messages=draw(_MESSAGES),
        pause=draw(_PAUSES) if pauses else None,
        fault=fault,
        mends_after=mends_after,
    )


@st.composite
def _nodes(draw: st.DrawFn, kind: str, setting: _Setting, is_caught: bool) -> Spec:
    attempts = draw(_odds((1, 8 if kind == "code" else 3), (2, 1), (3, 1)))
    inside = replace(
        setting,
        depth=setting.depth + 1,
        is_retried=(setting.is_retried and not is_caught) or (attempts > 1 and kind == "graph"),
    )
    node: Code | GraphSpec | MapSpec
    if kind == "graph":
        node = draw(_graphs(inside))
    elif kind == "map":
        collect = draw(_rarely(3))
        kinds = ["code", "code", "graph", "graph", "map"] if inside.depth <= _DEEPEST else ["code"]
        item = draw(_nodes(draw(st.sampled_from(kinds)), inside, collect))
        node = MapSpec(
            _break(item) if collect and draw(_rarely(2)) else item, draw(_LIMITS), collect
        )
    else:
        acts = [draw(_acts(setting.pauses, attempts > 1)) for _ in range(1 + draw(_rarely(4)))]
        shaky = inside.is_retried and draw(_rarely(3))
        node = Code(tuple(acts), draw(_FORMS), draw(_DELAYS), shaky)
    if attempts == 1:
        return NodeSpec(node, timeout=True) if draw(_rarely(15)) else node
    return NodeSpec(node, attempts, picky=draw(_rarely(3)), timeout=draw(_rarely(5)))


@st.composite
def _parts(draw: st.DrawFn, setting: _Setting) -> _Part:
    kind = draw(_KNOT_KINDS if setting.is_knot else _KINDS)
    leaves_by = draw(_KNOT_EXITS if setting.is_knot else _EXITS)
    if kind in ("graph", "map") and setting.depth >= _DEEPEST:
        kind = "code"
    more = draw(_odds((0, 1), (1, 4), (2, 2)) if kind == "join" else _rarely(6))
    sources = [(draw(_DISTANCES), draw(_EDGE_ROUTES)) for _ in range(1 + more)]
    node = JoinSpec() if kind == "join" else draw(_nodes(kind, setting, leaves_by == "catch"))
    if leaves_by == "catch" and draw(st.booleans()):
        node = _break(node)
    leaving = leaves_by and (leaves_by, draw(_DISTANCES))
    return _Part(node, sources, leaving, draw(st.sampled_from(range(4))))


@cache
def _part_lists(setting: _Setting) -> st.SearchStrategy[list[_Part]]:
    """Several short lists end to end: one long list would too often have a single part."""
    part = _parts(setting)
    more = [st.lists(part, max_size=3)] * (0 if setting.depth else 2)
    lists = st.tuples(st.lists(part, min_size=1, max_size=4), *more)
    return lists.map(lambda each: list(chain(*each)))


@st.composite
def _graphs(draw: st.DrawFn, setting: _Setting) -> GraphSpec:
    graph = _assemble(draw(_part_lists(setting)), ends=draw(_rarely(3)))
    if draw(_rarely(3)):
        graph = replace(graph, edges=graph.edges[::-1])
    return replace(
        graph,
        reducers=draw(_odds(((), 1), (("log",), 4), (("log", "own"), 2), (("log", "x", "y"), 1))),
        private=draw(_odds(((), 4), (("own",), 3), (("own", "log"), 1))),
        max_steps=draw(_MAX_STEPS) or (20 if _joins.back_edges(graph) else None),
        max_concurrency=draw(_LIMITS),
    )


@st.composite
def trials(draw: st.DrawFn) -> Trial:
    pauses = draw(_rarely(3))
    graph = draw(_graphs(_Setting(pauses=pauses, is_knot=draw(_rarely(5)))))
    positions = st.sampled_from([(), (0,), (1,), (-1,), (1, 0), (2, 0), (-1, 1)])
    stop = st.tuples(_odds(("close", 1), ("crash", 1)), st.sampled_from(range(0, 100, 5)))
    return Trial(
        graph,
        input=draw(_odds(("go", 3), (["p", "q"], 1))),
        state=draw(_odds(({}, 2), ({"log": "old", "own": "old", "x": "old"}, 1))),
        answers=tuple(draw(positions) for _ in range(draw(_odds((0, 1), (4, 4)))))
        if pauses
        else (),
        stops=tuple(draw(stop) for _ in range(draw(_odds((0, 1), (1, 6), (2, 3))))),
    )


def _assemble(parts: list[_Part], ends: bool) -> GraphSpec:
    names = [chr(ord("a") + index) for index in range(len(parts))]
    nodes = {name: part.node for name, part in zip(names, parts, strict=True)}
    ranks = {name: part.rank for name, part in zip(names, parts, strict=True)}
    entries = {name: name for name in names}
    edges: dict[tuple[str, str, frozenset[str] | When], EdgeSpec] = {}

    def connect(source: str, target: str, route: Routes | When = None) -> None:
        if source == "START" or isinstance(nodes[source], JoinSpec):
            route = None
        # Edges that differ only in how a route is written would be the same edge twice (G2).
        key = (source, target, route if isinstance(route, When) else frozenset(routes_in(route)))
        edges.setdefault(key, (source, target) if route is None else (source, target, route))

    for index, (name, part) in enumerate(zip(names, parts, strict=True)):
        # Nearly every `Map` gets a node before it that gives a list.
        if isinstance(bare := _bare(part.node), MapSpec) and part.sources[0][0] != 3:
            entry = entries[name] = f"{name}_items"
            output: Any = "lists" if isinstance(_bare(bare.node), MapSpec) else "list"
            nodes[entry], ranks[entry] = Code((Act(output),)), part.rank
            connect(entry, name)
        earlier = ["START", *names[:index]][::-1]
        for distance, route in part.sources:
            source = earlier[distance % len(earlier)]
            can_catch = route is not When.ERROR or not _is_shaky(nodes.get(source))
            connect(source, entries[name], route if can_catch else None)

    for index, (name, part) in enumerate(zip(names, parts, strict=True)):
        # A join has no route, so a loop straight from one never ends. Most get a node that chooses.
        chooser = name
        if isinstance(part.node, JoinSpec) and part.exit and part.exit[1] != 3:
            chooser = f"{name}_then"
            nodes[chooser], ranks[chooser] = Code((Act(),)), part.rank
            connect(name, chooser)
        match part.exit:
            case "loop" | "restart" as how, distance:
                target = names[max(0, index - distance) if how == "loop" else 0]
                connect(chooser, entries[target], "again")
            case "catch", distance if not isinstance(part.node, JoinSpec):
                later = [*(entries[each] for each in names[index + 1 :]), "END"]
                connect(name, later[distance % len(later)], When.ERROR)
            case "END", distance:
                connect(name, "END", (None, When.DEFAULT, "b")[distance % 3])
            case "anywhere", distance:
                connect(chooser, entries[names[distance % len(names)]], _ROUTES[distance])
    for name in names:
        onward = [e for e in edges.values() if e[0] == name and e[2:] != ("again",)]
        if ends and not onward:
            connect(name, "END")

    listed = list(edges.values())
    return GraphSpec(
        {name: _route(nodes[name], name, listed) for name in sorted(nodes, key=ranks.__getitem__)},
        listed,
    )


def _route(node: Spec, name: str, edges: list[EdgeSpec]) -> Spec:
    """`node` with routes that mostly lead somewhere, in place of its stand-ins."""
    routes = [edge[2] for edge in edges if edge[0] == name and len(edge) == 3]
    own = [route for route in routes if not isinstance(route, When) and route != "again"]
    if isinstance(node, GraphSpec) and own:  # Its route is that of its last end (C1).
        return _with_acts(node, lambda acts: tuple(_suggest(act, own[0]) for act in acts))
    if isinstance(node, NodeSpec | MapSpec):
        inner: Any = _route(node.node, name, edges)
        return replace(node, node=inner)
    if not isinstance(node, Code):
        return node
    acts = [_settle(act, own) for act in node.acts]
    if "again" in routes:
        again = Act(route="again", writes=acts[0].writes, until=3 + 2 * len(acts) + node.delay)
        acts.append(replace(again, pause=("again",) if acts[0].pause else None))
    return replace(node, acts=() if acts == [Act()] else tuple(acts))


def _settle(act: Act, own: list[Any]) -> Act:
    if not isinstance(act.route, tuple):
        return act
    how, at = act.route
    assert isinstance(at, int)
    flat = [each for route in own for each in (route if isinstance(route, tuple) else (route,))]
    flat = list({min(routes_in(each)): each for each in flat}.values())
    route: Routes = _ROUTES[at + 2] if how == "any" else None
    if flat and how in ("own", "two"):
        first, second = flat[at % len(flat)], flat[(at + 1) % len(flat)]
        route = (first, second) if how == "two" and len(flat) > 1 else first
    pause: Any = act.pause
    return replace(act, route=route, pause=(*flat,) or ("a",) if pause == "choices" else pause)


def _suggest(act: Act, route: Routes) -> Act:
    return replace(act, route=route) if act.route is None else act


def _break(node: Spec) -> Spec:
    """`node`, failing for some of its values."""
    return _with_acts(node, lambda acts: (*acts, Act(fault="ValueError"), Act(fault="ValueError")))


def _with_acts(node: Spec, change: Callable[[tuple[Act, ...]], tuple[Act, ...]]) -> Spec:
    """`node` with other acts; for a graph, those of its last part."""
    if isinstance(node, Code):
        return replace(node, acts=change(node.acts or (Act(),)))
    if isinstance(node, GraphSpec):
        last = max(name for name in node.nodes if len(name) == 1)
        return replace(node, nodes={**node.nodes, last: _with_acts(node.nodes[last], change)})
    if isinstance(node, JoinSpec):
        return node
    inner: Any = _with_acts(node.node, change)
    return replace(node, node=inner)


def _bare(node: Spec) -> Spec:
    return node.node if isinstance(node, NodeSpec) else node


def _is_shaky(node: Spec | None) -> bool:
    if isinstance(node, GraphSpec):
        return any(map(_is_shaky, node.nodes.values()))
    if isinstance(node, NodeSpec | MapSpec):
        return _is_shaky(node.node)
    return isinstance(node, Code) and node.shaky
