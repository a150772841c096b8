"""The steps of a run, taken inside a service that replays them: no I/O, and no clock of its own.

A *drive* lasts from a start or a resume until the run stops. A service may cut it into *stretches*,
to keep its own history short; the run cannot tell.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from harnest._core import formats
from harnest._core.appended import trees_of
from harnest._core.formats import Data, filled
from harnest._core.ledger import Outcome, Said
from harnest._core.progress import Address, Entry
from harnest._core.result import Status, open_pause
from harnest._core.run import answer_entries, first_progress
from harnest._core.shape import changes
from harnest._hosting.calls import Calls, Say
from harnest._hosting.clerk import identity
from harnest._hosting.observer import StretchObserver
from harnest._runtime.attempt import Attempt
from harnest._runtime.execution import Driver, Execution, top_runner
from harnest._runtime.listener import Item, Listener
from harnest._runtime.run import Run
from harnest._runtime.wire import pack_error, pack_event, unpack_error
from harnest._storage.journal import new_info, spacing
from harnest._storage.log import Loaded, fold
from harnest._storage.records import Checkpoint, Ended, Interrupted, write_error, write_record
from harnest._storage.stores.protocol import RunInfo
from harnest._values import encode
from harnest.errors import GraphChangedError, HarnestError
from harnest.events import StreamEvent

_ENDINGS = ("end", "told", "interrupt")


class Carrier(ABC):
    """What a service does for a stretch."""

    @abstractmethod
    def now(self) -> float:
        """Seconds since the epoch; the same again in a replay."""

    @abstractmethod
    async def send(self, site: str, request: Data, say: Say) -> Data:
        """The reply of `Calls.perform`, from any worker. Gives `say` the call's messages."""

    @abstractmethod
    async def save(self) -> None:
        """Return once `Stretch.records`, as they now are, would outlast a crash."""

    @abstractmethod
    def report(self, event: Data) -> None:
        """Pass an event on to `Service.follow`."""

    def is_replaying(self) -> bool:
        """Whether what happens now has happened before, and so is not to be logged or traced."""
        return False


def opening(
    calls: Calls, run_id: str, value: Any, state: Mapping[str, Any] | None, now: float, nonce: str
) -> tuple[RunInfo, list[Data]]:
    """The header and records of a run that the service began with no `Runner`.

    `nonce` tells it from any earlier run with that id (D1), and is the same in a replay.
    """
    progress = formats.write_progress(first_progress(calls.plan, value, state, nonce))
    info = new_info(run_id, calls.plan.name, None, None, "running")
    info = info._replace(created=now, updated=now, version=1, records=1)
    return info, [write_record(Checkpoint(calls.shape, progress))]


