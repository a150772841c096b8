"""What the nodes of one call of a lowered graph share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import Command

from harnest.backend import Message, Names, Plan, ResumeError, Scope

VISIT = "__harnest_visit"
"""Where a config's `configurable` holds the visit. The underscores keep it out of checkpoints."""


@dataclass(frozen=True)
class Layout:
    """What the nodes of one lowered graph know of it."""

    plan: Plan
    names: Names
    commit: str
    halt: str
    deps: Any


@dataclass
class Visit:
    may_answer: bool = False
    """Whether this call can carry an answer. If not, one that LangGraph holds is an old one."""
    scope: Scope | None = None
    """`None` until the first node of a hosted call has started or restored the run."""
    is_hosted: bool = True
    """Else a `Runner` or a parent graph owns the run, and reads how it ended."""
    is_durable: bool = False
    is_wide: bool = False
    """Whether this step has several nodes."""
    refusal: ResumeError | None = None
    """Why this call's input did not answer the pause, to be raised once the run waits again."""
    has_shown_state: bool = False
    """Whether this call has written the whole of `state`, after which changes are enough."""
    limits: dict[str, Any] = field(default_factory=dict)
    """The caller's `recursion_limit` and `max_concurrency`, or LangGraph's defaults."""
    say: Callable[[Message], None] | None = None
    """In a nested graph, the way to the outermost stream."""
    loop: asyncio.AbstractEventLoop | None = None
    """In a sync call, where the nodes run while LangGraph's threads wait for them."""
    running: set["asyncio.Task[Any]"] = field(default_factory=set)
    stopped: bool = False

    @classmethod
    def of(cls, input: Any) -> "Visit":
        """For a hosted call. A subgraph is given its parent's state, whatever the parent was."""
        return cls((input.resume if isinstance(input, Command) else input) is not None)

    def leave(self) -> None:
        if self.is_hosted and self.scope:
            self.scope.run.leave()

    def stop(self) -> None:
        self.stopped = True
        for task in self.running:
            task.cancel()
