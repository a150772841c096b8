"""The workflow of a run.

A *parcel* is what one execution is given, and what it leaves when it closes:

    format      of the parcel. A worker that does not know it leaves the run to one that does
    header      the run's
    records     from its checkpoint on; absent if they are in a shared store, or too large
    shared      whether they are in a shared store
    hosted      whether it was started with no `Runner`
    go          whether to drive it now, and `streamed`, whether to report its events
    trace       the context of the caller's span, if it has one
    under_way   what a drive carries from one segment to the next
    growth      by what factor the user's codec enlarges a payload, if it does
    dropped     the size of a failed run's progress, if that was too large to keep
    previous    the execution that has the earlier records
    result      once a drive has ended, the header of its result

A *drive* lasts from a start or a resume until the run stops. With a shared store a workflow is one
drive, and ends with it. Otherwise it is the run: at a pause it continues as new and waits, with a
history so short that any later code can replay it.
"""

import asyncio
from contextlib import suppress
from typing import Any, ClassVar, NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from harnest import HarnestError, StoreError
from harnest.backend import remote
from harnest.stores import RunInfo
from harnest_temporal import _limits as limits
from harnest_temporal._driver import Tolerance, WorkflowDriver, failure_of
from harnest_temporal._payloads import PARCEL, Data, dumps, raw, size, unwrapped, wrapped
from harnest_temporal._transcripts import holder_in


def workflow_id(task_queue: str, run_id: str) -> str:
    """Of a run that Temporal keeps."""
    return f"{task_queue}/{run_id}"


def caller_of(is_streamed: bool, trace: Data | None) -> Data:
    """The part of a parcel that is about the caller of one drive."""
    return {"streamed": is_streamed, **({"trace": trace} if trace else {})}


