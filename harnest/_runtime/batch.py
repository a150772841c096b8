"""The tasks of one step: starting them in order, within the limit, and keeping what they give.

A batch lives for one stretch of running and can always be made afresh from its frame. That is all
there is to a retry of a nested graph, and to a resume: whatever has no outcome runs.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from harnest._core.ledger import Outcome, Refusal, Usage, add_usage
from harnest._core.plan import Action, Each, Plan
from harnest._core.progress import Address, Finished, Frame
from harnest._model.context import GraphContext
from harnest._runtime.attempts import Attempt, perform
from harnest._runtime.host import Host
from harnest._runtime.views import StepView
from harnest._support.cancelling import all_of
from harnest._support.clocks import Clock, current_clock
from harnest._values import decode_or_keep
from harnest.errors import HarnestError, UnreadableValueError
from harnest.events import TaskFinished, TaskStarted

if TYPE_CHECKING:
    from harnest._runtime.run import Run


class Batch(ABC):
    def __init__(
        self, run: "Run", frame: Frame, address: Address, path: str, limit: int | None
    ) -> None:
        self.run = run
        self.frame = frame
        self.address = address
        self.path = path
        self.stopped = False
        self.suspended: Collection[str] = ()
        """The nodes that the framework has interrupted; see `Suspended`."""
        self.usage: dict[int, Usage] = {}
        """Of the tasks under way, by index."""
        self.clock: Clock | None = None
        """That of the attempt which runs this batch, if it is timed or inside one that is."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._slots = asyncio.Semaphore(limit) if limit else None
        self._nested: dict[int, Batch] = {}
        self._failed = False
        # The frame's outcomes and, unlike the frame, those of failed tasks too.
        self._outcomes = [frame.outcomes.get(index) for index in range(len(frame.ledger.tasks))]

    @property
    @abstractmethod
    def step(self) -> int:
        """The step of the graph that the tasks are in."""

    @abstractmethod
    def view(self) -> StepView: ...

    @abstractmethod
    def outer_context(self) -> GraphContext | None:
        """That of the task which runs the graph that the tasks are in."""

    @abstractmethod
    def _describe(self, index: int) -> tuple[str, Action]:
        """The task's path, and what it does."""

    @abstractmethod
    def _catches(self, index: int) -> bool:
        """Whether the task's failure becomes a value."""

    @abstractmethod
    def _open_nested(self, attempt: Attempt, work: Plan | Each) -> "Batch": ...

    @abstractmethod
    async def _run_as_task(self, host: Host) -> Outcome | None:
        """Run as far as possible, as one task of a parent. Raises the error, if it fails."""

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The one that runs the tasks. Asking asyncio for each would cost a system call."""
        self._loop = self._loop or asyncio.get_running_loop()
        return self._loop

    def address_of(self, index: int) -> Address:
        return (*self.address, self.frame.ledger.step + 1, index)

    def walk(self) -> Iterator["Batch"]:
        """This batch, and those under way inside it."""
        yield self
        for nested in self._nested.values():
            yield from nested.walk()

    def failures(self) -> Iterator[tuple[Address, HarnestError]]:
        for index, outcome in enumerate(self._outcomes):
            if outcome and outcome.error:
                yield self.address_of(index), outcome.error

    def stop(self) -> None:
        """Start nothing more and keep nothing more, at any depth, whatever a node may swallow."""
        self.stopped = True
        for nested in self._nested.values():
            nested.stop()

    def stop_nested(self, index: int) -> None:
        if nested := self._nested.pop(index, None):
            nested.stop()

    async def run_nested(self, attempt: Attempt, work: Plan | Each) -> Outcome | None:
        if self.stopped or attempt.closed:
            raise asyncio.CancelledError
        nested = self._nested[attempt.index] = self._open_nested(attempt, work)
        nested.clock = current_clock()
        try:
            return await nested._run_as_task(attempt.host)
        finally:
            if not attempt.closed:
                self.stop_nested(attempt.index)

    async def _run_tasks(self, indexes: Iterable[int], host: Host) -> None:
        running: list[asyncio.Task[None]] = []
        try:
            for index in indexes:
                if self._slots and not await self._take_slot(self._slots):
                    break
                running.append(asyncio.create_task(self._run_among_others(index, host)))
            await all_of(running)
        except BaseException:
            await self._abandon(running)
            raise

    async def _take_slot(self, slots: asyncio.Semaphore) -> bool:
        """False once a task has failed: the step cannot commit, so the rest need not start (E3)."""
        await slots.acquire()
        if self._failed:
            slots.release()
        return not self._failed

    async def _abandon(self, running: "list[asyncio.Task[None]]") -> None:
        self.stop()
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _run_among_others(self, index: int, host: Host) -> None:
        try:
            if self.run.failures and (error := self.run.failures.pop(self.address_of(index), None)):
                self._outcomes[index], self._failed = Outcome(error=error), True
                return
            await self._run_task(index, host)
            if (journal := self.run.journal) and not journal.save_at_once(False):
                await journal.save()
        except BaseException:
            self._failed = True
            raise
        finally:
            if self._slots:
                self._slots.release()

    async def _run_task(self, index: int, host: Host) -> None:
        if self.stopped:
            raise asyncio.CancelledError
        run = self.run
        path, action = self._describe(index)
        value = self.frame.ledger.tasks[index][1]
        attempt = Attempt(self, index, path, value, host)
        started, began, error = run.now(), run.tick(), None
        if run.listener:
            run.listener.emit(TaskStarted(run.id, path, self.step, started, decode_or_keep(value)))

        do = run.observe_task or perform
        try:
            # A run that a timed node has started has no `self.clock`, and must not stop the node's.
            if current_clock():
                with Clock(self.clock, run.tick):
                    outcome = await do(attempt, action)
            else:
                outcome = await do(attempt, action)
        except (Exception, asyncio.CancelledError) as raised:
            error = attempt.blame(raised)
            outcome = self.outcome_of(attempt, error)
        duration = run.tick() - began
        usage = self.keep(attempt, outcome, started, duration)
        if run.listener:
            await self._report(attempt, outcome, error, duration, usage or {})

    def outcome_of(self, attempt: Attempt, error: HarnestError) -> Outcome:
        """That of a task which has failed for good."""
        index = attempt.index
        if not self._catches(index) or isinstance(error, UnreadableValueError):
            self._failed = True
            return Outcome(error=error)
        if not self.stopped:
            self.run.drop_faults(self.frame.children.get(index), self.address_of(index))
        return Outcome(attempt.failure(error), caught=True)

    def keep(
        self, attempt: Attempt, outcome: Outcome | None, started: float, duration: float
    ) -> Usage | None:
        """Record what became of a task, and give what it used."""
        if self.stopped:
            raise asyncio.CancelledError
        run, frame, index = self.run, self.frame, attempt.index
        if usage := self.usage.pop(index, None):
            add_usage(run.progress.usage, usage)
        if outcome:
            self._outcomes[index] = outcome
            frame.finish(index, outcome)
            if run.journal:
                at, step, tries = self.address, frame.ledger.step + 1, attempt.number
                path, value = attempt.path, attempt.value
                run.journal.add(
                    Finished(at, index, outcome, usage, step, path, value, tries, started, duration)
                )
        return usage

    async def _report(
        self,
        attempt: Attempt,
        outcome: Outcome | None,
        error: HarnestError | None,
        duration: float,
        usage: Usage,
    ) -> None:
        run = self.run
        if run.journal:
            await run.journal.save()  # Whoever hears that a task has finished may rely on it.
        assert run.listener
        paused = outcome is None or outcome.question is not None
        run.listener.emit(
            TaskFinished(
                *(run.id, attempt.path, self.step, run.now()),
                output=decode_or_keep(outcome.output) if outcome and not error else None,
                routes=tuple(outcome.routes) if outcome else (),
                error=error,
                paused=paused,
                attempts=attempt.number,
                duration=duration,
                usage=dict(usage),
            )
        )

    def _refuse(self, refusal: Refusal) -> HarnestError:
        """Send the tasks at fault back to run again (D2). An open pause stays open (E3)."""
        outcomes = self.frame.outcomes
        self.frame.at_fault = [index for index in refusal.at_fault if not outcomes[index].question]
        if not self.run.defers_faults:
            self.run.drop_faults(self.frame, self.address)
        return refusal.error
