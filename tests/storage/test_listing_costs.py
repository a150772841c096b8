"""A page costs what it shows, and a poll what there is to drive, which it never misses."""

import asyncio
import gc
import os
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager

import pytest
from common import chain
from durable_tools import Place, approval, close, header
from format_1_runs import FOLDER

from harnest import Runner, Runs
from harnest._storage.stores import directory, directory_index
from harnest._storage.stores.headers import header_text
from harnest.stores import DirectoryStore
from harnest.worker import Worker

FILTERS = [
    {},
    {"status": "failed"},
    {"status": ["completed", "paused"]},
    {"graph": "rare"},
    {"graph": "common"},
    {"session_id": "rare"},
    {"session_id": "common"},
    {"graph": "common", "session_id": "rare"},
    {"status": "paused", "graph": "rare"},
    {"status": "queued", "graph": "common"},
]


def headers(start, stop):
    """The oldest 60 are rare in one way each. The rest are alike, and completed or paused."""
    for n in range(start, stop):
        rare = n % 3 if n < 60 else None
        status = "failed" if rare == 0 else ["completed", "paused"][n % 2]
        graph, session_id = ("rare" if rare == kind else "common" for kind in (1, 2))
        yield header(f"run {n}", status, graph, session_id, float(n))


def fill(store, start, stop):
    for info in headers(start, stop):
        assert store.write(info, [], {})


def ids(found):
    return [each.run_id for each in found]


def work_off(runner):
    results = []
    asyncio.run(Worker(runner, on_result=results.append).serve(until_idle=True))
    return ids(results)


@contextmanager
def counting_lines():
    """The lines of Python that this thread runs. Looking at a run takes at least one."""
    lines, usual = [], sys.gettrace()

    def trace(frame, event, argument):
        lines.append(event)
        return trace

    sys.settrace(trace)
    try:
        yield lines
    finally:
        sys.settrace(usual)


def sqlite_steps(store, work):
    steps = []
    store.info("any")
    store._reader._db.set_progress_handler(lambda: steps.append(1), 1)
    work()
    return len(steps)


def test_a_page_of_sqlite_takes_the_same_steps_however_many_runs_there_are(tmp_path):
    runs, costs = Runs(Place("sqlite", tmp_path).open(sync=False)), []
    for start, stop in [(0, 200), (200, 2000)]:
        fill(runs.store, start, stop)
        pages = [lambda each=each: runs.summaries(**each, limit=5) for each in FILTERS]
        costs.append([sqlite_steps(runs.store, page) for page in pages])
    assert costs[0] == costs[1] and min(costs[0]) > 0


def test_studio_counts_only_so_far_past_its_page(tmp_path):
    pytest.importorskip("starlette")
    from harnest.studio._runs import RunCalls
    from harnest.studio._sources import Sources

    runs, costs = Runs(Place("sqlite", tmp_path).open(sync=False)), []
    with closing(RunCalls(runs, Sources(str(tmp_path)))) as studio:
        for start, stop in [(0, 600), (600, 2000)]:
            fill(runs.store, start, stop)
            costs.append(sqlite_steps(runs.store, lambda: studio.runs(limit=5)))
        page = studio.runs("paused", offset=10, limit=2)
    assert costs[0] == costs[1]
    assert [run["run_id"] for run in page["runs"]] == ["run 1979", "run 1977"]
    assert (page["counts"]["failed"], page["counts"]["paused"]) == (20, page["counted_to"])


def test_a_poll_does_no_work_for_finished_or_paused_runs(store, monkeypatch):
    runner, costs = Runner(chain("common", only=str), store=store), []
    runner.submit(run_id="queued")
    listed = []
    monkeypatch.setattr(os, "listdir", lambda path, ls=os.listdir: listed.append(path) or ls(path))
    for start, stop in [(0, 10), (10, 200)]:
        fill(store, start, stop)
        for _ in range(2):  # The first fills caches.
            gc.collect()  # Or a finalizer may run among the lines.
            with counting_lines() as lines:
                assert ids(runner.runs.summaries(["queued", "running"])) == ["queued"]
        costs.append(len(lines))
    assert costs[0] == costs[1]
    assert work_off(runner) == ["queued"] and getattr(store, "path", None) not in listed


