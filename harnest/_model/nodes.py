"""What may stand in a graph's `nodes`, besides callables, graphs and agents' names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

Wait: TypeAlias = Literal["step", "edges", "all", "turn"]
Condition: TypeAlias = Callable[[Mapping[str, Any]], object]


@dataclass(frozen=True)
class Join:
    """Waits for every branch that can still reach it, then outputs their values by source."""


@dataclass(frozen=True)
class Map:
    """Runs `node` once for each item of a list, concurrently, and outputs the list of outputs.

    With `on_error="collect"`, an item that fails has its `Failure` in place of an output.
    """

    node: object
    _: KW_ONLY
    max_concurrency: int | None = None
    on_error: Literal["fail", "collect"] = "fail"


@dataclass(frozen=True)
class ToolCalls(Map):
    """An agent's calls. They have acted, so of two writes to one key the first stands (M5)."""


@dataclass(frozen=True)
class Retry:
    """Try up to `attempts` times in all, for errors that are instances of `on`.

    The first wait is `delay` seconds, and each later one is `backoff` times the one before, up to
    `max_delay`. Jitter makes a task's waits up to half as long again, so that tasks which fail
    together do not retry together. An exception can ask for a longer wait, with a `retry_after`
    attribute in seconds. `Exception` in `on` stands for every failure, `SystemExit` included.
    `on` may also be a function that says whether an error is to be retried.
    """

    attempts: int = 3
    _: KW_ONLY
    delay: float = 0.5
    backoff: float = 2.0
    max_delay: float | None = None
    on: type[BaseException] | tuple[type[BaseException], ...] | Callable[[Any], bool] = (Exception,)

    def __post_init__(self) -> None:
        if isinstance(self.on, list):
            object.__setattr__(self, "on", tuple(self.on))


@dataclass(frozen=True)
class Node:
    """Gives `node` a retry policy, a limit in seconds for each attempt, or both.

    The limit is on the node's own time: a wait for a thread, a worker or a stream's reader, or at
    a pause, does not count.

    With `wait`, the node holds the values that edges bring, and runs once for all of them: in the
    next `"step"`, once no `"edges"` lead to other work, or after `"all"` other work. Then `when`
    is asked, with the state, whether it is to run at all. Nodes that wait their `"turn"` run once
    for each value instead, and a step has one such task.
    """

    node: object
    _: KW_ONLY
    retry: Retry | None = None
    timeout: float | None = None
    wait: Wait | None = None
    when: Condition | None = None


WAITING = {"edges": "waits for other edges", "all": "waits for all other work"}
"""What a drawing says of a node that holds its values for longer than a step."""


def remarks(node: Node) -> Iterator[str]:
    """What a drawing says of `node`'s settings."""
    if node.wait in WAITING:
        yield WAITING[node.wait]
    if node.retry:
        yield f"{node.retry.attempts} attempts"
    if node.timeout:
        yield f"{node.timeout:g} s limit"


def unwrap(node: object) -> object:
    """What a node finally runs, inside any `Node` and `Map`."""
    while isinstance(node, Node | Map):
        node = node.node
    return node
