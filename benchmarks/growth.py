"""What each unit of work costs in a native run that is ten times as large."""

import asyncio
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

import _graphs
from _measure import Row, best_of

from harnest import Graph, Runner

SMALL, LARGE = 1_000, 10_000
TARGET = 1.3

UNITS: dict[str, Callable[[int], Graph]] = {
    "A step of a loop": _graphs.loop,
    "A node of a chain": _graphs.chain,
    "A parallel branch": _graphs.branches,
    "An item of a `Map`": _graphs.mapping,
    "An append to a history": _graphs.appending,
}


def tenfold(work: str, small: float, large: float, unit: str) -> Row:
    return Row(work, large / LARGE, f"among {SMALL:,}", small / SMALL, unit, TARGET)


def timed(work: str, prepare: Callable[[int], Callable[[], object]], rounds: int) -> Row:
    """The small work is done ten times a turn, so that both are as likely to be disturbed."""
    small, large, times = prepare(SMALL), prepare(LARGE), LARGE // SMALL

    def repeated() -> None:
        for _ in range(times):
            small()

    all_small, one_large = best_of(repeated, large, rounds=rounds)
    return tenfold(work, all_small / times, one_large, "µs")


def long_map() -> Row:
    small, large = (running(_graphs.mapping, None)(items) for items in (5_000, 50_000))
    ten_small, one_large = best_of(lambda: [small() for _ in range(10)], large, rounds=5)
    work, each = "An item of a `Map` of 50,000", 50_000
    return Row(work, one_large / each, "among 5,000", ten_small / each, "µs", TARGET)


def running(make: Callable[[int], Graph], folder: Path | None) -> Callable[[int], Callable]:
    def prepare(units: int) -> Callable[[], None]:
        runner = Runner(make(units), store=folder and f"sqlite:///{folder}/{uuid4().hex}.db")

        def work() -> None:
            assert asyncio.run(runner.arun(0)).output == units

        return work

    return prepare


def building(units: int) -> Callable[[], object]:
    return lambda: _graphs.chain(units).build("native")


def peak_memory(laps: int) -> int:
    runner = Runner(_graphs.loop(laps))
    tracemalloc.start()
    assert runner.run(0).output == laps
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def space(graph: Graph, folder: Path, value: object = 0) -> int:
    file = folder / f"{uuid4().hex}.db"
    runner = Runner(graph, store=f"sqlite:///{file}")
    assert runner.run(value).status == "completed"
    runner.runs.store.close()
    return file.stat().st_size


def resuming(folder: Path) -> Row:
    def resume(laps: int) -> Callable[[], object]:
        runner = Runner(_graphs.then_pause(laps), store=f"sqlite:///{folder}/{laps}.db")
        run_id = runner.run(0).run_id
        return lambda: runner.resume(run_id)

    # Both stop equally far past a checkpoint, which is written every 128 steps.
    short, long = best_of(resume(1_040), resume(10_000), rounds=25)
    return Row("Resuming after 10,000 steps", long, "after 1,040", short, "ms", TARGET)


def measure() -> Iterator[Row]:
    for unit, make in UNITS.items():
        yield timed(unit, running(make, None), rounds=9)
    yield long_map()
    yield timed("Checking and building a node", building, rounds=5)
    long, short = peak_memory(100_000), peak_memory(10_000)
    yield Row("Peak memory of 100,000 steps", long, "of 10,000", short, "kB", 1.1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for unit in ("A step of a loop", "An item of a `Map`", "An append to a history"):
            make = UNITS[unit]
            yield timed(f"{unit}, on SQLite", running(make, folder), rounds=2)
            yield tenfold(
                "Its space on disk", *(space(make(n), folder) for n in (SMALL, LARGE)), "B"
            )
        yield resuming(folder)
        cargo = "".join(f"{n:09} " for n in range(100_000))
        size = space(_graphs.carrying(200), folder, [0, cargo])
        yield Row("Space of a value carried for 200 steps", size, "the value", len(cargo), "MB", 3)
