"""What a backend can do, and the refusal of a graph that asks for more (G5)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from harnest._core.plan import Action, Each, Plan
from harnest._model.topology import Topology
from harnest._support.wording import brief, did_you_mean, listed
from harnest.errors import BackendError, UnsupportedError

Capability: TypeAlias = Literal[
    # Seen in a graph, which is refused at build.
    "nested_graphs",
    "maps",
    "joins",
    "loops",
    "retries",
    "timeouts",
    "error_edges",
    # Properties of a run. No graph shows that it relies on one, so nothing is refused.
    "caller_context",
    "caller_deps",
    "cancellation",
    "thread_abandonment",
    "original_exceptions",
    "live_messages",
    "portable_runs",
    "start_order",
]

LEVELS: dict[int, tuple[Capability, ...]] = {
    1: (
        *("nested_graphs", "maps", "joins", "loops", "retries", "timeouts", "error_edges"),
        *("caller_context", "caller_deps", "cancellation", "thread_abandonment"),
        *("original_exceptions", "live_messages", "portable_runs", "start_order"),
    ),
}
"""What each level adds. A released level never changes: a new capability goes in a new level."""


@dataclass(frozen=True)
class Capabilities:
    """A backend can do everything up to `level`, but for what it `lacks`.

    Args:
        level: The latest level that the backend was written for. Write the number out, so that
            the backend does not claim what a later Harnest adds.
        lacks: By capability, the reason, which users see.
    """

    level: int
    lacks: Mapping[Capability, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if type(self.level) is not int or self.level < 1:
            raise BackendError(f"A level of capabilities is 1 or more, not {brief(self.level)}.")
        if not isinstance(self.lacks, Mapping):
            raise BackendError(
                f"lacks is a dict of reasons by capability, not {brief(self.lacks)}."
            )
        known = [name for names in LEVELS.values() for name in names]
        for name, reason in self.lacks.items():
            # A backend written for a later Harnest may name what this one has not heard of.
            if name not in known and self.level in LEVELS:
                raise BackendError(
                    f"There is no capability {brief(name)}.{did_you_mean(name, known)} "
                    f"The capabilities are {listed(known)}."
                )
            if not isinstance(reason, str) or not reason.strip():
                raise BackendError(f"Give the reason for lacking {name!r}, not {brief(reason)}.")

    @property
    def gaps(self) -> dict[Capability, str]:
        """All that the backend cannot do in this release of Harnest, with the reasons."""
        too_new = "It was written before Harnest had this capability."
        return {
            name: self.lacks.get(name, too_new)
            for level, names in LEVELS.items()
            for name in names
            if name in self.lacks or level > self.level
        }


def refuse_unsupported(plan: Plan, backend: str, gaps: Mapping[Capability, str]) -> None:
    """Raise for the first node, at any depth, that needs one of `gaps`."""
    if not gaps:
        return
    for path, capability in _needs(plan, "", set()):
        if capability in gaps:
            raise UnsupportedError(
                f"Backend {backend!r} cannot run node {path!r}, as it lacks {capability!r}: "
                f"{gaps[capability].rstrip('.')}. Change the node, or use another backend.",
                node=path,
                capability=capability,
            )


def _needs(plan: Plan, prefix: str, seen: set[Plan]) -> Iterator[tuple[str, Capability]]:
    seen.add(plan)
    topology = Topology(plan.nodes, plan.edges)
    for name, node in plan.nodes.items():
        path = prefix + name
        yield from ((path, capability) for capability in _action_needs(node.action))
        if node.exits.on_error:
            yield path, "error_edges"
        if topology.loop_of(name):
            yield path, "loops"
        if node.graph and node.graph not in seen:
            yield from _needs(node.graph, f"{path}/", seen)


def _action_needs(action: Action) -> Iterator[Capability]:
    if action.retry:
        yield "retries"
    if action.timeout is not None:
        yield "timeouts"
    if action.work is None:
        yield "joins"
    elif isinstance(action.work, Plan):
        yield "nested_graphs"
    elif isinstance(action.work, Each):
        yield "maps"
        yield from _action_needs(action.work.item)
