"""A run's spans and log records, the same on every backend.

A run has an observer only if something listens, which is decided once, as the run is made. A *run
span* lasts from a start or a resume until the run stops. It opens when first needed, so a call that
is refused leaves none. Log records name places and types, and never hold a value.
"""

import asyncio
import logging
import re
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from harnest._core.ledger import Outcome
from harnest._core.plan import Action
from harnest._runtime.attempts import Attempt, original_of, perform
from harnest._telemetry import tracing
from harnest.errors import HarnestError, RunCancelledError

if TYPE_CHECKING:
    from harnest._core.progress import Address
    from harnest._runtime.run import Run
    from harnest._telemetry.spans import Span, Spans

_log = logging.getLogger("harnest.run")

_INDEX = re.compile(r"\[\d+\]")
_UNOBSERVED = nullcontext()


def observer_of(run: "Run") -> "Observer | None":
    spans = tracing()
    # With no handler, `logging` would print warnings and errors by itself.
    is_logged = _log.isEnabledFor(logging.ERROR) and _log.hasHandlers()
    return Observer(run, spans, is_logged) if spans or is_logged else None


def observed(run: "Run", session_id: str | None) -> AbstractContextManager[None]:
    """For a driver: the run's span is the current one in this block, and ends with it."""
    return run.observer.driving(session_id) if run.observer else _UNOBSERVED


class Observer:
    def __init__(self, run: "Run", spans: "Spans | None", is_logged: bool) -> None:
        self.run = run
        self.spans = spans
        self.is_logged = is_logged
        self.watches_tasks = bool(spans) or (is_logged and _log.isEnabledFor(logging.INFO))
        """If not, tasks do not pass through `task`, and cost nothing more."""
        self.first_step = run.scope.step
        self.is_continued = False
        """Whether it takes over from another observer of the same drive."""
        self._has_begun = False
        self._has_ended = False
        self._is_held = False
        self._span: Span | None = None
        self._tasks: dict[Address, tuple[Attempt, Span]] = {}

    def log(self, level: int, text: str, *args: object, node: str | None = None) -> None:
        if self.is_logged and _log.isEnabledFor(level):
            run = self.run
            where = {"run_id": run.id, "graph": run.plan.name, "node": node}
            _log.log(level, f"Run %r of %s{text}", run.id, run.plan.name, *args, extra=where)

    def begin(self, under: Any = None, session_id: str | None = None) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        run, graph, step = self.run, self.run.plan.name, self.first_step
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

    def stopped(self) -> None:
        """The top graph has completed, failed or paused."""
        if not self._is_held:
            self.begin()
            self.end()

    def end(self, status: str | None = None, error: BaseException | None = None) -> None:
        """By default, as the run's scope stands. It may be called again."""
        if not self._has_begun or self._has_ended:
            return
        self._has_ended = True
        run, scope = self.run, self.run.scope
        if not status:
            status, error = scope.status, scope.error
            if status == "running":
                status = "paused" if scope.suspended else "interrupted"
        for address in reversed(list(self._tasks)):  # Some may be ignoring their cancellation.
            self._close(address, "cancelled")
        node = error.node if isinstance(error, HarnestError) else None
        cause = original_of(error) if isinstance(error, HarnestError) else error
        if span := self._span:
            self._span = None
            steps = run.progress.top.ledger.step
            span.set({"harnest.status": status, "harnest.run.steps": steps})
            if cause:
                span.fail(cause)
            elif status == "completed":
                span.value("harnest.output", scope.output)
            span.end()

        if cause:
            place = f" at {node!r}" if node else ""
            self.log(logging.ERROR, " failed%s with %s.", place, type(cause).__name__, node=node)
        elif status == "paused":
            nodes = [*(question.node for question in run.progress.questions()), *scope.suspended]
            self.log(logging.INFO, " paused at %s.", ", ".join(map(repr, nodes[:10])))
        else:
            self.log(logging.INFO, " %s.", status if status == "completed" else f"was {status}")

    async def task(self, attempt: Attempt, action: Action) -> Outcome | None:
        """Do the task, with all its attempts. Raises what `Attempt.blame` gives."""
        self.begin()
        address = attempt.batch.address_of(attempt.index)
        span = self._open(attempt, address)
        if not (span and span.is_continued):
            self.log(logging.DEBUG, ": %r started.", attempt.path, node=attempt.path)
        # No `finally`: the garbage collector would run that, outside whatever was driving us.
        try:
            with span.current() if span else _UNOBSERVED:
                outcome = await perform(attempt, action)
        except (Exception, asyncio.CancelledError) as raised:
            try:
                error = attempt.blame(raised)
            except asyncio.CancelledError:
                self._finish(attempt, address, "cancelled", None, None)
                raise
            self._finish(attempt, address, "failed", None, error)
            raise error from error.__cause__
        status = "completed" if outcome and not outcome.question else "paused"
        self._finish(attempt, address, status, outcome, None)
        return outcome

    def retrying(self, attempt: Attempt, error: HarnestError, delay: float) -> None:
        cause = original_of(error)
        if task := self._tasks.get(attempt.batch.address_of(attempt.index)):
            numbers = {"harnest.task.attempt": attempt.number, "harnest.retry.delay": float(delay)}
            task[1].event("retry", numbers | task[1].describe(cause))
        self.log(
            logging.WARNING,
            ": attempt %d of %r failed with %s. Trying again in %g s.",
            *(attempt.number, attempt.path, type(cause).__name__, delay),
            node=attempt.path,
        )

    def _open(self, attempt: Attempt, address: "Address") -> "Span | None":
        if not self.spans or not self._span:
            return None
        if address in self._tasks:  # From an attempt at the graph around it that timed out.
            self._close(address, "cancelled")
        places = (address[:depth] for depth in range(2, len(address), 2))
        around = [self._tasks[place] for place in places if place in self._tasks]
        parent = around[-1][1] if around else self._span
        attributes = {
            "harnest.run.id": self.run.id,
            "harnest.task.path": attempt.path,
            "harnest.task.step": attempt.batch.step,
        }
        name = _INDEX.sub("[]", attempt.path)
        key = f"{address}{[outer.number for outer, _ in around]}"
        span = self.spans.open(f"task {name}", attributes, parent.inside(), key)
        span.value("harnest.input", attempt.value)
        self._tasks[address] = attempt, span
        return span

    def _finish(
        self,
        attempt: Attempt,
        address: "Address",
        status: str,
        outcome: Outcome | None,
        error: HarnestError | None,
    ) -> None:
        if attempt.batch.stopped:
            status, outcome, error = "cancelled", None, None
        path, cause = attempt.path, error and original_of(error)
        if (task := self._tasks.get(address)) and task[0] is attempt:
            span = task[1]
            if cause:
                span.fail(cause)
            elif outcome and outcome.question:
                span.value("harnest.pause.prompt", outcome.question.prompt)
            elif outcome:
                span.value("harnest.output", outcome.output)
                if outcome.routes:
                    span.value("harnest.routes", list(outcome.routes))
            self._close(address, status)
        if cause:
            self.log(logging.INFO, ": %r failed with %s.", path, type(cause).__name__, node=path)
        else:
            ending = "was cancelled" if status == "cancelled" else status
            self.log(logging.DEBUG, ": %r %s.", path, ending, node=path)

    def _close(self, address: "Address", status: str) -> None:
        attempt, span = self._tasks.pop(address)
        span.set({"harnest.status": status, "harnest.task.attempts": attempt.number})
        span.end()
