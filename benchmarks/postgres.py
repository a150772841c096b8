"""What a saved step costs on PostgreSQL: beside a bare commit, and beside SQLite.

It starts a server of its own on loopback, with PostgreSQL's default durability.
"""

import asyncio
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import psycopg
from _graphs import loop
from _measure import Row, best_of

from harnest import Runner

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Postgres

STEPS = 300
RUNS = 50


def compare(url: str, folder: str) -> Iterator[Row]:
    def steps(store: str) -> Callable[[], None]:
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
    ours, bare, sqlite = (seconds / STEPS for seconds in times[:3])
    together = times[3] / (RUNS * STEPS // 10)
    yield Row("A saved step on PostgreSQL", ours, "a bare commit", bare, "µs")
    yield Row("The same", ours, "on SQLite", sqlite, "µs")
    yield Row(f"The same, with {RUNS} runs at once", together, "alone", ours, "µs")


def measure() -> Iterator[Row]:
    if Postgres.missing:
        sys.exit(Postgres.missing)
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        yield from compare(server.new_database(), folder)
