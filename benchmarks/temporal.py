"""A task on Temporal beside a hand-written workflow's, and what more workers bring.

It starts a server of its own on loopback.
"""

import asyncio
import multiprocessing
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from multiprocessing.synchronize import Event as Flag
from pathlib import Path

from _graphs import add_one, loop
from _measure import Row, best_of
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker as TheirWorker

from harnest import START, Edge, Graph, Map, Runner
from harnest.worker import Worker
from harnest_temporal.testing import DevServer

LAPS = 100
ITEMS = 200

WAIT_SECONDS = 1.0
TASKS_PER_WORKER = 10
RUNS, ITEMS_PER_RUN = 8, 25


async def wait(n: int) -> int:
    await asyncio.sleep(WAIT_SECONDS)
    return n


LOOP = loop(LAPS)
FAN_OUT = Graph("fan_out", {"each": Map(add_one)}, [Edge(START, "each")])
WAITING = Graph("waiting", {"each": Map(wait)}, [Edge(START, "each")])


@activity.defn
async def their_add_one(n: int) -> int:
    return n + 1


async def call(n: int) -> int:
    minute = timedelta(minutes=1)
    return await workflow.execute_activity(their_add_one, n, start_to_close_timeout=minute)


@workflow.defn(sandboxed=False)
class TheirLoop:
    @workflow.run
    async def run(self, n: int) -> int:
        while n < LAPS:
            n = await call(n)
        return n


@workflow.defn(sandboxed=False)
class TheirFanOut:
    @workflow.run
    async def run(self, items: list[int]) -> list[int]:
        return await asyncio.gather(*map(call, items))


def serve_theirs(address: str, ready: Flag) -> None:
    async def serve() -> None:
        client, workflows = await Client.connect(address), [TheirLoop, TheirFanOut]
        worker = TheirWorker(
            client, task_queue="theirs", workflows=workflows, activities=[their_add_one]
        )
        ready.set()
        await worker.run()

    asyncio.run(serve())


def serve_ours(address: str, ready: Flag, queue: str, concurrency: int | None) -> None:
    graphs = (LOOP, FAN_OUT, WAITING)
    runners = [Runner(graph, "temporal", address=address, task_queue=queue) for graph in graphs]
    ready.set()
    asyncio.run(Worker(runners, concurrency=concurrency).serve())


def start(serve: object, address: str, *more: object) -> None:
    spawning = multiprocessing.get_context("spawn")
    ready = spawning.Event()
    spawning.Process(target=serve, args=(address, ready, *more), daemon=True).start()
    assert ready.wait(120), "the worker did not start"


def stop_workers() -> None:
    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()


def time_per_task(address: str) -> Iterator[Row]:
    start(serve_ours, address, "ours", None)
    start(serve_theirs, address)
    items = list(range(ITEMS))
    with asyncio.Runner() as aio:
        client = aio.run(Client.connect(address))
        for what, graph, peer, value, output, tasks in [
            ("A node of a loop, on Temporal", LOOP, TheirLoop, 0, LAPS, LAPS),
            (
                "An item of a `Map`, on Temporal",
                FAN_OUT,
                TheirFanOut,
                items,
                [*items[1:], ITEMS],
                ITEMS,
            ),
        ]:
            runner = Runner(graph, "temporal", address=address, task_queue="ours")

            def ours(runner=runner, value=value, output=output) -> None:
                assert aio.run(runner.arun(value)).output == output

            def theirs(peer=peer, value=value, output=output) -> None:
                place = {"id": os.urandom(8).hex(), "task_queue": "theirs"}
                assert aio.run(client.execute_workflow(peer.run, value, **place)) == output

            we, they = best_of(ours, theirs, rounds=5)
            yield Row(what, we / tasks, "by hand", they / tasks, "ms", 1.25)
    stop_workers()


def with_workers(address: str, workers: int) -> Row:
    """Many tasks that wait, where a worker has room for only so many."""
    queue, items = f"waiting-{workers}", list(range(ITEMS_PER_RUN))
    for _ in range(workers):
        start(serve_ours, address, queue, TASKS_PER_WORKER)
    runner = Runner(WAITING, "temporal", address=address, task_queue=queue)
    runner.run([0])

    async def runs() -> None:
        results = await asyncio.gather(*(runner.arun(items) for _ in range(RUNS)))
        assert [result.output for result in results] == [items] * RUNS

    began = time.perf_counter()
    asyncio.run(runs())
    seconds = time.perf_counter() - began
    stop_workers()
    tasks = RUNS * ITEMS_PER_RUN
    least = tasks * WAIT_SECONDS / (workers * TASKS_PER_WORKER)
    work = f"{tasks} waiting tasks, {workers} worker" + "s" * (workers > 1)
    return Row(work, seconds, "the least possible", least, "s")


def measure() -> Iterator[Row]:
    made = Path(__file__).parents[1] / ".cache/temporal/bin/temporal"
    with DevServer(made if made.exists() else None) as server:
        yield from time_per_task(server.address)
        for workers in (1, 2, 4):
            yield with_workers(server.address, workers)
