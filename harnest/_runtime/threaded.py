"""The sync driver: it stays in one thread for as long as there is one `def` task at a time.

It takes each task through the core as the async driver does, and saves only the hand-offs between
the event loop and a thread. The thread has the run to itself, except while it is in a user's code,
where a cancellation leaves it behind (E4).
"""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

from harnest._core.ledger import Outcome
from harnest._core.plan import Call
from harnest._core.task import Task
from harnest._runtime.executor import Executor
from harnest._runtime.tasks import Running, TaskRunner
from harnest._support.cancelling import outlast
from harnest._support.clocks import current_clock
from harnest._support.exits import Carried, describe
from harnest._support.threads import in_thread, is_crowded, start_thread
from harnest.events import StreamEvent

_READER_SECONDS = 0.1
"""How long a thread waits for a stream's reader. Then it is freed, and the event loop waits."""


def can_take(tasks: TaskRunner, task: Task) -> bool:
    """Whether `task`, which is alone in its step, can be run without the event loop."""
    action = task.action
    if type(action.work) is not Call or action.work.is_async or action.retry or action.timeout:
        return False
    return not tasks.scope.opener and not current_clock()


async def run_steps(tasks: TaskRunner, task: Task, driver: Executor) -> None:
    """Run `task` and the steps that follow it, up to one that needs the event loop."""
    steps = _Steps(tasks, task, driver)
    del task
    try:
        unfinished = await in_thread(steps.run)
    except asyncio.CancelledError:
        tasks.stop()
        raise
    finally:
        await steps.take_back()
    if (journal := tasks.run.journal) and steps.has_failed_to_save:
        await journal.save()  # Which stops the run.
    if unfinished:
        await tasks.finish_task(*unfinished)


class _Steps:
    def __init__(self, tasks: TaskRunner, first: Task, driver: Executor) -> None:
        self._tasks, self._driver = tasks, driver
        self._next: Task | None = first
        self.has_failed_to_save = False
        self._mutex = threading.Lock()
        """Held while the thread changes the run."""

    def run(self) -> tuple[Running, Any] | None:
        """Gives a task whose function has returned something to await, with that."""
        tasks = self._tasks
        while task := self._next:
            with self._mutex:
                running, self._next = tasks.begin(task, self._driver), None
            if tasks.is_stopped:  # Perhaps too early in `begin` for the stop to close the attempt.
                running.attempt.is_closed = True
            reply = raised = None
            try:
                with running.trace.current() if running.trace else nullcontext():
                    reply = copy_context().run(running.attempt.call_here)
            except Exception as error:
                raised = error
            except BaseException as error:  # No signal reaches this thread, so it is the node's.
                raised = Carried(describe(error))
                raised.__cause__ = error
            if not raised and type(reply) is not Outcome:
                return running, reply
            with self._mutex:
                events = tasks.end(running, reply, raised)
                del task, running
                self._advance(events)
            self._wait_for_reader()
        return None

    def _advance(self, events: Sequence[StreamEvent]) -> None:
        tasks, run = self._tasks, self._tasks.run
        ready = tasks.scope.advance(run.now())
        later = run.flush_records()
        if run.journal and not run.journal.save_in_thread():
            self.has_failed_to_save = True
            return
        if listener := run.listener:
            for event in (*events, *later):
                listener.put(event)
        is_alone = ready and tasks.scope.width == 1
        if is_alone and can_take(tasks, ready[0]) and not is_crowded():
            self._next = ready[0]

    def _wait_for_reader(self) -> None:
        if self._next and (listener := self._tasks.run.listener):
            reached = threading.Lock()
            reached.acquire()
            listener.put(reached.release)
            if not reached.acquire(timeout=_READER_SECONDS):
                self._next = None

    async def take_back(self) -> None:
        """Wait for any write that the thread has begun. It begins no other."""

        def wait() -> None:
            with self._mutex:
                pass

        while not self._mutex.acquire(blocking=False):
            await outlast(start_thread(wait))
        self._mutex.release()
