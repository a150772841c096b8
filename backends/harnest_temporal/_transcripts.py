"""With `store=None`: a long transcript, kept beside its run.

A run never changes the transcript that it began with, and only its tasks read that. So the run's
checkpoints have a *key* in its place, and the text goes to a *holder*: a workflow that no worker
takes, whose signals are the pieces. The holder stays open for as long as its run does, however long
a pause lasts, and then both are kept for the namespace's retention period.
"""

import hashlib
import json
from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError

from harnest import BackendError
from harnest.stores import RunInfo
from harnest_temporal import _limits as limits
from harnest_temporal._payloads import Data, dumps
from harnest_temporal._server import Server, is_gone

_KEY = "transcript "
"""A key is this, the text's digest, its holder's execution and its holder's id, with spaces."""

_BINARY = {"encoding": b"binary/plain"}


def holder_id(task_queue: str, info: RunInfo) -> str:
    return f"{task_queue}:transcript/{info.run_id}/{round(info.created * 1e6):x}"


def is_key(text: object) -> bool:
    return isinstance(text, str) and text.startswith(_KEY)


def holder_in(records: Sequence[Data]) -> str | None:
    """The id of the holder that those records refer to, if there is one."""
    keys = (key for record in records if (key := _key_in(record)))
    return next((key.split(" ", 3)[3] for key in keys), None)


class Transcripts:
    """The client's side: records on their way to a workflow, and back."""

    def __init__(self, server: Server) -> None:
        self._server = server

    async def put_aside(self, info: RunInfo, records: Sequence[Data]) -> list[Data]:
        """The records of the run `info`, with a key for each long transcript."""
        keys: dict[str, str] = {}
        sent = []
        for record in records:
            if len(text := dumps(_pages_in(record))) > limits.SMALL_BYTES:
                keys[text] = keys.get(text) or await self._send(info, text)
                record = _with_pages(record, [keys[text]])
            sent.append(record)
        return sent

    async def put_back(self, records: Sequence[Data]) -> list[Data]:
        pages = {}
        for key in filter(None, set(map(_key_in, records))):
            async with self._server.asking() as client:
                pages[key] = json.loads(await read_transcript(client, key))
        return [_with_pages(r, pages[own]) if (own := _key_in(r)) else r for r in records]

    async def close(self, info: RunInfo) -> None:
        """For a run that could not start."""
        async with self._server.asking() as client:
            await close_holder(client, holder_id(self._server.task_queue, info))

    async def _send(self, info: RunInfo, text: str) -> str:
        server, holder = self._server, holder_id(self._server.task_queue, info)
        growth = (await server.codec_growth(holder)).get("growth", 1)
        if len(text) * growth > limits.TRANSCRIPT_BYTES:
            raise limits.transcript_too_large(len(text) * growth)
        async with server.asking() as client:
            started = await client.start_workflow(
                "harnest:transcript",
                id=holder,
                task_queue=f"{server.task_queue}:markers",
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
            handle = client.get_workflow_handle(holder, run_id=started.result_run_id)
            events = (await handle.fetch_history()).events
        known = {each.workflow_execution_signaled_event_attributes.signal_name for each in events}
        data, step = text.encode(), int(limits.PAGE_BYTES / growth)
        digest = _digest(data)
        for start in range(0, len(data), step):
            if (name := f"{digest} {start} {step}") not in known:
                piece = Payload(metadata=_BINARY, data=data[start : start + step])
                async with server.asking():
                    await handle.signal(name, RawValue(piece))
        return f"{_KEY}{digest} {handle.run_id} {holder}"


async def read_transcript(client: Client, key: str) -> str:
    """The JSON text of the pages that `key` stands for. It needs no worker."""
    _, digest, execution, holder = key.split(" ", 3)
    try:
        events = (await client.get_workflow_handle(holder, run_id=execution).fetch_history()).events
    except RPCError as error:
        if not is_gone(error):
            raise
        events = []
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=holder)
    converter, data = client.data_converter.with_context(context), bytearray()
    for signal in (each.workflow_execution_signaled_event_attributes for each in events):
        if signal.signal_name.startswith(digest):
            (piece,) = await converter.decode(signal.input.payloads, [RawValue])
            start = int(signal.signal_name.split(" ")[1])
            data[start : start + len(piece.payload.data)] = piece.payload.data
    if _digest(data) != digest:
        raise BackendError(f"Temporal no longer has workflow {holder!r}, which held a transcript.")
    return data.decode()


async def close_holder(client: Client, holder: str) -> None:
    try:
        await client.get_workflow_handle(holder).terminate(reason="Its run has ended.")
    except RPCError as error:
        if not is_gone(error):
            raise


def _digest(data: bytes | bytearray) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _pages_in(record: Data) -> Sequence[object]:
    return record["progress"].get("transcript", ()) if record["kind"] == "checkpoint" else ()


def _key_in(record: Data) -> str | None:
    return next((page for page in _pages_in(record)[:1] if isinstance(page, str)), None)


def _with_pages(record: Data, pages: Sequence[object]) -> Data:
    return record | {"progress": record["progress"] | {"transcript": pages}}
