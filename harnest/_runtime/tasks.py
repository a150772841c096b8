"""Running the tasks of a scope: their attempts, timeouts, nested scopes and errors."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from harnest._core import retries
from harnest._core.ledger import Outcome, Said
from harnest._core.plan import Each, Own, Plan
from harnest._core.progress import Address
from harnest._core.scope import GraphScope, Scope
from harnest._core.task import Task
from harnest._runtime.attempt import Attempt
from harnest._runtime.executor import Executor, Suspended
from harnest._runtime.observer import TaskTrace
from harnest._runtime.run import Run
from harnest._runtime.turns import Turns
from harnest._support.clocks import Clock, current_clock, within
from harnest._values import Tree, decode, decode_or_keep
from harnest.errors import HarnestError, UnsupportedError
from harnest.events import Custom, Message, StreamEvent

RunNested = Callable[["TaskRunner", Any], Awaitable[None]]


@dataclass(slots=True)
class Running:
    """A task that is under way."""

    attempt: Attempt
    """Its latest."""
    driver: Executor
    started: float
    began: float
    """The same moment on the stopwatch."""
    trace: TaskTrace | None = None
    nested: "TaskRunner | None" = None
    drafts: dict[str, Message] | None = None
    """By id, the latest token of each message that is not whole yet."""


class TaskRunner:
    """Runs the tasks of one scope, and gives the core their outcomes.

    Args:
        run: The run that the scope is in.
        scope: Where the tasks come from.
        run_nested: Runs the scope of a nested graph or `Map` as far as it will go.
        clock: That of the attempt which runs this scope, if it is timed or inside one that is.
    """

    def __init__(
        self, run: Run, scope: Scope, run_nested: RunNested, clock: Clock | None = None
    ) -> None:
        self.run = run
        self.scope = scope
        self.clock = clock
        self.is_stopped = False
        self.running: dict[int, Running] = {}
        """By index in the step."""
        self.suspended: Sequence[str] = ()
        """The nodes that the framework has interrupted."""
        self.turns: Turns | None = None
        """For a step whose tasks the framework has been given to schedule."""
        self._run_nested = run_nested

    def stop(self) -> None:
        """Start nothing more and keep nothing more, at any depth, whatever a node may swallow."""
        self.is_stopped = True
        for running in [*self.running.values()]:
            _close(running)

    def walk(self) -> Iterator["TaskRunner"]:
        """This runner, and those under way inside it."""
        yield self
        for running in self.running.values():
            if running.nested:
                yield from running.nested.walk()

    def overwrite(self, trees: dict[str, Tree]) -> None:
        """Set state keys here and in the graphs under way inside, but where they are private."""
        if isinstance(scope := self.scope, GraphScope):
            trees = {key: trees[key] for key in trees if key not in scope.plan.unseen}
            scope.overwrite(trees)
        for running in self.running.values():
            if running.nested:
                running.nested.overwrite(trees)

    def find(self, address: Address) -> "TaskRunner | None":
        """The runner of the scope at `address`, if that is under way."""
        found: TaskRunner | None = self
        for index in address[1::2]:
            running = found.running.get(index) if found else None
            found = running.nested if running else None
        return found

    def run_task(self, task: Task, driver: Executor) -> Coroutine[Any, Any, None]:
        """Raises nothing but a cancellation: a task's failure is its outcome."""
        return self._run(task, driver, None, None)

    def finish_task(self, running: Running, reply: Any) -> Awaitable[None]:
        """As `run_task`, for one whose `def` function has returned something to await."""
        return self._run(running.attempt.task, running.driver, running, reply)

    async def _run(self, task: Task, driver: Executor, begun: Running | None, reply: Any) -> None:
        running, run, action = begun or self.begin(task, driver), self.run, task.action
        try:
            if begun:
                with begun.trace.current() if begun.trace else nullcontext():
                    outcome: Outcome | None = await begun.attempt.conclude(
                        begun.attempt.rest(reply)
                    )
            elif running.trace or current_clock():
                outcome = await self._watch(running)
            elif action.retry or action.timeout:
                outcome = await self._persist(running)
            else:
                outcome = await self._attempt(running)
        except (Exception, asyncio.CancelledError) as raised:
            events = self.end(running, None, raised)
        else:
            events = self.end(running, outcome)
        if events and run.listener:
            if (journal := run.journal) and not journal.save_at_once(False):
                await journal.save()  # Whoever hears that a task has finished may rely on it.
            for event in events:
                run.listener.put(event)

    def begin(self, task: Task, driver: Executor) -> Running:
        if self.is_stopped:
            raise asyncio.CancelledError
        run = self.run
        attempt = Attempt(
            task, run.deps, self._emit, {}, bool(run.listener), driver, bool(run.journal)
        )
        running = self.running[task.id[-1]] = Running(attempt, driver, run.now(), run.tick())
        self.scope.start(task, running.started)
        if run.observer:
            running.trace = run.observer.task_started(task)
        if run.listener:
            run.flush()
        return running

    def end(
        self, running: Running, outcome: Outcome | None, raised: BaseException | None = None
    ) -> Sequence[StreamEvent]:
        """Give the core what became of a task. The events are for once that has been saved."""
        run, attempt = self.run, running.attempt
        task = attempt.task
        del self.running[task.id[-1]]
        if running.drafts and not self.is_stopped:
            _withdraw(running)
        if self.is_stopped or (raised and _is_cancellation(raised)):
            if running.trace:
                running.trace.cancel()
            raise raised if isinstance(raised, asyncio.CancelledError) else asyncio.CancelledError
        error = attempt.error_for(raised) if raised else None
        if running.trace:
            running.trace.end(outcome, error)
        if error:
            outcome = self.scope.fail(task, error)
        duration = run.tick() - running.began
        history = (attempt.usage, running.started, duration, attempt.requests)
        self.scope.finish(task, outcome, error, *history)
        return run.flush_records()

    async def _watch(self, running: Running) -> Outcome | None:
        """Do the task inside its span, and with a clock of its own if it is inside a timeout."""
        run, task = self.run, running.attempt.task
        has_policy = task.action.retry or task.action.timeout
        # A run that a timed node has started has no `self.clock`, and must not stop the node's.
        with (
            Clock(self.clock, run.tick) if current_clock() else nullcontext(),
            running.trace.current() if running.trace else nullcontext(),
        ):
            return await (self._persist(running) if has_policy else self._attempt(running))

    async def _persist(self, running: Running) -> Outcome | None:
        """Attempt the task as its retry policy and its timeout allow (E1)."""
        run, scope = self.run, self.scope
        task, delay, spent = retries.first_attempt(scope, running.attempt.task, run.tick())
        try:
            while True:
                run.flush()
                if delay is not None:
                    await asyncio.sleep(delay)
                if self.is_stopped:
                    raise asyncio.CancelledError
                usage, is_streamed = running.attempt.usage, running.attempt.is_streamed
                running.attempt = Attempt(
                    task,
                    run.deps,
                    self._emit,
                    usage,
                    is_streamed,
                    running.driver,
                    bool(run.journal),
                )
                if running.trace:
                    running.trace.task = task
                try:
                    return await self._timed(running, spent)
                except (Exception, asyncio.CancelledError) as raised:
                    if self.is_stopped or _is_cancellation(raised):
                        raise
                    error = running.attempt.error_for(raised)
                if not (after := retries.next_attempt(scope, task, error, run.now(), run.tick())):
                    raise error from error.__cause__
                _withdraw(running)
                if run.observer:
                    run.observer.task_retrying(task, error, after.delay or 0.0)
                task, delay, spent = after
        finally:
            retries.end_attempts(scope, task)

    async def _timed(self, running: Running, spent: float) -> Outcome | None:
        task, tick = running.attempt.task, self.run.tick
        if (timeout := task.action.timeout) is None:
            began = tick() - spent
            outcome, spent = await self._attempt(running), tick() - began
        else:
            clock, start = Clock(current_clock(), tick, spent), partial(self._attempt, running)
            outcome = await within(timeout, start, clock, partial(_time_out, running))
            spent = clock.elapsed
        if outcome is None:
            retries.pause_attempt(self.scope, task, spent)
        return outcome

    def _attempt(self, running: Running) -> Awaitable[Outcome | None]:
        """The outcome, or `None` if something inside waits for an answer. Raises if it fails."""
        work = running.attempt.task.action.work
        if type(work) is Plan or type(work) is Each:
            return self._nest(running)
        if work is None or type(work) is Own:
            return self._delegate(running, work)
        return running.driver.execute(running.attempt)

    async def _nest(self, running: Running) -> Outcome | None:
        if running.attempt.is_closed:
            raise asyncio.CancelledError
        scope = self.scope.enter(running.attempt.task)
        self.run.flush()
        nested = running.nested = TaskRunner(self.run, scope, self._run_nested, current_clock())
        try:
            await self._run_nested(nested, running.driver)
        finally:
            nested.stop()
            if running.nested is nested:
                running.nested = None
        if scope.error:
            raise scope.error
        return scope.outcome

    async def _delegate(self, running: Running, work: Own | None) -> Outcome | None:
        attempt, task = running.attempt, running.attempt.task
        if not work:  # A join: its input is its output.
            return Outcome(task.input)
        try:
            own = running.driver.run_own(work.node, decode(task.input), attempt.context())
            return await attempt.conclude(own)
        except Suspended:
            if self.run.journal or self.scope.opener:
                raise _cannot_suspend(task) from None
            self.suspended = [*self.suspended, task.node]
            return None

    def _emit(self, task: Task, said: Said, is_partial: bool) -> None:
        run, running = self.run, self.running.get(task.id[-1])
        if not running or running.attempt.task is not task:  # A thread has outlived its attempt.
            return
        if not run.listener and type(running.driver).emit is Executor.emit:
            return
        place = (task.view.run_id, task.path, task.view.step, run.now())
        event: Message | Custom
        if said.text is None and said.entry:
            running.driver.emit_custom(event := Custom(*place, decode_or_keep(said.entry["data"])))
        else:
            event = Message(*place, said.text or "", is_partial, said.id)
            drafts = running.drafts = running.drafts or {}
            if is_partial:
                drafts[said.id] = event
            else:
                drafts.pop(said.id, None)
            running.driver.emit(event)
        if run.listener:
            run.listener.put(event)


def _withdraw(running: Running) -> None:
    drafts, running.drafts = running.drafts, None
    for draft in drafts.values() if drafts else ():
        running.driver.withdraw(draft)


def _time_out(running: Running) -> None:
    """The tasks inside it are stopped, and so never end in a way that withdraws their tokens."""
    for runner in running.nested.walk() if running.nested else ():
        for inner in runner.running.values():
            _withdraw(inner)
    _close(running)


def _close(running: Running) -> None:
    """Stop waiting for the task's attempt, and stop whatever is nested in it."""
    running.attempt.is_closed = True
    if nested := running.nested:
        running.nested = None
        nested.stop()


def _is_cancellation(raised: BaseException) -> bool:
    """A `CancelledError` that a node raises by itself is only that node's failure."""
    if not isinstance(raised, asyncio.CancelledError) or not asyncio._get_running_loop():
        return False
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _cannot_suspend(task: Task) -> HarnestError:
    return UnsupportedError(
        f"Node {task.path!r} asked for input in its framework's own way, which works only in the "
        "top graph and under that framework's own runner. Use Pause.",
        node=task.path,
    )
