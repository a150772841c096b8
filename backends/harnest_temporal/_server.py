"""The way to a Temporal server, on which nothing waits for ever and every failure has a cause."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DeleteWorkflowExecutionRequest,
    DescribeTaskQueueRequest,
)
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowHandle,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.converter import WorkflowSerializationContext
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from harnest import BackendError
from harnest_temporal._payloads import Data, codec_growth, unwrapped

Handle = WorkflowHandle[Any, Any]

NO_ADDRESS = (
    "No Temporal server is named. Set TEMPORAL_ADDRESS, or give the Runner address='host:7233'."
)


def settings(address: str | None = None, namespace: str | None = None) -> dict[str, Any]:
    """The SDK's own, from its environment variables and profile; with these written over them."""
    try:
        found = dict(ClientConfig.load_client_connect_config())
    except (RuntimeError, OSError) as error:
        raise BackendError(f"Temporal's configuration cannot be read: {error}") from None
    given = {"target_host": address, "namespace": namespace}
    return {"namespace": "default"} | found | {key: given[key] for key in given if given[key]}


class Server:
    def __init__(self, way: Client | dict[str, Any], task_queue: str, patience: float) -> None:
        self.task_queue = task_queue
        self.patience = patience
        self._way = way
        self._growth: Data | None = None
        if isinstance(way, Client):
            self.address, self.namespace = way.service_client.config.target_host, way.namespace
        else:
            self.address, self.namespace = way["target_host"], way["namespace"]

    def __str__(self) -> str:
        return f"Temporal at {self.address}"

    async def client(self) -> Client:
        if not isinstance(way := self._way, Client):
            try:
                async with asyncio.timeout(self.patience):
                    way = self._way = await Client.connect(**way)
            except (RuntimeError, ValueError, TimeoutError) as error:
                reason = " ".join(str(error).split()) or "it does not answer"
                raise BackendError(
                    f"Cannot reach {self}. Check the address, or start a server with "
                    f"`temporal server start-dev`. ({reason})"
                ) from None
        return way

    async def codec_growth(self, workflow_id: str) -> Data:
        if self._growth is None:
            self._growth = await codec_growth(await self.client(), workflow_id)
        return self._growth

    @asynccontextmanager
    async def asking(self, needs_worker: bool = False) -> AsyncIterator[Client]:
        client = await self.client()
        try:
            async with asyncio.timeout(self.patience):
                yield client
        except WorkflowQueryFailedError as error:
            raise BackendError(
                f"The workers of {self} cannot replay the run; has its graph changed? ({error})"
            ) from None
        except (RPCError, TimeoutError) as error:
            reason = str(error) or f"no answer in {self.patience:g} seconds"
            hint = f" {self._no_worker('Is a worker serving', '?')}" if needs_worker else ""
            raise BackendError(f"A request to {self} failed: {reason}.{hint}") from None

    def _no_worker(self, opening: str, stop: str) -> str:
        return (
            f"{opening} task queue {self.task_queue!r}{stop} "
            "Start one with: harnest worker TARGET --backend temporal"
        )

    async def check(self, needs_worker: bool) -> None:
        request = DescribeTaskQueueRequest(
            namespace=self.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        deadline = monotonic() + self.patience / 3  # A worker may be just starting.
        while True:
            async with self.asking() as client:
                queue = await client.workflow_service.describe_task_queue(request, retry=True)
            if queue.pollers or not needs_worker:
                return
            if monotonic() > deadline:
                raise BackendError(self._no_worker(f"No worker of {self} serves", "."))
            await asyncio.sleep(0.02)

    async def describe(
        self, workflow_id: str, execution: str | None = None
    ) -> WorkflowExecutionDescription | None:
        async with self.asking() as client:
            try:
                return await client.get_workflow_handle(workflow_id, run_id=execution).describe()
            except RPCError as error:
                if is_gone(error):
                    return None
                raise

    async def delete(self, workflow_id: str) -> None:
        """Its latest execution, if it has one."""
        request = DeleteWorkflowExecutionRequest(
            namespace=self.namespace, workflow_execution=WorkflowExecution(workflow_id=workflow_id)
        )
        async with self.asking() as client:
            try:
                await client.workflow_service.delete_workflow_execution(request)
            except RPCError as error:
                if not is_gone(error):
                    raise


def is_gone(error: RPCError) -> bool:
    return error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message


async def close_of(handle: Handle) -> HistoryEvent:
    """Wait for the last event of one execution."""
    only = WorkflowHistoryEventFilterType.CLOSE_EVENT
    while True:
        async for event in handle.fetch_history_events(wait_new_event=True, event_filter_type=only):
            return event


async def parcel_in(client: Client, workflow_id: str, event: HistoryEvent) -> Data:
    """What an execution's first or last event holds. Empty if that is no parcel."""
    failure = event.workflow_execution_failed_event_attributes.failure
    payloads = [
        *event.workflow_execution_started_event_attributes.input.payloads[1:],
        *event.workflow_execution_continued_as_new_event_attributes.input.payloads[1:],
        *event.workflow_execution_completed_event_attributes.result.payloads,
        *failure.application_failure_info.details.payloads,
    ]
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=workflow_id)
    for value in await client.data_converter.with_context(context).decode(payloads):
        if parcel := unwrapped(value):
            return parcel
    return {}
