"""Fuzzers of stored runs. Checksums and hashes are made right again, so that damage gets far."""

import asyncio
import json
import operator
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from functools import partial
from pathlib import Path
from unittest.mock import patch

from common import chain
from stress_harness import outcome_of
from stress_mutations import ODD, mutated, scrambled

from harnest import END, ERROR, START, Edge, Event, Graph, Join, Map, Node, Pause, Retry, Runner
from harnest._compiler.planner import compile_graph
from harnest._compiler.registry import load_backend
from harnest._storage import journal
from harnest._storage.log import Log, seal
from harnest._storage.packing import key_of
from harnest._storage.stores.headers import header_in
from harnest.backend import Driver, Session, Task
from harnest.stores import DirectoryStore, MemoryStore, SqliteStore


def graph():
    """Its runs have every kind of record. It loops, so that a damaged count of steps would tell."""

    async def split(_, context):
        state = {"log": ["split"], "terms": "§ " * 600}
        route = "go" if context.step > 1 else "again"
        return Event([1, 2], route, "Split.", state, usage={"tokens": 3})

    async def check(n):
        yield Event(message="Checked.", state_delta={"log": [n]})
        yield Pause(n, choices={"keep": None, "change": Decimal}) if n == 2 else n

    async def risk(_):
        raise ConnectionError("no route")

    async def echo(value):
        return value

    async def total(both, context):
        if context.deps == "fail":
            raise KeyError("total")
        return Event((1, both["items"]), "nowhere" if context.deps == "stray" else "done")

    item = Node(chain("item", check=check, echo=echo), retry=Retry(2, delay=0))
    nodes = {"split": split, "items": Map(item), "risk": risk, "mend": echo}
    edges = [
        *(Edge(START, "split"), Edge("split", "split", "again"), Edge("split", "items", "go")),
        *(Edge("split", "risk", "go"), Edge("risk", "mend", ERROR), Edge("mend", "both")),
        *(Edge("items", "both"), Edge("both", "total"), Edge("total", END, "done")),
    ]
    nodes |= {"both": Join(), "total": total}
    return Graph("order", nodes, edges, reducers={"log": operator.add}, max_steps=20)


class TextStore(MemoryStore):
    """Holds text and reads its headers as a store on disk does, at the speed of memory."""

    durable = True

    def __init__(self):
        super().__init__()
        self.headers = []
        self.damaged_header = None

    def write(self, info, records, values):
        self.headers.append(info)
        return super().write(info, records, values)

    def info(self, run_id):
        if self.damaged_header and run_id == "r" and not self.headers:
            return header_in(self, run_id, self.damaged_header)
        return super().info(run_id)

    def put(self, info, records, values=None):
        """Hold nothing but this run."""
        self.__init__()
        lines = [seal(json.dumps(record)[1:-1], number) for number, record in enumerate(records)]
        super().write(info._replace(version=1, records=len(records)), lines, values or {})


def answers_for(result):
    return {pause.id: {"change": "1.5"} for pause in result.pauses}


def stages():
    """A header and unpacked records, for each write of a run that pauses, fails twice and ends."""
    runner = Runner(graph(), store=(store := TextStore()))
    with patch.object(journal, "spacing", lambda top: 7):
        paused = runner.run(run_id="r")
        assert runner.resume("r", answers_for(paused), deps="stray").status == "failed"
        assert runner.resume("r", deps="fail").status == "failed"
        assert runner.resume("r").status == "completed"
    log = Log.of(store, "r")
    log.fetch(packed := log.parse(log.raw(0), 0))
    records = list(map(log.unpack, packed))
    assert len({record["kind"] for record in records}) == 9
    return [(info, records[: info.records]) for info in store.headers]


def look_at(result):
    for part in ("output", "state", "outputs", "pauses"):
        outcome_of(partial(getattr, result, part))
    repr(result)
    return result.status


def use_all_of(runner, rng):
    """Read the run "r" in every way, fork it and go on with it. Gives what came of the last."""

    def resume():
        answers = {}
        outcome_of(lambda: answers.update(answers_for(runner.get("r"))))
        return look_at(runner.resume("r", answers, allow_changed=rng.random() < 0.3))

    outcome_of(lambda: look_at(runner.get("r")))
    outcome_of(lambda: [*map(look_at, runner.list()), *runner.runs.summaries()])
    outcome_of(lambda: [outcome_of(partial(dict, step.changes)) for step in runner.history("r")])
    if rng.random() < 0.3:
        outcome_of(lambda: look_at(runner.fork("r", rng.randint(1, 4), allow_changed=True)))
    return outcome_of(resume)


