"""A run's spans and log records, the same on every backend.

A run has an observer only if something listens, which is decided once, as the run is made. A *run
span* lasts from a start or a resume until the run stops. It opens when first needed, so a call that
is refused leaves none. Log records name places and types, and never hold a value.
"""

import logging
import re
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harnest._core.failures import original_of
from harnest._core.ledger import Outcome
from harnest._core.progress import Address
from harnest._core.scope import Scope
from harnest._core.task import Task
from harnest._telemetry import tracing
from harnest.errors import HarnestError, RunCancelledError

if TYPE_CHECKING:
    from harnest._telemetry.spans import Span, Spans

_log = logging.getLogger("harnest.run")

_INDEX = re.compile(r"\[\d+\]")
_UNOBSERVED = nullcontext()


def observer_of(top: Scope) -> "Observer | None":
    spans = tracing()
    # With no handler, `logging` would print warnings and errors by itself.
    is_logged = _log.isEnabledFor(logging.ERROR) and _log.hasHandlers()
    return Observer(top, spans, is_logged) if spans or is_logged else None


class Observer:
    def __init__(self, top: Scope, spans: "Spans | None", is_logged: bool) -> None:
        self.top = top
        self.spans = spans
        self.is_logged = is_logged
        self.watches_tasks = bool(spans) or (is_logged and _log.isEnabledFor(logging.INFO))
        """If not, tasks are not traced, and cost next to nothing more."""
        self.first_step = top.frame.ledger.step + 1
        self.is_continued = False
        """Whether it takes over from another observer of the same drive."""
        self._has_begun = False
        self._has_ended = False
        self._is_held = False
        self._span: Span | None = None
        self._traces: dict[Address, TaskTrace] = {}

    def log(self, level: int, text: str, *args: object, node: str | None = None) -> None:
        if self.is_logged and _log.isEnabledFor(level):
            run_id, graph = self.top.run.id, self.top.plan.name
            where = {"run_id": run_id, "graph": graph, "node": node}
            _log.log(level, f"Run %r of %s{text}", run_id, graph, *args, extra=where)

    def begin(self, under: Any = None, session_id: str | None = None) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        run, graph, step = self.top.run, self.top.plan.name, self.first_step
        if self.spans:
            attributes = {
                "harnest.graph": graph,
                "harnest.run.id": run.id,
                "harnest.run.first_step": step,
            }
            if session_id is not None:
                attributes["session.id"] = session_id
            self._span = span = self.spans.open(f"run {graph}", attributes, under)
            span.value("harnest.input", run.progress.top.input)
        if not self.is_continued:
            self.log(logging.INFO, " is running, from step %d.", step)

    def hold(self, under: Any = None, session_id: str | None = None) -> Any:
        """Begin, and leave it to the caller to `end`. Gives the span's context, if there is one."""
        self._is_held = True
        self.begin(under, session_id)
        return self._span and self._span.context

    def current(self) -> AbstractContextManager[None]:
        return self._span.current() if self._span else _UNOBSERVED

    @contextmanager
    def driving(self, session_id: str | None) -> Generator[None, None, None]:
        self.hold(None, session_id)
        try:
            with self.current():
                yield
        except RunCancelledError:
            self.end("cancelled")
            raise
        except Exception as error:
            self.end("failed", error)
            raise
        finally:
            self.end()

    def stopped(self, suspended: Sequence[str]) -> None:
        """The top graph has completed, failed or paused."""
        if not self._is_held:
            self.begin()
            self.end(suspended=suspended)

    def end(
        self,
        status: str | None = None,
        error: BaseException | None = None,
        suspended: Sequence[str] = (),
    ) -> None:
        """By default, as the run's scope stands. It may be called again."""
        if not self._has_begun or self._has_ended:
            return
        self._has_ended = True
        run, scope = self.top.run, self.top
        if not status:
            status, error = scope.status, scope.error
            if status == "running":
                status = "paused" if suspended else "interrupted"
        for trace in reversed([*self._traces.values()]):  # Some may ignore their cancellation.
            self._close(trace, "cancelled")
        node = error.node if isinstance(error, HarnestError) else None
        cause = original_of(error) if isinstance(error, HarnestError) else error
        if span := self._span:
            self._span = None
            steps = run.progress.top.ledger.step
            span.set({"harnest.status": status, "harnest.run.steps": steps})
            if cause:
                span.fail(cause)
            elif status == "completed" and scope.outcome:
                span.value("harnest.output", scope.outcome.output)
            span.end()

        if cause:
            place = f" at {node!r}" if node else ""
            self.log(logging.ERROR, " failed%s with %s.", place, type(cause).__name__, node=node)
        elif status == "paused":
            nodes = [*(question.node for question in run.progress.questions()), *suspended]
            self.log(logging.INFO, " paused at %s.", ", ".join(map(repr, nodes[:10])))
        else:
            self.log(logging.INFO, " %s.", status if status == "completed" else f"was {status}")

    def task_started(self, task: Task) -> "TaskTrace | None":
        if not self.watches_tasks:
            return None
        self.begin()
        trace = TaskTrace(self, task, self._open(task))
        if trace.span:
            self._traces[task.id] = trace
        if not (trace.span and trace.span.is_continued):
            self.log(logging.DEBUG, ": %r started.", task.path, node=task.path)
        return trace

    def task_retrying(self, task: Task, error: HarnestError, delay: float) -> None:
        cause = original_of(error)
        if (trace := self._traces.get(task.id)) and (span := trace.span):
            numbers = {"harnest.task.attempt": task.attempt, "harnest.retry.delay": float(delay)}
            span.event("retry", numbers | span.describe(cause))
        self.log(
            logging.WARNING,
            ": attempt %d of %r failed with %s. Trying again in %g s.",
            *(task.attempt, task.path, type(cause).__name__, delay),
            node=task.path,
        )

    def task_ended(
        self, trace: "TaskTrace", status: str, outcome: Outcome | None, error: HarnestError | None
    ) -> None:
        path, cause = trace.task.path, error and original_of(error)
        if span := trace.span:
            if cause:
                span.fail(cause)
            elif outcome and outcome.question:
                span.value("harnest.pause.prompt", outcome.question.prompt)
            elif outcome:
                span.value("harnest.output", outcome.output)
                if outcome.routes:
                    span.content("harnest.routes", list(outcome.routes))
            self._close(trace, status)
        if cause:
            self.log(logging.INFO, ": %r failed with %s.", path, type(cause).__name__, node=path)
        else:
            ending = "was cancelled" if status == "cancelled" else status
            self.log(logging.DEBUG, ": %r %s.", path, ending, node=path)

    def _open(self, task: Task) -> "Span | None":
        if not self.spans or not self._span:
            return None
        if stale := self._traces.get(task.id):  # From an attempt around it that timed out.
            self._close(stale, "cancelled")
        places = (task.id[:depth] for depth in range(2, len(task.id), 2))
        around = [self._traces[place] for place in places if place in self._traces]
        parent = (around and around[-1].span) or self._span
        attributes = {
            "harnest.run.id": self.top.run.id,
            "harnest.task.path": task.path,
            "harnest.task.step": task.view.step,
        }
        key = f"{task.id}{[outer.task.attempt for outer in around]}"
        name = _INDEX.sub("[]", task.path)
        span = self.spans.open(f"task {name}", attributes, parent.inside(), key)
        span.value("harnest.input", task.input)
        return span

    def _close(self, trace: "TaskTrace", status: str) -> None:
        del self._traces[trace.task.id]
        if span := trace.span:
            trace.span = None
            span.set({"harnest.status": status, "harnest.task.attempts": trace.task.attempt})
            span.end()


@dataclass(slots=True)
class TaskTrace:
    """A task that is being observed."""

    observer: Observer
    task: Task
    """With the number of its latest attempt."""
    span: "Span | None"

    def current(self) -> AbstractContextManager[None]:
        """In this block, new spans are children of the task's."""
        return self.span.current() if self.span else _UNOBSERVED

    def end(self, outcome: Outcome | None, error: HarnestError | None) -> None:
        is_done = outcome and not outcome.question
        status = "failed" if error else "completed" if is_done else "paused"
        self.observer.task_ended(self, status, outcome, error)

    def cancel(self) -> None:
        self.observer.task_ended(self, "cancelled", None, None)
