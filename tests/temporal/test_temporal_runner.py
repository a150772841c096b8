"""`Runner(graph, "temporal")`, with Temporal alone and with a shared store."""

import asyncio
import threading
from dataclasses import dataclass
from decimal import Decimal

import pytest
from common import chain, until
from temporal_tools import PATIENCE, Stuck, arrival

from harnest import (
    BackendError,
    Event,
    GraphChangedError,
    Map,
    Node,
    Pause,
    Retry,
    RunBusyError,
    Runner,
    UnsupportedError,
)
from harnest.worker import Worker

pytest.importorskip("temporalio")

from temporalio.client import Client

ECHO = chain("echo", echo=lambda value: value)


def test_every_method_of_a_runner(serve, store):
    graph = chain(
        "sum",
        double=lambda n: Event(2 * n, state_delta={"by": 1}),
        add=lambda n, context: n + context.state["by"],
        ask=lambda n: Pause(f"Is it {n}?"),
    )
    runner = serve(graph, store, label="mine")
    assert runner.submit(2, run_id="a").status == "queued"
    until(lambda: runner.get("a").status == "paused")
    (pause,) = runner.get("a").pauses
    assert pause.prompt == "Is it 5?"
    assert runner.answer("a", {pause.id: Decimal(5)}).status == "queued"
    until(lambda: runner.get("a").status == "completed")
    assert runner.resume("a").output == Decimal(5)
    assert [step.tasks[0].output for step in runner.history("a")] == [4, 5, Decimal(5)]

    assert runner.fork("a", 2, state={"by": 10}, new_id="b").pauses[0].prompt == "Is it 14?"
    until(lambda: [each.run_id for each in runner.list(["queued", "paused"])] == ["b"])
    runner.cancel("b")
    expected = [("b", "cancelled"), ("a", "completed")]
    until(lambda: [(each.run_id, each.status) for each in runner.list()] == expected)
    assert runner.runs.summary("a").label == "mine"


def test_a_stream_has_the_events_that_it_has_in_one_process(serve, store):
    def speak(word, context):
        yield Event(message=word[0], partial=True)
        if context.attempt == 1:
            raise OSError("once")
        yield Event(word.upper(), message=word)

    each = Map(Node(speak, retry=Retry(2, delay=0)), max_concurrency=1)
    graph = chain("talk", split=lambda text: text.split(), each=each, ask=Pause)

    def told(runner):
        *first, paused = runner.stream("to bed", run_id="r")
        *second, done = runner.stream_resume("r", {paused.result.pauses[0].id: "yes"})
        assert done.result.output == "yes"
        parts = ("kind", "node", "step", "text", "partial", "input", "output", "attempts", "paused")
        return [[getattr(event, part, None) for part in parts] for event in first + second]

    assert told(serve(graph, store)) == told(Runner(graph))


def test_a_token_arrives_while_its_node_runs(serve, store):
    heard = threading.Event()

    def speak(value):
        yield Event(message="first", partial=True)
        yield heard.wait(PATIENCE)

    for event in serve(chain("talk", speak=speak), store).stream():
        if event.kind == "message":
            heard.set()
    assert event.result.output is True


def test_cancel_reaches_a_running_activity(serve, store):
    stuck = Stuck()
    runner = serve(chain("one", stuck=stuck), store)

    async def scenario():
        running = asyncio.create_task(runner.arun(run_id="r"))
        await arrival(stuck.started)
        with pytest.raises(RunBusyError):
            await runner.aresume("r")
        assert (await asyncio.to_thread(runner.cancel, "r")).status == "cancelled"
        await arrival(stuck.cancelled)
        assert (await running).status == "cancelled"

    asyncio.run(scenario())


def test_a_closed_stream_stops_its_activity_and_the_run_resumes(serve, store):
    stuck, calls = Stuck(), []
    runner = serve(chain("two", first=lambda v: calls.append(v) or v, stuck=stuck), store)
    stream = runner.stream(7, run_id="r")
    next(stream)
    assert stuck.started.wait(PATIENCE)
    stream.close()
    assert stuck.cancelled.is_set()
    stuck.is_freed = True
    assert (runner.resume("r").output, calls) == (7, [7])


def test_a_terminated_workflow_is_an_error_and_the_run_resumes(serve, place, store):
    stuck, calls = Stuck(), []
    runner = serve(chain("two", first=lambda v: calls.append(v) or v, stuck=stuck), store)

    async def scenario():
        running = asyncio.create_task(runner.arun(7, run_id="r"))
        await arrival(stuck.started)
        client, query = await Client.connect(place["address"]), "TaskQueue = '{task_queue}'"
        while not (ids := [each.id async for each in client.list_workflows(query.format(**place))]):
            await asyncio.sleep(0.02)
        await client.get_workflow_handle(ids[0]).terminate(reason="by hand")
        with pytest.raises(BackendError, match=r"terminated .*\(by hand\)"):
            await running

    asyncio.run(scenario())
    stuck.is_freed = True
    assert (runner.resume("r").output, calls) == (7, [7])


def test_deps_is_the_workers(serve, place):
    graph = chain("one", a=lambda value, context: context.deps.name)
    serve(graph, deps=threading.Thread(name="not data"))
    caller = Runner(graph, "temporal", **place)
    assert caller.run().output == "not data"
    with pytest.raises(UnsupportedError, match="Give deps to the worker's Runner"):
        caller.run(deps="mine")


