"""A server that restarts, stays away, or commits what it never acknowledges."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from common import chain, until
from durable_tools import approval, loop, note, noted, notes, tasks
from postgres_tools import header
from servers import sql

from harnest import Event, Runner, Runs, StoreError
from harnest.stores import PostgresStore
from harnest.worker import Worker


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_runs_go_on_through_a_restart_and_no_task_repeats(postgres, url, mode, tmp_path):
    log, is_back = tmp_path / "log", threading.Event()
    waiting = Runner(approval(), store=PostgresStore(url))
    paused = waiting.run("text")

    def lap(value, context):
        note(context)
        return Event(context.step)

    def last(value):
        is_back.wait()
        return value

    graph = chain(laps=loop(60, lap), last=last)
    runner = Runner(graph, store=url, deps=log)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(runner.run) for _ in range(4)]
        try:
            until(lambda: len(notes(log)) > 20)
            postgres.restart(mode)
        finally:
            is_back.set()
        results = [future.result() for future in futures]
    assert set(Counter(line["key"] for line in notes(log)).values()) == {1}
    for result in results:
        laps = [task.output for task in tasks(runner.history(result.run_id)) if "/" in task.node]
        assert laps == list(range(1, 61)) and result.output == 60
    assert waiting.resume(paused.run_id, {paused.pauses[0].id: "yes"}).output == "sent: yes"


def test_a_worker_leaves_a_run_to_its_live_driver_after_a_restart(postgres, url, tmp_path):
    log, is_back = tmp_path / "log", threading.Event()
    graph = chain(slow=noted(lambda _: is_back.wait()))
    driver = Runner(graph, store=PostgresStore(url), deps=log)
    rival = Runner(graph, store=PostgresStore(url), deps=log)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(driver.run, run_id="r")
        try:
            until(lambda: notes(log) and rival.runs.summary("r").driven)
            postgres.restart()
            assert rival.runs.summary("r").driven
            asyncio.run(Worker(rival).serve(until_idle=True))
        finally:
            is_back.set()
        assert future.result().output is True and len(notes(log)) == 1


def test_a_server_that_stays_away_stops_runs_which_then_resume(postgres, url, tmp_path):
    log, count = tmp_path / "log", 40
    all_saved, is_down = asyncio.Barrier(count), asyncio.Event()

    async def second(value):
        if not is_down.is_set():
            if await all_saved.wait() == 0:
                await asyncio.to_thread(postgres.stop, "immediate")
                is_down.set()
            await is_down.wait()
        return value

    graph = chain(first=noted(lambda n: n * 2), second=second)
    runner = Runner(graph, store=PostgresStore(url, timeout=1), deps=log)

    async def run_all():
        runs = (runner.arun(n, run_id=str(n)) for n in range(count))
        return await asyncio.gather(*runs, return_exceptions=True)

    for error in asyncio.run(run_all()):
        assert isinstance(error, StoreError) and "Could not write to the store at" in str(error)
    with pytest.raises(StoreError, match="Connection refused"):
        runner.get("0")
    postgres.start()
    fresh = Runner(graph, store=PostgresStore(url), deps=log)
    until(lambda: not any(run.driven for run in fresh.runs.summaries()))
    assert [fresh.resume(str(n)).output for n in range(1, count)] == list(range(2, 2 * count, 2))
    assert runner.resume("0").output == 0
    assert len(notes(log)) == count


def test_a_write_whose_answer_is_lost_counts_once(url, relay, tmp_path):
    log = tmp_path / "log"
    runner = Runner(approval(), store=relay.url(url), deps=log)
    relay.lose_answer_to('"version": 1,')
    paused = runner.run("text", run_id="r", session_id="s")
    relay.lose_answer_to('"kind":"answer"')
    assert runner.resume("r", {paused.pauses[0].id: "yes"}).output == "sent: yes"
    relay.lose_answer_to('"latest"')
    assert runner.run("text", session_id="s").status == "paused"
    relay.lose_answer_to("the lock of a new run")
    runner.submit("text", run_id="the lock of a new run")
    assert relay.lost_answers == 4
    assert [task.node for task in tasks(runner.history("r"))] == ["draft", "approve", "send"]
    assert [line["node"] for line in notes(log) if line["run"] == "r"] == [
        *("draft", "approve", "send")
    ]
    assert sql(url, "SELECT * FROM harnest_locks") == []


def test_a_lost_answer_is_not_taken_for_success_when_another_wrote(url, relay):
    store, other = PostgresStore(relay.url(url)), PostgresStore(url)
    relay.lose_answer_to("mine", meanwhile=lambda: other.write(header(version=2), [], {}))
    assert store.write(header(records=1), ["mine"], {})

    relay.lose_answer_to("mine")
    assert not store.write(header(version=2, records=2, updated=9.0), ["mine"], {})
    relay.lose_answer_to("mine")
    assert not store.write(header(created=9.0, records=1), ["mine"], {})
    assert relay.lost_answers == 3 and other.read("r", 0, 9) == ["mine"]


def test_a_table_that_someone_has_locked_is_an_error_and_no_hang(url):
    import psycopg

    runs = Runs(PostgresStore(url, timeout=1))
    runs.store.write(header(), [], {})
    with psycopg.connect(url) as db:
        db.execute("LOCK TABLE harnest_runs")
        with pytest.raises(StoreError, match="lock timeout"):
            runs.summaries()
    assert len(runs.summaries()) == 1
