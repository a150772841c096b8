"""What saving a run costs, beside LangGraph's checkpointer."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import _graphs
import _langgraph
import aiosqlite
from _measure import Row, best_of
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from harnest import Runner

STEPS = 300
ROUNDS = 15
AS_OURS = "PRAGMA synchronous = FULL"
"""Both sides use a write-ahead log, and flush it at every step."""


def new_thread() -> dict[str, object]:
    return {"configurable": {"thread_id": uuid4().hex}}


def bare_commits(folder: Path) -> Callable[[], None]:
    db = sqlite3.connect(folder / "bare.db", isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = WAL; {AS_OURS}; CREATE TABLE bare (record TEXT)")

    def work() -> None:
        for _ in range(STEPS):
            db.execute("INSERT INTO bare VALUES (?)", ["x" * 300])

    return work


def under_run(folder: Path) -> Iterator[Row]:
    runner = Runner(_graphs.loop(STEPS, is_async=False), store=f"sqlite:///{folder}/run.db")
    with closing(sqlite3.connect(folder / "invoke.db", check_same_thread=False)) as db:
        db.execute(AS_OURS)
        graph = _langgraph.loop(STEPS, is_async=False).compile(SqliteSaver(db))

        def ours() -> None:
            assert runner.run(0).output == STEPS

        def theirs() -> None:
            assert graph.invoke({"value": 0}, new_thread(), durability="sync")["value"] == STEPS

        times = best_of(ours, theirs, bare_commits(folder), rounds=ROUNDS)
    we, they, bare = (seconds / STEPS for seconds in times)
    yield Row("A saved step on SQLite, under `run`", we, "`SqliteSaver`", they, "µs", 0.25)
    yield Row("The same", we, "a bare commit", bare, "µs")


def under_arun(folder: Path) -> Row:
    runner = Runner(_graphs.loop(STEPS), store=f"sqlite:///{folder}/arun.db")

    async def connect() -> AsyncSqliteSaver:
        db = await aiosqlite.connect(folder / "ainvoke.db")
        await db.execute(AS_OURS)
        return AsyncSqliteSaver(db)

    with asyncio.Runner() as loop:
        saver = loop.run(connect())
        graph = _langgraph.loop(STEPS).compile(saver)

        def ours() -> None:
            assert loop.run(runner.arun(0)).output == STEPS

        def theirs() -> None:
            keys = loop.run(graph.ainvoke({"value": 0}, new_thread(), durability="sync"))
            assert keys["value"] == STEPS

        we, they = best_of(ours, theirs, rounds=ROUNDS)
        loop.run(saver.conn.close())
    peer = "`AsyncSqliteSaver`"
    return Row("A saved step on SQLite, under `arun`", we / STEPS, peer, they / STEPS, "µs", 0.25)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from under_run(Path(folder))
        yield under_arun(Path(folder))
