"""What the tests of the Temporal backend have in common."""

import asyncio
import threading

PATIENCE = 60


async def arrival(event):
    assert await asyncio.to_thread(event.wait, PATIENCE), "it never came about"


class Stuck:
    """A node that waits until it is cancelled; or, once `is_freed`, gives its input."""

    def __init__(self):
        self.started, self.cancelled = threading.Event(), threading.Event()
        self.is_freed = False

    async def __call__(self, value):
        if not self.is_freed:
            self.started.set()
            try:
                await asyncio.Future()
            finally:
                self.cancelled.set()
        return value


def histories(place):
    """Of the one workflow on a task queue: each execution's history, the earliest first."""
    from temporalio.client import Client

    async def fetch():
        client = await Client.connect(place["address"])
        query = f"TaskQueue = '{place['task_queue']}'"
        async with asyncio.timeout(PATIENCE):
            while not (ids := {each.id async for each in client.list_workflows(query)}):
                await asyncio.sleep(0.02)
        (id,) = ids
        found, execution = [], None
        while not found or execution:
            found.append(await client.get_workflow_handle(id, run_id=execution).fetch_history())
            started = found[-1].events[0].workflow_execution_started_event_attributes
            execution = started.continued_execution_run_id
        return found[::-1]

    return asyncio.run(fetch())


def events(kind, *histories):
    """The attributes of each event of a kind, such as `activity_task_scheduled`."""
    field = f"{kind}_event_attributes"
    return [getattr(e, field) for each in histories for e in each.events if e.HasField(field)]