def test_one_worker_serves_several_graphs_on_one_task_queue(place, shared):
    other = chain("other", echo=lambda value: -value)
    runners = [Runner(ECHO, "temporal", **place), Runner(other, "temporal", shared, **place)]
    with Worker(runners, grace=0).in_background():
        assert [runner.run(1).output for runner in runners] == [1, -1]


def test_with_no_worker_a_run_is_refused_but_can_be_queued(place, store):
    runner = Runner(ECHO, "temporal", store, patience=6, **place)
    with pytest.raises(BackendError, match=f"No worker .*{place['task_queue']}.*harnest worker"):
        runner.run(1, run_id="r")
    runner.submit(1, run_id="r")  # So the refusal has left nothing behind.
    assert runner.get("r").status in ("queued", "running")
    patient = Runner(ECHO, "temporal", store, **place)
    with Worker(patient, grace=0).in_background():
        until(lambda: patient.get("r").status == "completed")


def test_a_run_outlasts_its_last_worker_and_the_caller_is_told(place, store):
    stuck = Stuck()
    graph = chain("one", stuck=stuck)
    runner = Runner(graph, "temporal", store, lost_after=2, **place)
    hasty = Runner(graph, "temporal", store, patience=5, **place)

    async def scenario():
        with Worker(runner, grace=0).in_background():
            running = asyncio.create_task(hasty.arun(7, run_id="r"))
            await arrival(stuck.started)
        with pytest.raises(BackendError, match=r"(?s)Is a worker serving.*stays with Temporal"):
            await running

    asyncio.run(scenario())
    stuck.is_freed = True
    with Worker(runner, grace=0).in_background():
        until(lambda: runner.get("r").status == "completed")
        assert runner.get("r").output == 7


def test_a_worker_with_another_graph_fails_the_run(serve, place, store):
    serve(chain("echo", renamed=lambda value: value), store)
    result = Runner(ECHO, "temporal", store, **place).run(1)
    assert isinstance(result.error, GraphChangedError)
    assert "The worker has another graph" in str(result.error)


@pytest.mark.parametrize("theirs", [None, "other"])
def test_a_worker_with_another_store_is_an_error_and_the_run_is_kept(
    serve, place, shared, tmp_path, theirs
):
    serve(ECHO, theirs and tmp_path / theirs)
    with pytest.raises(BackendError, match="Give the workers and the Runner the same store"):
        Runner(ECHO, "temporal", shared, **place).run(1, run_id="r")
    assert Runner(ECHO, "native", shared).resume("r").output == 1


@dataclass
class Refund:
    amount: Decimal


@pytest.mark.parametrize("order", [("temporal", "adk"), ("adk", "temporal")], ids="-to-".join)
def test_a_run_paused_on_one_backend_resumes_on_the_other(serve, shared, order):
    pytest.importorskip("google.adk")
    calls = []

    def review(amount):
        calls.append(amount)
        yield Event(message=f"Checking {amount}.", state_delta={f"asked_{amount}": (amount,)})
        yield Pause("How much?", schema=Refund)

    graph = chain("refund", each=Map(chain("inner", review=review)), pay=lambda all: tuple(all))
    runners = {"temporal": serve(graph, shared), "adk": Runner(graph, "adk", shared)}
    first, second = (runners[name] for name in order)
    one, other = first.run([1, 2], run_id="r").pauses
    assert second.resume("r", {one.id: {"amount": "0.5"}}).pauses == [other]
    done = first.resume("r", {other.id: {"amount": "2"}})
    assert done.output == (Refund(Decimal("0.5")), Refund(Decimal(2)))
    assert (done.state, done.messages) == (
        {"asked_1": (1,), "asked_2": (2,)},
        ["Checking 1.", "Checking 2."],
    )

    (pause,) = first.run([3], run_id="s").pauses
    assert second.resume("s", {pause.id: {"amount": 3}}).output == (Refund(Decimal(3)),)
    assert sorted(calls) == [1, 2, 3]


def test_other_backends_may_cancel_but_not_drive_a_run_that_temporal_has(serve, shared):
    stuck = Stuck()
    graph = chain("one", stuck=stuck)
    serve(graph, shared).submit(run_id="r")
    assert stuck.started.wait(PATIENCE)
    native = Runner(graph, "native", shared)
    with pytest.raises(RunBusyError, match="Temporal"):
        native.resume("r")
    native.cancel("r")
    assert stuck.cancelled.wait(PATIENCE)


def test_a_worker_takes_up_a_run_that_another_backend_queued(serve, shared):
    Runner(ECHO, "native", shared).submit(4, run_id="r")
    runner = serve(ECHO, shared, takes_over=True)
    until(lambda: runner.get("r").status == "completed")
    assert runner.get("r").output == 4


def test_state_comes_with_an_answer(serve, store):
    def ask(value):
        yield Event(state_delta={"limit": 1})
        yield Pause("?")

    inner = chain("inner", ask=ask, read=lambda answer, context: [answer, dict(context.state)])
    runner = serve(chain("one", inner=inner), store)
    (pause,) = runner.run(state={"limit": 0, "kept": 0}, run_id="r").pauses
    result = runner.resume("r", {pause.id: "yes"}, state={"limit": 2})
    assert result.output == ["yes", {"limit": 2, "kept": 0}]
    assert result.state == {"limit": 2, "kept": 0}
