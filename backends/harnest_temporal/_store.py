"""With `store=None`: Temporal's own workflows, seen as a store.

So starting, answering, forking and sessions keep the core's rules. A first write starts the
workflow, a later one is an update, and a read is a query, unless the history alone can tell.
"""

import asyncio
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.client import (
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
)
from temporalio.common import RawValue, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from harnest import BackendError, UnsupportedError
from harnest.backend import aio, remote
from harnest.stores import RunInfo, cancelled
from harnest_temporal import _limits as limits
from harnest_temporal._payloads import Data, encoded_size, raw, size, wrapped
from harnest_temporal._server import Server, close_of, is_gone, parcel_in
from harnest_temporal._transcripts import Transcripts, holder_id
from harnest_temporal._workflow import caller_of, follows, workflow_id

_RUNNING = WorkflowExecutionStatus.RUNNING
_EVENTS_OF_AN_IDLE_START = 4
_READS_AT_ONCE = 16
_TOO_SLOW = "TMPRL1101"
"""The SDK's code for a workflow that took over 2 seconds to yield, as on a busy machine."""


class TemporalStore:
    durable = False

    def __init__(self, server: Server, caller: Data | None = None) -> None:
        self.execution: str | None = None
        """The one that took the latest write."""
        self._server = server
        self._caller = caller or caller_of(False, None)
        self._transcripts = Transcripts(server)
        self._locks: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"task queue {self._server.task_queue!r} of {self._server}"

    def _id(self, run_id: str) -> str:
        return workflow_id(self._server.task_queue, run_id)

    def write(self, info: RunInfo, records: Sequence[Any], values: Mapping[str, str]) -> bool:
        go = info.status in ("queued", "running")
        parcel = {"header": info, "records": list(map(remote.write_record, records))}
        return aio.block_on(self._write(info, parcel | {"go": go, **self._caller}))

    async def _write(self, info: RunInfo, parcel: Data) -> bool:
        parcel |= await self._server.codec_growth(self._id(info.run_id))
        if info.version == 1:
            parcel["records"] = await self._transcripts.put_aside(info, parcel["records"])
            if size(raw(parcel)) * parcel.get("growth", 1) > limits.PAYLOAD_BYTES:
                # A fork can do without its past.
                parcel["records"] = parcel["records"][info.checkpoint - info.records :]
            return await self._start(info, parcel, WorkflowIDReusePolicy.REJECT_DUPLICATE)
        if not (latest := await self._server.describe(self._id(info.run_id))):
            return False
        if latest.status == _RUNNING:
            parcel["records"] = await self._transcripts.put_aside(info, parcel["records"])
            return await self._update(latest, parcel)
        if not follows(old := await self._header(latest), info, parcel):
            return False
        if parcel["go"] and (dropped := (await self._parcel(latest)).get("dropped")):
            raise limits.too_large("The run cannot be resumed: its progress", dropped)
        earlier = await self._read(info.run_id, info.checkpoint, old.records)
        records = await self._transcripts.put_aside(info, earlier + parcel["records"])
        parcel |= {"records": records, "previous": latest.run_id}
        return await self._start(info, parcel, WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY)

    async def _start(self, info: RunInfo, parcel: Data, reuse: WorkflowIDReusePolicy) -> bool:
        if info.status == "running":
            parcel["header"] = info.handed_over()
        what = "The run, with its input and state,"
        try:
            await self._check_size(what, self._id(info.run_id), packed := wrapped(parcel))
        except UnsupportedError:
            await self._transcripts.close(info)
            raise
        async with self._server.asking() as client:
            try:
                handle = await client.start_workflow(
                    info.graph,
                    args=[None, packed],
                    id=self._id(info.run_id),
                    task_queue=self._server.task_queue,
                    id_reuse_policy=reuse,
                )
            except WorkflowAlreadyStartedError:
                if info.version == 1:  # Otherwise the run has just been resumed by another.
                    await self._transcripts.close(info)
                return False
        self.execution = handle.result_run_id
        return True

    async def _update(self, latest: WorkflowExecutionDescription, parcel: Data) -> bool:
        await self._check_size("The answer", latest.id, packed := raw(parcel))
        async with self._server.asking(needs_worker=True) as client:
            handle = client.get_workflow_handle(latest.id, run_id=latest.run_id)
            try:
                await handle.execute_update("harnest:write", packed)
            except WorkflowUpdateFailedError:
                return False
            except RPCError as error:
                if is_gone(error):
                    return False
                raise
        self.execution = latest.run_id
        return True

    async def _check_size(self, what: str, workflow_id: str, payload: RawValue) -> None:
        sent = await encoded_size(await self._server.client(), workflow_id, payload)
        if sent > limits.PAYLOAD_BYTES:
            raise limits.too_large(what, sent)

    def cancel(self, run_id: str) -> None:
        while (info := self.info(run_id)) and (header := cancelled(info)) is not info:
            if aio.block_on(self._cancel(run_id)) or self.write(header, (), {}):
                return

    async def _cancel(self, run_id: str) -> bool:
        latest = await self._server.describe(self._id(run_id))
        if not latest or latest.status != _RUNNING:
            return False
        async with self._server.asking() as client:
            await client.get_workflow_handle(latest.id).cancel()
        return True

    def info(self, run_id: str) -> RunInfo | None:
        return aio.block_on(self._info(self._id(run_id)))

    async def _info(self, workflow_id: str) -> RunInfo | None:
        latest = await self._server.describe(workflow_id)
        return await self._header(latest) if latest else None

    async def _header(self, execution: WorkflowExecutionDescription) -> RunInfo:
        parcel = await self._parcel(execution)
        header = RunInfo(*parcel.get("header") or await self._ask(execution, "header"))
        was_ended = execution.status not in (_RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
        return header.released() if was_ended else header

    async def _parcel(self, execution: WorkflowExecutionDescription) -> Data:
        """All of an execution that has closed, or has done nothing yet. It needs no worker."""
        async with self._server.asking() as client:
            handle = client.get_workflow_handle(execution.id, run_id=execution.run_id)
            if execution.status != _RUNNING:
                parcel = await parcel_in(client, execution.id, await close_of(handle))
                if parcel:
                    return parcel
            if execution.history_length <= _EVENTS_OF_AN_IDLE_START:
                first, *rest = (await handle.fetch_history()).events
                kinds = [str(event.WhichOneof("attributes")) for event in rest]
                if all("workflow_task" in kind or "terminated" in kind for kind in kinds):
                    return await parcel_in(client, execution.id, first)
        return {}

    async def _ask(self, execution: WorkflowExecutionDescription, what: str, *args: int) -> Any:
        async with self._server.asking(needs_worker=True) as client:
            handle = client.get_workflow_handle(execution.id, run_id=execution.run_id)
            while True:
                try:
                    return await handle.query(f"harnest:{what}", args=args)
                except WorkflowQueryFailedError as error:
                    if _TOO_SLOW not in str(error):
                        raise

    def infos(
        self,
        statuses: Collection[str] | None = None,
        *,
        graph: str | None = None,
        session_id: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        with_final = statuses is None or "completed" in statuses or "cancelled" in statuses
        found = aio.block_on(self._infos(with_final))
        return [info for info in found if info and (statuses is None or info.status in statuses)]

    async def _infos(self, with_final: bool) -> list[RunInfo | None]:
        """Visibility tells no other status: a paused run's workflow is `Running`, for one."""
        query = f"TaskQueue = '{self._server.task_queue}' AND ExecutionStatus != 'ContinuedAsNew'"
        if not with_final:
            query += " AND ExecutionStatus != 'Completed'"
        async with self._server.asking() as client:
            ids = {each.id async for each in client.list_workflows(query)}
        places = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(workflow_id: str) -> RunInfo | None:
            async with places:
                return await self._info(workflow_id)

        return await asyncio.gather(*(read(each) for each in ids if each.startswith(self._id(""))))

    def read(self, run_id: str, start: int, stop: int) -> list[Any]:
        return aio.block_on(self._read(run_id, start, stop))

    async def _read(self, run_id: str, start: int, stop: int) -> list[Data]:
        """From the latest execution back, as far as the namespace has retained them."""
        records: list[Data] = []
        previous = None
        # Each page from a closed workflow takes a whole replay, which a resume must not wait out.
        patience = self._server.patience if run_id in self._locks else None
        try:
            async with asyncio.timeout(patience):
                while start < stop and (
                    execution := await self._server.describe(self._id(run_id), previous)
                ):
                    first, part, previous = await self._part(execution, start, stop)
                    records, stop = part + records, min(stop, first)
                    if not previous:
                        break
        except TimeoutError:
            raise BackendError(
                f"Run {run_id!r} could not be read back from {self._server} in {patience:g} "
                "seconds. Is a worker serving it? A run with large values needs a shared store."
            ) from None
        return await self._transcripts.put_back(records)

    async def _part(self, execution: WorkflowExecutionDescription, start: int, stop: int) -> Any:
        parcel = await self._parcel(execution)
        if "dropped" in parcel and start < (last := RunInfo(*parcel["header"]).checkpoint):
            stop = min(stop, last)  # No fork may begin from a checkpoint that lacks the work.
        if records := parcel.get("records"):
            first = RunInfo(*parcel["header"]).records - len(records)
            if first <= start or parcel.get("previous") != execution.run_id:
                part = records[max(start - first, 0) : max(stop - first, 0)]
                return first, part, parcel.get("previous")
        text = ""
        while True:
            text += (page := await self._ask(execution, "records", start, stop, len(text)))
            if len(page) < limits.PAGE_BYTES:
                return json.loads(text)

    def values(self, info: RunInfo, keys: Collection[str]) -> dict[str, str]:
        return {}

    def delete(self, run_id: str) -> None:
        aio.block_on(self._delete(run_id))

    async def _delete(self, run_id: str) -> None:
        if info := await self._info(self._id(run_id)):
            await self._server.delete(holder_id(self._server.task_queue, info))
        await self._server.delete(self._id(run_id))

    # A session's lock and its note are each a workflow that no worker takes: the server lets only
    # one with an id be open, and keeps its memo.

    def session(self, session_id: str) -> str | None:
        return aio.block_on(self._note(session_id))

    async def _note(self, session_id: str) -> str | None:
        latest = await self._server.describe(self._marker_id("session", session_id))
        return await latest.memo_value("note", None) if latest else None

    def set_session(self, session_id: str, note: str | None) -> None:
        replacing = WorkflowIDConflictPolicy.TERMINATE_EXISTING
        marker = self._mark(
            "session", session_id, memo={"note": note}, id_conflict_policy=replacing
        )
        aio.block_on(self._unmark(aio.block_on(marker)))

    def retain_values(self, session_id: str, keys: Collection[str], fence: RunInfo | None) -> bool:
        return True  # It keeps no values.

    def vacuum(self) -> None:
        pass

    def lock(self, name: str) -> bool:
        if "\t" not in name:  # A run needs none: its workflow refuses a second writer.
            self._locks[name] = None
            return True
        try:
            self._locks[name] = aio.block_on(self._mark("lock", name.replace("\t", "/")))
        except WorkflowAlreadyStartedError:
            return False
        return True

    def unlock(self, name: str) -> None:
        if handle := self._locks.pop(name, None):
            aio.block_on(self._unmark(handle))

    def is_locked(self, name: str) -> bool:
        return False

    def _marker_id(self, kind: str, name: str) -> str:
        return f"{self._server.task_queue}:{kind}/{name}"

    async def _mark(self, kind: str, name: str, **options: Any) -> Any:
        async with self._server.asking() as client:
            return await client.start_workflow(
                f"harnest:{kind}",
                id=self._marker_id(kind, name),
                task_queue=f"{self._server.task_queue}:markers",
                execution_timeout=timedelta(seconds=20),
                **options,
            )

    async def _unmark(self, handle: Any) -> None:
        with suppress(BackendError):  # It would time out by itself.
            async with self._server.asking():
                await handle.terminate(reason="Harnest has finished with this marker.")
