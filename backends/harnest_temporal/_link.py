"""On a worker: what a running activity sends to its workflow, and asks of it."""

import asyncio
from datetime import timedelta
from threading import get_ident
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.client import WorkflowUpdateFailedError
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError, RPCStatusCode

from harnest.backend import aio
from harnest_temporal import _limits as limits
from harnest_temporal._payloads import Data, dumps, raw
from harnest_temporal._transcripts import is_key, read_transcript

_GATHER_SECONDS = 0.03
_RETRY_SECONDS = 0.25
_FINAL = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION)
"""The workflow has closed, or has had all the updates that the server allows."""

_turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
"""A workflow's results reserve their room one at a time. The server takes ten updates at once, and
fails a workflow task during which more than 2 MB of results arrive."""


class WorkflowLink:
    """Repeats what fails to reach the workflow, until the activity is cancelled.

    Args:
        call: The number by which the workflow knows the activity.
    """

    def __init__(self, call: int) -> None:
        self._call = call
        self._sent = 0
        self._unsent: list[Data] = []
        self._sending: asyncio.Task[None] | None = None
        # A blocking node's messages come by a callback, outside the activity's context.
        self._info = info = activity.info()
        self._workflow = activity.client().get_workflow_handle(
            str(info.workflow_id), run_id=info.workflow_run_id
        )

    async def fetch(self, digest: str) -> str:
        """The text of a large value that the task may read."""
        text = ""
        while True:
            try:
                if is_key(digest):
                    return await read_transcript(activity.client(), digest)
                page: str | None = await self._workflow.query(
                    "harnest:text", args=[digest, len(text)]
                )
            except TemporalError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if page is None:
                raise LookupError(f"The workflow no longer has value {digest}.")
            text += page
            if len(page) < limits.PAGE_BYTES:
                return text

    async def reserve(self, size: int) -> bool:
        """Whether the workflow's history has room for a result of that size."""
        async with _turns.setdefault((self._info.workflow_run_id, get_ident()), asyncio.Lock()):
            while True:
                try:
                    await self._workflow.execute_update("harnest:reserve", args=[self._call, size])
                    return True
                except WorkflowUpdateFailedError:
                    return False
                except TemporalError as error:
                    if isinstance(error, RPCError) and error.status in _FINAL:
                        return True
                    await asyncio.sleep(_RETRY_SECONDS)

    async def announce(self, seconds: float, patience: float) -> bool:
        """Tell the workflow for how long the task has been at work. False if that failed."""
        begun = raw({"call": self._call, "seconds": seconds})
        try:
            await self._workflow.signal(
                "harnest:begun", begun, rpc_timeout=timedelta(seconds=patience)
            )
        except TemporalError:
            return False
        return True

    def emit(self, message: Data) -> None:
        """Send a message with the next batch."""
        self._unsent.append(message)
        if not self._sending:
            self._sending = asyncio.create_task(self._send())

    def unsent(self, most: int | None = None) -> Data:
        """The next batch of messages. The last goes with the reply."""
        where = {"call": self._call, "attempt": self._info.attempt, "first": self._sent}
        return where | {"messages": self._unsent[:most]}

    async def stop_sending(self) -> None:
        if self._sending:
            await aio.cancel(self._sending)

    async def _send(self) -> None:
        while self._unsent:
            await asyncio.sleep(_GATHER_SECONDS)
            count = len(self._unsent)
            while count and len(dumps(self.unsent(count))) > limits.PAGE_BYTES:
                count //= 2
            if not count:
                return
            try:
                await self._workflow.execute_update("harnest:say", raw(self.unsent(count)))
            except WorkflowUpdateFailedError:
                return
            except TemporalError:
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._sent += count
                del self._unsent[:count]
        self._sending = None
