"""Lone `def` tasks run one after another in a single thread, and nobody should be able to tell."""

import asyncio
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar
from dataclasses import asdict

import pytest
from common import chain, until

from harnest import (
    END,
    ERROR,
    START,
    Edge,
    Event,
    Graph,
    Node,
    Pause,
    Retry,
    Runner,
    StepLimitError,
    StoreError,
    TaskFinished,
)
from harnest._runtime.attempt import Attempt
from harnest._support import threads
from harnest.stores import MemoryStore, SqliteStore


def as_async(function):
    async def node(value):
        return function(value)

    return node


@pytest.fixture(params=[lambda function: function, as_async], ids=["def", "async"])
def kind(request):
    return request.param


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return None if request.param == "memory" else SqliteStore(tmp_path / "runs.db", sync=False)


def loop(node, **options):
    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    return Graph("loop", {"lap": node}, edges, **options)


def count_to(last, calls=None):
    def lap(n):
        if calls is not None:
            calls.append(n)
        return Event(n + 1, "again" if n + 1 < last else "done")

    return lap


def raising(error):
    def node(value):
        raise error

    return node


def generating(value):
    return (reply for reply in [Event(message="one"), Event([value], route="on")])


MIDDLES = {
    "a value": lambda value: [value],
    "None": lambda value: None,
    "an empty event": lambda value: Event(),
    "a route": lambda value: Event(route="on"),
    "a route that is no text": lambda value: Event((value,), route=["on"]),
    "an unknown route": lambda value: Event(route="off"),
    "a message": lambda value: Event(message=""),
    "a write": lambda value: Event(state_delta={"seen": value}),
    "usage": lambda value: Event(usage={"tokens": 2}),
    "a pause": lambda value: Pause("Go on?"),
    "no data": lambda value: object(),
    "a generator": generating,
    "an error": raising(KeyError("gone")),
    "StopIteration": raising(StopIteration("early")),
    "CancelledError": raising(asyncio.CancelledError()),
    "SystemExit": raising(SystemExit(3)),
    "KeyboardInterrupt": raising(KeyboardInterrupt()),
    "a coroutine": lambda value: asyncio.sleep(0, Event([value], message="late")),
}


@pytest.mark.parametrize("is_caught", [False, True])
@pytest.mark.parametrize("middle", MIDDLES)
def test_it_gives_what_the_event_loop_gives(middle, is_caught, store):
    functions = {"a": lambda n: n + 1, "b": MIDDLES[middle], "c": repr, "d": str.upper}
    edges = [Edge(START, "a"), Edge("a", "b"), Edge("b", "c"), Edge("b", "c", "on"), Edge("c", "d")]
    edges += [Edge("b", "c", ERROR)] * is_caught

    def seen(wrap):
        nodes = {name: wrap(function) for name, function in functions.items()}
        runner = Runner(Graph("flow", nodes, edges), store=store)
        events = list(runner.stream(0))
        run_id = events[0].run_id
        result = runner.get(run_id)
        tasks = [asdict(task) for step in runner.history(run_id) for task in step.tasks]
        history = [{**task, "started": 0, "duration": 0, "error": 0, "pause": 0} for task in tasks]
        told = result.messages, result.state, result.usage, str(result.error)
        streamed = [(event.kind, event.node, event.step) for event in events]
        return result.status, result.steps, result.outputs, told, history, streamed

    assert seen(lambda node: node) == seen(lambda node: Node(node, retry=Retry(attempts=1)))


def test_the_steps_share_one_thread_and_do_not_wait_for_the_event_loop():
    first, done, used = threading.Event(), threading.Event(), set()

    def lap(n):
        used.add(threading.get_ident())
        (first if n < 9 else done).set()
        return Event(n + 1, "again" if n < 9 else "done")

    async def main():
        running = asyncio.create_task(Runner(loop(lap)).arun(0))
        await asyncio.to_thread(first.wait)
        assert done.wait(10)  # This blocks the event loop.
        return await running

    assert (asyncio.run(main()).output, len(used)) == (10, 1)


def test_the_step_limit_holds(kind):
    calls = []
    runner = Runner(loop(kind(lambda n: calls.append(n) or Event(n + 1, "again")), max_steps=700))
    result = runner.run(0)
    assert (type(result.error), result.steps, calls) == (StepLimitError, 700, list(range(700)))


def test_each_node_has_its_own_value_and_context_variables(kind):
    variable, seen = ContextVar("variable", default="unset"), []

    def lap(items):
        seen.append(variable.get())
        variable.set("set")
        items.append(len(items))
        return Event(route="again" if len(seen) < 3 else "done")

    assert Runner(loop(kind(lap))).run([]).output == []
    assert seen == ["unset"] * 3


