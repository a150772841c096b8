"""The threads that a wide step has started go away, and in nobody's way."""

import threading
from queue import SimpleQueue

import pytest
from common import chain, until

from harnest import Map, Runner
from harnest._support import threads

WIDTH = 50


class Watched(SimpleQueue):
    """Counts the threads that will wake by themselves, and so might all at once."""

    def __init__(self):
        self.timed, self.most = set(), 0

    def get(self, timeout):
        if timeout is not None:
            self.timed.add(threading.get_ident())
            self.most = max(self.most, len(self.timed))
        try:
            return super().get(timeout=timeout)
        finally:
            self.timed.discard(threading.get_ident())


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(threads, "_pool", pool := threads._Pool(1024))
    pool._queue = Watched()
    return pool


def start_threads():
    together = threading.Barrier(WIDTH)

    def meet(_):
        together.wait()
        started.append(threading.current_thread())

    started = []
    assert Runner(chain(each=Map(meet))).run([0] * WIDTH).status == "completed"
    return started


def test_idle_threads_do_not_wake_together_and_all_leave(pool, monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.2)
    for _ in range(2):
        started = start_threads()
        until(lambda started=started: not any(thread.is_alive() for thread in started))
    assert pool._queue.most == 1


def test_they_leave_even_if_the_one_that_kept_time_never_comes_back(pool, monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 60)
    start_threads()
    until(lambda: pool._spare == WIDTH and pool._queue.timed)
    release, jobs = threading.Event(), []
    while pool._has_timer:
        pool.submit(job := threads._Job(release.wait))
        until(lambda job=job: job.running)
        jobs.append(job)
    for job in jobs:
        pool.abandon(job)
    until(lambda: pool._threads == 0)
    release.set()
