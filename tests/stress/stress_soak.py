"""Many runs of every fate through one `Runner`, and what the process holds before and after.

It needs a process to itself:

    python tests/stress/stress_soak.py --runs 100000 --store default
"""

import argparse
import asyncio
import gc
import json
import logging
import operator
import os
import re
import resource
import sqlite3
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from contextlib import aclosing, closing, suppress
from itertools import chain, count
from pathlib import Path

from harnest import END, ERROR, START, Edge, Event, Graph, Join, Map, Node, Pause, Retry, Runner
from harnest._storage.pruning import prune
from harnest._support import threads
from harnest.stores import DirectoryStore, MemoryStore, SqliteStore

_PATIENCE_SECONDS = 30


class Deps:
    """One run's. A node that hangs says so here, and one in a thread is let go from here."""

    def __init__(self, on_hang=lambda: None):
        self.on_hang = on_hang
        self.over = threading.Event()


async def route(kind):
    return Event(list(range(3)), kind, state_delta={"text": kind * 200})


async def double(n):
    return n * 2


def note(n, context):
    return Event(n, message=context.node, state_delta={"log": [n]})


async def talk(value):
    for word in ("one", "two"):
        yield Event(message=word, partial=True)
    yield Event(value, message="one two")


def talk_in_a_thread(value):
    yield Event(message="one", partial=True)
    yield Event(value)


async def flaky(value, context):
    if context.attempt < 3:
        raise ConnectionError(context.deps)
    return value


def fail(value, context):
    raise ValueError(value, context.deps)


async def hang(_, context):
    yield Event(message="hanging", partial=True)
    context.deps.on_hang()
    await asyncio.Event().wait()


def block(_, context):
    context.deps.on_hang()
    context.deps.over.wait()


async def ask(n):
    return Pause(n, choices=["yes"])


def one_node(name, node):
    return Graph(name, {"only": node}, [Edge(START, "only")])


def graph():
    fork = [Edge(START, "left"), Edge(START, "right"), Edge("left", "both"), Edge("right", "both")]
    branches = {
        "plain": talk,
        "thread": talk_in_a_thread,
        "nested": Node(
            Graph("fork", {"left": note, "right": talk, "both": Join()}, fork), timeout=600
        ),
        "items": Map(one_node("item", double), max_concurrency=2),
        "collect": Map(fail, on_error="collect"),
        "retry": Node(flaky, retry=Retry(3, delay=0)),
        "fail": one_node("failing", fail),
        "caught": fail,
        "late": Node(hang, timeout=0.001),
        "late_thread": Node(block, timeout=0.001, retry=Retry(2, delay=0)),
        "ask": one_node("asking", ask),
        "hang": Map(one_node("hanging", hang)),
        "block": block,
    }
    edges = [Edge(START, "route"), Edge("caught", "plain", ERROR)]
    edges += [edge for name in branches for edge in (Edge("route", name, name), Edge(name, END))]
    return Graph("soak", {"route": route, **branches}, edges, reducers={"log": operator.add})


ENDINGS = {
    **dict.fromkeys(
        ["plain", "thread", "nested", "items", "collect", "retry", "caught"], "completed"
    ),
    **dict.fromkeys(["fail", "late", "late_thread"], "failed"),
    "ask": "paused",
}


