"""Debug information: which authored node each generated node was lowered from.

It is for showing a run in its author's terms. No rule of the semantics reads it, and it is no part
of a stored run's shape.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

Role: TypeAlias = Literal["whole", "part", "body", "helper"]
"""What a generated node is to its authored node.

whole    It stands for all of it.
part     It is a step that users know by its own name, such as an agent's `model`.
body     It only holds what the author gave: a nested graph, an agent, or the items of a fan-out.
helper   It is there only because of how the node is lowered.
"""

CallKind: TypeAlias = Literal["model", "tool"]


@dataclass(frozen=True, slots=True)
class Origin:
    """The authored node that a generated node comes from."""

    front_end: Literal["agent", "conversation", "document", "linked", "imported"]
    kind: str
    """The authored node's class, or in a document its `kind`."""
    node: str
    """The authored node's name, or in a document its `id`."""
    label: str
    """What a log or a drawing calls the authored node."""
    role: Role = "whole"
    call: CallKind | None = None
    """Set if the generated node makes one call to a model or to a tool."""

    def as_role(self, role: Role) -> Self:
        return replace(self, role=role)
