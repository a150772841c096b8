"""Running one task: its attempts, their timeouts, and the error it ends in (E1-E3)."""

import asyncio
import math
import os
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from harnest._core.ledger import Outcome, Said, Usage, add_usage
from harnest._core.plan import Action, Call, Own, Sent, Work
from harnest._core.progress import Address, Clocked
from harnest._engine.calls import Carried, absorb, call
from harnest._engine.cancelling import disregard
from harnest._engine.host import Host, Suspended
from harnest._engine.views import task_context
from harnest._model.context import GraphContext
from harnest._model.nodes import Retry
from harnest._model.replies import Failure
from harnest._values import Tree, decode, encode
from harnest._values.mistaken import advice_on
from harnest._wording import text_of
from harnest.errors import HarnestError, NodeError, UnsupportedError
from harnest.events import Message, TaskRetrying

if TYPE_CHECKING:
    from harnest._engine.batch import Batch

_TIDY_SECONDS = 0.05
"""How long a timed-out attempt has to run its `finally` blocks before we go on without it."""

_LEAST_SECONDS = 1e-6
"""Not every event loop takes a timer that is already due."""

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
        if work:
            try:
                reply = await self.host.run_own(work.node, decode(self.value), self.context())
            except Suspended:
                if self.batch.run.is_hosted and not self.batch.address:
                    self.batch.suspended = {*self.batch.suspended, self.path}
                    return None
                raise UnsupportedError(
                    f"Node {self.path!r} asked for input in its framework's own way, which works "
                    "only in the top graph and under that framework's own runner. Use Pause.",
                    node=self.path,
                ) from None
            absorb(reply, self, outcome, self.say)
        return outcome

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
        return f"{self.batch.run.id}:{self._position()}"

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
        if isinstance(error, HarnestError):
            return error
        if isinstance(error, Carried) and error.__cause__:
            error = error.__cause__
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
            trace = trace.tb_next
        reason = ": ".join(filter(None, [type(error).__name__, text_of(error)]))
        failure = NodeError(
            f"Node {self.path!r} failed: {reason}{advice_on(error)}", node=self.path
        )
        failure.__cause__ = error.with_traceback(trace)
        return failure

    def failure(self, error: HarnestError) -> Tree:
        """What an `ERROR` edge carries, or a `Map` collects (E2)."""
        original = original_of(error)
        kind, text = type(original).__name__, text_of(original)
        tree = encode(Failure(error.node or self.path, kind, text, None))
        tree["value"]["input"] = self.value
        return tree


def original_of(error: HarnestError) -> BaseException:
    return error.__cause__ if isinstance(error, NodeError) and error.__cause__ else error


def is_retried(error: HarnestError, retry: Retry) -> bool:
    """An error from another process only stands in for the real one, and was judged there."""
    original = original_of(error)
    return isinstance(original, retry.on) or retry.on in getattr(original, "_is_one_of", ())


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
        try:
            outcome = await timed(attempt, action, spent)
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
                run.record(Clocked(address, attempt.number, run.tick() - began))
            return outcome

        run.drop_faults(batch.frame.children.get(index), address)
        delay = retry.delay and retry.delay * retry.backoff ** (attempt.number - 1)
        asked = getattr(original_of(error), "retry_after", None)
        if isinstance(asked, int | float) and delay < asked < math.inf:
            delay = asked
        run.attempts[address] = (attempt.number + 1, run.tick() + delay)
        if run.observer:
            run.observer.retrying(attempt, error, delay)
        if listener := run.listener:
            where = (run.id, attempt.path, batch.step, run.now())
            listener.emit(TaskRetrying(*where, attempt.number, error, delay))
        await asyncio.sleep(delay)
        first.number, spent = attempt.number + 1, 0.0


async def timed(attempt: Attempt, action: Action, spent: float) -> Outcome | None:
    if action.timeout is None:
        return await attempt.start(action.work)

    async def work() -> Outcome | None:
        return await attempt.start(action.work)

    # In a task of its own, so that the deadline holds even if the node ignores its cancellation.
    task = asyncio.create_task(work())
    task.add_done_callback(disregard)  # It may fail in the very turn in which we are cancelled.
    try:
        await asyncio.wait([task], timeout=max(action.timeout - spent, _LEAST_SECONDS))
        if task.done():
            return task.result()
    finally:
        if not task.done():
            attempt.closed = True
            attempt.batch.stop_nested(attempt.index)
            task.cancel()
            await asyncio.wait([task], timeout=_TIDY_SECONDS)
    raise TimeoutError(f"no result within {action.timeout:g} seconds")
