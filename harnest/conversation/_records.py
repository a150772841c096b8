"""What a conversation keeps in state, passes from node to node, and outputs."""

from dataclasses import dataclass
from typing import Final, Literal

from harnest._core.format_1 import CONVERSATION_REDUCERS

CHOICES_KEY: Final = "conversation_choices"
"""The state key that lists each choice: its `node`, `to`, `kind`, `condition` and `reason`."""

ENDING_KEY: Final = "conversation_ending"
"""The state key that holds the fields of the latest `Ending`, or `None` while there is none."""

POSITION_KEY: Final = "conversation_position"
"""The state key that holds where the conversation stands, for the run after one that fails."""

KEYS: Final = (CHOICES_KEY, ENDING_KEY, POSITION_KEY, *CONVERSATION_REDUCERS)

CUE: Final = "Your reply?"
"""The prompt of the pause that waits for the user. Hosts show it beside the node's message."""


@dataclass(frozen=True)
class Ending:
    """The output of a conversation's run."""

    status: Literal["ended", "handed_off"]
    node: str
    """The node that was active last."""
    reason: str
    """The reason for the last choice."""
    open_until: float | None = None
    """Until when a `WarmEndNode` takes follow-ups, in seconds since the epoch."""

    @property
    def handed_off(self) -> bool:
        return self.status == "handed_off"


Entry = Literal["edge", "message", "act", "wait", "return", "hold"]


@dataclass(frozen=True)
class Turn:
    """Where the conversation stands: the value that its edges carry."""

    node: str
    """The node that is active, or about to be."""
    entry: Entry
    """What that node does first. After an "edge" it may pass the user on, and after a "message"
    it also checks the global nodes. It must "act" or "wait" when told to. "return" follows an
    interruption, and "hold" is a message after a handoff."""
    has_acted: bool = False
    """Whether that node has replied, or sent its request, since an edge led to it."""
    is_answered: bool = False
    """Whether the user's latest message has had a reply."""
    path: tuple[str, ...] = ()
    """The nodes left since that message."""
    interrupted: tuple[tuple[str, bool], ...] = ()
    """The nodes to return to, the latest last, each with its `has_acted`."""
    reason: str = ""
