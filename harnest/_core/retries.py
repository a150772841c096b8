"""The attempts at a task that has a retry policy or a timeout (E1). The driver does the waiting."""

import math
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import NamedTuple

from harnest._core.failures import is_catchable, original_of
from harnest._core.progress import Clocked
from harnest._core.scope import Scope
from harnest._core.task import Task
from harnest._model.nodes import Retry
from harnest.errors import HarnestError
from harnest.events import TaskRetrying

_JITTER = 0.5
"""A wait between attempts is longer than its `Retry` says by up to this share."""

_LONGEST_WAIT = 365 * 86400.0
"""Between attempts, in seconds. Far longer ones would overflow a float, or a service's timer."""


class NextAttempt(NamedTuple):
    task: Task
    delay: float | None
    """Seconds to wait first."""
    spent: float
    """Seconds of its timeout that are used up already."""


def first_attempt(scope: Scope, task: Task, tick: float) -> NextAttempt:
    """The attempt to begin with. A pause, or another process, may have left one under way."""
    run, frame = scope.run, scope.frame.children.get(task.index)
    number, spent = (frame.attempt, frame.spent) if frame else (1, 0.0)
    if (number, spent) != (1, 0.0):  # Should this attempt fail, a resume starts afresh.
        run.record(Clocked(task.id, 1, 0.0))
    if task.id in run.attempts:
        number, due = run.attempts[task.id]
        return NextAttempt(replace(task, attempt=number), max(due - tick, 0), max(tick - due, 0))
    run.attempts[task.id] = number, tick - spent
    return NextAttempt(task if number == 1 else replace(task, attempt=number), None, spent)


def next_attempt(
    scope: Scope, task: Task, error: HarnestError, now: float, tick: float
) -> NextAttempt | None:
    """The attempt that follows a failed one, if there is one."""
    run, retry = scope.run, task.action.retry
    if not retry or task.attempt >= retry.attempts or not is_retried(error, retry):
        return None
    run.drop_faults(scope.frame.children.get(task.index), task.id)
    delay = _delay_after(task, error, retry)
    run.attempts[task.id] = task.attempt + 1, tick + delay
    if run.events is not None:
        place = (run.id, task.path, task.view.step, now)
        run.events.append(TaskRetrying(*place, task.attempt, error, delay))
    view = replace(task.view, redone=run.progress.redone, source=task.view.source or task.view)
    return NextAttempt(replace(task, view=view, attempt=task.attempt + 1), delay, 0.0)


def pause_attempt(scope: Scope, task: Task, spent: float) -> None:
    """Note how far an attempt had come when something inside it began to wait for an answer."""
    if task.index in scope.frame.children:
        scope.run.record(Clocked(task.id, task.attempt, spent))


def end_attempts(scope: Scope, task: Task) -> None:
    scope.run.attempts.pop(task.id, None)


def is_retried(error: HarnestError, retry: Retry) -> bool:
    """An error from another process only stands in for the real one, and was judged there."""
    original = original_of(error)
    if not is_catchable(error) or getattr(original, "_is_final", False):
        return False
    if retry.on in getattr(original, "_is_one_of", ()):
        return True
    if not isinstance(retry.on, type | tuple):
        with suppress(Exception):  # The task's own error is the one to report.
            return not hasattr(original, "_is_one_of") and bool(retry.on(original))
        return False
    if not isinstance(original, Exception) and issubclass(Exception, retry.on):
        return True  # Whoever retries every `Exception` means every failure.
    return isinstance(original, retry.on)


def _delay_after(task: Task, error: HarnestError, retry: Retry) -> float:
    try:
        delay = retry.delay and retry.delay * float(retry.backoff) ** (task.attempt - 1)
    except OverflowError:
        delay = _LONGEST_WAIT
    delay = min(delay, _LONGEST_WAIT, math.inf if retry.max_delay is None else retry.max_delay)
    # One draw for the task, so that its waits keep their ratio, and a replay draws the same.
    jitter = delay and delay * _JITTER * Random(task.key).random()
    asked = getattr(original_of(error), "retry_after", None)
    if isinstance(asked, int | float) and delay < asked < math.inf:
        delay = min(asked, _LONGEST_WAIT)
    return delay + jitter
