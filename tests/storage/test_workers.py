"""Workers that share a store, and that are stopped or killed."""

import asyncio
import logging
import os
import signal
from collections import Counter

import pytest
from common import chain, until
from durable_tools import BACKENDS, Spy, approval, note, notes

from harnest import START, Edge, Graph, Join, RunCrashedError, Runner, SchemaError
from harnest.worker import MAX_TRIES, Worker


def serve(place, make_graph, log, options, until_idle=False, backend="native"):
    async def work():
        runner = Runner(make_graph(), backend, place.open(sync=False), deps=log)
        worker = Worker(runner, **options)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.stop)
        await worker.serve(until_idle=until_idle)

    asyncio.run(work())


def work_off(runners, **options):
    results = []
    asyncio.run(Worker(runners, on_result=results.append, **options).serve(until_idle=True))
    return results


def three_steps():
    async def add_one(n, context):
        note(context)
        await asyncio.sleep(0.005)
        return n + 1

    return chain(first=add_one, second=add_one, third=add_one)


def test_four_workers_finish_200_runs_while_they_are_killed(place, processes, tmp_path):
    log, concurrency = tmp_path / "log", 4
    runner = Runner(three_steps(), store=place.open(sync=False))
    for n in range(200):
        runner.submit(n, run_id=str(n))

    def start(n):
        options = {"concurrency": concurrency}
        return processes.start(serve, place, three_steps, log, options, False, BACKENDS[n % 3])

    workers, killed = {worker.pid: worker for worker in map(start, range(4))}, []
    for n in range(1, 9):
        ran = until(lambda n=n: (ran := notes(log))[60 * n :] and ran)
        if victim := workers.pop(ran[-1]["pid"], None):  # It has just begun a task.
            victim.kill()
            killed.append(victim.pid)
            replacement = start(n)
            workers[replacement.pid] = replacement
    until(lambda: not runner.runs.store.infos(["queued", "running"]))

    assert [runner.get(str(n)).output for n in range(200)] == [n + 3 for n in range(200)]
    ran = notes(log)
    last = {line["key"]: line for line in ran}
    repeated = [line for line in ran if line is not last[line["key"]]]
    assert len(last) == 600 and repeated
    assert {line["pid"] for line in repeated} <= set(killed)
    assert max(Counter(line["pid"] for line in repeated).values()) <= concurrency
    last_of_run = {(line["run"], line["pid"]): line for line in ran}
    assert all(line is last_of_run[line["run"], line["pid"]] for line in repeated)


def stuck_at_second():
    async def second(n, context):
        note(context)
        await asyncio.Event().wait()

    quick = three_steps().nodes["first"]
    return chain(first=quick, second=second, third=quick)


def test_sigterm_stops_a_worker_cleanly_and_counts_as_no_crash(place, processes, tmp_path):
    log = tmp_path / "log"
    runner = Runner(three_steps(), store=place.open(), deps=log)
    for n in range(3):
        runner.submit(n, run_id=str(n))
    for turn in range(1, 4):
        options = {"concurrency": 2, "grace": 0.01}
        worker = processes.start(serve, place, stuck_at_second, log, options)
        until(lambda turn=turn: len(notes(log)) == 2 + 2 * turn)
        worker.terminate()
        worker.join()
        assert worker.exitcode == 0

    left = [(each.status, each.steps, each.driven) for each in runner.runs.summaries()]
    assert left == [("queued", 0, False), ("running", 1, False), ("running", 1, False)]
    assert sorted(result.output for result in work_off(runner, max_tries=1)) == [3, 4, 5]
    assert [line["node"] for line in notes(log)].count("first") == 3


def test_a_stopped_worker_lets_its_runs_end_and_begins_no_more(store):
    async def stop(value):
        worker.stop()
        await asyncio.sleep(0.01)

    runner = Runner(chain(stop=stop, after=lambda _: "done"), store=store)
    worker = Worker(runner, concurrency=1, grace=60)
    runs = [runner.submit().run_id for _ in range(2)]
    asyncio.run(worker.serve())
    assert [runner.get(run_id).status for run_id in runs] == ["completed", "queued"]


def deadly(beside_a_failure=False):
    """Kills its process on the input "poison". On any other it outlives a poison beside it."""

    async def risky(value, context):
        note(context)
        await asyncio.sleep(0.05 if value == "poison" else 0.2)
        if value == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    if not beside_a_failure:
        return chain("deadly", risky=risky)
    nodes = {"risky": risky, "fails": lambda _: 1 / 0, "both": Join()}
    edges = [Edge(START, "risky"), Edge(START, "fails")]
    return Graph("deadly", nodes, [*edges, Edge("risky", "both"), Edge("fails", "both")])


def deadly_beside_a_failure():
    return deadly(beside_a_failure=True)


def test_a_run_that_keeps_killing_its_worker_is_failed_and_the_innocent_are_not(
    place, processes, tmp_path
):
    log, runner = tmp_path / "log", Runner(deadly(), store=place.open())
    for name in ("before", "poison", "after"):
        runner.submit(name, run_id=name)
    codes = [processes.run(serve, place, deadly, log, {}, True) for _ in range(MAX_TRIES + 1)]

    assert codes == [-signal.SIGKILL] * MAX_TRIES + [0]
    assert (runner.get("before").output, runner.get("after").output) == ("before", "after")
    with pytest.raises(RunCrashedError, match="died 5 times in a row while running risky"):
        _ = runner.get("poison").output
    mended = Runner(chain("deadly", risky=lambda _: "cured"), store=place.open())
    assert mended.answer("poison").status == "queued"
    assert [result.output for result in work_off(mended)] == ["cured"]


