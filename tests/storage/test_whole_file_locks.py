"""The stores as the BSDs have them. `flock` means the same there as here."""

import os
import signal
import time

import pytest
from common import chain, until
from durable_tools import Place
from test_lost_locks import hold_and_have_children, read_all, try_to_resume

from harnest import Runner, StoreError
from harnest._storage.stores import byte_locks


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(byte_locks, "HAS_BYTE_LOCKS", False)
    return Place("directory", tmp_path / "store")


def without_byte_locks(function, *arguments):
    byte_locks.HAS_BYTE_LOCKS = False
    function(*arguments)


def test_a_run_stays_its_drivers_and_leaves_no_lock_behind(place, processes):
    def search(_):
        read_all(place.folder)
        return processes.run(without_byte_locks, try_to_resume, place)

    assert Runner(chain(search=search), store=place.open()).run(run_id="r").output == 0
    assert [path.name for path in place.folder.glob(".locks*")] == [".locks"]


def test_death_frees_a_lock_even_if_children_live_on(place, processes):
    news, store = processes.queue(), place.open()
    parent = processes.start(without_byte_locks, hold_and_have_children, place, news)
    *children, is_taken_by_child = news.get()
    try:
        assert not is_taken_by_child and store.is_locked("r") and not store.lock("r")
        parent.kill()
        until(lambda: not store.is_locked("r"))
        assert store.lock("r") and store.is_locked("r") and not store.lock("r")
        store.unlock("r")
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)


def take_turns(place):
    store, inside = place.open(), place.folder / "inside"
    for _ in range(150):
        while not store.lock("r"):
            pass
        inside.mkdir()
        time.sleep(0)
        inside.rmdir()
        store.unlock("r")


def test_no_two_processes_hold_a_lock_whose_file_comes_and_goes(place, processes):
    rivals = [processes.start(without_byte_locks, take_turns, place) for _ in range(3)]
    for rival in rivals:
        rival.join()
    assert [rival.exitcode for rival in rivals] == [0, 0, 0]


def look_often(place, news):
    store = place.open()
    news.put("looking")
    while True:
        store.is_locked("r")


def test_to_look_at_a_lock_is_in_nobodys_way(place, processes):
    store, news = place.open(), processes.queue()
    processes.start(without_byte_locks, look_often, place, news)
    news.get()
    for _ in range(1000):
        assert store.lock("r")
        store.unlock("r")


def test_sqlite_is_only_read(tmp_path, monkeypatch):
    place, graph = Place("sqlite", tmp_path), chain(echo=str)
    Runner(graph, store=place.open()).run("kept", run_id="r")
    monkeypatch.setattr(byte_locks, "HAS_BYTE_LOCKS", False)
    runner = Runner(graph, store=place.open())
    with pytest.raises(StoreError, match="Use a directory or PostgreSQL"):
        runner.run("new")
    assert [each.output for each in runner.list()] == ["kept"]
