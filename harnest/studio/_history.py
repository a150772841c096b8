"""A stored run, a page at a time.

Each record is read from the store once, and is made sense of only when its step is looked at. So
a page costs what it shows, however long the run is, and however often a live one is asked.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from harnest._core.formats import Data
from harnest._core.ledger import Usage, add_usage
from harnest._core.progress import ITEM, Address
from harnest._reports import keyed, plain
from harnest._runs.history import TaskRecord, _Step, _Story
from harnest._runs.log import Loaded, Log
from harnest._stores.protocol import RunInfo, Store
from harnest._values import Tree
from harnest.document._visits import PROGRESS
from harnest.studio._drawings import stored_drawing
from harnest.studio._errors import NotFoundError
from harnest.studio._index import Index
from harnest.studio._outcomes import as_it_is, messages, outcome, pause
from harnest.studio._replies import Reply, Value, failure, preview

_MOST_RUNS_KEPT = 4
_MOST_STEPS_KEPT = 2000
_TASKS_IN_A_SUMMARY = 10
_TASK_ID = re.compile(r"(\d{1,9}\.\d{1,9}(?:\.\d{1,9}\.\d{1,9})*)(?:-(\d{1,9}))?")
_MILDEST_FIRST = ("discarded", "completed", "caught", "unfinished", "paused", "failed")


class _Go(NamedTuple):
    """One go at one task. A task that ran again after a resume has had several."""

    address: Address
    number: int
    is_last: bool
    task: TaskRecord


class _Log(Log):
    """One that follows its run, and loads each version of it once."""

    _loaded: tuple[RunInfo, Loaded] | None = None

    def load(self) -> Loaded:
        if not self._loaded or self._loaded[0] != self.info:
            self._loaded = (self.info, super().load())
        return self._loaded[1]


class _Chapters(_Story):
    """A story whose steps can be looked at one by one."""

    def __init__(self, log: Log) -> None:
        super().__init__(log, as_it_is)
        self.told: Counter[int] = Counter()
        """By step of the top graph, how many of its records have been added."""
        self.kinds: dict[Address, str] = {}
        self.inner_usage: dict[Address, Usage] = {}
        """By a task's address, what all the tasks inside it have used."""

    def add(self, record: Data) -> None:
        super().add(record)
        if record["kind"] == "enter":
            tasks = self._log.unpack(record.get("tasks"))
            self.kinds[tuple(record["at"])] = "graph" if tasks and tasks[0][0] != ITEM else "map"
        elif record["kind"] == "task" and record.get("usage"):
            at, usage = tuple(record.get("at", ())), self._log.unpack(record["usage"])
            for end in range(2, len(at) + 1, 2):
                add_usage(self.inner_usage.setdefault(at[:end], {}), usage)

    def frame(self, address: Address) -> dict[int, _Step]:
        return self._frames.get(address, {})


