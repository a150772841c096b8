"""Edges, and the routes that choose among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Final, TypeAlias

from harnest._support.wording import brief

START: Final = "START"
END: Final = "END"


class Fallback(Enum):
    """The two routes that only an edge can have."""

    DEFAULT = "DEFAULT"
    ERROR = "ERROR"

    def __repr__(self) -> str:
        return self.name


DEFAULT: Final = Fallback.DEFAULT
ERROR: Final = Fallback.ERROR

Label: TypeAlias = str | int | bool
"""One route, with any enum member replaced by its value."""

Route: TypeAlias = Label | Enum | Sequence[Label | Enum]
LabelKey: TypeAlias = str | tuple[type, Label]


@dataclass(frozen=True)
class Edge:
    """Carries the output of `source` to `target`: always, or when a task returns `route`."""

    source: str
    target: str
    route: Route | None = None

    def __post_init__(self) -> None:
        if isinstance(self.route, list):
            object.__setattr__(self, "route", tuple(self.route))

    def __str__(self) -> str:
        on = "" if self.route is None else f" on {brief(self.route)}"
        return f"{self.source} -> {self.target}{on}"


def labels(route: object) -> tuple[Label, ...]:
    """The labels that a route stands for (R1). Raises `TypeError` if it is no route."""
    found = []
    for part in route if isinstance(route, tuple | list) else (route,):
        if isinstance(part, Fallback):
            raise TypeError(f"{part!r} can only be the whole route of an edge")
        label = part.value if isinstance(part, Enum) else part
        if type(label) not in (str, int, bool):
            raise TypeError(
                "a route is a str, int, bool or an enum member with such a value, "
                f"or a tuple or list of them, not {brief(part)}"
            )
        found.append(label)
    return tuple(found)


def label_key(label: Label) -> LabelKey:
    """A dict key under which `True` is not `1`."""
    return label if isinstance(label, str) else (type(label), label)


def conditions(edge: Edge) -> frozenset[LabelKey | Fallback | None]:
    """What makes `edge` be followed, in a form that compares by meaning. `None` is always."""
    if edge.route is None or isinstance(edge.route, Fallback):
        return frozenset([edge.route])
    return frozenset(map(label_key, labels(edge.route)))


def caption(edge: Edge) -> str:
    """The edge's route as a drawing shows it; empty for an edge that is always followed."""
    if edge.route is None:
        return ""
    if isinstance(edge.route, Fallback):
        return edge.route.name
    return ", ".join(map(str, labels(edge.route)))
