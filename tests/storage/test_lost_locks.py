"""A node that reads the store's files, as a search or a backup does, takes no lock from it."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from common import chain, until
from durable_tools import Place, header

from harnest import RunBusyError, Runner
from harnest._storage.stores import sqlite
from harnest._storage.stores.locks import _offset

SHM_WRITE, SHM_MAPPED = 120, 128


def read_all(folder):
    return sum(len(path.read_bytes()) for path in folder.rglob("*") if path.is_file())


def in_another_process(code, *arguments):
    """What `code` prints."""
    command = [sys.executable, "-S", "-c", f"import fcntl, os, sqlite3, sys\n{code}", *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout.strip()


def has_classic_lock(path, byte):
    """Whether another process can take a byte as the first release and SQLite do."""
    code = "fcntl.lockf(os.open(sys.argv[1], os.O_RDWR), 6, 1, int(sys.argv[2])); print('taken')"
    return in_another_process(code, path, byte) == "taken"


def try_to_resume(place):
    with pytest.raises(RunBusyError):
        Runner(chain(search=str), store=place.open()).resume("r")


def test_a_run_stays_its_drivers(place, processes):
    def search(_):
        read_all(place.folder)
        return processes.run(try_to_resume, place)

    assert Runner(chain(search=search), store=place.open()).run(run_id="r").output == 0


def test_our_locks_and_the_classic_ones_of_the_first_release_exclude_each_other(place):
    store = place.open()
    assert _offset("r") == 440629236454 and store.lock("r")
    read_all(place.folder)
    (file,) = place.folder.glob("*locks")
    assert not has_classic_lock(file, _offset("r"))
    store.unlock("r")
    assert has_classic_lock(file, _offset("r"))

    with open(file, "r+b") as classic:
        classic.seek(_offset("r"))
        os.lockf(classic.fileno(), os.F_TLOCK, 1)
        assert store.is_locked("r")
    with open(file, "r+b") as classic:
        classic.seek(_offset("r"))
        os.lockf(classic.fileno(), os.F_TLOCK, 1)
        assert not store.lock("r")


def hold_and_have_children(place, news):
    store = place.open()
    assert store.lock("r")
    spawned = subprocess.Popen(["sleep", "120"], close_fds=False)
    if not os.fork():
        store.unlock("r")
        news.put((os.getpid(), spawned.pid, store.lock("r")))
    time.sleep(120)


def test_death_frees_a_lock_even_if_forked_and_spawned_children_live_on(place, processes):
    news, store = processes.queue(), place.open()
    parent = processes.start(hold_and_have_children, place, news)
    *children, is_taken_by_child = news.get()
    try:
        assert not is_taken_by_child and store.is_locked("r")
        parent.kill()
        until(lambda: not store.is_locked("r"))
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)


def search_and_die(place):
    def search(_):
        read_all(place.folder)
        look = "db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA schema_version'); db.close()"
        in_another_process(look, place.folder / "runs.db")

    graph = chain(search=search, pay=lambda _: "paid", die=lambda _: os._exit(9))
    Runner(graph, store=place.open()).run(run_id="r")


def test_steps_saved_after_another_process_has_closed_the_database_are_kept(tmp_path, processes):
    assert processes.run(search_and_die, place := Place("sqlite", tmp_path)) == 9
    assert Runner(chain(search=str), store=place.open()).get("r").outputs.get("pay") == "paid"


def test_the_shared_memory_file_is_not_reset_under_us(tmp_path):
    store = Place("sqlite", tmp_path).open()
    store.write(header("r"), [], {})
    read_all(tmp_path)
    assert not has_classic_lock(tmp_path / "runs.db-shm", SHM_MAPPED)
    store.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runs.db", "runs.db-locks"]


def test_no_checkpoint_changes_the_database_under_a_read(tmp_path):
    store = Place("sqlite", tmp_path).open()
    store.write(header("r"), [], {})
    checkpoint = "print(*sqlite3.connect(sys.argv[1]).execute('PRAGMA wal_checkpoint').fetchone())"

    def pages_copied():
        return int(in_another_process(checkpoint, store.path).split()[2])

    with store._reader.mutex, store._reader.reading() as db:
        rows = db.execute("SELECT * FROM sqlite_master")
        read_all(tmp_path)
        assert pages_copied() == 0 and rows.fetchall()
    assert pages_copied() > 0


def test_writers_stay_out_even_if_the_files_are_read_in_the_middle_of_a_write(tmp_path):
    store, seen = Place("sqlite", tmp_path).open(), []

    class Records(list):
        def __iter__(self):
            read_all(tmp_path)
            seen.append(has_classic_lock(tmp_path / "runs.db-shm", SHM_WRITE))
            seen.append(has_classic_lock(tmp_path / "runs.db-locks", _offset(sqlite._WRITING)))
            return super().__iter__()

    assert store.write(header("r"), Records(), {})
    assert seen == [True, False], "SQLite's lock is free, but not the one that our writers take"


def test_closing_the_store_leaves_the_applications_own_connection_its_locks(tmp_path):
    store, descriptors = Place("sqlite", tmp_path).open(), []
    store.write(header("r"), [], {})
    with closing(sqlite3.connect(store.path)) as own:
        own.execute("CREATE TABLE orders (id)")
        for _ in range(3):
            assert store.info("r")
            store.close()
            descriptors.append(len(os.listdir("/dev/fd")))
        assert not has_classic_lock(tmp_path / "runs.db-shm", SHM_MAPPED)
        assert not has_classic_lock(store.path, 0x4000_0002)
    assert descriptors[2] <= descriptors[1]
