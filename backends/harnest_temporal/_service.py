"""Temporal as a `Runner` and a `Worker` use it."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.worker import Worker

from harnest.backend import Plan, aio, remote
from harnest.stores import RunInfo, Store
from harnest_temporal._activities import FIRST_BEAT_SECONDS
from harnest_temporal._driver import Tolerance
from harnest_temporal._handle import TemporalRunHandle, drive_id
from harnest_temporal._lowering import lower
from harnest_temporal._payloads import Data, StoreCodec
from harnest_temporal._server import Server
from harnest_temporal._store import TemporalStore

_TASKS_AT_ONCE = 100


class TemporalService(remote.Service):
    def __init__(self, plan: Plan, server: Server, tolerance: Tolerance) -> None:
        self.plan = plan
        self.tolerance = tolerance
        self._server = server

    @property
    def place(self) -> Hashable:
        return self._server.address, self._server.namespace, self._server.task_queue

    @property
    def store(self) -> TemporalStore:
        return TemporalStore(self._server)

    async def check(self, needs_worker: bool) -> None:
        await self._server.check(needs_worker)

    def handle(self, is_streamed: bool, trace: Data) -> TemporalRunHandle:
        return TemporalRunHandle(self._server, is_streamed, trace)

    def is_abandoned(self, claim: RunInfo) -> bool:
        latest = aio.block_on(self._server.describe(drive_id(claim)))
        going = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
        return not latest or latest.status not in going

    def notify(self, claim: RunInfo) -> None:
        aio.block_on(self._notify(claim))

    async def _notify(self, claim: RunInfo) -> None:
        async with self._server.asking() as client:
            await client.get_workflow_handle(drive_id(claim)).signal("harnest:lost")

    async def serve(
        self,
        graphs: Sequence[tuple[Self, Store | None, Any]],
        stopping: asyncio.Event,
        concurrency: int | None,
        grace: float,
    ) -> None:
        stores = {each.plan.name: remote.StoreClient(store) for each, store, _ in graphs if store}
        lowered = [
            lower(each.plan, deps, each.tolerance, stores.get(each.plan.name))
            for each, _, deps in graphs
        ]
        config = (await self._server.client()).config()
        if stores:
            converter = config["data_converter"]
            codec = StoreCodec(stores, converter.payload_codec)
            config["data_converter"] = replace(converter, payload_codec=codec)
        worker = Worker(
            Client(**config),
            task_queue=self._server.task_queue,
            workflows=[graph.workflow for graph in lowered],
            activities=[each for graph in lowered for each in graph.activities],
            max_concurrent_activities=concurrency or _TASKS_AT_ONCE,
            graceful_shutdown_timeout=timedelta(seconds=grace),
            max_heartbeat_throttle_interval=timedelta(seconds=FIRST_BEAT_SECONDS),
            # How long a run waits for the worker that has it cached, which may be dead.
            sticky_queue_schedule_to_start_timeout=timedelta(
                seconds=min(self.tolerance.lost_after, 5)
            ),
        )
        running = asyncio.create_task(worker.run())
        stopped = asyncio.create_task(stopping.wait())
        try:
            await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            if not running.done():
                await worker.shutdown()
        await running
