"""A `Runner`'s dealings with a service: a run is handed over, and followed until it stops."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harnest._core.formats import Data
from harnest._core.result import Result
from harnest._runtime.driving import Events, off_the_loop
from harnest._runtime.service import RunHandle, Service
from harnest._runtime.wire import unpack_event
from harnest._storage.archive import Runs
from harnest._storage.journal import Journal
from harnest._storage.log import Log, find
from harnest._storage.opening import Lease, Take
from harnest._storage.stores.headers import holding
from harnest._storage.stores.protocol import RunInfo, Store
from harnest._support.cancelling import outlast
from harnest._telemetry import tracing
from harnest.errors import BackendError, HarnestError, RunCancelledError, StoreError
from harnest.events import StepStarted, StreamEvent, TaskFinished, TaskStarted


def trace_headers() -> Data:
    """The current span, for another process to go on from. Empty if tracing is off."""
    if not tracing():
        return {}
    from harnest._telemetry.carrying import headers

    return headers()


class Handover:
    def __init__(self, service: Service, is_shared: bool) -> None:
        self.service = service
        self.is_shared = is_shared
        """Whether the runs are in a store of the user's, and not in the service's own."""

    def is_abandoned(self, claim: RunInfo) -> bool:
        return self.is_shared and self.service.is_abandoned(claim)

    def cancel(self, runs: Runs, run_id: str) -> Result:
        claim = find(runs.store, run_id) if self.is_shared else None
        result = runs.cancel(run_id)
        if claim and claim.is_handed_over:
            with suppress(BackendError):  # The service would also find out from the store.
                self.service.notify(claim)
        return result

    async def drive(self, lease: Lease, take: Take, events: Events) -> Result:
        """Hand a run over, unless `take` finds nothing to do, and give what it comes to."""
        await self.service.check(needs_worker=True)
        handle = self.service.handle(events is not None, trace_headers())
        store, header = lease.setting.store, None
        giving = asyncio.ensure_future(self._give(handle, lease, take))
        try:
            with suppress(RunCancelledError):
                if journal := await asyncio.shield(giving):
                    header = await self._follow(handle, store, journal.info, events)
        except asyncio.CancelledError:
            await outlast(asyncio.ensure_future(_stop(handle, giving)))
            raise
        log = partial(Log, store, header) if header else partial(Log.of, store, lease.run_id)
        return await off_the_loop(lambda: log().result())

    async def queue(self, lease: Lease, take: Take) -> Result | None:
        """Hand a run over, and do not wait. `None` if `take` finds nothing to do."""
        await self.service.check(needs_worker=False)
        handle = self.service.handle(False, trace_headers())
        if not (journal := await self._give(handle, lease, take)):
            return None
        return Result(lease.run_id, "queued", journal.progress, lease.setting.plan.private)

    async def _give(self, handle: RunHandle, lease: Lease, take: Take) -> Journal | None:
        if not self.is_shared:
            lease = Lease(replace(lease.setting, store=handle.store), lease.run_id)
        try:
            journal = await off_the_loop(partial(take, lease))
            if not journal or journal.status == "failed":
                return None
            if self.is_shared:
                await _begin(handle, journal)
            return journal
        finally:
            await off_the_loop(lease.release)

    async def _follow(
        self, handle: RunHandle, store: Store, claim: RunInfo, events: Events
    ) -> RunInfo | None:
        try:
            return await handle.follow(claim, _Events(events.put).report if events else None)
        except (BackendError, StoreError):
            if handle.has_ended and self.is_shared:
                with suppress(HarnestError):
                    await off_the_loop(partial(_take_back, store, claim))
            raise


async def _begin(handle: RunHandle, journal: Journal) -> None:
    """Under the run's lock, or another might find the claim abandoned before the service has it."""
    claim = journal.info.handed_over()
    journal.status, journal.tries, journal.claim = claim.status, claim.tries, claim.claim
    await off_the_loop(journal.write)
    try:
        await handle.start(journal.info)
    except BackendError:
        journal.claim = 0  # Should the service have begun after all, this fences it.
        await off_the_loop(journal.write)
        raise


async def _stop(handle: RunHandle, giving: "asyncio.Future[Journal | None]") -> None:
    with suppress(HarnestError):
        if journal := await giving:
            await handle.stop(journal.info)


def _take_back(store: Store, claim: RunInfo) -> None:
    """Free a run that the service has failed to drive, so that any backend can resume it."""
    with holding(store, claim.run_id):
        if (stored := store.info(claim.run_id)) and stored.has_claim_of(claim):
            store.write(stored.released()._replace(version=stored.version + 1), (), {})


class _Events:
    """Joins the segments' events. Each segment announces anew what was under way."""

    def __init__(self, emit: Callable[[StreamEvent], None]) -> None:
        self._emit = emit
        self._steps: dict[str, int] = {}
        self._open: list[tuple[str, str, int]] = []
        self._expected: list[tuple[str, str, int]] = []

    def report(self, data: Data | None) -> None:
        if data is None:
            self._expected = self._open + [(StepStarted.kind, *s) for s in self._steps.items()]
            return
        event = unpack_event(data)
        if (mark := (event.kind, event.node, event.step)) in self._expected:
            self._expected.remove(mark)
            return
        if isinstance(event, StepStarted):
            self._steps[event.node] = event.step
        elif isinstance(event, TaskStarted):
            self._open.append(mark)
        elif isinstance(event, TaskFinished):
            self._steps.pop(event.node, None)
            with suppress(ValueError):
                self._open.remove((TaskStarted.kind, event.node, event.step))
        self._emit(event)
