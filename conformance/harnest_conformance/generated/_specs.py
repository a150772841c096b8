"""A graph and a way to run it, as plain data. The reference and the builder both start here."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, TypeAlias


class When(Enum):
    """The routes that only an edge can have."""

    DEFAULT = "default"
    ERROR = "error"


class Signal(Enum):
    """Routes that stand for their values (R1)."""

    A = "a"
    ONE = 1


Route: TypeAlias = str | int | bool | Signal
Routes: TypeAlias = Route | tuple[Route, ...] | None
EdgeSpec: TypeAlias = tuple[str, str] | tuple[str, str, Routes | When]
Output: TypeAlias = Literal["digest", "input", "list", "lists", "odd", "a"]
Form: TypeAlias = Literal["async def", "def", "async generator", "generator"]
Fault: TypeAlias = Literal["ConnectionError", "ValueError", "not data"]


@dataclass(frozen=True)
class Act:
    """What a call does. All that it gives holds a digest of all that it was given."""

    output: Output = "digest"
    """`input` gives no output (N3), `odd` a value that JSON would change, and `a` that text."""
    route: Routes = None
    writes: tuple[str, ...] = ()
    messages: int = 0
    pause: Literal["any", "int", "data"] | tuple[Route, ...] | None = None
    """A tuple holds choices. `data` offers `"a"`, and `"b"` with an int."""
    fault: Fault | None = None
    """Comes after the writes and messages."""
    mends_after: int | None = None
    """How many attempts have the fault, if not all."""
    until: int = 0
    """Up to this step, the act goes before those that have no `until`. After it, it is left out."""


@dataclass(frozen=True)
class Code:
    """A callable. Its value and step choose one of its acts."""

    acts: tuple[Act, ...] = ()
    form: Form = "async def"
    delay: int = 0
    """Up to this many milliseconds."""
    shaky: bool = False
    """Raises `ConnectionError` until a graph or `Map` around it is tried again."""


@dataclass(frozen=True)
class JoinSpec:
    pass


@dataclass(frozen=True)
class MapSpec:
    node: "Spec"
    max_concurrency: int | None = None
    collect: bool = False


@dataclass(frozen=True)
class NodeSpec:
    node: "Code | GraphSpec | MapSpec"
    attempts: int = 1
    picky: bool = False
    """Tries again only after a `ConnectionError`."""
    timeout: bool = False
    """Has a timeout that is never reached."""


@dataclass(frozen=True)
class GraphSpec:
    nodes: dict[str, "Spec"]
    edges: list[EdgeSpec]
    reducers: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    max_steps: int | None = None
    max_concurrency: int | None = None


Spec: TypeAlias = Code | JoinSpec | MapSpec | NodeSpec | GraphSpec


@dataclass(frozen=True)
class Trial:
    """A graph, what it is given, and how it is driven."""

    graph: GraphSpec
    input: Any = "go"
    state: dict[str, Any] = field(default_factory=dict)
    answers: tuple[tuple[int, ...], ...] = ()
    """For each resume, the positions of the open pauses to answer. Later ones answer all."""
    stops: tuple[tuple[Literal["close", "crash"], int], ...] = ()
    """How a relay is stopped, and how much further on, as a percentage of the whole run."""


@dataclass(frozen=True)
class Failed:
    """A `Failure`. The wording of Harnest's own messages is no rule, so `message` is then empty."""

    node: str
    type: str
    message: str
    input: Any


def edges_of(graph: GraphSpec) -> list[tuple[str, str, Routes | When]]:
    return [(edge[0], edge[1], edge[2] if len(edge) == 3 else None) for edge in graph.edges]


def routes_in(routes: Routes | When) -> set[str]:
    """As text, so that `1`, `True` and `"1"` stay apart."""
    if routes is None or isinstance(routes, When):
        return set()
    several = routes if isinstance(routes, tuple) else (routes,)
    return {repr(each.value if isinstance(each, Signal) else each) for each in several}
