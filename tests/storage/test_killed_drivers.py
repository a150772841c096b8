"""A driver that is killed, stalls, loses its run or races another, each in a real process."""

import asyncio
import os
import signal
import threading
from collections import Counter
from itertools import count, cycle, permutations

import pytest
from common import chain, until
from durable_tools import (
    BACKENDS,
    Place,
    Spy,
    approval,
    everything,
    finish,
    note,
    noted,
    notes,
    seen,
    tasks,
)

from harnest import HarnestError, RunBusyError, Runner, RunNotFoundError


def die_at_write(place, backend, log, fatal, moment):
    store, numbers = place.open(), count(1)

    def fatally(method):
        def write(*arguments):
            is_fatal = next(numbers) == fatal
            result = None if is_fatal and moment == "before" else method(*arguments)
            if is_fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return write

    spy = Spy(store, write=fatally(store.write), set_session=fatally(store.set_session))
    runner = Runner(everything(), backend, spy, deps=log)
    finish(runner, runner.run(0, run_id="r", session_id="s"))


def notes_of_one_run(log):
    """With each key cut down to the part that tells the run's tasks apart."""
    lines = notes(log)
    assert len({line["key"].rpartition(":")[0] for line in lines}) == 1
    return [line | {"key": line["key"].rpartition(":")[2]} for line in lines]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_kill_9_at_every_write_then_resume_on_another_backend(place, moment, processes, tmp_path):
    calm = Runner(everything(), deps=tmp_path / "calm")
    expected = finish(calm, calm.run(0, run_id="r", session_id="s"))
    expected_keys = {line["key"]: line["node"] for line in notes_of_one_run(tmp_path / "calm")}
    assert (expected.output, len(expected_keys)) == (15.5, 15)

    pairs, ever_repeated = cycle(permutations(BACKENDS, 2)), set()
    for fatal, (first, second) in enumerate(pairs, 1):
        here, log = Place(place.kind, place.folder / str(fatal)), tmp_path / f"log{fatal}"
        if (code := processes.run(die_at_write, here, first, log, fatal, moment)) == 0:
            break
        assert code == -signal.SIGKILL
        runner = Runner(everything(), second, here.open(sync=False), deps=log)
        try:
            crashed = runner.get("r")
        except RunNotFoundError:
            assert not notes(log)
            saved, steps, result = [], 0, runner.run(0, run_id="r", session_id="s")
        else:
            saved = list(tasks(runner.history("r")))
            steps, result = crashed.steps, runner.resume("r")
        assert seen(finish(runner, result)) == seen(expected), (fatal, first, second)

        # Every task ran under its usual key; a second time only if it had been in flight.
        ran = notes_of_one_run(log)
        assert {(line["key"], line["node"]) for line in ran} == set(expected_keys.items())
        repeated = [key for key, times in Counter(line["key"] for line in ran).items() if times > 1]
        assert len(ran) == len(expected_keys) + len(repeated)
        assert all(key.startswith(f"{steps + 1}.") for key in repeated)
        rerun = Counter(line["node"] for line in ran if line["pid"] == os.getpid())
        done = Counter(task.node for task in saved if task.node in expected_keys.values())
        assert rerun + done == Counter(expected_keys.values())
        paths = [expected_keys[key] for key in repeated]
        items = [path.rpartition("/")[0] for path in paths if "/" in path]
        assert len(items) == len(set(items)), "a task began before its sender was saved"
        ever_repeated.update(repeated)
        assert runner.run(0, session_id="s").state["log"][:6] == expected.state["log"]
    assert fatal > 15
    assert moment == "after" or len(ever_repeated) > 8


def answer_each(place, log, name, barrier, outcomes, rounds):
    runner = Runner(approval(), store=place.open(), deps=log)
    for run_id in map(str, range(rounds)):
        pause = runner.get(run_id).pauses[0]
        barrier.wait()
        try:
            outcomes.put((run_id, runner.resume(run_id, {pause.id: name}).output))
        except HarnestError as error:
            outcomes.put((run_id, type(error).__name__))


def test_of_two_processes_that_answer_one_pause_exactly_one_wins(place, processes, tmp_path):
    rounds, log = 25, tmp_path / "log"
    runner = Runner(approval(), store=place.open())
    for run_id in map(str, range(rounds)):
        runner.run("text", run_id=run_id)
    barrier, queue = processes.barrier(2), processes.queue()
    for name in ("one", "other"):
        processes.start(answer_each, place, log, name, barrier, queue, rounds)
    outcomes = [queue.get() for _ in range(2 * rounds)]

    for run_id in map(str, range(rounds)):
        refusal, output = sorted(what for run, what in outcomes if run == run_id)
        assert refusal in ("ResumeError", "RunBusyError")
        assert runner.get(run_id).output == output
    assert [line["node"] for line in notes(log)] == ["send"] * rounds


def waits_for(gate):
    """Its first node ends once the file `gate` exists, and gives the id of its process."""

    async def wait(value, context):
        note(context)
        while gate and not gate.exists():
            await asyncio.sleep(0.005)
        return os.getpid()

    return chain(wait=wait, after=noted(lambda pid: pid))


