"""Ctrl-C in a blocking call stops the run and frees its lock, wherever it lands (E4)."""

import asyncio
import inspect
import itertools
import signal
import sys
import threading
from contextlib import closing, suppress
from functools import partial

import pytest

from harnest import Runner, RunNotFoundError
from harnest.stores import MemoryStore, SqliteStore
from harnest_conformance._tools import Gate, Spy, add, chain


def run(runner, **options):
    return runner.run("x", **options)


def stream(runner, **options):
    with closing(runner.stream("x", **options)) as events:
        return list(events)[-1].result


either_way = pytest.mark.parametrize("drive", [run, stream])


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def interrupt(work, point):
    """Where Ctrl-C came in `work`, or `None` if that has fewer points.

    A point is where Python acts on a signal: as a function begins, or a C function returns.
    """
    points, where = itertools.count(), []

    def watch(frame, event, _):
        begins = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (begins or event == "c_return") and next(points) == point:
            where.append(f"{frame.f_code.co_qualname}, line {frame.f_lineno}")
            signal.raise_signal(signal.SIGINT)

    with suppress(KeyboardInterrupt):
        try:
            sys.setprofile(watch)
            work()
        finally:
            sys.setprofile(None)
    return where[0] if where else None


@either_way
@pytest.mark.filterwarnings("ignore:coroutine 'Runner.arun' was never awaited")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # In a finalizer.
def test_at_any_point_it_raises_no_other_error_and_the_run_can_go_on(drive):
    async def slow(value):
        await asyncio.sleep(0.002)
        return value

    runner = Runner(chain({"slow": slow, "after": add("!")}))
    drive(runner)
    for point in itertools.count():
        work = partial(drive, runner, run_id=f"r{point}")
        if not (where := interrupt(work, point)):
            break
        try:
            result = runner.resume(f"r{point}")
        except RunNotFoundError:
            result = work()
        assert result.output == "x!", where
    assert point > 20


@either_way
@pytest.mark.parametrize(
    "press", [press_ctrl_c, lambda: signal.raise_signal(signal.SIGINT)], ids=["main", "other"]
)
def test_it_stops_the_run_whichever_thread_gets_the_signal(drive, press, tmp_path):
    first, later, cancelled = Spy(), Spy(), Gate()

    async def pressing(value, context):
        if context.deps:
            try:
                await asyncio.sleep(0.05)  # For the caller to be waiting.
                press()
                await Gate().wait()
            except asyncio.CancelledError:
                cancelled.open()
                raise
        return value

    graph = chain({"first": first, "inner": chain({"pressing": pressing, "later": later})})
    with pytest.raises(KeyboardInterrupt):
        drive(Runner(graph, store=tmp_path), run_id="one", deps=True)
    assert (cancelled.is_open, later.calls) == (True, 0)
    assert (Runner(graph, store=tmp_path).resume("one").output, first.calls) == ("x", 1)


@either_way
def test_a_second_one_does_not_wait_for_a_node_to_tidy_up(drive):
    may_end, has_ended = Gate(), Gate()

    async def untidy(value):
        try:
            await asyncio.sleep(0.05)
            press_ctrl_c()
            await Gate().wait()
        finally:
            await asyncio.sleep(0.05)
            press_ctrl_c()
            await may_end.wait()
            has_ended.open()

    with pytest.raises(KeyboardInterrupt):
        drive(Runner(chain({"untidy": untidy})))
    assert not has_ended.is_open
    may_end.open()
    has_ended.block()


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    in_memory = request.param == "memory"
    return MemoryStore() if in_memory else SqliteStore(tmp_path / "runs.db", sync=False)


STORE_CALLS = {
    "submit": lambda runner: runner.submit("x", run_id="new", session_id="other"),
    "answer": lambda runner: runner.answer("old"),
    "cancel": lambda runner: runner.cancel("old"),
    "fork": lambda runner: runner.runs.fork("old", 1, new_id="new"),
    "prune": lambda runner: runner.runs.prune(status=None, sessions=True),
}


@pytest.mark.parametrize("call", STORE_CALLS)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # In a finalizer.
def test_at_any_point_of_a_change_to_the_store_it_leaves_nothing_locked(call, store):
    runner = Runner(chain({"only": add("!")}), store=store)
    for point in itertools.count():
        runner.submit("x", run_id="old", session_id="one")
        if not (where := interrupt(partial(STORE_CALLS[call], runner), point)):
            break
        assert not store.is_locked("old") and not store.is_locked("new"), where
        runner.runs.prune(status=None, sessions=True)
        assert runner.list() == [], where
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, where
    assert point > 20


class PressedWhileWriting(MemoryStore):
    def __init__(self, presses):
        super().__init__()
        self.presses = presses

    def write(self, *arguments):
        for _ in range(self.presses):
            signal.raise_signal(signal.SIGINT)
        return super().write(*arguments)


@pytest.mark.parametrize(("presses", "saved"), [(1, ["queued"]), (2, [])])
def test_it_waits_for_a_change_to_the_store_unless_pressed_again(presses, saved):
    runner = Runner(chain({"only": add("!")}), store=PressedWhileWriting(presses))
    with pytest.raises(KeyboardInterrupt):
        runner.submit("x")
    assert [result.status for result in runner.list()] == saved


def test_a_programs_own_handler_is_left_alone():
    runner = Runner(chain({"only": add("!")}), store=PressedWhileWriting(2))
    heard = []
    previous = signal.signal(signal.SIGINT, own := lambda number, _: heard.append(number))
    try:
        assert runner.submit("x").status == "queued"
        assert (heard, signal.getsignal(signal.SIGINT)) == ([signal.SIGINT] * 2, own)
    finally:
        signal.signal(signal.SIGINT, previous)
