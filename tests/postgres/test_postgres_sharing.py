"""Several processes on one database."""

import asyncio
import operator
import os
import signal
from collections import Counter
from itertools import count

import pytest
from common import chain, until
from durable_tools import Spy, approval, everything, finish, noted, notes, seen, tasks
from test_killed_drivers import answer_each

from harnest import Event, RunBusyError, Runner
from harnest.stores import open_store
from harnest.worker import Worker


def die_after_write(url, backend, log, fatal):
    store, numbers = open_store(url), count(1)

    def write(*arguments):
        is_written = store.write(*arguments)
        if next(numbers) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return is_written

    runner = Runner(everything(), backend, Spy(store, write=write), deps=log)
    finish(runner, runner.run(0, run_id="r", session_id="s"))


@pytest.mark.parametrize(
    ("first", "second", "fatal"),
    [("native", "adk", 3), ("adk", "langgraph", 8), ("langgraph", "native", 11)],
)
def test_kill_9_then_resume_on_another_backend(url, processes, tmp_path, first, second, fatal):
    calm, log = Runner(everything()), tmp_path / "log"
    expected = finish(calm, calm.run(0, run_id="r"))
    assert processes.run(die_after_write, url, first, log, fatal) == -signal.SIGKILL
    runner = Runner(everything(), second, url, deps=log)
    until(lambda: not runner.runs.summary("r").driven)
    saved = Counter(task.node for task in tasks(runner.history("r")) if not task.steps)
    assert seen(finish(runner, runner.resume("r"))) == seen(expected)
    after = Counter(line["node"] for line in notes(log) if line["pid"] == os.getpid())
    once = Counter({line["key"]: line["node"] for line in notes(log)}.values())
    assert saved and after == once - saved


class Place:
    def __init__(self, url):
        self.url = url

    def open(self):
        return self.url


def test_of_two_processes_that_answer_one_pause_exactly_one_wins(url, processes, tmp_path):
    rounds, log = 20, tmp_path / "log"
    runner = Runner(approval(), store=url)
    for run_id in map(str, range(rounds)):
        runner.run("text", run_id=run_id)
    barrier, queue = processes.barrier(2), processes.queue()
    for name in ("one", "other"):
        processes.start(answer_each, Place(url), log, name, barrier, queue, rounds)
    outcomes = [queue.get() for _ in range(2 * rounds)]
    for run_id in map(str, range(rounds)):
        refusal, output = sorted(outcome for run, outcome in outcomes if run == run_id)
        assert refusal in ("ResumeError", "RunBusyError") and output == runner.get(run_id).output
    assert len(notes(log)) == rounds


def chat():
    options = {"reducers": {"heard": operator.add}}
    return chain(options=options, hear=lambda n: Event(state_delta={"heard": [n]}))


def talk(url, numbers, barrier):
    runner = Runner(chat(), store=url)
    barrier.wait()
    while numbers:
        try:
            runner.run(numbers[0], session_id="s")
        except RunBusyError:
            continue
        del numbers[0]


def test_processes_take_turns_in_a_session_and_no_turn_is_lost(url, processes):
    barrier = processes.barrier(3)
    talkers = [processes.start(talk, url, [*range(n, 24, 3)], barrier) for n in range(3)]
    for talker in talkers:
        talker.join()
    heard = Runner(chat(), store=url).run(24, session_id="s").state["heard"]
    assert sorted(heard) == list(range(25))


def job(is_fatal=False):
    def second(n):
        if is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return n + 1

    return chain("job", first=noted(lambda n: n * 2), second=noted(second))


def work(url, log, is_fatal):
    runner = Runner(job(is_fatal), store=url, deps=log)
    asyncio.run(Worker(runner, concurrency=1 if is_fatal else 4).serve())


def test_workers_share_a_queue_and_finish_a_dead_workers_run(url, processes, tmp_path):
    log, runner = tmp_path / "log", Runner(job(), store=url)
    for n in range(60):
        runner.submit(n, run_id=str(n))
    assert processes.run(work, url, log, True) == -signal.SIGKILL
    for _ in range(3):
        processes.start(work, url, log, False)
    until(lambda: len(runner.runs.summaries("completed")) == 60)
    assert all(run.output == int(run.run_id) * 2 + 1 for run in runner.list())
    ran = Counter((line["run"], line["node"]) for line in notes(log))
    assert len(ran) == 120 and [task for task in ran if ran[task] > 1] == [("0", "second")]
