"""What the nodes of a lowered graph share while it is being called."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from harnest.backend import Execution, Names, Plan, Session, Task
from harnest_langgraph._callbacks import ToolRuns
from harnest_langgraph._internals import channels_of, is_default, write
from harnest_langgraph._streams import Stream, Streamed

CALL = "__pregel_harnest_call"
"""Where a config's `configurable` holds the call. The prefix keeps it out of streams and saves."""

NO_LIMIT = 10**9


@dataclass(frozen=True)
class Layout:
    """The names of one lowered graph's nodes."""

    plan: Plan
    names: Names
    enter: str
    commit: str
    halt: str | None = None
    """Only the top graph of a built object has it."""


@dataclass
class Root:
    """What holds at every depth of a run."""

    limits: dict[str, Any]
    """The caller's `recursion_limit` and `max_concurrency`, or LangGraph's defaults."""
    is_hosted: bool = True
    """Else a `Runner` shows and saves the run."""
    is_sync: bool = False
    saver: Session | None = None
    """The session, if there is a checkpointer to keep its patches."""
    streamed: Streamed = field(default_factory=Streamed)
    tool_runs: ToolRuns = field(default_factory=dict)
    resumed_chat: Sequence[BaseMessage] = ()
    """The thread's messages as the call found them, if it found a run unfinished."""


@dataclass(repr=False)
class Call:
    """One call of a nested graph's subgraph. The top graph's is a `ThreadCall`."""

    root: Root
    execution: Execution | None = None
    stream: Stream | None = None
    """That of the outermost node."""
    is_current: bool = False
    """Whether `execution` knows all that the graph's checkpoint does."""
    alone: int | None = None
    """The index of the task that this call has sent to its node by name, not by `Send`."""
    _written: set[str] = field(default_factory=set)

    def config(self, given: RunnableConfig) -> RunnableConfig:
        """`given`, for the graph that this is a call of."""
        keys = {**given.get("configurable", {}), CALL: self}
        limit = self.root.limits["recursion_limit"]
        limit = NO_LIMIT if is_default(limit) else limit
        lifted: RunnableConfig = {**given, "configurable": keys, "recursion_limit": limit}
        if self.root.limits["max_concurrency"]:  # The execution applies it, in task order (S4).
            lifted["max_concurrency"] = NO_LIMIT
        return lifted

    def current(self, config: RunnableConfig) -> Execution:
        """The execution, restored if LangGraph has resumed the graph from a checkpoint."""
        if not self.is_current:
            self._restore(config)
            self.is_current = True
        assert self.execution
        return self.execution

    async def begin(self, given: dict[str, Any], config: RunnableConfig) -> None:
        """In `_enter`. An earlier attempt or call may have left its progress in the checkpoint."""
        self.current(config)

    def save_task(self, task: Task, config: RunnableConfig) -> None:
        if session := self.root.saver:
            self._written.add(patch := json.dumps(session.patch(task)))
            write(config, [("harnest_tasks", patch)])

    def load_tasks(self, config: RunnableConfig) -> None:
        """Take in the step's tasks that ran in an earlier call."""
        self.load(patch for patch in self._patches(config) if patch not in self._written)
        self._written.clear()

    def save_step(self, config: RunnableConfig) -> dict[str, Any]:
        """After each `advance`. Gives the update that is shown."""
        if (session := self.root.saver) and self.execution:
            write(config, [("harnest_run", json.dumps(session.patch(self.execution)))])
        return {}

    def load(self, patches: Iterable[str]) -> None:
        if session := self.root.saver:
            for patch in patches:
                session.load(json.loads(patch))

    def _restore(self, config: RunnableConfig) -> None:
        if (channel := channels_of(config)["harnest_run"]).is_available():
            self.load([channel.get()])

    def _patches(self, config: RunnableConfig) -> Iterable[str]:
        channel = channels_of(config)["harnest_tasks"]
        return channel.get() if channel.is_available() else ()
