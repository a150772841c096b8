"""Graphs and tools that the tests of durability share."""

import json
import operator
import os
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from common import chain

from harnest import END, START, Edge, Event, Graph, Join, Map, Pause
from harnest.stores import DirectoryStore, MemoryStore, RunInfo, SqliteStore

BACKENDS = ("native", "adk", "langgraph")


@dataclass(frozen=True)
class Place:
    """A store that any process can open."""

    kind: str
    folder: Path

    def open(self, sync=True):
        if self.kind == "memory":
            return MemoryStore()
        if self.kind == "sqlite":
            return SqliteStore(self.folder / "runs.db", sync=sync)
        return DirectoryStore(self.folder, sync=sync)

    def files(self):
        """Every file's bytes, but for those that only serve to share the store."""
        return {
            str(path.relative_to(self.folder)): path.read_bytes()
            for path in self.folder.rglob("*")
            if path.is_file()
            and not path.name.endswith(("locks", "-shm"))
            and (path.stat().st_size or not path.name.endswith("-wal"))
        }

    def size(self):
        return sum(map(len, self.files().values()))


class Spy:
    """A store that is `inner`, except in the methods given."""

    def __init__(self, inner, **methods):
        names = [name for name in dir(inner) if not name.startswith("_")]
        vars(self).update({name: getattr(inner, name) for name in names} | methods)


def close(store):
    if isinstance(store, SqliteStore):
        store.close()


def note(context):
    """Leave word, in the file that is `deps`, that a task's code has begun."""
    if context.deps:
        line = {"run": context.run_id, "node": context.node, "key": context.key, "pid": os.getpid()}
        with open(context.deps, "a") as file:
            file.write(json.dumps(line) + "\n")


def notes(path):
    """What `note` has written, with each key less its run's nonce, which must never change."""
    texts = path.read_text().split("\n")[:-1] if path.exists() else []
    lines, prefixes = list(map(json.loads, texts)), {}
    for line in lines:
        prefix, _, position = line["key"].rpartition(":")
        assert prefixes.setdefault(line["run"], prefix) == prefix
        line["key"] = f"{line['run']}:{position}"
    return lines


def noted(function):
    def node(value, context):
        note(context)
        return function(value)

    return node


def loop(laps, lap=lambda value, context: Event(), reducers=None):
    """One node that runs `laps` times; `lap` gives each of its events."""

    async def again(value, context):
        event = lap(value, context)
        event.route = "again" if context.step < laps else "done"
        return event

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": again}, edges, reducers=reducers, max_steps=laps)


def approval():
    return chain(
        "approval",
        draft=noted(lambda text: Event(text, message="Drafted.", state_delta={"text": text})),
        approve=noted(lambda text: Pause("Send it?", schema=str)),
        send=noted(lambda answer: f"sent: {answer}"),
    )


def everything():
    """A loop, then a Map of nested graphs that pause beside a slow branch, and their join."""

    def count(n):
        route = "again" if n < 2 else "enough"
        return Event(n + 1, route, f"lap {n}", {"log": [f"lap {n}"]})

    def check(price):
        return Pause(f"Accept {price}?", schema=Decimal) if price > 2 else price

    item = chain(
        "item",
        price=noted(lambda n: Event(n * Decimal("1.5"), state_delta={"log": [f"priced {n}"]})),
        check=noted(check),
        label=noted(lambda price: Event((price, "EUR"), message=f"costs {price}")),
    )
    nodes = {
        "count": noted(count),
        "split": noted(lambda n: list(range(1, n + 1))),
        "terms": noted(lambda n: Event("terms", state_delta={"terms": "§ größe " * 700})),
        "items": Map(item),
        "both": Join(),
        "total": noted(lambda both: sum(price for price, _ in both["items"])),
    }
    edges = [
        *(Edge(START, "count"), Edge("count", "count", "again")),
        *(Edge("count", "split", "enough"), Edge("count", "terms", "enough")),
        *(Edge("split", "items"), Edge("items", "both"), Edge("terms", "both")),
        *(Edge("both", "total"), Edge("total", END)),
    ]
    return Graph("everything", nodes, edges, reducers={"log": operator.add})


def finish(runner, result):
    """Answer pauses one at a time, always alike, until the run ends."""
    while result.status == "paused":
        result = runner.resume(result.run_id, {result.pauses[0].id: "7"})
    return result


def seen(result):
    """All that a result says of a run, to compare with another's."""
    output = result.output if result.status == "completed" else str(result.error)
    pauses = [(pause.id, pause.node, pause.prompt) for pause in result.pauses]
    return (
        *(result.status, output, result.state, result.outputs),
        *(result.messages, result.steps, pauses),
    )


def tasks(steps):
    """Every task of a history, at every depth."""
    for step in steps:
        for task in step.tasks:
            yield task
            yield from tasks(task.steps)


def header(run_id, status="completed", graph="graph", session_id=None, created=1.5, format=1):
    """A run's first header, for tests that need many runs and none of their records."""
    return RunInfo(run_id, graph, session_id, None, created, format, status, 1, created, 0, 0, 0, 0)
