"""A stored run, a page at a time."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from harnest._core.ledger import add_usage
from harnest._core.progress import Address
from harnest._storage.history import TaskRecord
from harnest._storage.log import find
from harnest._storage.stores.protocol import RunInfo, Store
from harnest._tooling.reports import keyed
from harnest._values import Tree, dump
from harnest.document._node_context import PROGRESS
from harnest.studio._drawings import stored_drawing
from harnest.studio._errors import NotFoundError
from harnest.studio._outcomes import messages, outcome, pause
from harnest.studio._reading import Go, Reading
from harnest.studio._replies import Reply, Value, failure, preview

_MOST_RUNS_KEPT = 4
_TASKS_IN_A_SUMMARY = 10
_TASK_ID = re.compile(r"(\d{1,9}\.\d{1,9}(?:\.\d{1,9}\.\d{1,9})*)(?:-(\d{1,9}))?")
_MILDEST_FIRST = ("discarded", "completed", "caught", "unfinished", "paused", "failed")


class History:
    def __init__(self, store: Store, info: RunInfo) -> None:
        self._reading = Reading(store, info)
        self.log = self._reading.log
        self.lock = threading.Lock()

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
        frame = self._reading.frame(address, wanted)
        latest = self._reading.latest(address)
        counts = Counter(name for name, _ in latest.values())
        lasts = {name: (place, status) for place, (name, status) in latest.items()}
        return {
            "steps": [
                self._step(address, number, self._reading.goes(address, number))
                for number in wanted
                if number in frame
            ],
            "total": self._reading.last_step(address),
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
        if not (step := self._reading.frame(address, [number]).get(number)):
            raise NotFoundError(f"Run {self.log.info.run_id!r} has no step {number} on record.")
        goes = self._reading.goes(address, number)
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

    def _go(self, id: str) -> Go:
        if not (go := self._reading.go(*_address(id))):
            raise NotFoundError(f"Run {self.log.info.run_id!r} has no task {id} on record.")
        return go

    def _step(self, address: Address, number: int, goes: list[Go]) -> Reply:
        latest = self._reading.latest_in(address, [number]).values()
        return {
            "number": number,
            "committed": self._reading.is_committed(address, number),
            "task_count": len(goes),
            "tasks": list(map(self._summary, goes[:_TASKS_IN_A_SUMMARY])),
            "nodes": dict(sorted(latest, key=lambda pair: _MILDEST_FIRST.index(pair[1]))),
        }

    def _summary(self, go: Go) -> Reply:
        task = go.task
        usage = dict(task.usage)
        if go.is_last:
            add_usage(usage, self._reading.usage_inside(go.address))
        return {
            "id": f"{_id(go.address)}-{go.number}",
            "node": task.node,
            "name": go.name,
            "status": task.status,
            "routes": task.routes,
            "attempts": task.attempts,
            "started": task.started,
            "duration": task.duration,
            "usage": usage,
            "inner": self._reading.kind(go.address) if go.is_last else None,
            "preview": "" if task.status == "unfinished" else preview(_gist(task)),
        }


def _gist(task: TaskRecord) -> Tree:
    if task.error:
        return str(task.error)
    if task.pause and task.status == "paused":
        return task.pause.prompt
    output = task.output
    if task.status == "caught":
        return "{type}: {message}".format_map(dump(output))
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
    """The histories of the runs that were looked at last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, float], History] = {}

    @contextmanager
    def of(self, run_id: str) -> Iterator[History]:
        info = find(self._store, run_id)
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