class Soak:
    """Each way of using a runner makes one run, and gives the status that it must then have."""

    def __init__(self, runner, plant):
        self.runner = runner
        self.plant = plant
        self.fates = Counter()
        self._ids = (f"{number:09}" for number in count())

    async def ordinary(self, kind, id, deps):
        await self.runner.arun(
            kind, run_id=id, deps=deps, session_id=id if kind == "nested" else None
        )
        return ENDINGS[kind]

    async def answered(self, kind, id, deps):
        paused = await self.runner.arun(kind, run_id=id, deps=deps)
        async for _ in self.runner.astream_resume(id, {paused.pauses[0].id: "yes"}):
            pass
        return "completed"

    async def _hanging(self, kind, id, deps):
        loop, hangs = asyncio.get_running_loop(), asyncio.Event()
        deps.on_hang = lambda: loop.call_soon_threadsafe(hangs.set)
        task = asyncio.create_task(self.runner.arun(kind, run_id=id, deps=deps))
        await hangs.wait()
        return task

    async def task_cancelled(self, kind, id, deps):
        (task := await self._hanging(kind, id, deps)).cancel()
        with suppress(asyncio.CancelledError):
            await task
        return "running"

    async def cancelled(self, kind, id, deps):
        task = await self._hanging(kind, id, deps)
        self.runner.cancel(id)
        await task
        return "cancelled"

    async def closed_early(self, kind, id, deps):
        async with aclosing(self.runner.astream(kind, run_id=id, deps=deps)) as events:
            async for event in events:
                if type(event).__name__ == "Message":
                    break
        return "running"

    def sync_ordinary(self, kind, id, deps):
        self.runner.run(kind, run_id=id, deps=deps)
        return ENDINGS[kind]

    def sync_answered(self, kind, id, deps):
        *_, last = self.runner.stream(kind, run_id=id, deps=deps)
        self.runner.resume(id, {last.result.pauses[0].id: "yes"})
        return "completed"

    def sync_cancelled(self, kind, id, deps):
        deps.on_hang = lambda: self.runner.cancel(id)
        self.runner.run(kind, run_id=id, deps=deps)
        return "cancelled"

    def sync_closed_early(self, kind, id, deps):
        with closing(self.runner.stream(kind, run_id=id, deps=deps)) as events:
            next(event for event in events if type(event).__name__ == "Message")
        return "running"

    CONCURRENT = (
        *zip([ordinary] * len(ENDINGS), ENDINGS, strict=True),
        *((answered, "ask"), (closed_early, "hang"), (task_cancelled, "hang")),
        *((task_cancelled, "block"), (cancelled, "hang"), (cancelled, "block")),
    )
    ONE_BY_ONE = (
        *zip([sync_ordinary] * 5, ["thread", "nested", "fail", "late_thread", "ask"], strict=True),
        *((sync_answered, "ask"), (sync_cancelled, "hang"), (sync_closed_early, "hang")),
    )
    ROUND = len(CONCURRENT) + len(ONE_BY_ONE)

    def round(self, loop):
        async def one(use, kind):
            id, deps = next(self._ids), Deps()
            self._check(id, deps, await use(self, kind, id, deps))

        async def together():
            await asyncio.gather(*(one(use, kind) for use, kind in self.CONCURRENT))
            self.plant()

        loop.run(together())
        for use, kind in self.ONE_BY_ONE:
            id, deps = next(self._ids), Deps()
            self._check(id, deps, use(self, kind, id, deps))

    def _check(self, id, deps, expected):
        deps.over.set()
        summary = self.runner.runs.summary(id)
        assert (summary.status, summary.driven) == (expected, False), summary
        self.fates[expected] += 1
        if not self.runner.runs.store.durable:  # It forgets only what has finished, in no session.
            self.runner.cancel(id)
            if summary.session_id:
                prune(self.runner.runs.store, [self.runner.runs.store.info(id)], True, False)


