"""What saving costs: beside LangGraph's checkpointer, and as runs grow tenfold."""

import asyncio
import operator
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import TypedDict

import langgraph.graph as lg
from _measure import best_of, report
from langgraph.checkpoint.sqlite import SqliteSaver

from harnest import END, START, Edge, Event, Graph, Map, Pause, Runner

STEPS = 300
_numbers = count()


def loop(laps: int, event: Callable[[int], dict] = lambda n: {}, pause: bool = False) -> Graph:
    async def lap(value: list) -> Event:
        n, cargo = value
        return Event([n + 1, cargo], route="again" if n + 1 < laps else "done", **event(n))

    last = (lambda value: Pause("Go on?")) if pause else (lambda value: value[0])
    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", "last", "done")]
    return Graph(
        "loop",
        {"lap": lap, "last": last},
        [*edges, Edge("last", END)],
        reducers={"log": operator.add},
        max_steps=laps + 1,
    )


def appending(laps: int) -> Graph:
    return loop(laps, lambda n: {"state_delta": {"log": [{"turn": n, "text": "x" * 80}]}})


def fan_out(items: int) -> Graph:
    async def item(value: int) -> int:
        return value

    nodes = {"spread": lambda _: list(range(items)), "each": Map(item)}
    return Graph("fan_out", nodes, [Edge(START, "spread"), Edge("spread", "each")])


def stored(graph: Graph, folder: Path, cargo: object = None) -> tuple[Runner, str, int]:
    """Run `graph` into a new database; also give the run's id and the bytes on disk."""
    home = folder / str(next(_numbers))
    runner = Runner(graph, store=f"sqlite:///{home}/runs.db")
    result = asyncio.run(runner.arun([0, cargo]))
    assert result.status in ("completed", "paused"), result.error
    runner.runs.store.close()
    return runner, result.run_id, sum(file.stat().st_size for file in home.iterdir())


class Counter(TypedDict):
    n: int


def saved_step(folder: Path) -> bool:
    builder = lg.StateGraph(Counter).add_node("lap", lambda state: {"n": state["n"] + 1})
    builder.add_edge(lg.START, "lap")
    builder.add_conditional_edges("lap", lambda state: "lap" if state["n"] < STEPS else lg.END)
    runner = Runner(loop(STEPS), store=f"sqlite:///{folder}/ours.db")

    with closing(sqlite3.connect(folder / "theirs.db", check_same_thread=False)) as db:
        db.execute("PRAGMA synchronous = FULL")  # As ours. Both use a write-ahead log.
        graph = builder.compile(SqliteSaver(db))

        def ours() -> None:
            assert runner.run([0, None]).output == STEPS

        def theirs() -> None:
            config = {"configurable": {"thread_id": next(_numbers)}, "recursion_limit": STEPS + 1}
            assert graph.invoke({"n": 0}, config, durability="sync")["n"] == STEPS

        mine, peer = (seconds / STEPS * 1e6 for seconds in best_of(ours, theirs))
    return report("A saved step on SQLite", mine, "LangGraph SqliteSaver", peer, 0.25, "µs")


def tenfold(what: str, make: Callable[[int], Graph], folder: Path) -> list[bool]:
    sizes: dict[int, int] = {}

    def work(units: int) -> Callable[[], None]:
        return lambda: sizes.update({units: stored(make(units), folder)[2]})

    small, large = best_of(work(1_000), work(10_000), rounds=3)
    return [
        report(f"{what}: time of each", large * 100, "of 1,000", small * 1000, 1.3, "µs"),
        report(
            f"{what}: space of each", sizes[10_000] / 1e4, "of 1,000", sizes[1_000] / 1e3, 1.3, "B "
        ),
    ]


def resuming(folder: Path) -> bool:
    def resume(laps: int) -> Callable[[], object]:
        runner, run_id, _ = stored(loop(laps, pause=True), folder)
        return lambda: runner.resume(run_id)

    # Both stop equally far past a checkpoint, which is written every 128 steps.
    short, long = best_of(resume(1_040), resume(10_000))
    return report("Resuming after 10,000 steps", long * 1e3, "after 1,040", short * 1e3, 1.3, "ms")


def main() -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cargo = "".join(f"{n:09} " for n in range(100_000))
        size = stored(loop(200), folder, cargo)[2]
        return all(
            [
                saved_step(folder),
                report("1 MB through 200 steps", size / 1e3, "the value", 1e3, 3, "kB"),
                *tenfold("10,000 saved steps", loop, folder),
                *tenfold("10,000 saved items", fan_out, folder),
                *tenfold("10,000 saved appends", appending, folder),
                resuming(folder),
            ]
        )


if __name__ == "__main__":
    sys.exit(not main())