class Stretch:
    """A run from its latest checkpoint on. `records` grows as it goes, and `header` tells of it."""

    def __init__(
        self, calls: Calls, carrier: Carrier, info: RunInfo, records: Sequence[Data], is_alone: bool
    ) -> None:
        """`is_alone`: no store has the run, so it ends in a checkpoint for the service to keep."""
        self._is_alone = is_alone
        self.records: list[Data] = []
        """Those made in this stretch."""
        self.status = info.status
        self._told = 0
        self._calls, self._carrier, self._info = calls, carrier, info
        self._loaded: Loaded = fold(records)
        self._checkpoint = info.checkpoint
        self._spacing = spacing(self._loaded.progress.top)
        progress, journal = self._loaded.progress, _Journal(self)
        self._run = Run(calls.plan, info.run_id, progress, None, journal, None, carrier.now)
        self._tasks = top_runner(self._run)
        self._usage: dict[Address, Any] = {}
        self._observer: StretchObserver | None = None
        self._error: HarnestError | None = None

    @property
    def header(self) -> RunInfo:
        return self._info._replace(
            status=self.status,
            updated=self._carrier.now(),
            steps=self._loaded.progress.top.ledger.step,
            records=self._info.records + len(self.records),
            checkpoint=self._checkpoint,
        )

    @property
    def result(self) -> RunInfo:
        """The header of the drive's result: it leaves out the note that its messages were told."""
        return self.header.released()._replace(records=self.header.records - self._told)

    @property
    def error(self) -> Data | None:
        """The `type`, `message` and `node` of what the run failed with."""
        return self._loaded.ended.error if self.status == "failed" else None

    def describe(self) -> Data:
        """How the run stands, for those who have no Harnest to read it with."""
        progress, is_open = self._loaded.progress, self.status not in ("completed", "cancelled")
        paused = self.status == "paused"
        early = progress.top.uncommitted_messages() if paused else ()
        return {
            "status": self.status,
            "steps": progress.top.ledger.step,
            "output": self._loaded.ended.output if self.status == "completed" else None,
            "error": self.error,
            "state": trees_of(progress.top.state, self._calls.plan.private),
            "messages": [said.text for said in (*progress.top.messages, *early)],
            "pauses": [encode(vars(open_pause(q))) for q in progress.questions() if is_open],
        }

    def answering(self, answers: Mapping[str, Any]) -> list[Data]:
        """The records that would answer pauses. Raises `ResumeError` if any will not do (P3)."""
        return list(
            map(write_record, answer_entries(self._loaded.progress, answers, self._info.run_id))
        )

    async def drive(
        self, under_way: Data | None, is_streamed: bool, caller: Data | None = None
    ) -> None:
        """Take steps until the run stops, then `end` it.

        Args:
            under_way: From the stretch before, unless this is the drive's first.
            caller: The `trace_headers` of whoever began the drive.
        """
        run, info = self._run, self._info
        observing: AbstractContextManager[None] = nullcontext()
        if run.observer:
            replaying = self._carrier.is_replaying
            self._observer = StretchObserver(run.observer, info, run.now, replaying, under_way)
            run.observer = self._observer
            observing = self._observer.entered(caller, info.session_id)
        with observing:
            await self._take_steps(under_way or {}, is_streamed)

    async def _take_steps(self, under_way: Data, is_streamed: bool) -> None:
        run = self._run
        if found := changes(self._loaded.shape, self._calls.shape):
            self.end(
                GraphChangedError(
                    f"The worker has another graph than run {run.state.id!r}: "
                    f"{'; '.join(found[:20])}. "
                    "Give the workers and the Runner the same graph, then resume the run."
                )
            )
            return
        if is_streamed:
            run.listener, run.state.events = _Reporter(self._carrier.report), []
        run.state.attempts = {tuple(at): (n, due) for at, (n, due) in under_way.get("attempts", ())}
        run.state.failures = {
            tuple(at): unpack_error(error, self._calls.retries)
            for at, error in under_way.get("failures", ())
        }
        self._usage = {tuple(at): usage for at, usage in under_way.get("usage", ())}
        await _Sender(self).drive(Execution(self._tasks))
        self.end(run.top.error)

    def under_way(self) -> Data:
        """What the next stretch needs beyond the records. Ask when no call is being made."""
        run, retries = self._run, self._calls.retries
        attempts, failures = dict(run.state.attempts), dict(run.state.failures)
        usage: dict[Address, Any] = {}
        for tasks in self._tasks.walk():
            scope = tasks.scope
            failures |= scope.failures()
            usage |= {r.attempt.task.id: r.attempt.usage for r in tasks.running.values()}
            if tasks.clock and scope.address in attempts:  # As if it had begun later by its waits.
                number, _ = attempts[scope.address]
                attempts[scope.address] = number, run.tick() - tasks.clock.elapsed
        return filled(
            attempts=list(attempts.items()),
            failures=[[at, pack_error(error, retries)] for at, error in failures.items()],
            usage=[[at, used] for at, used in (usage | self._usage).items() if used],
            **self._observer.carry() if self._observer else {},
        )

    def stop(self) -> None:
        """Start nothing more and record nothing more. Cancel `drive` next."""
        if self._observer:
            self._observer.is_cut_off = True
        self._tasks.stop()

    def end(self, error: HarnestError | None) -> None:
        scope, state = self._run.top, self._run.state
        status: Status = "failed" if error else scope.status
        self.status, self._error = status, error
        state.drop_faults(scope.frame, ())
        self._run.flush_records()
        if self._is_alone:
            self.checkpoint()
        if status != "paused":
            output = scope.outcome and scope.outcome.output
            self._loaded.ended = Ended(None, write_error(error)) if error else Ended(output)
            self.records.append(write_record(self._loaded.ended))
        before = len(self.records)
        state.tell(scope.status == "paused")
        self._run.flush_records()
        self._told = len(self.records) - before

    def leave(self, is_lost: bool, store_failure: BaseException | None = None) -> None:
        """The drive is over, with no stretch to follow. `is_lost`: its end was not saved."""
        if not self._observer:
            return
        if store_failure:
            self._observer.end("failed", store_failure)
        elif is_lost:
            self._observer.end("cancelled")
        else:
            status = "interrupted" if self.status == "running" else self.status
            self._observer.end(status, self._error)

    def allow_for(self, surplus: Sequence[Any], saved: int) -> None:
        """The store has the first `saved` of our records, then a `surplus` from a forgotten save.

        That may not be what we make this time, so a checkpoint says where the run stands.
        """
        ending = [each for each in self.records[saved:] if each["kind"] in _ENDINGS]
        self.records[saved:] = [
            each
            for each in self.records[saved:]
            if identity(each) not in surplus and each not in ending
        ]
        self._info = self._info._replace(records=self._info.records + len(surplus))
        self.checkpoint()
        self.records += ending

    def checkpoint(self) -> None:
        progress = self._loaded.progress
        self._checkpoint, self._spacing = self.header.records, spacing(progress.top)
        checkpoint = Checkpoint(self._loaded.shape, formats.write_progress(progress))
        self.records.append(write_record(checkpoint))

    def interrupt(self) -> None:
        """Note, after a `checkpoint`, that the run's caller has walked away (T6)."""
        self.records.append(write_record(Interrupted()))

    def checkpoint_if_due(self) -> None:
        if self.status == "running" and self.header.records >= self._checkpoint + self._spacing:
            self.checkpoint()


class _Journal:
    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch

    def add(self, entries: Sequence[Entry]) -> None:
        self._stretch.records += map(write_record, entries)

    async def save(self) -> None:
        await self._stretch._carrier.save()

    def save_at_once(self, is_idle: bool) -> bool:
        return False

    def save_in_thread(self) -> bool:
        return False


class _Reporter(Listener):
    def __init__(self, report: Callable[[Data], None]) -> None:
        self._report = report

    def put(self, item: Item) -> None:
        assert isinstance(item, StreamEvent)
        self._report(pack_event(item))

    async def caught_up(self) -> None:
        """The run goes on whether or not its reader does."""


class _Sender(Driver):
    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch

    async def execute(self, attempt: Attempt) -> Outcome:
        stretch, task = self._stretch, attempt.task
        if used := stretch._usage.pop(task.id, None):
            attempt.add_usage(used)

        def say(message: Data) -> None:
            attempt.emit(Said(message["id"], task.path, message["text"]), message["partial"])

        site, request = stretch._calls.request(task, stretch._carrier.now())
        reply = await stretch._carrier.send(site, request, say)
        if attempt.is_closed:
            raise asyncio.CancelledError
        return stretch._calls.outcome(reply, attempt)
