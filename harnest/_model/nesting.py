"""What a graph inherits from the graphs nested in it: depth, and reducers (C2)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from harnest._model.nodes import Map, Node

MAX_DEPTH = 50
"""How many graphs and Maps may lie inside one another, the top graph not counted."""

Reducer: TypeAlias = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Nesting:
    depth: int
    reducers: Mapping[str, Reducer]
    problems: tuple[str, ...]
    is_isolated: bool


def survey(
    reducers: Mapping[str, Reducer],
    is_isolated: bool,
    nodes: Iterable[tuple[str, object]],
    nesting_of: Callable[[object], Nesting | None],
) -> Nesting:
    """Combine a graph's own `reducers` with what `nesting_of` knows of each node's graph."""
    depth, merged, problems = 0, dict(reducers), []
    declared_in = dict.fromkeys(merged, "this graph")
    for name, node in nodes:
        levels = 0
        while isinstance(node, Node | Map):
            levels += isinstance(node, Map)
            node = node.node
        if inner := nesting_of(node):
            levels += inner.depth + 1
            for key, reducer in () if inner.is_isolated else inner.reducers.items():
                first = declared_in.setdefault(key, f"node {name!r}")
                if merged.setdefault(key, reducer) != reducer:
                    problems.append(
                        f"State key {key!r} has one reducer in {first} and another in "
                        f"node {name!r}. Give both the same function."
                    )
        if levels > MAX_DEPTH:
            problems.append(
                f"Node {name!r} nests graphs and Maps {levels} deep; the limit is {MAX_DEPTH}."
            )
        depth = max(depth, levels)
    return Nesting(depth, merged, tuple(problems), is_isolated)
