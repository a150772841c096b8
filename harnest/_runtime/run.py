"""One run in this process: the core's state, and where its records and events go."""

from collections.abc import Callable, Sequence
from time import perf_counter, time
from typing import Any, Protocol

from harnest._core.plan import Plan
from harnest._core.progress import Entry, Progress
from harnest._core.run import RunState
from harnest._core.scope import GraphScope
from harnest._runtime.listener import Listener
from harnest._runtime.observer import Observer, observer_of
from harnest.events import StreamEvent


class Journal(Protocol):
    """Where a run's records go."""

    def add(self, entries: Sequence[Entry]) -> None: ...

    async def save(self) -> None:
        """Return once every entry added so far is as safe as the store can make it."""

    def save_at_once(self, is_idle: bool) -> bool:
        """Do as `save`, if that holds nobody up. `is_idle`: no task of the run is under way."""

    def save_in_thread(self) -> bool:
        """Do as `save`, from a thread that has the run to itself. False if that fails."""


class Run:
    """What all the executions of one run share.

    Args:
        plan: The graph.
        run_id: The run's id.
        progress: Where the run stands.
        deps: The tasks' `context.deps`.
        journal: Saves the run. A hosted run has none, as its framework does that.
        listener: Takes its events, if it is streamed.
        clock: Stands in for the date and for the stopwatch, in a run that is replayed.
    """

    def __init__(
        self,
        plan: Plan,
        run_id: str,
        progress: Progress,
        deps: Any = None,
        journal: Journal | None = None,
        listener: Listener | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.state = RunState(run_id, progress, listener is not None)
        self.top = GraphScope(self.state, plan, progress.top, None)
        self.deps = deps
        self.journal = journal
        self.listener = listener
        self.now, self.tick = clock or time, clock or perf_counter
        self.is_replayed = clock is not None
        self.steps_begun = 0
        """Counts those of this process, at every depth."""
        self.observer: Observer | None = observer_of(self.top)

    def flush(self) -> None:
        """Pass on what the core has left to be saved and streamed."""
        for event in self.flush_records():
            assert self.listener
            self.listener.put(event)

    def flush_records(self) -> Sequence[StreamEvent]:
        """Pass on the records, and give the events, which may have to wait for their save."""
        state = self.state
        if records := state.records:
            if self.journal:
                self.journal.add(records)
            records.clear()
        if not (events := state.events):
            return ()
        state.events = []
        return events
