"""What `Runner.stream` yields. Match on the class, or on `kind`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from harnest._core.result import Result
from harnest.errors import HarnestError

__all__ = [
    "ContextShortened",
    "Custom",
    "Message",
    "RunFinished",
    "StepStarted",
    "StreamEvent",
    "TaskFinished",
    "TaskRetrying",
    "TaskStarted",
]


@dataclass(slots=True, unsafe_hash=True)
class StreamEvent:
    # Not frozen: each task makes several, and freezing would triple what they cost.
    kind: ClassVar[str]

    run_id: str
    node: str
    """The path of the task, or of the graph for a step. The top graph's is empty."""
    step: int
    """The step, from 1, of the graph that it happened in."""
    time: float
    """When it happened, in seconds since the epoch."""


@dataclass(slots=True, unsafe_hash=True)
class StepStarted(StreamEvent):
    kind: ClassVar[str] = "step"

    tasks: tuple[str, ...]
    """The paths of its tasks, in task order."""


@dataclass(slots=True, unsafe_hash=True)
class TaskStarted(StreamEvent):
    kind: ClassVar[str] = "task_started"

    input: Any


@dataclass(slots=True, unsafe_hash=True)
class Message(StreamEvent):
    """A message, streamed as it is emitted, even by an attempt that later fails."""

    kind: ClassVar[str] = "message"

    text: str
    partial: bool
    id: str
    """Tokens have the id of the whole message that the task emits next."""


@dataclass(slots=True, unsafe_hash=True)
class Custom(StreamEvent):
    """Data that a task has given to `context.emit`, such as its progress. It is kept nowhere."""

    kind: ClassVar[str] = "custom"

    data: Any


@dataclass(slots=True, unsafe_hash=True)
class TaskRetrying(StreamEvent):
    kind: ClassVar[str] = "retry"

    attempt: int
    """The attempt that failed, from 1."""
    error: HarnestError
    delay: float


@dataclass(slots=True, unsafe_hash=True)
class ContextShortened(StreamEvent):
    """An agent's request was too long for its model, which was sent less. Nothing is deleted."""

    kind: ClassVar[str] = "context_shortened"

    results: int
    """How many tool results were cut."""
    exchanges: int
    """How many of the oldest exchanges were left out."""


@dataclass(slots=True, unsafe_hash=True)
class TaskFinished(StreamEvent):
    kind: ClassVar[str] = "task_finished"

    output: Any
    routes: tuple[str | int | bool, ...]
    error: HarnestError | None
    """Why the task failed, whether or not an `ERROR` edge catches that."""
    paused: bool
    """Whether the task, or one inside it, waits for an answer."""
    attempts: int
    duration: float
    usage: dict[str, int | float]
    """What the task's own code used, in all its attempts. Tasks inside it report theirs."""


@dataclass(slots=True, unsafe_hash=True)
class RunFinished(StreamEvent):
    """The last event of every stream, also when the run has failed, paused or been cancelled."""

    kind: ClassVar[str] = "result"

    result: Result
    duration: float