class History:
    def __init__(self, store: Store, info: RunInfo) -> None:
        self.log = _Log(store, info)
        self.lock = threading.Lock()
        self._index = Index(self.log)
        self._story = _Chapters(self.log)

    def run(self) -> Reply:
        top = self.log.load().progress.top
        is_over = self.log.info.status in ("completed", "cancelled")
        waiting = [] if is_over else list(dict.fromkeys(name for name, _ in top.ledger.tasks))
        return outcome(self.log.result()) | {"input": Value("input", top.input), "next": waiting}

    def drawing(self) -> Reply:
        with self.log.checking():
            return stored_drawing(self.log.load().shape)

    def steps(self, within: str | None, start: int, limit: int) -> Reply:
        address = _address(within)[0] if within else ()
        wanted = range(start, start + limit)
        frame = self._frame(address, wanted)
        if not address:
            total, latest = max(self._index.records, default=0), dict(self._index.latest)
            for place, (name, status) in self._index.latest.items():
                if self._waits(place, status):
                    latest[place] = (name, "paused")
        else:
            total = max(frame, default=0)
            latest = {} if self._is_map(address) else self._latest_in(address, frame)
        counts = Counter(name for name, _ in latest.values())
        lasts = {name: (place, status) for place, (name, status) in latest.items()}
        return {
            "steps": [
                self._step(address, number, self._goes(address, number))
                for number in wanted
                if number in frame
            ],
            "total": total,
            "visits": {
                name: {
                    "count": counts[name],
                    "status": status,
                    "step": place[0],
                    "task": _id((*address, *place)),
                }
                for name, (place, status) in lasts.items()
            },
            "trail": [
                self._summary(self._go(_id(address[:end]))) for end in range(2, len(address) + 1, 2)
            ],
        }

    def step(
        self, within: str | None, number: int, offset: int, limit: int, status: str | None
    ) -> Reply:
        address = _address(within)[0] if within else ()
        if not (step := self._frame(address, [number]).get(number)):
            raise NotFoundError(f"Run {self.log.info.run_id!r} has no step {number} on record.")
        goes = self._goes(address, number)
        chosen = [go for go in goes if status in (None, go.task.status)]
        with self.log.checking():
            changes = self.log.unpack((step.commit or {}).get("state"))
        return self._step(address, number, goes) | {
            "tasks": list(map(self._summary, chosen[offset : offset + limit])),
            "counts": Counter(go.task.status for go in goes),
            "changes": Value("changes", _users_keys(changes)),
        }

    def task(self, id: str) -> Reply:
        go = self._go(id)
        task = go.task
        return self._summary(go) | {
            "input": Value("input", task.input),
            "output": Value("output", task.output),
            "writes": Value("writes", _users_keys(task.writes)),
            "messages": messages(list(task.messages)),
            "pause": task.pause and pause(task.pause),
            "error": task.error and failure(task.error),
        }

    def _go(self, id: str) -> _Go:
        address, number = _address(id)
        step = self._frame(address[:-2], [address[-2]]).get(address[-2])
        goes = step.tasks.get(address[-1], []) if step else []
        last = len(goes) - 1
        number = last if number is None else number
        if not 0 <= number <= last:
            raise NotFoundError(f"Run {self.log.info.run_id!r} has no task {id} on record.")
        return _Go(address, number, number == last, self._as_it_stands(address, goes[number]))

    def _frame(self, address: Address, numbers: Iterable[int]) -> dict[int, _Step]:
        """The steps at `address`. In the top graph, only those of `numbers` are sure to be in."""
        self._index.catch_up()
        if len(self._story.told) > _MOST_STEPS_KEPT:
            self._story = _Chapters(self.log)
        story, records = self._story, self._index.records
        tops = [number for number in address[:1] or numbers if number in records]
        untold = [record for top in tops for record in records[top][story.told[top] :]]
        self.log.fetch(untold)
        with self.log.checking():
            for record in untold:
                story.add(record)
        for top in tops:
            story.told[top] = len(records[top])
        return story.frame(address)

    def _waits(self, address: Address, status: str) -> bool:
        is_paused = self.log.info.status == "paused"
        return is_paused and status == "unfinished" and address in self._index.waiting

    def _as_it_stands(self, address: Address, task: TaskRecord) -> TaskRecord:
        """A nested graph or Map that waits for an answer is paused, on the question inside it."""
        if not self._waits(address, task.status):
            return task
        *frame, number, index = self._index.waiting[address]
        step = self._story.frame(tuple(frame)).get(number)
        goes = step.tasks.get(index) if step else None
        return replace(task, status="paused", pause=goes[-1].pause if goes else None)

    def _latest_in(
        self, address: Address, numbers: Iterable[int]
    ) -> dict[tuple[int, int], tuple[str, str]]:
        return {
            (number, go.address[-1]): (_name(go.task), go.task.status)
            for number in numbers
            for go in self._goes(address, number)
            if go.is_last
        }

    def _is_map(self, address: Address) -> bool:
        return self._story.kinds.get(address) == "map"

    def _goes(self, address: Address, number: int) -> list[_Go]:
        step = self._story.frame(address)[number]
        places = (((*address, number, index), tasks) for index, tasks in sorted(step.tasks.items()))
        return [
            _Go(place, go, go == len(tasks) - 1, self._as_it_stands(place, task))
            for place, tasks in places
            for go, task in enumerate(tasks)
        ]

    def _step(self, address: Address, number: int, goes: list[_Go]) -> Reply:
        step = self._story.frame(address)[number]
        committed, nodes = step.commit is not None, {}
        if self._is_map(address):  # Its step has no commit of its own.
            owner = self._story.frame(address[:-2])[address[-2]].tasks[address[-1]]
            committed = owner[-1].status == "completed"
        else:
            latest = self._latest_in(address, [number]).values()
            nodes = dict(sorted(latest, key=lambda pair: _MILDEST_FIRST.index(pair[1])))
        return {
            "number": number,
            "committed": committed,
            "task_count": len(goes),
            "tasks": list(map(self._summary, goes[:_TASKS_IN_A_SUMMARY])),
            "nodes": nodes,
        }

    def _summary(self, go: _Go) -> Reply:
        task = go.task
        usage = dict(task.usage)
        if go.is_last:
            add_usage(usage, self._story.inner_usage.get(go.address, {}))
        return {
            "id": f"{_id(go.address)}-{go.number}",
            "node": task.node,
            "name": _name(task),
            "status": task.status,
            "routes": task.routes,
            "attempts": task.attempts,
            "started": task.started,
            "duration": task.duration,
            "usage": usage,
            "inner": self._story.kinds.get(go.address) if go.is_last else None,
            "preview": "" if task.status == "unfinished" else preview(_gist(task)),
        }


def _name(task: TaskRecord) -> str:
    return task.node.rpartition("/")[2]


def _gist(task: TaskRecord) -> Tree:
    if task.error:
        return str(task.error)
    if task.pause and task.status == "paused":
        return task.pause.prompt
    output = task.output
    if task.status == "caught":
        return "{type}: {message}".format_map(plain(output))
    if isinstance(output, dict) and output.keys() >= {"node", "iteration"}:  # A document's node.
        return next((output[key] for key in ("text", "parsed", "results") if key in output), "")
    return output


def _users_keys(state: Mapping[str, Tree] | None) -> Tree:
    """Without the key in which a document keeps its own accounts."""
    return keyed({key: tree for key, tree in (state or {}).items() if key != PROGRESS})


def _id(address: Address) -> str:
    return ".".join(map(str, address))


def _address(task_id: str) -> tuple[Address, int | None]:
    """A step and an index for each level down, and which go at that task: None for the last."""
    if not (match := _TASK_ID.fullmatch(task_id)):
        raise NotFoundError("That is not the id of a task.")
    return tuple(map(int, match[1].split("."))), int(match[2]) if match[2] else None


class Histories:
    """Those of the runs that were looked at last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, float], History] = {}

    @contextmanager
    def of(self, run_id: str) -> Iterator[History]:
        info = Log.of(self._store, run_id).info
        key = (run_id, info.created)  # A pruned run's id may be used again.
        with self._lock:
            history = self._kept.pop(key) if key in self._kept else History(self._store, info)
            self._kept[key] = history
            if len(self._kept) > _MOST_RUNS_KEPT:
                del self._kept[next(iter(self._kept))]
        with history.lock:
            if info.version > history.log.info.version:
                history.log.info = info
            yield history
