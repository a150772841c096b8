"""What a saved step costs on PostgreSQL: beside a bare commit, and beside SQLite.

It starts a server of its own on loopback, with PostgreSQL's default durability.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import psycopg
from _measure import best_of, report

from harnest import END, START, Edge, Event, Graph, Runner

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Postgres

STEPS = 300
RUNS = 50


def loop(laps: int) -> Graph:
    async def lap(n: int) -> Event:
        return Event(n + 1, route="again" if n + 1 < laps else "done")

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": lap}, edges, max_steps=laps)


def measure(url: str, folder: str) -> bool:
    def steps(store: str):
        runner = Runner(loop(STEPS), store=store)

        def work() -> None:
            assert runner.run(0).output == STEPS

        return work

    short = Runner(loop(STEPS // 10), store=url)

    async def many() -> None:
        results = await asyncio.gather(*(short.arun(0) for _ in range(RUNS)))
        assert {result.output for result in results} == {STEPS // 10}

    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE TABLE bare (number bigserial PRIMARY KEY, record text)")

        def commits() -> None:
            for _ in range(STEPS):
                db.execute("INSERT INTO bare (record) VALUES (%s)", ["x" * 300])

        times = best_of(
            steps(url), commits, steps(f"sqlite:///{folder}/runs.db"), lambda: asyncio.run(many())
        )
    ours, bare, sqlite = (seconds / STEPS * 1e6 for seconds in times[:3])
    together = times[3] / (RUNS * STEPS // 10) * 1e6
    return all(
        [
            report("A saved step on PostgreSQL", ours, "a bare commit", bare, 5, "µs"),
            report("A saved step on PostgreSQL", ours, "on SQLite", sqlite, 5, "µs"),
            report(f"A saved step, with {RUNS} runs at once", together, "alone", ours, 1.3, "µs"),
        ]
    )


if __name__ == "__main__":
    if Postgres.missing:
        sys.exit(Postgres.missing)
    with Postgres() as server, tempfile.TemporaryDirectory() as name:
        is_met = measure(server.new_database(), name)
    sys.exit(not is_met)
