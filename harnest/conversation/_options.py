"""The ways out of a node, and which of them a model may choose among at each moment."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harnest._model.edges import END
from harnest.conversation._nodes import (
    ConversationEdge,
    ConversationNode,
    DefaultNode,
    HandoffNode,
    WarmEndNode,
)

# The routes of the lowered graph. That of a condition begins with "if", so none can clash.
WAIT = "wait"
JUMP = "jump"
FINISH = "finish"
FALLBACK = "fallback"  # No edge has this one, so the DEFAULT edge is followed.
FAILED = "on error"


def route_if(condition: str) -> str:
    return f"if {condition}"


def unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Option:
    kind: Literal["global", "edge", "fallback", "error", "stay"]
    target: str
    condition: str | None = None

    @property
    def route(self) -> str:
        if self.kind == "edge":
            return route_if(self.condition or "")
        return {"global": JUMP, "fallback": FALLBACK, "error": FAILED, "stay": WAIT}[self.kind]


class Menu:
    """Options by the word that a model says for each: its target's name, or "stay"."""

    def __init__(self, options: Iterable[Option]) -> None:
        self.options: dict[str, Option] = {}
        for option in options:
            word = "stay" if option.kind == "stay" else option.target
            self.options[unused(word, self.options)] = option

    @property
    def schema(self) -> dict[str, Any]:
        # The reason comes first, so that the choice is made in its light.
        choice = {"type": "string", "enum": list(self.options)}
        return {
            "type": "object",
            "properties": {"reason": {"type": "string"}, "choice": choice},
            "required": ["reason", "choice"],
            "additionalProperties": False,
        }

    def __str__(self) -> str:
        return "\n".join(f"- {word}: {self._when(each)}" for word, each in self.options.items())

    def _when(self, option: Option) -> str:
        if option.condition:
            return option.condition
        if sum(each.condition is None for each in self.options.values()) == 1:
            return "none of the above holds"
        if option.kind == "stay":
            return "this step still has something to say or to ask"
        leads = "the conversation can end" if option.target == END else "the next step can begin"
        return f"none of the above holds, and this step's purpose is already met, so {leads}"


@dataclass(frozen=True)
class Menus:
    """A node's menu for each moment. One with a single option takes no model."""

    arriving: Menu
    """An edge has led here, and the node has done nothing yet."""
    opening: Menu
    """The user has spoken, and the node has done nothing yet."""
    answered: Menu
    """The user has answered the node."""
    leaving: Menu
    """The node has acted, and does not wait for an answer."""
    on_error: Option | None


def menus_of(
    node: ConversationNode, edges: Sequence[ConversationEdge], globals_: Sequence[ConversationNode]
) -> Menus:
    """`edges` are those that leave `node`."""
    stay = Option("stay", node.name)
    if isinstance(node, HandoffNode):
        only = Menu([stay])
        return Menus(only, only, only, only, on_error=None)
    others = [each for each in globals_ if each is not node]
    interruptions = [Option("global", each.name, each.global_condition) for each in others]
    conditional = [Option("edge", edge.target, edge.condition) for edge in edges if edge.condition]
    fallback = [Option("fallback", edge.target) for edge in edges if edge.is_fallback]
    errors = [Option("error", edge.target) for edge in edges if edge.on_error]

    # Only a node that branches may pass the user on unasked. Any other is there to be heard.
    early = [stay]
    if conditional and isinstance(node, DefaultNode) and not node.speak_first:
        early = [*conditional, *(each for each in fallback if each.target != node.name), stay]
    late = [*conditional, *(fallback or [stay])]
    return Menus(
        arriving=Menu(early),
        opening=Menu([*interruptions, *early]),
        answered=Menu([*interruptions, *late]),
        leaving=Menu([stay] if isinstance(node, WarmEndNode) or _always_waits(node) else late),
        on_error=errors[0] if errors else None,
    )


def _always_waits(node: ConversationNode) -> bool:
    return isinstance(node, DefaultNode) and (not node.global_ if node.wait is None else node.wait)
