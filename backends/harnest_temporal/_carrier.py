"""Inside the workflow: a stretch's calls as activities, and its saves as local activities."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from harnest import HarnestError
from harnest.backend import aio, remote
from harnest_temporal import _limits as limits
from harnest_temporal._payloads import dumps, raw, size

_FOR_EVER = timedelta(days=3650)
_AFTER_A_LOST_WORKER = RetryPolicy(timedelta(seconds=0.1), maximum_attempts=limits.WORKERS_LOST)


@dataclass(frozen=True)
class Waiting:
    """How long a workflow puts up with a silent worker, and with a failing store."""

    lost_after: float
    store_tries: int


@dataclass
class _Hearing:
    """How many messages of a call have come, from which of Temporal's attempts at it."""

    say: remote.Say
    wait: aio.Wait
    """Lasts until a worker has begun the call."""
    attempt: int = 0
    count: int = 0


class WorkflowCarrier(remote.Carrier):
    """With a `claim`, the run is in a shared store. Otherwise the workflow's history keeps it."""

    stretch: remote.Stretch

    def __init__(self, graph: str, claim: remote.RunInfo | None, waiting: Waiting) -> None:
        self.claim = claim
        self.is_streamed = False
        self.news = bytearray()
        """The events so far, a line each. A replay makes them again, so they cost no history."""
        self.cut_off = asyncio.Event()
        self.is_lost = False
        self.store_failure: ApplicationError | None = None
        """Why it is lost, if that is because it could not be saved."""
        self.error: HarnestError | None = None
        """Why the run must fail, whatever its graph would catch."""
        self.calls: dict[int, _Hearing] = {}
        """Those that Temporal has."""
        self._graph = graph
        self._lost_after = timedelta(seconds=waiting.lost_after)
        self._store_retries = RetryPolicy(
            timedelta(seconds=0.2), 2.0, timedelta(minutes=1), waiting.store_tries
        )
        self._numbers = count(1)
        self._places = asyncio.Semaphore(limits.PENDING_CALLS)
        self._scheduled = (0, 0)
        """A workflow task, known by the length of the history, and the bytes that it has sent."""
        self._tick: asyncio.Task[None] | None = None
        self._passed = 0
        self._is_draining = False
        self._saved = 0
        self._saving: asyncio.Task[None] | None = None

    @property
    def is_drained(self) -> bool:
        """Whether the history is long enough, and nothing would be lost by leaving it now."""
        return self._is_draining and not self.calls and not self._saving

    def now(self) -> float:
        return workflow.time()

    def is_replaying(self) -> bool:
        return workflow.unsafe.is_replaying()

    def report(self, event: remote.Data) -> None:
        self.news += dumps(event).encode() + b"\n"

    async def send(self, site: str, request: remote.Data, say: remote.Say) -> remote.Data:
        clock = aio.current_clock()
        # In a history without the patch, no worker says when it began, and all time counts.
        is_timed = clock is not None and workflow.patched("own-time")
        with aio.Wait(clock if is_timed else None) as wait:
            request = request | {"timed": True} if is_timed else request
            return await self._send(site, request, _Hearing(say, wait))

    async def _send(self, site: str, request: remote.Data, hearing: _Hearing) -> remote.Data:
        async with self._places:
            node, number = request["node"], next(self._numbers)
            sent = {**request, "call": number, "live": self.is_streamed, "claim": self.claim}
            payload = raw(sent, self.claim)
            # A worker that traces has to decide as one does that does not, or replays would differ.
            trace = f',"trace":{dumps(request["trace"])}' if "trace" in request else ""
            weight = size(payload) - len(trace)
            if not self.claim and weight > limits.PAYLOAD_BYTES:
                raise limits.too_large(f"What node {node!r} is given", weight, node)
            await self._make_room(weight)
            self.calls[number] = hearing
            try:
                reply = await self._call(site, node, payload)
                if reply and "said" in reply:
                    self.hear(reply["said"])
                if reply and "seconds" in reply:
                    hearing.wait.end(reply["seconds"])
            finally:
                del self.calls[number]
        return reply or await self._never()

    async def _call(self, site: str, node: str, payload: RawValue) -> remote.Data | None:
        try:
            reply: remote.Data = await workflow.execute_activity(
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
            self.error = self.error or remote.RunCrashedError(
                f"The run was given up: no worker saw node {node!r} through in "
                f"{limits.WORKERS_LOST} tries ({error.cause}). Mend that, then resume the run.",
                node=node,
            )
            return None
        self.is_lost |= "lost" in reply
        return None if self.is_lost else reply

    async def _never(self) -> NoReturn:
        """For a task that must not go on. The workflow sees why, and cuts the stretch off.

        To cancel the task is not enough: an activity that ends as it is cancelled swallows that.
        """
        await self.cut_off.wait()
        raise asyncio.CancelledError

    async def _make_room(self, weight: int) -> None:
        sent = min(weight, limits.SHELVED_BYTES + 1000) if self.claim else weight
        while True:
            if self._is_draining or self._is_history_long():
                self._is_draining = True
                await self._never()
            task = workflow.info().get_current_history_length()
            before = self._scheduled[1] if self._scheduled[0] == task else 0
            if not before or before + sent <= limits.SCHEDULED_BYTES:
                self._scheduled, self._passed = (task, before + sent), self._passed + weight
                return
            await self._next_workflow_task()

    async def _next_workflow_task(self) -> None:
        if not self._tick or self._tick.done():  # One timer for all who wait.
            self._tick = asyncio.create_task(asyncio.sleep(0.001))
        await asyncio.shield(self._tick)

    def _is_history_long(self) -> bool:
        info = workflow.info()
        return bool(self._passed) and (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > limits.HISTORY_EVENTS
            or info.get_current_history_size() > limits.HISTORY_BYTES
            or self._passed + len(self.news) > limits.STRETCH_BYTES
        )

    def hear(self, said: remote.Data) -> None:
        """Take messages of a call, some of which may have come before."""
        if not (hearing := self.calls.get(said["call"])) or said["attempt"] < hearing.attempt:
            return
        if said["attempt"] > hearing.attempt:
            hearing.attempt, hearing.count = said["attempt"], 0
        for message in said["messages"][max(hearing.count - said["first"], 0) :]:
            hearing.say(message)
        hearing.count = max(hearing.count, said["first"] + len(said["messages"]))

    async def ask_store(self, what: str, data: object) -> remote.Data:
        """A local activity: its input is not kept in the history, and it needs no round trip."""
        answer: remote.Data = await workflow.execute_local_activity(
            f"{self._graph}:{what}",
            raw(data),
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=self._store_retries,
        )
        return answer

    async def save(self) -> None:
        wanted = len(self.stretch.records)
        while self.claim and self._saved < min(wanted, len(self.stretch.records)):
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
        stretch = self.stretch
        try:
            stretch.checkpoint_if_due()
            while True:
                header = stretch.header.released() if is_released else stretch.header
                records = stretch.records[self._saved :]
                answer = await self.ask_store("save", [self.claim, header, records])
                if "surplus" not in answer:
                    break
                stretch.allow_for(answer["surplus"], self._saved)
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
