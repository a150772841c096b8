"""One run of a plan, in this process."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from time import perf_counter, time
from typing import Any, Self

from harnest._core import formats
from harnest._core.appended import trees_of
from harnest._core.ledger import Said
from harnest._core.pauses import answered, read_answer
from harnest._core.plan import Plan
from harnest._core.progress import Address, Answered, Entry, Frame, Passed, Progress
from harnest._core.result import OpenPause, open_pause
from harnest._core.schemas import conform
from harnest._core.shape import misfits
from harnest._core.step import begin
from harnest._runtime.calls import encode_state
from harnest._runtime.listener import Listener
from harnest._runtime.observer import Observer, observer_of
from harnest._runtime.scope import Scope
from harnest._storage.soundness import read_snapshot
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import Tree
from harnest.errors import GraphChangedError, HarnestError, ResumeError
from harnest.events import StreamEvent


class Journal(ABC):
    """Where a run's entries go."""

    @abstractmethod
    def add(self, entry: Entry) -> None: ...

    @abstractmethod
    async def save(self) -> None:
        """Return once every entry added so far is as safe as the store can make it."""

    def add_passed(self, passed: Passed) -> None:
        self.add(passed.finished())
        self.add(passed.committed())

    def save_at_once(self, is_idle: bool) -> bool:
        """Do as `save`, if that holds nobody up. `is_idle`: no task of the run is under way."""
        return False

    def save_in_thread(self) -> bool:
        """Do as `save`, if it can be done by a thread that has the run to itself."""
        return False

    def flush_or_stop(self) -> None:  # noqa: B027
        """Make any write that those two have put off. If it fails, stop the run."""


def new_run_id() -> str:
    return os.urandom(8).hex()


def new_nonce() -> str:
    return os.urandom(6).hex()


def first_progress(
    plan: Plan, value: Any, state: Mapping[str, Any] | None, nonce: str = ""
) -> Progress:
    """A run before its first step. Raises if the input or the state will not do (O3, V2)."""
    tree = conform(plan, "input", value)
    trees = {} if state is None else encode_state(state, "state")
    shared = {key: trees[key] for key in trees if key not in plan.private}
    return Progress(Frame(tree, begin(plan, tree), shared), nonce=nonce)


def check_fit(plan: Plan, progress: Progress, run_id: str) -> None:
    if lost := list(misfits(progress.top, plan)):
        raise GraphChangedError(
            f"Run {run_id!r} cannot go on with graph {plan.name!r} as it now is, which has no "
            f"place for this: {'; '.join(lost)}."
        )


def answers_to(progress: Progress, answers: Mapping[str, Any], run_id: str) -> list[Answered]:
    """The entries that answer pauses by id. Raises `ResumeError` if any will not do (P3)."""
    waiting = {
        outcome.question.id: (address, index, outcome, outcome.question)
        for address, index, outcome in progress.top.finished()
        if outcome.question
    }
    entries = []
    for pause_id, answer in answers.items():
        if pause_id not in waiting:
            known = f"Its open pauses are {listed(waiting)}." if waiting else "It has none."
            raise ResumeError(
                f"Run {run_id!r} has no open pause {brief(pause_id)}; it may have been "
                f"answered already.{did_you_mean(pause_id, waiting)} {known}"
            )
        address, index, outcome, question = waiting[pause_id]
        step = progress.frames(address)[-1].ledger.step + 1
        entries.append(Answered(address, step, index, answered(outcome, question, answer)))
    return entries