class GraphWorkflow:
    """Each graph has a subclass, which sets the two class variables."""

    plan: ClassVar[remote.RemotePlan]
    tolerance: ClassVar[Tolerance]

    @workflow.init
    def __init__(self, input: Any = None, options: Any = None) -> None:
        options = {} if options is None else options
        if not isinstance(options, dict) or options.keys() - {"state", PARCEL}:
            _refuse("TypeError", 'The arguments are the input and, if wanted, {"state": {...}}.')
        self._parcel: Data = unwrapped(options) or self._hosted(input, options)
        self._driver = WorkflowDriver(self.plan.name, self._parcel, self.tolerance)
        self._log: list[Data] = []
        """The records that came before the segment's own."""
        self._segment: remote.Segment | None = None
        self._is_driven = self._is_closing = False
        self._stopped: set[int] = set()
        self._being_read = (0, 0), ""
        if not self._driver.claim:
            header = RunInfo(*self._parcel["header"])
            self._open(header, self._parcel["records"], self._parcel.get("go", False))

    def _hosted(self, input: Any, options: Data) -> Data:
        info = workflow.info()
        run_id = info.workflow_id.removeprefix(workflow_id(info.task_queue, ""))
        # A run whose history has no such patch keeps the keys that it began with.
        began = int(info.workflow_start_time.timestamp() * 1e6)  # A reset keeps this.
        nonce = f"{began:x}" if workflow.patched("key-nonce") else ""
        try:
            state, now = options.get("state"), workflow.time()
            opened = self.plan.new_run(run_id, input, state, now, nonce)
        except (HarnestError, TypeError) as error:
            raise ApplicationError(str(error), type=type(error).__name__) from None
        return {"header": opened[0], "records": opened[1], "hosted": True, "go": True}

    def _open(self, header: RunInfo, records: list[Data], go: bool) -> None:
        self._log = [*self._records(), *records]
        if go and not self._driver.claim:
            header = header.handed_over()
        latest = self._log[header.checkpoint - header.records :]
        self._segment = remote.Segment(
            self.plan, self._driver, header, latest, not self._driver.claim
        )
        self._driver.segment, self._is_driven = self._segment, go

    def _records(self) -> list[Data]:
        return self._log + self._segment.records if self._segment else []

    @workflow.run
    async def run(self, input: Any = None, options: Any = None) -> Any:
        try:
            output = await self._run()
        except (ApplicationError, asyncio.CancelledError):
            await self._close_holder()
            raise
        await self._close_holder()
        return output

    async def _close_holder(self) -> None:
        """So that a transcript which is kept aside expires when its run does."""
        if not self._driver.claim and (holder := holder_in(self._records())):
            self._is_closing = True
            with suppress(ActivityError, asyncio.CancelledError):  # The run's outcome stands.
                await self._driver.ask_store("close", holder)

    async def _run(self) -> Any:
        driver = self._driver
        try:
            if driver.claim:
                loaded = await driver.ask_store("load", driver.claim)
                if "header" not in loaded:
                    return wrapped({})
                header = RunInfo(*loaded["header"])._replace(version=driver.claim.version)
                self._open(header, loaded["records"], go=True)
            if driver.segment.status != "cancelled":
                await workflow.wait_condition(lambda: self._is_driven)
                return await self._drive(driver.segment, self._parcel.get("under_way"))
        except asyncio.CancelledError:
            pass
        except ActivityError as error:
            if workflow.cancellation_reason() is None:
                raise failure_of(error) from None
        if self._segment:
            self._segment.status = "cancelled"
            await driver.save_last(is_released=True)
            self._segment.leave(is_lost=False)
        raise asyncio.CancelledError

    async def _drive(self, segment: remote.Segment, under_way: Data | None) -> Any:
        driver, drive = self._driver, segment.header.version
        driver.is_streamed = self._parcel.get("streamed", False)
        trace = self._parcel.get("trace")
        steps = asyncio.create_task(segment.run(under_way, driver.is_streamed, trace))
        try:
            # The only condition, so that when it holds every task has gone as far as it can.
            await workflow.wait_condition(
                lambda: (
                    steps.done()
                    or drive in self._stopped
                    or bool(driver.is_lost or driver.error or driver.is_drained)
                )
            )
        except asyncio.CancelledError:
            # No `finally`: the garbage collector would run that, for a worker that has stopped.
            segment.status = "cancelled"
            await self._cut_off(steps)
            raise
        under_way = segment.under_way() if driver.is_drained else {}
        if not await self._cut_off(steps):
            steps.result()
        elif driver.error:
            segment.end(driver.error)
        else:
            segment.checkpoint()
            if drive not in self._stopped and not driver.is_lost:
                await driver.save_last(is_released=False)
                if drive not in self._stopped:
                    caller = caller_of(driver.is_streamed, trace)
                    error = self._continue(segment, go=True, under_way=under_way, **caller)
                    if not driver.history.is_full and workflow.patched("overrun"):
                        driver.overrun()
                        self._open(segment.header, [], go=True)
                        return await self._drive(driver.segment, under_way)
                    segment.end(error)
            if drive in self._stopped and segment.status == "running":
                segment.interrupt()
        await driver.save_last(is_released=True)
        try:
            return self._close(segment)
        finally:
            failure = driver.store_failure
            segment.leave(driver.is_lost, failure and StoreError(failure.message))

    async def _cut_off(self, steps: "asyncio.Task[None]") -> bool:
        """Whether the steps had yet to end. They have now, and so have their activities."""
        if steps.done():
            return False
        driver = self._driver
        driver.segment.stop()
        steps.cancel()
        driver.cut_off.set()
        await workflow.wait_condition(lambda: steps.done() and not driver.pending)
        return True

    def _close(self, segment: remote.Segment) -> Any:
        if self._driver.store_failure:
            raise self._driver.store_failure
        if self._driver.is_lost:
            return wrapped({})
        self._is_driven = False
        if not self._driver.claim and segment.status in ("paused", "running"):
            segment.end(self._continue(segment, result=segment.result))
        parcel = self._leave(segment, result=segment.result)
        too_much = self._excess(packed := wrapped(parcel))
        is_read_back = segment.status == "completed" and not self._parcel.get("hosted")
        if is_read_back and size(packed) > limits.RESULT_BYTES and workflow.patched("drop-work"):
            segment.end(limits.result_too_large(size(packed)))
        if too_much and segment.error and workflow.patched("drop-work"):
            # Nothing could resume it, and to read each page of it would take a whole replay.
            segment.drop_work()
            parcel = self._leave(segment, result=segment.result, dropped=too_much)
            too_much = self._excess(packed := wrapped(parcel))
        if too_much:
            packed = wrapped({**parcel, "records": None})
        if error := segment.error:
            raise ApplicationError(error["message"][:2000], packed, type=error["type"])
        if not self._parcel.get("hosted"):
            return packed
        if too_much := self._excess(output := raw(segment.describe()["output"])):
            segment.end(limits.too_large("The run's output", too_much))
            return self._close(segment)
        return output

    def _continue(self, segment: remote.Segment, **more: Any) -> HarnestError:
        """Continue as new; or return the reason, if Temporal could not carry the run."""
        claim = self._driver.claim if more.get("go") else None
        packed = wrapped(self._leave(segment, **more), claim)
        if claim or not (too_much := self._excess(packed)):
            workflow.continue_as_new(args=[None, packed])
        return limits.too_large("The run's progress", too_much)

    def _excess(self, payload: RawValue) -> float:
        """The payload's size after the user's codec, if that is too large. Otherwise 0."""
        sent = size(payload) * self._driver.history.growth
        return sent if sent > limits.PAYLOAD_BYTES else 0

    def _leave(self, segment: remote.Segment, **more: Any) -> Data:
        header = segment.header if more.get("go") else segment.header.released()
        if (growth := self._driver.history.growth) > 1:
            more["growth"] = growth
        if self._driver.claim:
            return {"header": header, "shared": True, **more}
        records = self._records()[header.checkpoint - header.records :]
        hosted, previous = self._parcel.get("hosted"), workflow.info().run_id
        return {
            "header": header,
            "records": records,
            "hosted": hosted,
            "previous": previous,
            **more,
        }

    # For anyone with a Temporal client.

    @workflow.query
    def status(self) -> Any:
        """The run's status, steps, output, error, state, messages and open pauses."""
        return raw(self._segment.describe() if self._segment else {"status": "running"})

    @workflow.update
    def answer(self, answers: Any, state: Any = None) -> None:
        """Answer pauses by id, put `state` in place of the run's key by key, and go on."""
        segment = self._driver.segment
        header, records = segment.header, segment.answering(answers, state)
        self._parcel |= {"streamed": False, "trace": None}
        grown = header._replace(version=header.version + 1, records=header.records + len(records))
        self._open(grown, records, go=True)

    @answer.validator
    def _check_answer(self, answers: Any, state: Any = None) -> None:
        if not self._is_waiting:
            _refuse("RunBusyError", "The run is not waiting for an answer.")
        if not isinstance(answers, dict):
            _refuse("ResumeError", "The answers are one object, with pause ids as its keys.")
        try:
            self._driver.segment.answering(answers, state)
        except (HarnestError, TypeError) as error:
            _refuse(type(error).__name__, str(error))

    # For a `Runner`, and for our activities.

    @workflow.query(name="harnest:header")
    def header(self) -> Any:
        return raw(self._driver.segment.header)

    @workflow.query(name="harnest:records")
    def records(self, start: int, stop: int, offset: int) -> str:
        """A page of JSON text, which holds those of the records that this execution has."""
        records = self._records()
        first = self._driver.segment.header.records - len(records)
        if not offset or self._being_read[0] != (start, stop):
            wanted = records[max(start - first, 0) : max(stop - first, 0)]
            self._being_read = (start, stop), dumps([first, wanted, self._parcel.get("previous")])
        return self._being_read[1][offset : offset + limits.PAGE_BYTES]

    @workflow.query(name="harnest:news")
    def events(self, offset: int) -> str:
        return self._driver.events[offset : offset + limits.PAGE_BYTES].decode()

    @workflow.query(name="harnest:text")
    def text(self, digest: str, offset: int) -> str | None:
        """A page of a large value that a pending activity may read."""
        for pending in self._driver.pending.values():
            if text := pending.request.texts.get(digest):
                return text[offset : offset + limits.PAGE_BYTES]
        return None

    @workflow.update(name="harnest:reserve")
    def reserve(self, call: int, size: int) -> None:
        if call in self._driver.pending:
            self._driver.history.reserved[call] = size

    @reserve.validator
    def _check_reserve(self, call: int, size: int) -> None:
        history = self._driver.history
        if not history.has_room(size - history.reserved.get(call, 0)):
            _refuse("UnsupportedError", "The history has no room for this result.")

    @workflow.update(name="harnest:write")
    def write(self, parcel: dict[str, Any]) -> None:
        self._parcel |= {"streamed": parcel["streamed"], "trace": parcel.get("trace")}
        self._open(RunInfo(*parcel["header"]), parcel["records"], go=True)

    @write.validator
    def _check_write(self, parcel: dict[str, Any]) -> None:
        header = RunInfo(*parcel["header"])
        if not self._is_waiting or not follows(self._driver.segment.header, header, parcel):
            _refuse("RunBusyError", "The run has moved on.")

    @workflow.update(name="harnest:say")
    def receive(self, batch: dict[str, Any]) -> None:
        self._driver.receive(batch)

    @receive.validator
    def _check_receive(self, batch: dict[str, Any]) -> None:
        # Unlike a signal, a refused update adds nothing to the history.
        is_long = workflow.info().get_current_history_length() > limits.LIVE_EVENTS
        if is_long or self._driver.history.is_full:
            _refuse("BackendError", "The history is too long for more messages.")

    @workflow.signal(name="harnest:begun")
    def begun(self, begun: dict[str, Any]) -> None:
        if pending := self._driver.pending.get(begun["call"]):
            pending.request.begun(begun["seconds"])

    @workflow.signal(name="harnest:stop")
    def stop(self, drive: int) -> None:
        self._stopped.add(drive)

    @workflow.signal(name="harnest:lost")
    def lost(self) -> None:
        self._driver.is_lost |= bool(self._driver.claim)

    @property
    def _is_waiting(self) -> bool:
        is_ours = not self._driver.claim and not self._is_driven and not self._is_closing
        return is_ours and self._driver.segment.status != "cancelled"


def follows(old: RunInfo, new: RunInfo, parcel: Data) -> bool:
    """Whether a write was made by one who had seen the run as it stands (D4)."""
    return (old.version + 1, old.records + len(parcel["records"])) == (new.version, new.records)


def _refuse(kind: str, message: str) -> NoReturn:
    raise ApplicationError(message, type=kind)