def holdings(loop, folder, census):
    """All that the process holds once its idle threads have left; in `census`, by type."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _passing_threads() and time.monotonic() < deadline:
        loop.run(asyncio.sleep(0.02))
    kinds = Counter(map(type, ()))  # Its first use fills a cache, which is no leak.
    while gc.collect():
        loop.run(asyncio.sleep(0))
    tracked = _without_spent_cursors(gc.get_objects())
    # Text, numbers, and containers of nothing else, are not tracked. They are found from the rest.
    loose, level = {}, tracked
    while level:
        keys = [key for each in level if type(each) is dict for key in each]  # Not referents.
        held = chain(gc.get_referents(*level), keys)
        found = {id(each): each for each in held if not gc.is_tracked(each)}
        level = [each for key, each in found.items() if key not in loose]
        loose |= found
    kinds.update(map(type, chain(tracked, loose.values())))
    print(
        json.dumps({repr(kind): number for kind, number in kinds.items()}), file=census, flush=True
    )
    return {
        "objects": kinds.total(),
        "bytes": sum(map(_size, chain(tracked, loose.values()))),
        "peak": _peak_bytes(),
        "threads": threading.active_count(),
        "tasks": sum(number for kind, number in kinds.items() if issubclass(kind, asyncio.Task)),
        "descriptors": len(os.listdir("/dev/fd")),
        "files": sum(1 for _ in folder.rglob("*")),
    }


def _without_spent_cursors(tracked):
    """A SQLite connection has weak references to its cursors, and sweeps them at every 200th."""
    connections = [each for each in tracked if type(each) is sqlite3.Connection]
    lists = [each for each in gc.get_referents(*connections) if type(each) is list]
    assert all(len(each) < 300 for each in lists)
    spent = set(map(id, chain.from_iterable(lists)))
    return [each for each in tracked if id(each) not in spent]


def _size(thing):
    try:
        return sys.getsizeof(thing)
    except TypeError:  # A class whose `__sizeof__` is meant for its instances.
        return 0


def _passing_threads():
    return sum(thread.name == "harnest-worker" for thread in threading.enumerate())


def _peak_bytes():
    """This also has what C code holds, such as SQLite's."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, `ru_maxrss` begins at the parent's peak, which may hide ours.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def leaks(before, after, rounds):
    """Tables are resized now and then, so memory has some slack: less than an object a round."""
    slack = {"objects": max(80, rounds // 2), "bytes": max(100_000, rounds * 500), "peak": 40e6}
    return [name for name in before if after[name] - before[name] > slack.get(name, 0)]


def _planter(folder):
    """Leaks a little of everything at each round, to show that this would be noticed."""
    kept = []

    def plant():
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        kept.append(asyncio.ensure_future(asyncio.Event().wait()))
        kept.append(os.open(folder / f"{len(kept)}.leak", os.O_CREAT))
        kept.append(b"x" * 15_000_000)

    return plant


_STORES = {
    "default": lambda folder: None,
    # Whole rounds, so that it holds the same whichever of a round's runs ends first.
    "memory": lambda folder: MemoryStore(max_finished=54),
    "directory": lambda folder: DirectoryStore(folder, sync=False),
    "sqlite": lambda folder: SqliteStore(folder / "runs.db", sync=False),
}


class _Complaints(logging.Handler):
    """Such as asyncio's, of a task that was dropped or whose error nobody took."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.texts = set()

    def emit(self, record):
        if not record.name.startswith("harnest"):  # It logs the runs that fail.
            self.texts.add(record.getMessage()[:200])


def soak(backend, store, runs, warm_up, has_leak, folder):
    threads._IDLE_SECONDS = 0.1
    logging.getLogger().addHandler(complaints := _Complaints())
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", ResourceWarning)
    warnings.filterwarnings("error", "coroutine .* never awaited")
    sys.unraisablehook = lambda details: complaints.texts.add(repr(details.exc_value))
    runner = Runner(graph(), backend, _STORES[store](folder))
    work, measures = Soak(runner, _planter(folder) if has_leak else lambda: None), []
    with asyncio.Runner() as loop, tempfile.TemporaryFile("w+") as census:
        for stretch in (warm_up, runs - warm_up):
            for _ in range(stretch // Soak.ROUND):
                work.round(loop)
            if runner.runs.store.durable:
                runner.runs.prune(status=None, sessions=True)
            measures.append(holdings(loop, folder, census))
        census.seek(0)
        first, last = (Counter(json.loads(line)) for line in census)
    (before, after), rounds = measures, (runs - warm_up) // Soak.ROUND
    found = {"leaks": leaks(before, after, rounds), "complaints": sorted(complaints.texts)}
    return found | {
        "fates": work.fates,
        "before": before,
        "after": after,
        "grown": (last - first).most_common(5),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="native")
    parser.add_argument("--store", default="memory", choices=_STORES)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--warm-up", type=int, help="Of those runs. By default, half.")
    parser.add_argument("--leak", action="store_true")
    given = parser.parse_args()
    warm_up = given.warm_up or given.runs // 2
    with tempfile.TemporaryDirectory() as folder:
        found = soak(given.backend, given.store, given.runs, warm_up, given.leak, Path(folder))
    print(json.dumps(found))


if __name__ == "__main__":
    main()
