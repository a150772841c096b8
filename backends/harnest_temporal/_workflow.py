"""The workflow of a run.

A *parcel* is what one execution is given, and what it leaves when it closes:

    format      of the parcel. A worker that does not know it leaves the run to one that does
    header      the run's
    records     from its checkpoint on; absent if they are in a shared store, or too large
    shared      whether they are in a shared store
    hosted      whether it was started with no `Runner`
    go          whether to drive it now, and `streamed`, whether to report its events
    trace       the context of the caller's span, if it has one
    under_way   what a drive carries from one stretch to the next
    previous    the execution that has the earlier records
    result      once a drive has ended, the header of its result

With a shared store a workflow is one drive, and ends with it. Otherwise it is the run: at a pause
it continues as new and waits, with a history so short that any later code can replay it.
"""

import asyncio
from typing import Any, ClassVar, NoReturn

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from harnest import HarnestError
from harnest.backend import remote
from harnest_temporal import _limits as limits
from harnest_temporal._carrier import Waiting, WorkflowCarrier, failure_of
from harnest_temporal._payloads import PARCEL, dumps, raw, size, unwrapped, wrapped


def workflow_id(task_queue: str, run_id: str) -> str:
    """Of a run that Temporal keeps."""
    return f"{task_queue}/{run_id}"


def wishes_of(is_streamed: bool, trace: remote.Data | None) -> remote.Data:
    """The part of a parcel that is about the caller of one drive."""
    return {"streamed": is_streamed, **({"trace": trace} if trace else {})}


