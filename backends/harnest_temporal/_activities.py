"""On a worker: an activity for each call, and the local ones that keep the shared store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, TemporalError

from harnest.backend import aio, remote
from harnest_temporal import _limits as limits
from harnest_temporal._payloads import LOST, dumps, raw, size

FIRST_BEAT_SECONDS = 0.25
"""A cancellation comes with the answer to a heartbeat. They slow down to one a second."""

_GATHER_SECONDS = 0.03


class Activities:
    def __init__(self, calls: remote.Calls, deps: Any, clerk: remote.Clerk | None) -> None:
        self._calls, self._deps, self._clerk = calls, deps, clerk

    def definitions(self) -> list[Callable[..., Any]]:
        graph = self._calls.plan.name
        return [
            *(_define(site, partial(self._call, site)) for site in self._calls.sites),
            _define(f"{graph}:load", self._load),
            _define(f"{graph}:save", self._save),
        ]

    async def _call(self, site: str, request: remote.Data) -> RawValue:
        claim = request.get("claim") and remote.RunInfo(*request["claim"])
        if "lost" in request or await self._is_lost(claim):
            return raw(LOST)
        voice = _Voice(request["call"])
        say = voice.say if request["live"] else lambda message: None
        with aio.Clock() as clock:
            work = asyncio.create_task(self._calls.perform(site, request, self._deps, say))
        # Temporal does not tell a workflow when an activity starts, and a timeout around the call
        # counts from then (E1). A call that ends before its first heartbeat says so in its reply.
        is_awaited = "timed" in request
        timeout = activity.info().heartbeat_timeout
        slowest = min(timeout.total_seconds() / 4, 1.0) if timeout else 1.0
        beat = min(FIRST_BEAT_SECONDS, slowest)
        try:
            while not (await asyncio.wait([work], timeout=beat))[0]:
                activity.heartbeat()
                beat = min(beat * 2, slowest)
                if is_awaited and clock.is_running:
                    is_awaited = not await voice.announce(clock.elapsed, slowest)
                with suppress(TimeoutError):  # A slow store must not stop the heartbeats.
                    # Not `wait_for`, which in Python 3.11 can swallow a cancellation.
                    async with asyncio.timeout(slowest):
                        if await self._is_lost(claim):
                            return raw(LOST)
        finally:
            await voice.close()
            await aio.cancel(work)
        reply = work.result() | ({"seconds": clock.elapsed} if is_awaited else {})
        return _fitted(reply, voice.unheard(), request["node"], claim)

    async def _is_lost(self, claim: remote.RunInfo | None) -> bool:
        """Whoever cancels a run in the store need not know that Temporal has it."""
        with suppress(remote.StoreError):
            if claim and (clerk := self._clerk):
                return not await aio.in_thread(partial(clerk.header, claim))
        return False

    async def _load(self, header: list[Any]) -> RawValue:
        claim = remote.RunInfo(*header)
        clerk = self._clerk
        stored = await aio.in_thread(partial(clerk.store.info, claim.run_id)) if clerk else None
        if not clerk or not stored or stored.created != claim.created:
            has = f"is not in {clerk.store!r}" if clerk else "is in a store, and it has none"
            raise ApplicationError(
                f"The worker cannot drive run {claim.run_id!r}, which {has}. "
                "Give the workers and the Runner the same store.",
                non_retryable=True,
            )
        return raw(await aio.in_thread(partial(clerk.load, claim)), claim)

    async def _save(self, parts: list[Any]) -> RawValue:
        assert self._clerk, "every worker of a task queue needs the same store"
        claim, header = remote.RunInfo(*parts[0]), remote.RunInfo(*parts[1])
        return raw(await aio.in_thread(partial(self._clerk.save, claim, header, parts[2])))


def _define(name: str, work: Callable[[Any], Any]) -> Callable[..., Any]:
    @activity.defn(name=name)
    async def defined(data: Any) -> Any:
        return await work(data)

    return defined


def _fitted(
    reply: remote.Data, said: remote.Data, node: str, claim: remote.RunInfo | None
) -> RawValue:
    """The reply and its last messages; less of them, or an error, if Temporal cannot carry that."""
    payload = raw(reply | {"said": said} if said["messages"] else reply, claim)
    if claim or size(payload) <= limits.PAYLOAD_BYTES:
        return payload
    if size(payload := raw(reply)) <= limits.PAYLOAD_BYTES:
        return payload
    error = limits.too_large(f"What node {node!r} gave", size(payload), node)
    return raw({"failed": remote.pack_error(error), "usage": reply.get("usage", {})})


class _Voice:
    """Takes a call's messages to its workflow in batches. The last go with the reply."""

    def __init__(self, call: int) -> None:
        self._call = call
        self._heard = 0
        self._waiting: list[remote.Data] = []
        self._sending: asyncio.Task[None] | None = None
        # A blocking node's messages come by a callback, outside the activity's context.
        self._info = info = activity.info()
        self._workflow = activity.client().get_workflow_handle(
            str(info.workflow_id), run_id=info.workflow_run_id
        )

    def say(self, message: remote.Data) -> None:
        self._waiting.append(message)
        if not self._sending:
            self._sending = asyncio.create_task(self._send())

    async def announce(self, seconds: float, patience: float) -> bool:
        """Tell the workflow for how long the call has been at work. False if that failed."""
        begun = raw({"call": self._call, "seconds": seconds})
        try:
            await self._workflow.signal(
                "harnest:begun", begun, rpc_timeout=timedelta(seconds=patience)
            )
        except TemporalError:
            return False
        return True

    def unheard(self, most: int | None = None) -> remote.Data:
        where = {"call": self._call, "attempt": self._info.attempt, "first": self._heard}
        return where | {"messages": self._waiting[:most]}

    async def close(self) -> None:
        if self._sending:
            await aio.cancel(self._sending)

    async def _send(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            count = len(self._waiting)
            while count and len(dumps(self.unheard(count))) > limits.PAGE_BYTES:
                count //= 2
            if not count:
                return
            try:
                await self._workflow.execute_update("harnest:say", raw(self.unheard(count)))
            except WorkflowUpdateFailedError:
                return
            except TemporalError:
                await asyncio.sleep(1)
            else:
                self._heard += count
                del self._waiting[:count]
        self._sending = None
