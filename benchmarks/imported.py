"""A LangGraph program, imported and on the native runner, beside itself on LangGraph."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import _langgraph
from _measure import Row, best_of
from durable import AS_OURS, new_thread
from langgraph.checkpoint.sqlite import SqliteSaver

from harnest import Runner, import_graph

STEPS = 300
MESSAGES = 50


def compared(work: str, runner: Runner, original: Any, steps: int, target: float | None) -> Row:
    options = {"durability": "sync"} if original.checkpointer else {}

    def ours() -> None:
        assert runner.run({"value": 0}).output["value"] == steps

    def theirs() -> None:
        assert original.invoke({"value": 0}, new_thread(), **options)["value"] == steps

    we, they = best_of(ours, theirs, rounds=11)
    peer = "with `SqliteSaver`" if original.checkpointer else "on LangGraph"
    return Row(work, we / steps, peer, they / steps, "µs", target)


def in_a_loop() -> Row:
    original = _langgraph.loop(STEPS).compile()
    runner = Runner(import_graph(original))
    with asyncio.Runner() as loop:

        def ours() -> None:
            assert loop.run(runner.arun({"value": 0})).output["value"] == STEPS

        def theirs() -> None:
            assert loop.run(original.ainvoke({"value": 0}))["value"] == STEPS

        we, they = best_of(ours, theirs, rounds=11)
    return Row("An imported step, async", we / STEPS, "on LangGraph", they / STEPS, "µs", 0.5)


def measure() -> Iterator[Row]:
    loop = _langgraph.loop(STEPS, is_async=False)
    yield compared(
        "An imported step, `def`", Runner(import_graph(loop)), loop.compile(), STEPS, 0.5
    )
    yield in_a_loop()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/threads.db", check_same_thread=False)) as db,
    ):
        db.execute(AS_OURS)
        runner = Runner(import_graph(loop), store=f"sqlite:///{folder}/runs.db")
        yield compared("An imported step, saved", runner, loop.compile(SqliteSaver(db)), STEPS, 0.4)
    chat = _langgraph.working_loop(MESSAGES, is_async=False)
    work = f"An imported step that adds one of {MESSAGES} messages"
    yield compared(work, Runner(import_graph(chat)), chat.compile(), MESSAGES, None)