class Run:
    """A run and its top `scope`. A backend's built object makes these; so does a `Runner`."""

    def __init__(
        self,
        plan: Plan,
        run_id: str,
        progress: Progress,
        deps: Any = None,
        journal: Journal | None = None,
        listener: Listener[StreamEvent] | None = None,
    ) -> None:
        self.plan = plan
        self.id = run_id
        self.progress = progress
        self.key = f"{run_id}:{progress.nonce}" if progress.nonce else run_id
        """How each of its tasks' keys begins."""
        self.deps = deps
        self.journal = journal
        self.listener = listener
        self.steps_begun = 0
        """Counts those of this process, at every depth."""
        self.now, self.tick = time, perf_counter
        """The date, and a clock for lengths of time. A run that is replayed has its own."""
        self.attempts: dict[Address, tuple[int, float]] = {}
        """Of each task under way that has a `Node`: its attempt, and the tick when that begins."""
        self.failures: dict[Address, HarnestError] = {}
        """Tasks that failed in an earlier stretch of this same drive, and do not run again."""
        self.defers_faults = False
        """Drop tasks at fault only with what follows: a retry, a catch or the end of the run.

        Otherwise a crash in between would leave finished tasks to run again (D1).
        """
        self.scope = Scope(self, plan, progress.top)
        self.observe(observer_of(self))

    def observe(self, observer: Observer | None) -> None:
        self.observer = observer
        self.observe_task = observer.task if observer and observer.watches_tasks else None

    @classmethod
    def start(
        cls, plan: Plan, value: Any, state: Mapping[str, Any] | None = None, *, deps: Any = None
    ) -> Self:
        return cls(plan, new_run_id(), first_progress(plan, value, state), deps)

    @classmethod
    def restore(cls, plan: Plan, snapshot: str, *, deps: Any = None) -> Self:
        """Go on from a `snapshot`. Tasks that failed or were in flight will run again."""
        run_id, progress = read_snapshot(snapshot)
        check_fit(plan, progress, run_id)
        return cls(plan, run_id, progress, deps)

    def snapshot(self) -> str:
        """The whole run as JSON text, for the framework's own persistence to keep."""
        progress = formats.write_progress(self.progress)
        return json.dumps({"format": formats.VERSION, "run": self.id, "progress": progress})

    @property
    def is_hosted(self) -> bool:
        return self.journal is None

    def trace_under(self, context: Any) -> Any:
        """Open the run's span in an OpenTelemetry context of the framework's, until `leave`.

        Gives the context in which the framework's spans would be inside it; `None` if untraced.
        """
        return self.observer and self.observer.hold(context)

    def leave(self) -> None:
        """The framework's call is over, however it went. Ends whatever spans are still open."""
        if self.observer:
            self.observer.end()

    def record(self, entry: Entry) -> None:
        entry.apply(self.progress)
        if self.journal:
            self.journal.add(entry)

    def drop_faults(self, frame: Frame | None, address: Address) -> None:
        """Send the tasks at fault in `frame`, which is at `address`, back to run again (D2)."""
        for entry in frame.take_faults(address) if frame else ():
            self.record(entry)

    @property
    def state(self) -> dict[str, Tree]:
        """The trees of the committed state, without private keys."""
        return trees_of(self.progress.top.state, without=self.plan.private)

    @property
    def changes(self) -> dict[str, Tree]:
        """The part of `state` that the latest `scope.advance()` wrote."""
        return trees_of(self.scope.changes or {}, without=self.plan.private)

    @property
    def has_spoken(self) -> bool:
        return bool(self.progress.top.messages)

    def take_messages(self) -> Sequence[Said]:
        """The messages that now belong in the result and have not been taken before (N4)."""
        paused = self.scope.status == "paused"
        if not paused and self.progress.told == len(self.progress.top.messages):
            return ()
        new, told = self.progress.untold(paused)
        self.record(told)
        return new

    @property
    def pauses(self) -> list[OpenPause]:
        return [open_pause(question) for question in self.progress.questions()]

    def answer(self, answers: Mapping[str, Any]) -> None:
        """Answer pauses by id: all of these, or with `ResumeError` none (P3).

        Afterwards `scope` is a new one, ready to advance.
        """
        for entry in answers_to(self.progress, answers, self.id):
            self.record(entry)
        self.leave()
        self.scope = Scope(self, self.plan, self.progress.top)
        self.observe(observer_of(self))

    def reply(self, value: Any) -> None:
        """Take a chat's next turn as the answer to the one open pause."""
        pauses = self.pauses
        if len(pauses) != 1:
            raise ResumeError(
                f"{len(pauses)} pauses are open ({listed(pause.node for pause in pauses)}), so a "
                "plain reply could answer any of them. Answer each by its id."
            )
        self.answer({pauses[0].id: read_answer(value, pauses[0].choices)})
