"""Many steps in one go, for as long as they are of the plainest kind.

A plain step has one task, whose function takes only a value, and gives only an output and perhaps a
route, which leads to one plain node. Such a step needs no attempt, outcome or verdict, and making
those costs more than all the rest. Nor need `def` nodes go back to the event loop in between.

This is only a short cut. It decides nothing: the first reply of any other kind, and any error, ends
the stride and is dealt with as every task's is.
"""

import asyncio
import threading
import types
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from harnest._core.ledger import Outcome
from harnest._core.plan import PlanNode
from harnest._core.progress import Passed
from harnest._model.replies import Event, Pause
from harnest._runtime import calls
from harnest._runtime.attempts import Attempt
from harnest._support.cancelling import outlast
from harnest._support.containment import is_failure, node_context
from harnest._support.exits import Carried
from harnest._support.threads import in_thread, is_crowded, start_thread
from harnest._values import decode, encode

if TYPE_CHECKING:
    from harnest._runtime.host import Host
    from harnest._runtime.scope import Scope

_SECONDS_BETWEEN_BREATHS = 0.005
"""How often a stride lets the event loop run, or looks whether other calls need its thread."""

_NOT_OUTPUTS = (Event, Pause, Generator, AsyncGenerator, Awaitable)
_SURE_OUTPUTS = frozenset([str, int, float, bool, list, dict, type(None)])


class Stride:
    """Takes steps of `scope`, from the open one on. Call `scope.advance()` afterwards."""

    __slots__ = ("_clock", "_host", "_last_step", "_node", "_scope", "_started")

    def __init__(self, scope: "Scope", host: "Host", node: PlanNode) -> None:
        self._scope, self._host, self._node = scope, host, node
        self._last_step = scope.frame.counted_from + scope.plan.max_steps
        self._started, self._clock = scope.run.now(), scope.run.tick()

    @types.coroutine
    def await_each(self) -> Generator[Any, Any, None]:
        scope, run = self._scope, self._scope.run
        journal, is_top, now, tick = run.journal, not scope.address, run.now, run.tick
        breath, inherited = tick() + _SECONDS_BETWEEN_BREATHS, node_context(scope.loop)
        try:
            while function := self._node.plain_async:
                self._started, self._clock = now(), tick()
                running = function(decode(scope.frame.ledger.tasks[0][1]))
                if type(running) is not types.CoroutineType:
                    attempt, outcome = self._attempt()
                    finishing = calls.finish(running, attempt, outcome)
                    yield from calls.conclude(finishing, attempt, outcome)
                    return self._keep(attempt, outcome)
                context = inherited.copy()
                try:
                    signal = context.run(running.send, None)
                except StopIteration as stop:
                    reply = stop.value
                else:
                    reply = yield from calls.resumed(running, context, signal)
                if not (passed := self._passed(reply)):
                    attempt, outcome = self._attempt()
                    calls.absorb(reply, attempt, outcome, attempt.say)
                    return self._keep(attempt, outcome)
                if not self._commit(passed):
                    break
                if journal and not journal.save_at_once(is_top):
                    yield from journal.save().__await__()
                elif self._clock > breath:
                    yield  # As `asyncio.sleep(0)` does.
                    breath = tick() + _SECONDS_BETWEEN_BREATHS
                if scope.stopped:
                    raise asyncio.CancelledError
        except BaseException as raised:
            return self._fail(raised)
        return scope.reopen()

    async def call_each(self) -> None:
        """In one thread, which has the run to itself except while it is in a user's code."""
        scope, mutex = self._scope, threading.Lock()
        try:
            try:
                last = await in_thread(partial(self._call_each, mutex, asyncio.get_running_loop()))
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    scope.stop()
                raise
            finally:
                await self._take_back(mutex)
            if not last:
                return scope.reopen()
            attempt, outcome, reply = last
            await calls.conclude(calls.finish(reply, attempt, outcome), attempt, outcome)
        except BaseException as raised:
            return self._fail(raised)
        return self._keep(attempt, outcome)

    def _call_each(
        self, mutex: threading.Lock, loop: asyncio.AbstractEventLoop
    ) -> tuple[Attempt, Outcome, Any] | None:
        scope, run = self._scope, self._scope.run
        journal, now, tick = run.journal, run.now, run.tick
        breath = tick() + _SECONDS_BETWEEN_BREATHS
        while (function := self._node.plain_blocking) and not scope.stopped:
            self._started, self._clock = now(), tick()
            context = copy_context()
            try:
                reply = context.run(function, decode(scope.frame.ledger.tasks[0][1]))
            except StopIteration as error:
                raise Carried from error
            if not (passed := self._passed(reply)):
                attempt, outcome = self._attempt()
                return attempt, outcome, context.run(calls.drain, reply, attempt, outcome, loop)
            with mutex:
                if not self._commit(passed) or (journal and not journal.save_in_thread()):
                    break
            if self._clock > breath:
                if is_crowded():
                    break
                breath = tick() + _SECONDS_BETWEEN_BREATHS
        return None

    async def _take_back(self, mutex: threading.Lock) -> None:
        """Wait for any write that the thread has begun. It begins no other."""

        def wait() -> None:
            with mutex:
                pass

        while not mutex.acquire(blocking=False):
            await outlast(start_thread(wait))
        try:
            if journal := self._scope.run.journal:
                journal.flush_or_stop()
        finally:
            mutex.release()

    def _passed(self, reply: Any) -> Passed | None:
        """The step, if `reply` makes it a plain one."""
        if type(reply) is Event:
            route, output = reply.route, reply.output
            if reply.state_delta or reply.message is not None or reply.usage:
                return None
            if type(route) is not str and route is not None:
                return None
        elif type(reply) in _SURE_OUTPUTS or not isinstance(reply, _NOT_OUTPUTS):
            route, output = None, reply
        else:
            return None
        scope, node = self._scope, self._node
        if not (target := node.exits.sole.get(route)):
            return None
        before, path = scope.frame.ledger, scope.prefix + node.name
        task = before.tasks[0]
        output = encode(output, "output", path) if output is not None or reply is None else task[1]
        return Passed(
            before.step + 1,
            ((target, output),),
            before.held,
            before.end,
            scope.address,
            path,
            task,
            route,
            self._started,
            scope.run.tick() - self._clock,
        )

    def _commit(self, passed: Passed) -> bool:
        """Whether another step may follow."""
        scope = self._scope
        if scope.stopped:
            raise asyncio.CancelledError
        frame = scope.frame
        frame.ledger = passed
        target, frame.outputs[self._node.name] = passed.tasks[0]
        if journal := scope.run.journal:
            journal.add_passed(passed)
        self._node = scope.plan.nodes[target]
        return passed.step < self._last_step

    def _attempt(self) -> tuple[Attempt, Outcome]:
        scope = self._scope
        name, value = scope.frame.ledger.tasks[0]
        return Attempt(scope, 0, scope.prefix + name, value, self._host), Outcome(value)

    def _keep(self, attempt: Attempt, outcome: Outcome) -> None:
        self._scope.keep(attempt, outcome, self._started, self._scope.run.tick() - self._clock)

    def _fail(self, raised: BaseException) -> None:
        if not is_failure(raised):
            raise raised
        attempt, _ = self._attempt()
        self._keep(attempt, self._scope.outcome_of(attempt, attempt.blame(raised)))