def test_a_sibling_that_fails_each_time_does_not_keep_a_deadly_run_alive(place, processes):
    runner = Runner(deadly_beside_a_failure(), store=place.open())
    runner.submit("poison", run_id="r")
    arguments = (place, deadly_beside_a_failure, None, {"max_tries": 2}, True)
    assert [processes.run(serve, *arguments) for _ in range(3)] == [-9, -9, 0]
    assert isinstance(runner.get("r").error, RunCrashedError)


def test_a_worker_judges_a_run_by_its_present_header_not_by_an_old_listing(store):
    together, running = [], set()

    async def work(name):
        running.add(name)
        await asyncio.sleep(0.05)
        together.append(sorted(running))
        running.remove(name)

    def infos(statuses, **_):
        listed = store.infos(statuses)
        if (info := store.info("suspect")).version == 1:  # Other workers die on it meanwhile.
            store.write(info._replace(version=2, tries=MAX_TRIES - 1), [], {})
        return listed

    runner = Runner(chain(work=work), store=Spy(store, infos=infos))
    for name in ("innocent", "suspect"):
        runner.submit(name, run_id=name)
    work_off(runner)
    assert together == [["innocent"], ["suspect"]]


def test_submit_and_answer_leave_all_the_running_to_a_worker(store, tmp_path):
    log = tmp_path / "log"
    runner = Runner(approval(), store=store, deps=log)
    queued = runner.submit("text", state={"user": 7})
    assert (queued.status, queued.state, notes(log)) == ("queued", {"user": 7}, [])
    (paused,) = work_off(runner)
    assert (paused.status, paused.new_messages) == ("paused", ["Drafted."])
    assert work_off(runner) == []

    answered = runner.answer(queued.run_id, {paused.pauses[0].id: "yes"})
    assert (answered.status, answered.pauses, len(notes(log))) == ("queued", [], 2)
    assert [result.output for result in work_off(runner)] == ["sent: yes"]
    assert [line["node"] for line in notes(log)] == ["draft", "approve", "send"]


def test_a_bad_input_is_not_queued(store):
    graph = Graph("typed", {"echo": lambda n: n}, [Edge(START, "echo")], input_schema=int)
    runner = Runner(graph, store=store)
    with pytest.raises(SchemaError):
        runner.submit("many")
    assert runner.list() == []


def test_a_worker_serves_only_its_graphs_the_oldest_run_first(store):
    one, two, other = (Runner(chain(name, echo=lambda v: v), store=store) for name in "abc")
    for n, runner in enumerate([two, one, other, two, one]):
        runner.submit(n, run_id=str(n))
    one.cancel("4")
    assert [result.output for result in work_off([one, two], concurrency=1)] == [0, 1, 3]
    assert other.get("2").status == "queued"


def test_a_worker_drives_as_many_runs_at_once_as_it_is_told(store):
    barrier, running, most = asyncio.Barrier(3), set(), []

    async def meet(n):
        running.add(n)
        await barrier.wait()
        most.append(len(running))
        running.remove(n)

    runner = Runner(chain(meet=meet), store=store)
    for n in range(9):
        runner.submit(n)
    assert len(work_off(runner, concurrency=3)) == 9 and max(most) == 3


def test_a_run_of_a_changed_graph_is_left_for_another_worker(store, caplog):
    old = Runner(chain(a=lambda v: v), store=store)
    new = Runner(chain(b=lambda v: v), store=store)
    old.submit(1, run_id="old")
    new.submit(2, run_id="new")
    with caplog.at_level(logging.ERROR, "harnest.worker"):
        assert [result.run_id for result in work_off(new)] == ["new"]
    assert "'old' of flow was set aside: The graph has changed" in caplog.text
    assert [result.output for result in work_off(old)] == [1]


def test_a_worker_that_has_stopped_can_serve_again():
    runner = Runner(chain(echo=lambda v: v))
    worker = Worker(runner)
    for _ in range(2):
        runner.submit()
        with worker.in_background():
            until(lambda: not runner.list("queued") and not runner.list("running"))
    runner.submit(run_id="last")
    worker.stop()
    asyncio.run(worker.serve(until_idle=True))
    assert runner.get("last").status == "queued"
    asyncio.run(worker.serve(until_idle=True))
    assert runner.get("last").status == "completed"


def test_a_worker_refuses_what_it_cannot_use():
    graph = chain(echo=lambda v: v)
    for given in (graph, [graph], "flow.py"):
        with pytest.raises(TypeError, match=r"Write Worker\(Runner"):
            Worker(given)
    options = {"concurrency": "4", "max_tries": 0, "grace": -1, "on_result": asyncio.sleep}
    for name, value in options.items():
        with pytest.raises(ValueError, match=f"A worker's {name} must be"):
            Worker(Runner(graph), **{name: value})


def test_a_callback_that_raises_is_logged_and_stops_nothing(store, caplog):
    runner = Runner(chain(echo=lambda v: v), store=store)
    runs = [runner.submit(n).run_id for n in range(2)]
    asyncio.run(Worker(runner, on_result=lambda _: 1 / 0).serve(until_idle=True))
    assert [runner.get(run_id).output for run_id in runs] == [0, 1]
    assert caplog.text.count("on_result failed") == 2
