"""What a node can return, besides a plain value."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from harnest._model.edges import Route


@dataclass(slots=True)
class Event:
    """An output, a route, a message for the user and writes to state, in any combination.

    An event whose `output` is `None` carries no output. A `partial` message, such as a token,
    is streamed and then forgotten. `usage` holds amounts, such as tokens, for the run to total.
    """

    # Not frozen: most tasks make one, and freezing would triple what that costs.
    output: Any = None
    route: Route | None = None
    message: str | None = None
    state_delta: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    partial: bool = False
    usage: Mapping[str, int | float] | None = None


@dataclass(frozen=True, slots=True)
class Overwrite:
    """As a value in `state_delta`: set the key to `value`, and do not call its reducer.

    It conflicts with an earlier task's write to that key in the same step. With `wins`, it drops
    every other task's write instead, and conflicts only with another that wins.
    """

    value: Any
    _: KW_ONLY
    wins: bool = False


@dataclass(frozen=True, slots=True)
class Send:
    """As an item of a list that is a task's output: run `node` on `value` in the next step.

    With no value, it does what an edge to `node` would.
    """

    node: str
    value: Any = None


@dataclass(frozen=True)
class Pause:
    """Ask `prompt`, and wait. The node is finished: its code does not run again on resume.

    The answer becomes the task's output, validated against `schema` if there is one. With
    `choices` it becomes the route instead. As a dict, `choices` gives the type of the data that
    each choice carries, or `None`; that data becomes the output. `otherwise` names a choice that
    may carry text, and any reply in a chat that is no choice is that text.

    With `again`, the answer goes in `context.answers` instead, and the task runs again.
    """

    prompt: Any
    _: KW_ONLY
    schema: Any = None
    choices: Sequence[Any] | Mapping[Any, Any] | None = None
    otherwise: str | None = None
    again: bool = False


@dataclass(frozen=True, kw_only=True)
class ApprovalPause(Pause):
    """For front ends: a pause that asks whether a tool `call` may be made."""

    call: dict[str, Any]


@dataclass(slots=True)
class Note:
    """For front ends: an entry of the transcript, with the `message` that it says, if any."""

    entry: dict[str, Any]
    message: str | None = None


@dataclass(frozen=True)
class Failure:
    """What an `ERROR` edge carries: where it went wrong, how, and what the task was given."""

    node: str
    type: str
    message: str
    input: Any
