"""What a hosted subject can declare of its framework, and the guard that it installs there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from harnest import ToolCall
from harnest.backend import calls

HostCapability: TypeAlias = Literal[
    "attachments",
    "tasks",
    "calls",
    "recovery",
    "state_edits",
    "breakpoints",
    "rewind",
    "guards",
    "changing_guards",
    "call_limits",
    "chat",
    "given_messages",
    "message_edits",
    "withdrawal",
    "context",
    "caller_options",
]
"""What the framework shows, keeps or guards. `Session` and `Seen` say what each asks of a subject.

A subject has only those that it `offers`, so it never claims one that a later Harnest adds.
"""

HOST_CAPABILITIES: tuple[HostCapability, ...] = get_args(HostCapability)


def _no_change(*seen: object) -> None:
    return None


@dataclass(frozen=True)
class Guard:
    """Functions for a subject to call from its framework's own hooks, on any thread (H7).

    What one raises goes on to the framework. What one returns counts only if the subject offers
    `"changing_guards"`, and `None` changes nothing. Replies and results are text.

    Attributes:
        before_model: Takes the text of the request's last message. Returns another text for that
            message, or an `Answer` with the reply in the model's place.
        after_model: Takes the text of a whole reply, and returns another.
        on_model_error: Returns a reply in the error's place.
        before_tool: Returns the call with other arguments, or an `Answer` in the tool's place.
        after_tool: Takes a result, and returns another.
        on_tool_error: Returns a result in the error's place.
    """

    before_model: Callable[[str], str | calls.Answer | None] = _no_change
    after_model: Callable[[str], str | None] = _no_change
    on_model_error: Callable[[BaseException], str | None] = _no_change
    before_tool: Callable[[ToolCall], ToolCall | calls.Answer | None] = _no_change
    after_tool: Callable[[str], str | None] = _no_change
    on_tool_error: Callable[[BaseException], str | None] = _no_change