def records(rng):
    samples, runner = stages(), Runner(graph(), store=(store := TextStore()))

    def try_one():
        info, records = rng.choice(samples)
        records = list(records)
        number = rng.randrange(rng.choice([0, info.checkpoint, info.checkpoint]), len(records))
        if (roll := rng.random()) < 0.1:
            records.insert(number, rng.choice(samples[-1][1]))
        elif roll < 0.2 and number:
            del records[number]
        elif type(changed := mutated(records[number], rng)) is dict:
            records[number] = changed
        store.put(info._replace(checkpoint=min(info.checkpoint, len(records))), records)
        return use_all_of(runner, rng)

    yield try_one


def headers(rng):
    samples, runner = stages(), Runner(graph(), store=(store := TextStore()))
    odd = [*ODD, "paused", "failed", "completed", "cancelled", "queued", "running"]

    def try_one():
        store.put(*rng.choice(samples))
        store.damaged_header = json.dumps(mutated(store.info("r")._asdict(), rng, odd))
        return use_all_of(runner, rng)

    yield try_one


def keep(values, data):
    text = json.dumps(data)
    values[key := key_of(text)] = text
    return key


DOUBLINGS = [
    lambda key: {"$parts": [key, key]},
    lambda key: [{"$stored": key}, {"$stored": key}],
    lambda key: {"a": {"$stored": key}, "b": {"$escaped": [["$stored", {"$stored": key}]]}},
    lambda key: [{"$parts": [], "a": {"$stored": key}}, {"$stored": key}],
    lambda key: [{"$stored": "0", "$escaped": [["a", {"$stored": key}]]}, {"$stored": key}],
    lambda key: [{"$parts": [key]}, {"$stored": key}],
    lambda key: {"$parts": [key]},
    lambda key: {"$stored": key},
]


def packed_values(rng):
    """Values that refer to one another at random, to themselves, and many times over."""
    samples, runner = stages(), Runner(graph(), store=(store := TextStore()))

    def try_one():
        values = {"1" * 32: json.dumps([{"$stored": "1" * 32}])}
        key = keep(values, rng.choice(["", "text", [], [1], {}, {"a": 1}, *ODD[:3]]))
        for _ in range(rng.randrange(4)):
            piece = rng.choice(DOUBLINGS)(rng.choice(list(values)))
            keep(values, mutated(piece, rng) if rng.random() < 0.3 else piece)
        # A size in between is that of a large value, which takes as long to read as it is large.
        other, doubling = rng.choice(list(values)), rng.choice(DOUBLINGS)
        for _ in range(rng.choice([0, 0, 1, 5, 40, 64, 1200])):
            key = keep(values, doubling(key))
        references = [{"$stored": each} for each in (key, key, key, other)]

        info, records = rng.choice(samples)
        records, number = list(records), rng.randrange(info.checkpoint, len(records))
        if rng.random() < 0.5:
            records[0] = records[info.checkpoint] = json.loads(json.dumps(records[info.checkpoint]))
            records[0]["progress"].setdefault("state", {})["extra"] = rng.choice(references)
        elif type(changed := mutated(records[number], rng, references)) is dict:
            records[number] = changed
        store.put(info, records, values)
        return use_all_of(runner, rng)

    yield try_one


def _files(rng, open_store, damage):
    """A session's completed run and its paused one, "r", damaged anew for each input."""
    whole, copy = Path("whole"), Path("copy")
    first = Runner(graph(), store=open_store(whole))
    done = first.run(session_id="s")
    first.resume(done.run_id, answers_for(done))
    first.run(run_id="r", session_id="s")
    runner = Runner(graph(), store=(store := open_store(copy)))
    getattr(first.runs.store, "close", list)()

    def try_one():
        getattr(store, "close", list)()
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(whole, copy)
        damage(sorted(path for path in copy.rglob("*") if path.is_file() and path.stat().st_size))
        outcome = use_all_of(runner, rng)
        outcome_of(lambda: runner.cancel("r"))
        outcome_of(lambda: look_at(runner.submit(session_id="s")))
        outcome_of(lambda: runner.runs.prune(sessions=True))
        return outcome

    return try_one


