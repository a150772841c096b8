"""Many runs on many workers while things die, and runs too long or too wide for one history."""

import asyncio
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
import scale_graph
from common import until
from scale_graph import STAGES
from servers import Postgres

from harnest import END, START, Edge, Event, Graph, Map, Runner

pytestmark = pytest.mark.timeout(600)

RUNS = 100
SIZE = 5_000


@pytest.fixture
def cluster(server):
    """A durable Temporal server, a PostgreSQL store and three `harnest worker` processes."""
    if Postgres.missing:
        pytest.skip(Postgres.missing)
    with ExitStack() as stack:
        temporal = stack.enter_context(type(server)(is_durable=True))
        store = stack.enter_context(Postgres()).new_database()
        env = os.environ | {"TEMPORAL_ADDRESS": temporal.address, "HARNEST_STORE": store}
        command = [sys.executable, "-m", "harnest", "worker", scale_graph.__file__]
        workers = {}
        for _ in range(3):  # No two of them have room for all the held tasks.
            worker = subprocess.Popen([*command, "--backend", "temporal", "-c", "45"], env=env)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers[worker.pid] = worker
        runner = Runner(scale_graph.graph, "temporal", store, address=temporal.address)
        yield temporal, workers, runner


def test_runs_outlast_a_killed_worker_and_a_restarted_server(cluster, tmp_path):
    temporal, workers, runner = cluster
    (tmp_path / "begun").touch()

    def begun():
        lines = map(str.split, (tmp_path / "begun").read_text().splitlines())
        return [((int(number), name), int(pid)) for number, name, pid in lines]

    held = {(number, STAGES[number % 3]) for number in range(RUNS)}
    for number, name in held:
        order = {"folder": str(tmp_path), "number": number, "held_at": name, "done": []}
        runner.submit(order, run_id=f"order-{number}")
    until(lambda: held <= dict(begun()).keys(), pause=0.2)
    holders = {task: pid for task, pid in begun() if task in held}
    finished = Counter(task for task, _ in begun() if task not in held)
    assert set(holders.values()) == set(workers)
    assert len(finished) == sum(number % 3 for number in range(RUNS))

    victim = next(iter(workers))
    workers[victim].kill()
    workers[victim].wait()
    temporal.kill()
    temporal.start()
    (tmp_path / "go").touch()
    until(lambda: not runner.list(status=["queued", "running"]), pause=0.2)

    results = [runner.get(f"order-{number}") for number in range(RUNS)]
    assert Counter(result.status for result in results) == {"completed": RUNS}
    assert [result.output["done"] for result in results] == [list(STAGES)] * RUNS
    tries = Counter(task for task, _ in begun())
    assert {task: tries[task] for task in finished} == dict.fromkeys(finished, 1)
    assert all(tries[task] > 1 for task, pid in holders.items() if pid == victim)


def executions(place):
    """How many histories the task queue's runs took."""
    from temporalio.client import Client

    async def count():
        client = await Client.connect(place["address"])
        return (await client.count_workflows(f"TaskQueue = '{place['task_queue']}'")).count

    return asyncio.run(count())


def test_a_loop_of_5000_steps_finishes(serve, place):
    laps = []

    async def lap(n):
        laps.append(n)
        return Event(n + 1, route="again" if n + 1 < SIZE else "done")

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    result = serve(Graph("long", {"lap": lap}, edges, max_steps=SIZE)).run(0)
    assert (result.output, result.steps) == (SIZE, SIZE)
    assert laps == list(range(SIZE))
    assert executions(place) > 1


def test_a_map_of_5000_items_finishes(serve, place, shared):
    seen = []

    async def double(n):
        seen.append(n)
        return 2 * n

    runner = serve(Graph("wide", {"each": Map(double)}, [Edge(START, "each")]), shared)
    assert runner.run(list(range(SIZE))).output == list(range(0, 2 * SIZE, 2))
    assert sorted(seen) == list(range(SIZE))
    assert executions(place) > 1
