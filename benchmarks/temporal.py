"""A task on Temporal beside a hand-written workflow's, and what more workers bring.

It starts a server of its own on loopback.
"""

import asyncio
import multiprocessing
import os
import sys
import time
from datetime import timedelta
from multiprocessing.synchronize import Event as Flag
from pathlib import Path

from _measure import best_of, report
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker as TheirWorker

from harnest import END, START, Edge, Event, Graph, Map, Runner
from harnest.worker import Worker
from harnest_temporal.testing import DevServer

LAPS = 100
ITEMS = 200

WAIT_SECONDS = 1.0
TASKS_PER_WORKER = 10
RUNS, ITEMS_PER_RUN = 8, 25


async def lap(n: int) -> Event:
    return Event(n + 1, route="again" if n + 1 < LAPS else "done")


async def add_one(n: int) -> int:
    return n + 1


async def wait(n: int) -> int:
    await asyncio.sleep(WAIT_SECONDS)
    return n


LOOP = Graph(
    "loop",
    {"lap": lap},
    [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")],
    max_steps=LAPS,
)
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


def time_per_task(address: str) -> bool:
    start(serve_ours, address, "ours", None)
    start(serve_theirs, address)
    verdicts, items = [], list(range(ITEMS))
    with asyncio.Runner() as loop:
        client = loop.run(Client.connect(address))
        for what, graph, peer, value, output, tasks in [
            ("Temporal loop, per task", LOOP, TheirLoop, 0, LAPS, LAPS),
            ("Temporal fan-out, per task", FAN_OUT, TheirFanOut, items, [*items[1:], ITEMS], ITEMS),
        ]:
            runner = Runner(graph, "temporal", address=address, task_queue="ours")

            def ours(runner=runner, value=value, output=output) -> None:
                assert loop.run(runner.arun(value)).output == output

            def theirs(peer=peer, value=value, output=output) -> None:
                place = {"id": os.urandom(8).hex(), "task_queue": "theirs"}
                assert loop.run(client.execute_workflow(peer.run, value, **place)) == output

            we, they = (seconds / tasks * 1e3 for seconds in best_of(ours, theirs, rounds=5))
            verdicts.append(report(what, we, "a hand-written workflow", they, 1.25, "ms"))
    stop_workers()
    return all(verdicts)


def throughput(address: str, workers: int) -> float:
    """Tasks a second, when each waits and a worker has room for only so many."""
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
    return RUNS * ITEMS_PER_RUN / seconds


if __name__ == "__main__":
    made = Path(__file__).parents[1] / ".cache/temporal/bin/temporal"
    with DevServer(made if made.exists() else None) as server:
        is_met = time_per_task(server.address)
        rates = {count: throughput(server.address, count) for count in (1, 2, 4)}
    for count, rate in rates.items():
        most = count * TASKS_PER_WORKER / WAIT_SECONDS
        what = f"Temporal, {count} worker(s) on tasks that wait"
        print(f"{what:<44} {rate:>9.1f} /s  of at most {most:g}  {rate / rates[1]:>6.2f}x one")
    sys.exit(not is_met)