def test_an_unreadable_run_takes_no_place_on_the_page(tmp_path):
    fill(store := Place("sqlite", tmp_path).open(sync=False), 0, 100)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE harnest_runs SET header = '' WHERE id IN ('run 99', 'run 95')")
    assert ids(Runs(store).summaries("paused", limit=2)) == ["run 97", "run 93"]


def test_rows_of_the_first_release_are_listed_and_then_indexed(tmp_path):
    shutil.copytree(FOLDER / "sqlite", tmp_path / "store")
    place = Place("sqlite", tmp_path / "store")
    runs, before = Runs(place.open(sync=False)), place.files()
    assert ids(runs.summaries(session_id="customer 7", limit=1)) == ["paused"]
    close(runs.store)
    assert place.files() == before

    fill(runs.store, 0, 10)
    late = header("late", "queued", "order", "customer 7", 4e9)
    unindexed = "SELECT id FROM harnest_runs WHERE created IS NULL"
    with closing(sqlite3.connect(runs.store.path, isolation_level=None)) as db:
        db.execute(
            "INSERT OR IGNORE INTO harnest_runs (version, header, status, id) VALUES (?,?,?,?)",
            [1, header_text(late), "queued", "late"],
        )
        assert db.execute(unindexed).fetchall() == [("late",)]
        assert ids(runs.summaries(session_id="customer 7", limit=2)) == ["late", "paused"]
        assert ids(runs.summaries(graph="rare", limit=1)) == ["run 7"]
        place.open().write(header("another"), [], {})
        assert db.execute(unindexed).fetchall() == []
        assert db.execute("SELECT * FROM harnest_format").fetchall() == [(1,)]
    assert ids(runs.summaries("queued", graph="order", limit=1)) == ["late"]


def queue_answer_and_die(folder, point):
    """Dies just before the `point`th change to a file."""
    left = [point]

    def die_in_time(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.mkdir"):
            left[0] -= 1
            if left[0] < 0:
                os._exit(9)

    runner = Runner(approval(), store=DirectoryStore(folder, sync=False))
    Runner(approval()).run("warm")
    sys.addaudithook(die_in_time)
    runner.submit("text", run_id="r")
    runner.answer("r", {runner.resume("r").pauses[0].id: "yes"})
    runner.cancel("r")


def test_a_crash_at_any_point_hides_no_run_from_a_poll(tmp_path, processes):
    seen = set()
    for point in range(1000):
        if not processes.run(queue_answer_and_die, folder := tmp_path / str(point), point):
            break
        store = DirectoryStore(folder)
        seen.add(status := (info := store.info("r")) and info.status)
        drivable = ["r"] if status in ("queued", "running") else []
        assert ids(store.infos(["queued", "running"])) == drivable, point
        assert [path.name for path in folder.glob(".index/drivable/*")] == drivable, point
    assert seen == {None, "queued", "running", "paused", "cancelled"}


@contextmanager
def as_the_first_release():
    """It keeps no index, and drafts its runs in `.scratch`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(directory, "_DRAFTS", ".scratch")
        patch.setattr(directory_index, "DRIVABLE", ())
        patch.setattr(directory_index.DrivableIndex, "start_if_new", lambda self: None)
        yield


def test_a_poll_finds_what_the_first_release_queues_in_the_same_directory(tmp_path, monkeypatch):
    ours, theirs = DirectoryStore(tmp_path), DirectoryStore(tmp_path)
    monkeypatch.setattr(directory_index, "_SETTLED_NS", 0)
    monkeypatch.setattr(directory_index, "_REBUILD_SECONDS", 0)

    def poll_after(status, version):
        with as_the_first_release():
            assert theirs.write(header("r", status)._replace(version=version), [], {})
        return ids(ours.infos(["queued", "running"]))

    ours.write(header("earlier"), [], {})
    assert ours.infos(["queued"]) == []
    for version, status in enumerate(["queued", "paused", "queued", "failed", "running"], 1):
        assert poll_after(status, version) == ([] if status in ("paused", "failed") else ["r"])
    assert poll_after("completed", 6) == []
    monkeypatch.setattr(DirectoryStore, "_all_runs", None)  # It has nothing left to queue.
    assert ours.infos(["queued"]) == []


def test_a_directory_that_has_lost_its_index_gets_another(tmp_path):
    runner = Runner(approval(), store=tmp_path)
    runner.submit("text", run_id="first")
    shutil.rmtree(tmp_path / ".index")
    runner.submit("text", run_id="second")
    assert sorted(work_off(runner)) == ["first", "second"]
