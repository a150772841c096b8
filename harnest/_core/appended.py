"""A list in the state that is only ever added to, such as a history.

Trees never change, so each append would copy the whole list. Instead its versions share one list,
and each knows how much of that is its own.
"""

import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from harnest._values import Tree


@dataclass(frozen=True, slots=True, eq=False)
class Appended:
    """Stands for `items[:length]`, which never changes. Only a state key's value is ever one."""

    items: list[Tree]
    length: int


State: TypeAlias = Mapping[str, Tree | Appended]


def appended(old: list[Tree] | Appended, more: list[Tree]) -> Appended:
    items, length = (old.items, old.length) if isinstance(old, Appended) else ([*old], len(old))
    # Another version may have gone ahead: a nested graph's, or that of a step which was refused.
    ahead = items[length : length + len(more)]
    if all(map(operator.is_, ahead, more)):
        items += more[len(ahead) :]
    else:
        items = items[:length] + more
    return Appended(items, length + len(more))


def tree_of(value: Tree | Appended) -> Tree:
    return value.items[: value.length] if type(value) is Appended else value


def trees_of(state: State, without: Collection[str] = ()) -> dict[str, Tree]:
    return {key: tree_of(value) for key, value in state.items() if key not in without}
