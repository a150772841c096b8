"""Locks and fences, when their holder dies, stalls, forks or is cut off."""

import asyncio
import os
import signal
import threading
import time

import pytest
from common import chain, until
from durable_tools import Spy, approval, noted, notes
from postgres_tools import header
from servers import sql

from harnest import RunBusyError, Runner, StoreError
from harnest.stores import PostgresStore

FOR_EVER = 86_400


def hold_and_fork(url, news):
    store = PostgresStore(url, lease=FOR_EVER)
    assert store.lock("parent's")
    if not os.fork():
        store.unlock("parent's")
        news.put((os.getpid(), store.lock("parent's"), store.lock("child's")))
    time.sleep(120)


def test_death_frees_a_lock_at_once_even_if_a_forked_child_lives_on(url, processes):
    news, store = processes.queue(), PostgresStore(url)
    parent = processes.start(hold_and_fork, url, news)
    child, *taken = news.get()
    try:
        assert taken == [False, True] and store.is_locked("parent's")
        parent.kill()
        until(lambda: not store.is_locked("parent's"))
        assert store.lock("parent's") and not store.lock("child's")
        store.unlock("parent's")
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_live_holder_outlasts_its_lease_on_one_connection(url):
    holder, other = PostgresStore(url, lease=1), PostgresStore(url)
    assert holder.lock("r")
    session = (
        "SELECT pid, now() - backend_start > '1.5 s' FROM pg_locks JOIN pg_stat_activity "
        "USING (pid) WHERE mode = 'ExclusiveLock' AND locktype = 'advisory' "
        "AND datname = current_database()"
    )
    ((pid, _),) = sql(url, session)
    while (seen := sql(url, session)) != [(pid, True)]:
        assert seen == [(pid, False)] and other.is_locked("r")
        time.sleep(0.05)
    holder.unlock("r")


def test_any_number_of_locks_take_one_place_in_the_servers_lock_table(url):
    store, names = PostgresStore(url), list(map(str, range(300)))
    assert all(map(store.lock, names))
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    assert sql(url, f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND {here}") == [
        (1,)
    ]
    for name in names:
        store.unlock(name)
    assert sql(url, "SELECT * FROM harnest_locks") == []


def test_asking_never_makes_a_lock_fail(url):
    store, asker, done = PostgresStore(url), PostgresStore(url), threading.Event()
    store.set_session("any", None)

    def ask():
        while not done.is_set():
            asker.is_locked("r")

    (thread := threading.Thread(target=ask)).start()
    try:
        for _ in range(40):
            sql(url, "INSERT INTO harnest_locks VALUES ('r', 7, 0)")  # As a dead holder leaves it.
            assert store.lock("r")
            store.unlock("r")
    finally:
        done.set()
        thread.join()


def stalling(work):
    """A graph whose second node stops the whole process, if `work` is `stall`."""
    return chain(first=noted(lambda _: 1), second=noted(lambda _: work()), last=noted(str))


def stall():
    signal.raise_signal(signal.SIGSTOP)  # After os.kill, this thread would run on for a moment.
    return "stalled"


def outcome_of(work):
    try:
        return work().status
    except RunBusyError as error:
        return type(error).__name__


def stall_in_a_task(url, log, outcomes):
    runner = Runner(stalling(stall), store=PostgresStore(url, lease=1), deps=log)
    outcomes.put(outcome_of(lambda: runner.run(run_id="r")))


def test_a_stalled_driver_loses_its_run_and_writes_nothing(url, processes, tmp_path):
    log, outcomes = tmp_path / "log", processes.queue()
    stalled = processes.start(stall_in_a_task, url, log, outcomes)
    runner = Runner(stalling(lambda: "fresh"), store=url, deps=log)
    store = runner.runs.store
    until(lambda: len(notes(log)) == 2 and not store.is_locked("r"))

    # The header is as the stalled driver left it, so only the lock can fence it.
    before = store.info("r")
    assert store.lock("r")
    store.unlock("r")
    os.kill(stalled.pid, signal.SIGCONT)
    assert outcomes.get() == "RunBusyError" and store.info("r") == before
    assert runner.resume("r").output == "fresh"
    assert [line["node"] for line in notes(log)] == ["first", "second", "second", "last"]


def stall_in_a_session(url, method, outcomes):
    store = PostgresStore(url, lease=1)

    def late(*arguments):
        stall()
        return getattr(store, method)(*arguments)

    runner = Runner(approval(), store=Spy(store, **{method: late}))
    outcomes.put(outcome_of(lambda: runner.run("text", run_id="late", session_id="s")))


@pytest.mark.parametrize("method", ["set_session", "write"])
def test_a_stall_while_starting_a_turn_gives_the_session_no_second_run(url, processes, method):
    outcomes, runner = processes.queue(), Runner(approval(), store=url)
    stalled = processes.start(stall_in_a_session, url, method, outcomes)
    store = runner.runs.store
    until(lambda: store.is_locked("session\ts"))
    assert runner.run("text", run_id="prompt", session_id="s").status == "paused"
    note = store.session("s")
    os.kill(stalled.pid, signal.SIGCONT)
    assert outcomes.get() == "RunBusyError"
    assert [run.run_id for run in runner.list()] == ["prompt"] and store.session("s") == note


def test_a_holder_that_was_cut_off_keeps_just_what_nobody_took(url, relay):
    holder, other = PostgresStore(relay.url(url), timeout=1, lease=1), PostgresStore(url)
    for name in ("taken", "kept"):
        assert holder.lock(name) and holder.write(header(name), [], {})
    relay.cut()
    until(lambda: other.lock("taken"))
    relay.mend()
    until(lambda: other.is_locked("kept"))
    assert holder.write(header("kept", version=2), [], {})
    with pytest.raises(RunBusyError, match="another took its place"):
        holder.write(header("taken", version=2, records=1), ["1"], {"k": "1"})
    with pytest.raises(RunBusyError):
        holder.delete("taken")
    assert other.info("taken") == header("taken") and other.read("taken", 0, 9) == []
    holder.unlock("taken")
    holder.unlock("kept")
    assert other.write(header("taken", version=2), [], {}) and not other.is_locked("kept")
    other.unlock("taken")


def test_unlocking_waits_for_no_network_and_takes_effect_when_there_is_one(url, relay):
    holder, other = PostgresStore(relay.url(url), timeout=1, lease=FOR_EVER), PostgresStore(url)
    names = list(map(str, range(50)))
    assert all(map(holder.lock, [*names, "kept"]))
    relay.cut()

    async def unlock_all():
        for name in names:
            holder.unlock(name)
        return holder._server.is_down

    assert not asyncio.run(unlock_all()), "the loop waited until the server was given up"
    assert other.is_locked("0")
    with pytest.raises(StoreError, match=r"no answer|timeout expired"):
        holder.info("r")
    relay.mend()  # The server still believes in the old connection.
    until(lambda: sql(url, "SELECT name FROM harnest_locks") == [("kept",)])
    assert other.is_locked("kept")
    holder.unlock("kept")
