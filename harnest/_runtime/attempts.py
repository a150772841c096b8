"""Running one task: its attempts, their timeouts, and the error it ends in (E1-E3)."""

import asyncio
import math
import os
from collections.abc import Awaitable
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from harnest._core.ledger import Outcome, Said, Usage, add_usage
from harnest._core.plan import Action, Call, Own, Sent, Work
from harnest._core.progress import Address, Clocked
from harnest._model.context import GraphContext
from harnest._model.nodes import Retry
from harnest._model.replies import Failure
from harnest._runtime.calls import call, conclude
from harnest._runtime.host import Host, Suspended
from harnest._runtime.views import task_context
from harnest._support.clocks import Clock, current_clock, within
from harnest._support.exits import Carried, describe, message_of
from harnest._values import Tree, decode, encode
from harnest._values.mistaken import advice_on
from harnest.errors import HarnestError, NodeError, UnreadableValueError, UnsupportedError
from harnest.events import Message, TaskRetrying

if TYPE_CHECKING:
    from harnest._runtime.batch import Batch

_JITTER = 0.5
"""A wait between attempts is longer than its `Retry` says by up to this share."""

_LONGEST_WAIT = 365 * 86400.0
"""Between attempts, in seconds. Far longer ones would overflow a float, or a service's timer."""

_OUR_CODE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Attempt:
    """One try at one task."""

    __slots__ = ("_message_id", "batch", "closed", "host", "index", "number", "path", "value")

    def __init__(
        self, batch: "Batch", index: int, path: str, value: Tree, host: Host, number: int = 1
    ) -> None:
        self.batch = batch
        self.index = index
        self.path = path
        self.value = value
        self.host = host
        self.number = number
        self.closed = False
        """Set once nobody waits for it. Its code may run on, but is no longer heard."""
        self._message_id = ""

    def start(self, work: Work) -> Awaitable[Outcome | None]:
        """The outcome, or `None` if something inside waits for an answer. Raises if it fails."""
        if type(work) is Call:
            return call(work, self)
        if work is None or isinstance(work, Own):
            return self._delegate(work)
        if isinstance(work, Sent):
            return self.host._run_sent(work, self)
        assert not isinstance(work, Call)
        return self.batch.run_nested(self, work)

    async def _delegate(self, work: Own | None) -> Outcome | None:
        outcome = Outcome(self.value)
        if not work:
            return outcome
        running = self.host.run_own(work.node, decode(self.value), self.context())
        try:
            return await conclude(running, self, outcome)
        except Suspended:
            if self.batch.run.is_hosted and not self.batch.address:
                self.batch.suspended = {*self.batch.suspended, self.path}
                return None
            raise UnsupportedError(
                f"Node {self.path!r} asked for input in its framework's own way, which works "
                "only in the top graph and under that framework's own runner. Use Pause.",
                node=self.path,
            ) from None

    def abandon(self) -> None:
        """Stop waiting for this attempt, and stop whatever is nested in it."""
        self.closed = True
        self.batch.stop_nested(self.index)

    def context(self) -> GraphContext:
        run = self.batch.run
        return task_context(
            self.batch.view(),
            deps=run.deps,
            run_id=run.id,
            node=self.path,
            attempt=self.number,
            key=self.key(),
            parent=self.batch.outer_context(),
        )

    def key(self) -> str:
        return f"{self.batch.run.key}:{self._position()}"

    def _position(self) -> str:
        return ".".join(map(str, self.batch.address_of(self.index)))

    def pause_id(self) -> str:
        name = self.path.rpartition("/")[2].partition("[")[0]
        redone = self.batch.run.progress.redone
        return f"{name}-{self._position()}" + (f"-{redone}" if redone else "")

    def compose(self, text: str, partial: bool) -> Said:
        message_id = self._message_id or os.urandom(8).hex()
        self._message_id = message_id if partial else ""
        # A lone surrogate could be neither stored nor sent; a message is only for reading.
        return Said(message_id, self.path, text.encode("utf-8", "replace").decode())

    def count(self, usage: Usage) -> None:
        """What a failed attempt used was still used, so this is kept apart from its outcome."""
        if not self.closed:
            add_usage(self.batch.usage.setdefault(self.index, {}), usage)

    def say(self, said: Said, partial: bool) -> None:
        batch = self.batch
        if not self.closed and not batch.stopped:
            run = batch.run
            message = Message(run.id, self.path, batch.step, run.now(), said.text, partial, said.id)
            self.host.say(message)
            if run.listener:
                run.listener.emit(message)

    def blame(self, error: BaseException) -> HarnestError:
        """The Harnest error for what this attempt raised. A real cancellation is raised again."""
        if isinstance(error, asyncio.CancelledError):
            task = asyncio.current_task()
            if self.batch.stopped or (task and task.cancelling()):
                raise error
        if isinstance(error, UnreadableValueError) and error.node is None:
            error.node, error.args = self.path, (f"Node {self.path!r} failed. {error}",)
        if isinstance(error, HarnestError):
            return error
        if isinstance(error, Carried) and error.__cause__:
            error = error.__cause__
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
            trace = trace.tb_next
        failure = NodeError(
            f"Node {self.path!r} failed: {describe(error)}{advice_on(error)}", node=self.path
        )
        failure.__cause__ = error.with_traceback(trace)
        return failure

    def failure(self, error: HarnestError) -> Tree:
        """What an `ERROR` edge carries, or a `Map` collects (E2)."""
        original = original_of(error)
        kind, text = type(original).__name__, message_of(original)
        tree = encode(Failure(error.node or self.path, kind, text, None))
        tree["value"]["input"] = self.value
        return tree