def _changed_json(text, rng):
    return json.dumps(mutated(json.loads(text), rng), separators=(",", ":"))


def directory_files(rng):
    def damage(files):
        ours = [path for path in files if path.parent.name == "r"]
        raw = (path := rng.choice(files + ours)).read_bytes()
        match rng.randrange(10):
            case 0:
                path.unlink()
                rng.choice([path.mkdir, path.touch, partial(path.symlink_to, path.name), list])()
            case 1:
                shutil.rmtree(path.parent)
                rng.choice([path.parent.touch, path.parent.mkdir, list])()
            case 2 | 3 | 4 | 5:  # The last line, or the whole of a file of one object.
                lines = [raw] if path.suffix == ".json" else raw.splitlines()
                path.write_bytes(b"\n".join([*lines[:-1], _changed_json(lines[-1], rng).encode()]))
            case _:
                path.write_bytes(scrambled(raw, rng))

    yield _files(rng, partial(DirectoryStore, sync=False), damage)


_COLUMNS = {
    "format": ["version"],
    "runs": ["id", "status", "version", "header", "header", "header"],
    "records": ["run", "number", "record"],
    "values": ["owner", "key", "value"],
    "sessions": ["id", "note", "note"],
}


def sqlite_files(rng):
    def damage(files):
        (path,) = files
        if rng.random() < 0.5:
            raw = bytearray(path.read_bytes())
            for _ in range(rng.choice([1, 4, 30])):  # A page begins with its structure.
                page = rng.choice([0, rng.randrange(len(raw) // 4096)]) * 4096
                raw[page + rng.randrange(rng.choice([120, 4096]))] = rng.randrange(256)
            path.write_bytes(raw if rng.random() < 0.8 else scrambled(bytes(raw), rng))
            return
        column = rng.choice(_COLUMNS[table := rng.choice(list(_COLUMNS))])
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            (old,) = rng.choice(db.execute(f"SELECT {column} FROM harnest_{table}").fetchall())
            new = rng.choice([b"\xff", str(old).encode(), "", "x", -1, 2**62, 1.5])
            if column in ("header", "note") and rng.random() < 0.8:
                new = _changed_json(old, rng)
            query = f"UPDATE OR REPLACE harnest_{table} SET {column} = ? WHERE {column} = ?"
            db.execute(query, [new, old])

    yield _files(rng, lambda folder: SqliteStore(folder / "runs.db", sync=False), damage)


def plan():
    return compile_graph(graph(), "native", load_backend("native"), None, stacklevel=1)


class Saving(Driver):
    """Saves every task of a hosted run, and notes each thing that a crash could leave."""

    def __init__(self, session, state):
        self.session, self.state, self.saves = session, state, []

    async def drive(self, execution):
        while True:
            tasks = await execution.advance()
            self.save(execution)
            if not tasks:
                return
            await asyncio.gather(*(self.run(execution, task) for task in tasks))

    async def run(self, execution, task):
        await execution.run(task, self)
        self.save(task)

    def save(self, part):
        if isinstance(part, Task) or part.task:
            parts = [*self.saves[-1], json.dumps(self.session.patch(part))]
        else:
            changed, unset = self.session.take_changes()
            self.state = {k: v for k, v in self.state.items() if k not in unset} | changed
            self.session.take_messages()
            parts = [json.dumps(self.state), json.dumps(self.session.save())]
        self.saves.append(parts)


def sessions(rng):
    """What a framework's own persistence keeps of a hosted run: a record, and patches."""
    compiled = plan()

    async def drive(state, record, *patches):
        session = Session(compiled, record, state)
        for each in patches:
            session.load(each)
        execution = session.resume(answers_for(session)) if record else session.start(None)
        await (driver := Saving(session, state)).drive(execution)
        return execution.status, driver.saves

    def go_on(parts):
        return loop.run(drive(*map(json.loads, parts)))

    def try_one():
        parts = list(rng.choice(samples))
        which = rng.choice([1, rng.randrange(1, len(parts)), len(parts) - 1])
        parts[which] = _changed_json(parts[which], rng)
        return outcome_of(lambda: go_on(parts)[0])

    with asyncio.Runner() as loop:
        status, samples = go_on(["{}", "null"])
        assert status == "paused"
        status, later = go_on(samples[-1])
        samples += later[:-1]
        assert status == "completed"
        assert {go_on(parts)[0] for parts in samples} == {"paused", "completed"}
        yield try_one
