"""What all linked nodes have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable
from typing import TypeAlias

from harnest._model.graph import Graph
from harnest.linked._state import GraphState


class BaseNode(ABC):
    """A step of work that chooses the next. A subclass need not call this `__init__`.

    Attributes:
        name: What logs and the graph call it, if not its class's name.
    """

    name: str | None = None

    @abstractmethod
    def execute(self, state: GraphState) -> "Next":
        """Do the work, and return the next node, or `None` to end the run. May be `async`."""

    def successors(self) -> "Iterable[BaseNode | None] | None":
        """Override this, or assign a list to it, to declare the nodes that `execute` may return.

        By default they are the node itself, and those in its attributes, lists and dicts.
        """
        return None

    def to_graph(self) -> Graph:
        """The graph that starts here, so that a node can stand in `nodes` or be a target."""
        from harnest.linked._lowering import to_graph  # The lowering is built on this class.

        return to_graph(self)

    def _default_name(self) -> str:
        """For the graph. It depends on nothing that differs between processes."""
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__)
        return words.lower().removesuffix("_node")


Next: TypeAlias = BaseNode | Awaitable[BaseNode | None] | None


def name_of(node: BaseNode) -> str:
    """An identifier for the node, which others may share."""
    name = given_name(node) or node._default_name()
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name).strip("_")
    return name if name.isidentifier() and name not in ("START", "END") else f"node_{name}"


def label_of(node: BaseNode) -> str:
    """What a log calls the node."""
    return given_name(node) or type(node).__name__


def given_name(node: BaseNode) -> str | None:
    # A subclass may have a `name` for some purpose of its own.
    return node.name if isinstance(node.name, str) else None