def drive(place, gate, log, outcomes, backend="native"):
    try:
        runner = Runner(waits_for(gate), backend, place.open(), deps=log)
        outcomes.put(runner.run(run_id="r").status)
    except HarnestError as error:
        outcomes.put(f"{type(error).__name__}: {error}")


def test_a_run_is_busy_while_its_driver_lives_and_free_once_it_dies(place, processes, tmp_path):
    log, queue = tmp_path / "log", processes.queue()
    driver = processes.start(drive, place, tmp_path / "never", log, queue)
    until(lambda: notes(log))
    runner = Runner(waits_for(None), store=place.open())
    os.kill(driver.pid, signal.SIGSTOP)
    assert runner.runs.summary("r").driven and runner.get("r").status == "running"
    with pytest.raises(RunBusyError):
        runner.resume("r")
    assert runner.runs.prune(status="running") == []

    driver.kill()
    driver.join()
    assert not runner.runs.summary("r").driven
    assert runner.resume("r").output == os.getpid()


@pytest.mark.parametrize("backend", BACKENDS)
def test_cancel_from_another_process_stops_a_task_that_would_never_end(
    place, backend, processes, tmp_path
):
    log, queue = tmp_path / "log", processes.queue()
    processes.start(drive, place, tmp_path / "never", log, queue, backend)
    until(lambda: notes(log))
    assert Runner(waits_for(None), store=place.open()).cancel("r").status == "cancelled"
    assert queue.get() == "cancelled"
    assert [line["node"] for line in notes(log)] == ["wait"]


@pytest.mark.parametrize("how", ["cancelled", "taken over", "pruned"])
def test_a_stalled_driver_that_has_lost_its_run_writes_nothing(place, how, processes, tmp_path):
    gate, log, queue = tmp_path / "gate", tmp_path / "log", processes.queue()
    driver = processes.start(drive, place, gate, log, queue)
    until(lambda: notes(log))
    os.kill(driver.pid, signal.SIGSTOP)

    runner = Runner(waits_for(None), store=place.open())
    if how == "cancelled":
        runner.cancel("r")
    else:  # As a cleaner of temporary files would do.
        next(place.folder.glob("*locks")).unlink()
        assert runner.resume("r").output == os.getpid()
    if how == "pruned":
        assert runner.runs.prune() == ["r"]
    store = runner.runs.store
    before = (store.infos(), store.read("r", 0, 99))

    gate.touch()
    os.kill(driver.pid, signal.SIGCONT)
    lost = "RunBusyError: Run 'r' was taken over or removed; this driver has stopped."
    assert queue.get() == ("cancelled" if how == "cancelled" else lost)
    assert (store.infos(), store.read("r", 0, 99)) == before
    assert [line["node"] for line in notes(log)] == ["wait"]


def fork_and_leave(place, outcomes):
    """As a server does that has used its store before it forks the processes that serve."""
    runner = Runner(chain(double=lambda n: 2 * n), store=place.open())
    runner.run(1, run_id="parent")
    (child_is_ready, tell_parent), (parent_has_left, tell_child) = os.pipe(), os.pipe()
    if os.fork():
        os.read(child_is_ready, 1)
        getattr(runner.runs.store, "close", lambda: None)()
        os.write(tell_child, b".")
        outcomes.put(os.wait()[1])
    else:
        runner.run(2, run_id="early")
        os.write(tell_parent, b".")
        os.read(parent_has_left, 1)
        runner.run(3, run_id="late")
        os._exit(0)


def test_a_forked_child_loses_nothing_when_its_parent_lets_go(place, processes):
    queue = processes.queue()
    processes.start(fork_and_leave, place, queue)
    assert queue.get() == 0
    runner = Runner(chain(double=lambda n: 2 * n), store=place.open())
    assert [result.output for result in runner.list()] == [6, 4, 2]


def test_a_pause_can_be_answered_as_soon_as_it_can_be_seen(place):
    store, answerer_is_waiting = place.open(), threading.Event()

    def slow_unlock(name):
        answerer_is_waiting.wait()
        store.unlock(name)

    def lock(name):
        if not (is_ours := store.lock(name)):
            answerer_is_waiting.set()
        return is_ours

    driver = Runner(approval(), store=Spy(store, unlock=slow_unlock))
    thread = threading.Thread(target=lambda: driver.run("text", run_id="r"))
    thread.start()
    answerer = Runner(approval(), store=Spy(store, lock=lock))
    (paused,) = until(lambda: answerer.list("paused"))
    assert answerer.resume("r", {paused.pauses[0].id: "yes"}).output == "sent: yes"
    thread.join()


def test_a_call_that_is_cancelled_again_and_again_leaves_its_run_free(place):
    store, is_locking, may_lock = place.open(), threading.Event(), threading.Event()

    def lock(name):
        is_locking.set()
        may_lock.wait()
        return store.lock(name)

    async def impatient():
        runner = Runner(approval(), store=Spy(store, lock=lock))
        call = asyncio.create_task(runner.arun("text", run_id="r"))
        await asyncio.to_thread(is_locking.wait)
        for _ in range(10):
            call.cancel()
            await asyncio.sleep(0)
        may_lock.set()
        await asyncio.wait([call])
        assert call.cancelled()

    asyncio.run(impatient())
    until(lambda: store.info("r"))
    assert Runner(approval(), store=store).resume("r").status == "paused"