class GraphWorkflow:
    """Each graph has a subclass, which sets the two class variables."""

    calls: ClassVar[remote.Calls]
    waiting: ClassVar[Waiting]

    @workflow.init
    def __init__(self, input: Any = None, options: Any = None) -> None:
        options = {} if options is None else options
        if not isinstance(options, dict) or options.keys() - {"state", PARCEL}:
            _refuse("TypeError", 'The arguments are the input and, if wanted, {"state": {...}}.')
        self._parcel: remote.Data = unwrapped(options) or self._hosted(input, options)
        header = remote.RunInfo(*self._parcel["header"])
        claim = header if self._parcel.get("shared") else None
        self._carrier = WorkflowCarrier(self.calls.plan.name, claim, self.waiting)
        self._log: list[remote.Data] = []
        """The records that came before the stretch's own."""
        self._stretch: remote.Stretch | None = None
        self._is_driven = False
        self._stopped: set[int] = set()
        self._being_read = (0, 0), ""
        if not claim:
            self._open(header, self._parcel["records"], self._parcel.get("go", False))

    def _hosted(self, input: Any, options: remote.Data) -> remote.Data:
        info = workflow.info()
        run_id = info.workflow_id.removeprefix(workflow_id(info.task_queue, ""))
        # A run whose history has no such patch keeps the keys that it began with.
        began = int(info.workflow_start_time.timestamp() * 1e6)  # A reset keeps this.
        nonce = f"{began:x}" if workflow.patched("key-nonce") else ""
        try:
            state, now = options.get("state"), workflow.time()
            opened = remote.opening(self.calls, run_id, input, state, now, nonce)
        except (HarnestError, TypeError) as error:
            raise ApplicationError(str(error), type=type(error).__name__) from None
        return {"header": opened[0], "records": opened[1], "hosted": True, "go": True}

    def _open(self, header: remote.RunInfo, records: list[remote.Data], go: bool) -> None:
        self._log = [*self._records(), *records]
        if go and not self._carrier.claim:
            header = header.handed_over()
        latest = self._log[header.checkpoint - header.records :]
        self._stretch = remote.Stretch(
            self.calls, self._carrier, header, latest, not self._carrier.claim
        )
        self._carrier.stretch, self._is_driven = self._stretch, go

    def _records(self) -> list[remote.Data]:
        return self._log + self._stretch.records if self._stretch else []

    @workflow.run
    async def run(self, input: Any = None, options: Any = None) -> Any:
        carrier = self._carrier
        try:
            if carrier.claim:
                loaded = await carrier.ask_store("load", carrier.claim)
                if "header" not in loaded:
                    return wrapped({})
                header = remote.RunInfo(*loaded["header"])._replace(version=carrier.claim.version)
                self._open(header, loaded["records"], go=True)
            if carrier.stretch.status != "cancelled":
                await workflow.wait_condition(lambda: self._is_driven)
                return await self._drive(carrier.stretch)
        except asyncio.CancelledError:
            pass
        except ActivityError as error:
            if workflow.cancellation_reason() is None:
                raise failure_of(error) from None
        if self._stretch:
            self._stretch.status = "cancelled"
            await carrier.save_last(is_released=True)
            self._stretch.leave(is_lost=False)
        raise asyncio.CancelledError

    async def _drive(self, stretch: remote.Stretch) -> Any:
        carrier, drive = self._carrier, stretch.header.version
        carrier.is_streamed = self._parcel.get("streamed", False)
        under_way, trace = self._parcel.get("under_way"), self._parcel.get("trace")
        steps = asyncio.create_task(stretch.drive(under_way, carrier.is_streamed, trace))
        try:
            # The only condition, so that when it holds every task has gone as far as it can.
            await workflow.wait_condition(
                lambda: (
                    steps.done()
                    or drive in self._stopped
                    or bool(carrier.is_lost or carrier.error or carrier.is_drained)
                )
            )
        except asyncio.CancelledError:
            # No `finally`: the garbage collector would run that, for a worker that has stopped.
            stretch.status = "cancelled"
            await self._cut_off(steps)
            raise
        under_way = stretch.under_way() if carrier.is_drained else {}
        if not await self._cut_off(steps):
            steps.result()
        elif carrier.error:
            stretch.end(carrier.error)
        else:
            stretch.checkpoint()
            if drive not in self._stopped and not carrier.is_lost:
                await carrier.save_last(is_released=False)
                if drive not in self._stopped:
                    wishes = wishes_of(carrier.is_streamed, trace)
                    self._continue(stretch, go=True, under_way=under_way, **wishes)
            if drive in self._stopped and stretch.status == "running":
                stretch.interrupt()
        await carrier.save_last(is_released=True)
        try:
            return self._close(stretch)
        finally:
            failure = carrier.store_failure
            stretch.leave(carrier.is_lost, failure and remote.StoreError(failure.message))

    async def _cut_off(self, steps: "asyncio.Task[None]") -> bool:
        """Whether the steps had yet to end. They have now, and so have their activities."""
        if steps.done():
            return False
        carrier = self._carrier
        carrier.stretch.stop()
        steps.cancel()
        carrier.cut_off.set()
        await workflow.wait_condition(lambda: steps.done() and not carrier.calls)
        return True

    def _close(self, stretch: remote.Stretch) -> Any:
        if self._carrier.store_failure:
            raise self._carrier.store_failure
        if self._carrier.is_lost:
            return wrapped({})
        self._is_driven = False
        if not self._carrier.claim and stretch.status in ("paused", "running"):
            self._continue(stretch, result=stretch.result)
        parcel = self._leave(stretch, result=stretch.result)
        if size(packed := wrapped(parcel)) > limits.PAYLOAD_BYTES:
            packed = wrapped({**parcel, "records": None})
        if error := stretch.error:
            raise ApplicationError(error["message"][:2000], packed, type=error["type"])
        if not self._parcel.get("hosted"):
            return packed
        if size(output := raw(stretch.describe()["output"])) > limits.PAYLOAD_BYTES:
            stretch.end(limits.too_large("The run's output", size(output)))
            return self._close(stretch)
        return output

    def _continue(self, stretch: remote.Stretch, **more: Any) -> None:
        """Continue as new; or return, with the run failed, if Temporal could not carry it."""
        claim = self._carrier.claim if more.get("go") else None
        packed = wrapped(self._leave(stretch, **more), claim)
        if claim or size(packed) <= limits.PAYLOAD_BYTES:
            workflow.continue_as_new(args=[None, packed])
        stretch.end(limits.too_large("The run's progress", size(packed)))

    def _leave(self, stretch: remote.Stretch, **more: Any) -> remote.Data:
        header = stretch.header if more.get("go") else stretch.header.released()
        if self._carrier.claim:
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
        return raw(self._stretch.describe() if self._stretch else {"status": "running"})

    @workflow.update
    def answer(self, answers: dict[str, Any]) -> None:
        """Answer pauses by id, and go on."""
        header, records = self._carrier.stretch.header, self._carrier.stretch.answering(answers)
        self._parcel |= {"streamed": False, "trace": None}
        grown = header._replace(version=header.version + 1, records=header.records + len(records))
        self._open(grown, records, go=True)

    @answer.validator
    def _check_answer(self, answers: dict[str, Any]) -> None:
        if not self._is_waiting:
            _refuse("RunBusyError", "The run is not waiting for an answer.")
        if not isinstance(answers, dict):
            _refuse("ResumeError", "The answers are one object, with pause ids as its keys.")
        try:
            self._carrier.stretch.answering(answers)
        except HarnestError as error:
            _refuse(type(error).__name__, str(error))

    # For a `Runner`, and for our activities.

    @workflow.query(name="harnest:header")
    def header(self) -> Any:
        return raw(self._carrier.stretch.header)

    @workflow.query(name="harnest:records")
    def records(self, start: int, stop: int, offset: int) -> str:
        """A page of JSON text, which holds those of the records that this execution has."""
        records = self._records()
        first = self._carrier.stretch.header.records - len(records)
        if not offset or self._being_read[0] != (start, stop):
            wanted = records[max(start - first, 0) : max(stop - first, 0)]
            self._being_read = (start, stop), dumps([first, wanted, self._parcel.get("previous")])
        return self._being_read[1][offset : offset + limits.PAGE_BYTES]

    @workflow.query(name="harnest:news")
    def news(self, offset: int) -> str:
        return self._carrier.news[offset : offset + limits.PAGE_BYTES].decode()

    @workflow.update(name="harnest:write")
    def write(self, parcel: dict[str, Any]) -> None:
        self._parcel |= {"streamed": parcel["streamed"], "trace": parcel.get("trace")}
        self._open(remote.RunInfo(*parcel["header"]), parcel["records"], go=True)

    @write.validator
    def _check_write(self, parcel: dict[str, Any]) -> None:
        header = remote.RunInfo(*parcel["header"])
        if not self._is_waiting or not follows(self._carrier.stretch.header, header, parcel):
            _refuse("RunBusyError", "The run has moved on.")

    @workflow.update(name="harnest:say")
    def say(self, said: dict[str, Any]) -> None:
        self._carrier.hear(said)

    @say.validator
    def _check_say(self, said: dict[str, Any]) -> None:
        # Unlike a signal, a refused update adds nothing to the history.
        info = workflow.info()
        is_long = info.get_current_history_length() > limits.LIVE_EVENTS
        if is_long or info.get_current_history_size() > 2 * limits.HISTORY_BYTES:
            _refuse("BackendError", "The history is too long for more messages.")

    @workflow.signal(name="harnest:begun")
    def begun(self, begun: dict[str, Any]) -> None:
        if hearing := self._carrier.calls.get(begun["call"]):
            hearing.wait.end(begun["seconds"])

    @workflow.signal(name="harnest:stop")
    def stop(self, drive: int) -> None:
        self._stopped.add(drive)

    @workflow.signal(name="harnest:lost")
    def lost(self) -> None:
        self._carrier.is_lost |= bool(self._carrier.claim)

    @property
    def _is_waiting(self) -> bool:
        is_ours = not self._carrier.claim and not self._is_driven
        return is_ours and self._carrier.stretch.status != "cancelled"


def follows(old: remote.RunInfo, new: remote.RunInfo, parcel: remote.Data) -> bool:
    """Whether a write was made by one who had seen the run as it stands (D4)."""
    return (old.version + 1, old.records + len(parcel["records"])) == (new.version, new.records)


def _refuse(kind: str, message: str) -> NoReturn:
    raise ApplicationError(message, type=kind)
