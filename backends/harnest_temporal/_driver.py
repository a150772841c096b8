"""Inside the workflow: the driver, whose attempts are activities and whose saves are local ones."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from harnest import HarnestError, RunCrashedError
from harnest.backend import remote
from harnest.stores import RunInfo
from harnest_temporal import _limits as limits
from harnest_temporal._history import History
from harnest_temporal._payloads import Data, dumps, lent, raw, size

_FOR_EVER = timedelta(days=3650)
_AFTER_A_LOST_WORKER = RetryPolicy(timedelta(seconds=0.1), maximum_attempts=limits.WORKERS_LOST)


@dataclass(frozen=True)
class Tolerance:
    """How long a workflow puts up with a silent worker, and with a failing store."""

    lost_after: float
    store_tries: int


@dataclass
class Pending:
    """A request that Temporal has, and how many messages have come from which of its tries."""

    request: remote.Request
    attempt: int = 0
    messages: int = 0


class WorkflowDriver(remote.RemoteDriver):
    """With a `claim`, the run is in a shared store. Otherwise the workflow's history keeps it."""

    segment: remote.Segment

    def __init__(self, graph: str, parcel: Data, tolerance: Tolerance) -> None:
        # Sent on as it came: its size, in the parcel's own format, decides what is scheduled when.
        self._claim_data = parcel["header"] if parcel.get("shared") else None
        self.claim: RunInfo | None = self._claim_data and RunInfo(*self._claim_data)
        self.history = History(parcel.get("growth", 1))
        self.is_streamed = False
        self.events = bytearray()
        """The events so far, a line each. A replay makes them again, so they cost no history."""
        self.cut_off = asyncio.Event()
        self.is_lost = False
        self.store_failure: ApplicationError | None = None
        """Why it is lost, if that is because it could not be saved."""
        self.error: HarnestError | None = None
        """Why the run must fail, whatever its graph would catch."""
        self.pending: dict[int, Pending] = {}
        self._graph = graph
        self._lost_after = timedelta(seconds=tolerance.lost_after)
        self._store_retries = RetryPolicy(
            timedelta(seconds=0.2), 2.0, timedelta(minutes=1), tolerance.store_tries
        )
        self._numbers = count(1)
        self._places = asyncio.Semaphore(limits.PENDING_CALLS)
        self._is_draining = False
        self._saved = 0
        self._saving: asyncio.Task[None] | None = None

    @property
    def is_drained(self) -> bool:
        """Whether the history is long enough, and nothing would be lost by leaving it now."""
        return self._is_draining and not self.pending and not self._saving

    def overrun(self) -> None:
        """Take another segment in this execution, as the run is too large to continue as new."""
        self.history.is_overlong, self._is_draining, self.cut_off = True, False, asyncio.Event()
        self.report(None)

    def now(self) -> float:
        return workflow.time()

    def is_replaying(self) -> bool:
        return workflow.unsafe.is_replaying()

    def report(self, event: Data | None) -> None:
        self.events += dumps(event).encode() + b"\n"

    async def execute(self, attempt: remote.Attempt) -> remote.Outcome:
        request = self.segment.request(attempt)
        # In a history without the patch, no worker says when it began, and all time counts.
        is_timed = request.is_timed and workflow.patched("own-time")
        by_digest = bool(request.texts) and workflow.patched("views-by-digest")
        data = request.data(by_digest) | ({"timed": True} if is_timed else {})
        texts, uncounted = request.texts if by_digest else {}, ["trace"]
        if request.has_transcript:
            is_counted = workflow.patched("transcript")  # Or else a replay could decide otherwise.
            transcript, pages = request.transcript(by_digest=is_counted)
            data, texts = data | transcript, texts | pages
            request.texts |= pages
            uncounted += [] if is_counted else transcript
        with request.queued() if is_timed else nullcontext():
            async with self._places:
                reply = await self._send(request, data, texts, uncounted)
            return request.outcome(reply or await self._never())

    async def _send(
        self, request: remote.Request, data: Data, texts: dict[str, str], uncounted: list[str]
    ) -> Data | None:
        node, number, history = data["node"], next(self._numbers), self.history
        data |= {"call": number, "live": self.is_streamed, "claim": self._claim_data}
        # A worker that traces has to decide as one does that does not, or replays would differ.
        extra = "".join(f',"{key}":{dumps(data[key])}' for key in uncounted if key in data)
        weight = size(payload := raw(data, self.claim)) - len(extra.encode())
        if not self.claim and weight * history.growth > limits.PAYLOAD_BYTES:
            raise limits.too_large(f"The input of node {node!r}", weight * history.growth, node)
        while True:
            if self._is_draining or history.should_end(len(self.events)):
                self._is_draining = True
                await self._never()
            if history.schedule(weight, bool(self.claim), texts):
                break
            await history.next_workflow_task()
        if not self.claim and len(self.pending) >= limits.UNRESERVED_CALLS:
            payload = raw(data | {"reserve": True})
        self.pending[number] = Pending(request)
        try:
            if reply := await self._call(request.site, node, payload):
                history.growth = max(history.growth, reply.get("growth", 1))
                if "said" in reply:
                    self.receive(reply["said"])
                if "seconds" in reply:
                    request.begun(reply["seconds"])
            return reply
        finally:
            del self.pending[number]
            history.reserved.pop(number, None)

    async def _call(self, site: str, node: str, payload: RawValue) -> Data | None:
        try:
            reply: Data = await workflow.execute_activity(
                site,
                payload,
                summary=node[:200],
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=self._lost_after,
                retry_policy=_AFTER_A_LOST_WORKER,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise asyncio.CancelledError from None
            if error.retry_state and error.retry_state.name == "CANCEL_REQUESTED":
                raise asyncio.CancelledError from None
            self.error = self.error or RunCrashedError(
                f"The run was given up: no worker saw node {node!r} through in "
                f"{limits.WORKERS_LOST} tries ({error.cause}). Fix that, then resume the run.",
                node=node,
            )
            return None
        if "no_room" in reply:
            self.error = self.error or limits.history_full(node)
            return None
        self.is_lost |= "lost" in reply
        return None if self.is_lost else reply

    async def _never(self) -> NoReturn:
        """For a task that must not go on. The workflow sees why, and cuts the segment off.

        To cancel the task is not enough: an activity that ends as it is cancelled swallows that.
        """
        await self.cut_off.wait()
        raise asyncio.CancelledError

    def receive(self, batch: Data) -> None:
        """Take messages of a pending activity, some of which may have come before."""
        pending, first, messages = (
            self.pending.get(batch["call"]),
            batch["first"],
            batch["messages"],
        )
        if not pending or batch["attempt"] < pending.attempt:
            return
        if batch["attempt"] > pending.attempt:
            pending.attempt, pending.messages = batch["attempt"], 0
        for message in messages[max(pending.messages - first, 0) :]:
            pending.request.emit(message)
        pending.messages = max(pending.messages, first + len(messages))

    async def ask_store(self, what: str, data: object) -> Data:
        """A local activity: its input is not kept in the history, and it needs no round trip."""
        answer: Data = await workflow.execute_local_activity(
            f"{self._graph}:{what}",
            raw(data),
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=self._store_retries,
        )
        return answer

    async def save(self) -> None:
        wanted = len(self.segment.records)
        while self.claim and self._saved < min(wanted, len(self.segment.records)):
            if self.is_lost:
                await self._never()
            # Tasks that finish during one write share the next. No cancellation cuts one short.
            self._saving = self._saving or asyncio.create_task(self._write())
            await asyncio.shield(self._saving)

    async def save_last(self, is_released: bool) -> None:
        """Write all that is left. `is_released`: with no claim in the header."""
        if self._saving:
            await asyncio.shield(self._saving)
        if self.claim and not self.is_lost:
            await self._write(is_released)

    async def _write(self, is_released: bool = False) -> None:
        segment = self.segment
        try:
            segment.checkpoint_if_due()
            while True:
                header = segment.header.released() if is_released else segment.header
                records = segment.records[self._saved :]
                with lent((self.claim, header, records)) as key:
                    answer = await self.ask_store("save", key)
                if "surplus" not in answer:
                    break
                segment.allow_for(answer["surplus"], self._saved)
            self._saved += len(records)
            self.is_lost |= not answer
        except ActivityError as error:
            self.is_lost, self.store_failure = True, failure_of(error)
        finally:
            self._saving = None


def failure_of(error: ActivityError) -> ApplicationError:
    """For the workflow to fail with, when `ask_store` has."""
    cause = error.cause
    if isinstance(cause, ApplicationError):
        kind = "StoreError" if cause.type == "StoreError" else "BackendError"
        return ApplicationError(cause.message, type=kind)
    return ApplicationError(f"The store did not answer: {cause}", type="StoreError")