def original_of(error: HarnestError) -> BaseException:
    return error.__cause__ if isinstance(error, NodeError) and error.__cause__ else error


def is_retried(error: HarnestError, retry: Retry) -> bool:
    """An error from another process only stands in for the real one, and was judged there."""
    original = original_of(error)
    if isinstance(error, UnreadableValueError):  # Only a change to its class can help (V5).
        return False
    if not isinstance(original, Exception) and issubclass(Exception, retry.on):
        return True  # Whoever retries every `Exception` means every failure.
    return isinstance(original, retry.on) or retry.on in getattr(original, "_is_one_of", ())


def _delay_after(attempt: Attempt, error: HarnestError, retry: Retry) -> float:
    """The seconds to wait before the next attempt."""
    try:
        delay = retry.delay and retry.delay * float(retry.backoff) ** (attempt.number - 1)
    except OverflowError:
        delay = _LONGEST_WAIT
    delay = min(delay, _LONGEST_WAIT)
    # One draw for the task, so that its waits keep their ratio, and a replay draws the same.
    jitter = delay and delay * _JITTER * Random(attempt.key()).random()
    asked = getattr(original_of(error), "retry_after", None)
    if isinstance(asked, int | float) and delay < asked < math.inf:
        delay = min(asked, _LONGEST_WAIT)
    return delay + jitter


def perform(attempt: Attempt, action: Action) -> Awaitable[Outcome | None]:
    """Do a task, with all its attempts."""
    if action.retry or action.timeout:
        return persist(attempt, action)
    return call(work, attempt) if type(work := action.work) is Call else attempt.start(work)


async def persist(first: Attempt, action: Action) -> Outcome | None:
    """Attempt a task as its `Node` allows. Afterwards `first.number` is the count of attempts."""
    address = first.batch.address_of(first.index)
    try:
        return await _persist(first, action, address)
    finally:
        first.batch.run.attempts.pop(address, None)


async def _persist(first: Attempt, action: Action, address: Address) -> Outcome | None:
    batch, index, retry, run = first.batch, first.index, action.retry, first.batch.run
    frame = batch.frame.children.get(index)
    first.number, spent = (frame.attempt, frame.spent) if frame else (1, 0.0)
    if frame and (first.number, spent) != (1, 0.0):  # Should this fail, a resume starts afresh.
        run.record(Clocked(address, 1, 0.0))
    if address in run.attempts:  # An earlier stretch of this drive left it under way.
        first.number, due = run.attempts[address]
        await asyncio.sleep(max(due - run.tick(), 0))
        spent = max(run.tick() - due, 0)
    while True:
        attempt = Attempt(batch, index, first.path, first.value, first.host, first.number)
        began = run.tick() - spent
        run.attempts[address] = (attempt.number, began)
        clock = Clock(current_clock(), run.tick, spent) if action.timeout else None
        try:
            outcome = await timed(attempt, action, clock)
        except (Exception, asyncio.CancelledError) as raised:
            error = attempt.blame(raised)
            if (
                not retry
                or not is_retried(error, retry)
                or attempt.number >= retry.attempts
                or batch.stopped
            ):
                raise error from error.__cause__
        else:
            if outcome is None and index in batch.frame.children:
                spent = clock.elapsed if clock else run.tick() - began
                run.record(Clocked(address, attempt.number, spent))
            return outcome

        run.drop_faults(batch.frame.children.get(index), address)
        delay = _delay_after(attempt, error, retry)
        run.attempts[address] = (attempt.number + 1, run.tick() + delay)
        if run.observer:
            run.observer.retrying(attempt, error, delay)
        if listener := run.listener:
            where = (run.id, attempt.path, batch.step, run.now())
            listener.emit(TaskRetrying(*where, attempt.number, error, delay))
        await asyncio.sleep(delay)
        first.number, spent = attempt.number + 1, 0.0


def timed(
    attempt: Attempt, action: Action, clock: Clock | None = None
) -> Awaitable[Outcome | None]:
    """Make one attempt, within the action's timeout if it has one."""
    if action.timeout is None:
        return attempt.start(action.work)
    return within(action.timeout, partial(attempt.start, action.work), clock, attempt.abandon)
