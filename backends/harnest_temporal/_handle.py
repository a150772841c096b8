"""The client's side of one drive: starting its workflow, following it and stopping it."""

import asyncio
import json
from collections.abc import Callable
from time import monotonic
from typing import TypeAlias

from temporalio.api.history.v1 import HistoryEvent
from temporalio.service import RPCError

from harnest import BackendError, StoreError
from harnest.backend import aio, remote
from harnest.stores import RunInfo
from harnest_temporal._limits import PAGE_BYTES
from harnest_temporal._payloads import Data, wrapped
from harnest_temporal._server import Handle, Server, close_of, is_gone, parcel_in
from harnest_temporal._store import TemporalStore
from harnest_temporal._workflow import caller_of, workflow_id

Report: TypeAlias = Callable[[Data | None], None]

_QUICKEST_LOOK, _SLOWEST_LOOK = 0.02, 0.25
"""Seconds between two queries for a stream's events. The longer it is quiet, the slower."""


def drive_id(claim: RunInfo) -> str:
    """Of the workflow for a run in a shared store. Two stores may have runs of one name."""
    return f"{claim.graph}:{claim.run_id}:{round(claim.created * 1e6):x}-{claim.claim}"


class TemporalRunHandle(remote.RunHandle):
    def __init__(self, server: Server, is_streamed: bool, trace: Data) -> None:
        self._server = server
        self._caller = caller_of(is_streamed, trace)
        self._store = TemporalStore(server, self._caller)
        self._started: Handle | None = None
        self._execution: str | None = None
        self._unread = ""
        self._offset = 0

    @property
    def store(self) -> TemporalStore:
        return self._store

    async def start(self, claim: RunInfo) -> None:
        parcel = {"header": claim, "shared": True, **self._caller}
        async with self._server.asking() as client:
            self._started = await client.start_workflow(
                claim.graph,
                args=[None, wrapped(parcel)],
                id=drive_id(claim),
                task_queue=self._server.task_queue,
            )
        self._execution = self._started.result_run_id

    def _id(self, claim: RunInfo) -> str:
        return (
            drive_id(claim) if self._started else workflow_id(self._server.task_queue, claim.run_id)
        )

    async def follow(self, claim: RunInfo, report: Report | None) -> RunInfo | None:
        client = await self._server.client()
        while True:
            self._execution = self._execution or self._store.execution
            handle = client.get_workflow_handle(self._id(claim), run_id=self._execution)
            event = await self._watch(claim, handle, report)
            parcel = await parcel_in(client, handle.id, event)
            following = event.workflow_execution_continued_as_new_event_attributes
            if "result" in parcel or not following.new_execution_run_id:
                break
            self._execution, self._offset = following.new_execution_run_id, 0
            if report:
                report(None)
        self.has_ended = True
        if "result" in parcel:
            return RunInfo(*parcel["result"])
        if event.HasField("workflow_execution_failed_event_attributes"):
            failure = event.workflow_execution_failed_event_attributes.failure
            is_the_stores = failure.application_failure_info.type == "StoreError"
            raise (StoreError if is_the_stores else BackendError)(failure.message)
        if _was_ended_by_force(event):
            reason = (
                event.workflow_execution_terminated_event_attributes.reason or "no reason given"
            )
            raise BackendError(
                f"{self._server} terminated the workflow of run {claim.run_id!r} ({reason}). "
                "The run can be resumed."
            )
        return None

    async def _watch(self, claim: RunInfo, handle: Handle, report: Report | None) -> HistoryEvent:
        """Wait for an execution to close. The queries also show that some worker is alive."""
        patience = self._server.patience
        closing = asyncio.create_task(_closed(handle))
        alive, wait = monotonic(), _QUICKEST_LOOK if report else patience / 3
        try:
            while True:
                is_closed = bool((await asyncio.wait([closing], timeout=wait))[0])
                if is_closed and (not report or _was_ended_by_force(closing.result())):
                    return closing.result()
                try:
                    has_events = await self._read(handle, report)
                except BackendError as error:
                    if monotonic() - alive > patience:
                        raise BackendError(
                            f"{error}\nRun {claim.run_id!r} stays with Temporal, and goes on once "
                            "the server and a worker are there."
                        ) from None
                    await asyncio.sleep(_SLOWEST_LOOK)
                    continue
                if is_closed:
                    return closing.result()
                alive = monotonic()
                if report:
                    wait = _QUICKEST_LOOK if has_events else min(wait * 1.5, _SLOWEST_LOOK)
        finally:
            await aio.cancel(closing)

    async def _read(self, handle: Handle, report: Report | None) -> bool:
        before = self._offset
        while True:
            async with self._server.asking(needs_worker=True):
                page: str = await handle.query("harnest:news", self._offset)
            self._offset += len(page)
            *lines, self._unread = (self._unread + page).split("\n")
            for line in lines:
                if report:
                    report(json.loads(line))
            if len(page) < PAGE_BYTES:
                return self._offset > before

    async def stop(self, claim: RunInfo) -> None:
        async with self._server.asking() as client:
            await client.get_workflow_handle(self._id(claim)).signal("harnest:stop", claim.version)
            await self.follow(claim, None)


async def _closed(handle: Handle) -> HistoryEvent:
    while True:
        try:
            return await close_of(handle)
        except RPCError as error:  # How long the server may be away is for the queries to judge.
            if is_gone(error):
                raise BackendError(f"Temporal no longer has workflow {handle.id!r}.") from None
            await asyncio.sleep(_SLOWEST_LOOK)


def _was_ended_by_force(event: HistoryEvent) -> bool:
    ways = ("terminated", "timed_out")
    return event.WhichOneof("attributes") in [
        f"workflow_execution_{w}_event_attributes" for w in ways
    ]