def test_a_generator_stays_in_the_thread_and_context_that_made_it():
    variable = ContextVar("variable")

    def making(value):
        variable.set(threading.get_ident())
        return (variable.get() == threading.get_ident() for _ in range(1))

    assert Runner(chain(first=str, making=making, last=repr)).run().output == "True"


def test_a_node_reads_its_run_as_of_the_last_step(kind, store):
    def lap(n):
        assert runner.get("it").steps == n
        return Event(n + 1, "again" if n < 300 else "done")

    runner = Runner(loop(kind(lap)), store=store)
    assert runner.run(0, run_id="it").output == 301


def test_readers_and_a_cancel_reach_a_loop_that_never_waits(kind, store):
    calls = []
    lap = kind(lambda n: calls.append(n) or Event(n + 1, "again"))
    runner = Runner(loop(lap, max_steps=10**9), store=store)

    async def main():
        running = asyncio.create_task(runner.arun(0, run_id="it"))
        while len(calls) < 300:
            await asyncio.sleep(0)
        for _ in range(10):
            so_far = runner.get("it")
            assert so_far.outputs == {"lap": so_far.steps}
            await asyncio.sleep(0)
        runner.cancel("it")
        return await running

    assert asyncio.run(main()).status == "cancelled"


def test_a_blocked_thread_is_abandoned_and_writes_nothing_more(store):
    blocked, go_on, calls = threading.Event(), threading.Event(), []

    def lap(n):
        calls.append(n)
        if calls == [0, 1, 2]:
            blocked.set()
            go_on.wait()
            used.append(threading.current_thread())
        return Event(n + 1, "again" if n < 4 else "done")

    runner, used = Runner(loop(lap), store=store), []

    async def main():
        running = asyncio.create_task(runner.arun(0, run_id="it"))
        await asyncio.to_thread(blocked.wait)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(main())
    go_on.set()
    until(lambda: used and not used[0].is_alive())
    assert (calls, runner.get("it").steps) == ([0, 1, 2], 2)
    assert runner.resume("it").output == 5
    assert calls == [0, 1, 2, 2, 3, 4]


def test_a_cancellation_waits_for_the_write_under_way(tmp_path):
    writing, go_on = threading.Event(), threading.Event()

    class Slow(SqliteStore):
        def write(self, info, records, values):
            if info.steps == 2 and not writing.is_set():
                writing.set()
                go_on.wait()
            return super().write(info, records, values)

    store = Slow(tmp_path / "runs.db")
    runner = Runner(loop(lambda n: Event(n + 1, "again" if n < 4 else "done")), store=store)

    async def main():
        running = asyncio.create_task(runner.arun(0, run_id="it"))
        await asyncio.to_thread(writing.wait)
        running.cancel()
        await asyncio.wait([running], timeout=0.1)
        is_held = not running.done() and store.is_locked("it")
        go_on.set()
        await asyncio.wait([running])
        return is_held

    assert asyncio.run(main())
    assert runner.get("it").steps == 2
    assert runner.resume("it").output == 5


def test_what_a_def_node_gives_to_be_awaited_has_its_own_context_variables():
    variable = ContextVar("variable", default="unset")

    async def setting(value):
        variable.set(value)

    graph = chain(first=lambda value: setting(value), last=lambda _: variable.get())
    assert Runner(graph).run("set").output == "unset"


def test_a_function_that_is_only_marked_as_async_may_give_a_future():
    async def marked(value): ...

    class Cached:  # As `inspect.markcoroutinefunction` makes one, from Python 3.12.
        __name__, __code__ = marked.__name__, marked.__code__
        __defaults__ = __kwdefaults__ = None

        def __call__(self, value):
            return asyncio.ensure_future(asyncio.sleep(0, value + 1))

    Cached.__annotations__ = {}
    assert inspect.iscoroutinefunction(Cached())
    assert Runner(chain(first=Cached(), last=str)).run(1).output == "2"


def test_another_thread_reads_forks_and_cancels_as_of_the_last_step(kind, store):
    blocked, go_on = threading.Event(), threading.Event()

    def lap(n):
        if n == 5 and not blocked.is_set():
            blocked.set()
            go_on.wait()
        return Event(n + 1, "again" if n < 7 else "done")

    runner = Runner(loop(kind(lap)), store=store)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: asyncio.run(runner.arun(0, run_id="it")))
        blocked.wait()
        try:
            assert runner.fork("it", 4).output == 8
            assert runner.cancel("it").steps == 5
        finally:
            go_on.set()
    assert (running.result().status, len(runner.history("it"))) == ("cancelled", 5)


def test_a_reader_in_another_thread_always_finds_whole_steps(kind):
    runner = Runner(loop(kind(lambda n: Event(n + 1, "again")), max_steps=10**9))
    runner.submit(0, run_id="it")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(runner.resume, "it")
        try:
            until(lambda: runner.runs.summary("it").steps)
            for _ in range(20):
                so_far = runner.get("it")
                assert so_far.outputs == {"lap": so_far.steps}
        finally:
            runner.cancel("it")
    assert running.result().status == "cancelled"


