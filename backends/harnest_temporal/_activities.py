"""On a worker: an activity for each function, and the local ones that keep the shared store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from harnest import StoreError, UnsupportedError
from harnest.backend import aio, remote
from harnest.stores import RunInfo
from harnest_temporal import _limits as limits
from harnest_temporal._link import WorkflowLink
from harnest_temporal._payloads import (
    LOST,
    Data,
    borrow,
    codec_growth,
    encoded_size,
    offloaded,
    raw,
    size,
)
from harnest_temporal._transcripts import close_holder

FIRST_BEAT_SECONDS = 0.25
"""A cancellation comes with the answer to a heartbeat. They slow down to one a second."""

_OFFLOADS_AT_ONCE = 2
"""Each takes its run's lock, for which the run's saves would otherwise wait behind a crowd."""


class Activities:
    def __init__(
        self, plan: remote.RemotePlan, deps: Any, shared: remote.StoreClient | None
    ) -> None:
        self._plan, self._deps, self._shared = plan, deps, shared
        self._growth: Data | None = None
        self._offloads = asyncio.Semaphore(_OFFLOADS_AT_ONCE)

    def definitions(self) -> list[Callable[..., Any]]:
        return [
            *(_define(site, partial(self._call, site)) for site in self._plan.sites),
            _define(f"{self._plan.name}:load", self._load),
            _define(f"{self._plan.name}:save", self._save),
            _define(f"{self._plan.name}:close", _close_holder),
        ]

    async def _call(self, site: str, request: Data) -> RawValue:
        claim = request.get("claim") and RunInfo(*request["claim"])
        if "lost" in request or await self._is_lost(claim):
            return raw(LOST)
        if self._growth is None:  # Before the function is called, as the user's codec may fail.
            self._growth = await codec_growth(activity.client(), str(activity.info().workflow_id))
        link, attempt = WorkflowLink(request["call"]), self._plan.attempt(site, request, self._deps)
        # Temporal does not tell a workflow when an activity starts, and a timeout around the call
        # counts from then (E1). A call that ends before its first heartbeat says so in its reply.
        is_awaited = "timed" in request

        async def respond() -> RawValue:
            reply = await attempt.run(link.emit if request["live"] else _ignore, link.fetch)
            await link.stop_sending()
            notes = (self._growth or {}) | ({"seconds": attempt.seconds} if is_awaited else {})
            try:
                if claim:
                    return await self._stored(reply | notes, link.unsent(), claim)
                return await _fitted(reply | notes, request, link)
            except UnsupportedError as error:
                return raw(attempt.refusal(error) | notes)

        work = asyncio.create_task(respond())
        timeout = activity.info().heartbeat_timeout
        slowest = min(timeout.total_seconds() / 4, 1.0) if timeout else 1.0
        beat = min(FIRST_BEAT_SECONDS, slowest)
        try:
            while not (await asyncio.wait([work], timeout=beat))[0]:
                activity.heartbeat()
                beat = min(beat * 2, slowest)
                if is_awaited and attempt.is_working:
                    is_awaited = not await link.announce(attempt.seconds, slowest)
                with suppress(TimeoutError):  # A slow store must not stop the heartbeats.
                    # Not `wait_for`, which in Python 3.11 can swallow a cancellation.
                    async with asyncio.timeout(slowest):
                        if await self._is_lost(claim):
                            return raw(LOST)
        finally:
            await link.stop_sending()
            await aio.cancel(work)
        return work.result()

    async def _stored(self, reply: Data, unsent: Data, claim: RunInfo) -> RawValue:
        """Not left to the codec, which would wait for the store with no heartbeats."""
        reply = reply | {"said": unsent} if unsent["messages"] else reply
        if size(payload := raw(reply)) <= limits.SMALL_BYTES:
            return payload
        assert self._shared, "every worker of a task queue needs the same store"
        async with self._offloads:
            return await aio.in_thread(partial(offloaded, self._shared, claim, reply))

    async def _is_lost(self, claim: RunInfo | None) -> bool:
        """Whoever cancels a run in the store need not know that Temporal has it."""
        with suppress(StoreError):
            if claim and (shared := self._shared):
                return not await aio.in_thread(partial(shared.header, claim))
        return False

    async def _load(self, header: list[Any]) -> RawValue:
        claim, shared = RunInfo(*header), self._shared
        stored = await aio.in_thread(partial(shared.store.info, claim.run_id)) if shared else None
        if not shared or not stored or stored.created != claim.created:
            has = f"is not in {shared.store!r}" if shared else "is in a store, and it has none"
            raise ApplicationError(
                f"The worker cannot drive run {claim.run_id!r}, which {has}. "
                "Give the workers and the Runner the same store.",
                non_retryable=True,
            )
        return raw(await aio.in_thread(partial(shared.load, claim)), claim)

    async def _save(self, key: int) -> RawValue:
        assert self._shared, "every worker of a task queue needs the same store"
        return raw(await aio.in_thread(partial(self._shared.save, *borrow(key))))


def _define(name: str, work: Callable[[Any], Any]) -> Callable[..., Any]:
    @activity.defn(name=name)
    async def defined(data: Any) -> Any:
        return await work(data)

    return defined


async def _close_holder(holder: str) -> RawValue:
    await close_holder(activity.client(), holder)
    return raw({})


def _ignore(message: Data) -> None:
    pass


async def _fitted(reply: Data, request: Data, link: WorkflowLink) -> RawValue:
    """The reply, with its last messages if they fit. Raises if the reply alone does not."""
    unsent, node = link.unsent(), request["node"]
    for data in [reply | {"said": unsent}, reply] if unsent["messages"] else [reply]:
        payload = raw(data)
        if size(payload) * reply.get("growth", 1) <= limits.SMALL_BYTES:
            return payload
        sent = await encoded_size(activity.client(), str(activity.info().workflow_id), payload)
        if sent <= limits.PAYLOAD_BYTES:
            has_room = "reserve" not in request or await link.reserve(sent)
            return payload if has_room else raw({"no_room": True})
    raise limits.too_large(f"The result of node {node!r}", sent, node)
