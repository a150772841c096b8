"""The spans and log records of a run that a service drives, and a trace's way to its workers.

What a segment sends must never depend on whether its worker traces, or a worker that does could
not replay the history of one that does not. So a driver leaves a request's `trace` out of any
size on which it acts.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from harnest._core.formats import Data
from harnest._runtime.observer import Observer
from harnest._storage.stores.protocol import RunInfo
from harnest._telemetry import tracing

if TYPE_CHECKING:
    from harnest._telemetry.replayed import ReplayedSpans


def following(trace: Data | None) -> AbstractContextManager[None]:
    """On a worker: in this block, the span of the task that sent `trace` is the current one."""
    if not trace or not tracing():
        return nullcontext()
    from harnest._telemetry.carrying import context_of
    from harnest._telemetry.spans import attached

    return attached(context_of(trace["headers"], trace["sent"]))


class SegmentObserver(Observer):
    """One drive has one run span, however many segments it takes."""

    def __init__(
        self,
        plain: Observer,
        claim: RunInfo,
        now: Callable[[], float],
        is_replaying: Callable[[], bool],
        under_way: Data | None,
    ) -> None:
        self._replayed: ReplayedSpans | None = None
        if plain.spans:
            from harnest._telemetry import replayed

            seed = f"{claim.graph}/{claim.run_id}/{claim.created!r}/{claim.version}"
            carried = (under_way or {}).get("spans", {})
            self._replayed = replayed.ReplayedSpans(plain.spans, seed, now, is_replaying, carried)
        super().__init__(plain.top, self._replayed, plain.is_logged)
        self.is_continued = under_way is not None
        self.first_step = (under_way or {}).get("first_step", self.first_step)
        self.is_cut_off = False
        self._is_replaying = is_replaying

    def entered(self, caller: Data | None, session_id: str | None) -> AbstractContextManager[None]:
        """Begin under the `trace_headers` of whoever began the drive."""
        under = None
        if self.spans and caller:
            from harnest._telemetry.carrying import context_of

            under = context_of(caller)
        self.hold(under, session_id)
        return self.current()

    def carry(self) -> Data:
        """For the next segment's `under_way`."""
        spans = self._replayed
        return {"spans": spans.carry(), "first_step": self.first_step} if spans else {}

    def log(self, level: int, text: str, *args: object, node: str | None = None) -> None:
        if not self._is_replaying():
            super().log(level, text, *args, node=node)

    def task_ended(self, *task: Any) -> None:
        # A task that is cut off with its segment goes on in the next one, or else `end` ends it.
        if not self.is_cut_off:
            super().task_ended(*task)