def test_the_event_loop_can_read_runs_while_a_cancellation_waits_for_a_commit():
    committing, go_on = threading.Event(), threading.Event()

    def slowly(old, new):
        if new == 2:
            committing.set()
            go_on.wait()
        return new

    def lap(n):
        return Event(n + 1, "again", state_delta={"n": n})

    runner = Runner(loop(lap, reducers={"n": slowly}))

    async def main():
        running = asyncio.create_task(runner.arun(0, run_id="it"))
        await asyncio.to_thread(committing.wait)
        running.cancel()
        await asyncio.wait([running], timeout=0.05)
        assert runner.get("it").steps == 2
        go_on.set()
        while not running.done():
            runner.get("it")
            await asyncio.sleep(0)

    asyncio.run(main())
    assert runner.get("it").steps == 3


def test_a_loop_gives_up_its_thread_to_a_call_that_waits_for_one(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool(1))
    polls, ready = [], []

    def poll(n):
        polls.append(n)
        return Event(route="done" if ready else "again")

    async def main():
        polling = asyncio.create_task(Runner(loop(poll, max_steps=10**9)).arun())
        while len(polls) < 3:
            await asyncio.sleep(0)
        await asyncio.wait_for(Runner(chain(setting=ready.append)).arun(), 30)
        return await polling

    assert asyncio.run(main()).status == "completed"


def test_a_stream_that_is_not_being_read_gives_up_its_thread(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool(1))
    events = Runner(loop(count_to(5))).stream(0)
    next(event for event in events if isinstance(event, TaskFinished))

    async def other():
        return await asyncio.wait_for(Runner(chain(only=str)).arun(1), 10)

    assert asyncio.run(other()).output == "1"
    assert list(events)[-1].result.output == 5


def test_a_run_is_at_most_a_step_ahead_of_its_reader(kind, store):
    calls = []
    runner = Runner(loop(kind(count_to(50, calls))), store=store)
    with closing(runner.stream(0, run_id="it")) as events:
        for event in events:
            assert len(calls) <= event.step
            if isinstance(event, TaskFinished):
                assert len(runner.history("it")) >= event.step
                if event.step == 20:
                    time.sleep(0.15)  # For longer than a thread waits for a reader.
                if event.step == 30:
                    break
    assert calls == list(range(30))
    assert runner.resume("it").output == 50
    assert calls == list(range(50))


def test_a_store_that_fails_stops_the_run_and_is_not_caught(kind, tmp_path):
    class Full(SqliteStore):
        is_full = True

        def write(self, info, records, values):
            if self.is_full and info.steps >= 3:
                raise OSError("no space")
            return super().write(info, records, values)

    calls, store = [], Full(tmp_path / "runs.db", sync=False)
    edges = [*loop(str).edges, Edge("lap", "handler", ERROR)]
    nodes = {"lap": kind(count_to(5, calls)), "handler": calls.append}
    runner = Runner(Graph("loop", nodes, edges), store=store)
    heard = []
    with pytest.raises(StoreError, match="no space"):
        heard.extend(e.step for e in runner.stream(0, run_id="it") if isinstance(e, TaskFinished))
    assert calls == [0, 1, 2]
    store.is_full = False
    assert runner.resume("it").output == 5
    assert calls == [0, 1, 2, *range(len(heard), 5)]


def test_no_task_begins_once_a_cancellation_has_been_seen(monkeypatch):
    beginning, go_on, calls, used = threading.Event(), threading.Event(), [], []

    def slowly(*given):  # The thread is past its check that the run has not been stopped.
        if calls:
            used.append(threading.current_thread())
            beginning.set()
            go_on.wait()
        return Attempt(*given)

    monkeypatch.setattr("harnest._runtime.tasks.Attempt", slowly)

    async def main():
        running = asyncio.create_task(Runner(loop(count_to(5, calls))).arun(0))
        await asyncio.to_thread(beginning.wait)
        running.cancel()
        await asyncio.wait([running], timeout=0.05)
        go_on.set()
        await asyncio.wait([running])

    asyncio.run(main())
    until(lambda: not used[0].is_alive())
    assert calls == [0]


def test_a_memory_store_is_written_to_as_async_steps_follow_a_def_step():
    sizes = []

    class Watched(MemoryStore):
        def write(self, info, records, values):
            sizes.append(len(records))
            return super().write(info, records, values)

    graph = chain(first=int, laps=loop(as_async(count_to(900))))
    assert Runner(graph, store=Watched()).run(0).output == 900
    assert max(sizes) < 300
