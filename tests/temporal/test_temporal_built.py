"""What `Graph.build("temporal")` gives, on the SDK's own worker and client."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
from common import chain
from temporal_tools import PATIENCE, Stuck, arrival, events

from harnest import START, BackendError, Edge, Event, Graph, Map, Node, Pause, Retry

pytest.importorskip("temporalio")

from temporalio import activity
from temporalio.client import Client, WorkflowFailureError, WorkflowUpdateFailedError
from temporalio.exceptions import CancelledError
from temporalio.worker import Worker


@pytest.fixture
def hosted(server):
    """`async with hosted(graph) as start`, where `await start(input)` gives a workflow's handle."""

    @asynccontextmanager
    async def hosted(graph, **options):
        built, queue = graph.build("temporal", **options), uuid.uuid4().hex
        client = await Client.connect(server.address)

        async def start(*args):
            id = uuid.uuid4().hex
            return await client.start_workflow(built.name, args=args, id=id, task_queue=queue)

        parts = {"workflows": [built.workflow], "activities": built.activities}
        async with Worker(client, task_queue=queue, **parts), asyncio.timeout(PATIENCE):
            yield start

    return hosted


def in_a_loop(test):
    """For a test that is a coroutine, and takes `hosted`."""

    def run(hosted):
        asyncio.run(test(hosted))

    return run


async def paused(handle, node):
    while True:
        status = await handle.query("status")
        if status["status"] == "paused" and status["pauses"][0]["node"] == node:
            return status
        await asyncio.sleep(0.02)


async def failure_of(handle):
    with pytest.raises(WorkflowFailureError) as raised:
        await handle.result()
    return raised.value.cause


def test_building_needs_no_server():
    inner = chain("inner", parse=str.split)
    built = chain("outer", fetch=lambda url: url, each=Map(inner)).build("temporal")
    names = [activity._Definition.must_from_callable(each).name for each in built.activities]
    assert built.name == "outer"
    assert names == ["outer/fetch", "outer/each/parse", "outer:load", "outer:save", "outer:close"]


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "5"])
def test_a_bad_option_is_refused_at_build(seconds):
    with pytest.raises(BackendError, match="lost_after is a number of seconds above 0"):
        chain("one", a=lambda value: value).build("temporal", lost_after=seconds)


@in_a_loop
async def test_each_task_is_an_activity_under_its_nodes_name(hosted):
    def measure(word):
        return activity.info().activity_type, len(word)

    inner = chain("inner", measure=measure, show=lambda pair: f"{pair[0]}: {pair[1]}")
    graph = chain("words", split=lambda text: text.split(), each=Map(inner))
    async with hosted(graph) as start:
        handle = await start("to bed")
        assert await handle.result() == ["words/each/measure: 2", "words/each/measure: 3"]
        history = await handle.fetch_history()
    shown = [
        (each.activity_type.name, json.loads(event.user_metadata.summary.data))
        for event in history.events
        if (each := event.activity_task_scheduled_event_attributes).activity_id
    ]
    assert sorted(shown) == [
        ("words/each/measure", "each[0]/measure"),
        ("words/each/measure", "each[1]/measure"),
        ("words/each/show", "each[0]/show"),
        ("words/each/show", "each[1]/show"),
        ("words/split", "split"),
    ]


@in_a_loop
async def test_state_comes_with_the_start_and_deps_with_the_build(hosted):
    graph = chain("one", a=lambda value, context: [value, context.state["unit"], context.deps()])
    async with hosted(graph, deps=lambda: "from the worker") as start:
        handle = await start(3, {"state": {"unit": "kg"}})
        assert await handle.result() == [3, "kg", "from the worker"]


@in_a_loop
async def test_a_pause_shows_in_the_query_and_is_answered_by_an_update(hosted):
    calls = []

    def review(amount):
        calls.append("review")
        yield Event(amount, message="Checking.", state_delta={"asked": amount})
        yield Pause(f"Refund {amount}?", choices=["yes", "no"])

    graph = Graph(
        "refund",
        {"review": review, "sign": lambda amount: Pause("Who?"), "no": lambda amount: "declined"},
        [Edge(START, "review"), Edge("review", "sign", route="yes"), Edge("review", "no", "no")],
    )
    async with hosted(graph) as start:
        handle = await start(30)
        status = await paused(handle, "review")
        (pause,) = status["pauses"]
        assert (pause["prompt"], pause["choices"]) == ("Refund 30?", ["yes", "no"])
        assert status["messages"] == ["Checking."]

        for wrong in ({pause["id"]: "maybe"}, {"other": "yes"}, "yes", None):
            with pytest.raises(WorkflowUpdateFailedError):
                await handle.execute_update("answer", wrong)
        assert await handle.query("status") == status

        await handle.execute_update("answer", {pause["id"]: "yes"})
        (second,) = (await paused(handle, "sign"))["pauses"]
        with pytest.raises(WorkflowUpdateFailedError) as raised:
            await handle.execute_update("answer", {pause["id"]: "no"})
        assert raised.value.cause.type == "ResumeError"
        await handle.execute_update("answer", {second["id"]: "the clerk"})
        assert await handle.result() == "the clerk"
        assert await handle.query("status") == {
            "status": "completed",
            "steps": 2,
            "output": "the clerk",
            "error": None,
            "state": {"asked": 30},
            "messages": ["Checking."],
            "pauses": [],
        }
    assert calls == ["review"]


@in_a_loop
async def test_cancelling_the_workflow_reaches_a_running_activity(hosted):
    stuck, later = Stuck(), []
    graph = chain("outer", inner=chain("inner", stuck=stuck), later=lambda v: later.append(v))
    async with hosted(graph) as start:
        handle = await start(1)
        await arrival(stuck.started)
        assert (await handle.query("status"))["status"] == "running"
        with pytest.raises(WorkflowUpdateFailedError) as raised:
            await handle.execute_update("answer", {})
        assert raised.value.cause.type == "RunBusyError"
        await handle.cancel()
        await arrival(stuck.cancelled)
        assert isinstance(await failure_of(handle), CancelledError)
        assert (await handle.query("status"))["status"] == "cancelled"
    assert later == []


@in_a_loop
async def test_temporal_adds_no_retries_to_ours(hosted):
    seen = []

    def fail(value, context):
        seen.append((context.attempt, activity.info().attempt))
        raise OSError("no luck")

    for node, attempts in [(fail, 1), (Node(fail, retry=Retry(3, delay=0)), 3)]:
        seen.clear()
        async with hosted(chain("one", a=node)) as start:
            handle = await start(1)
            failure = await failure_of(handle)
            history = await handle.fetch_history()
        assert failure.type == "NodeError"
        assert "no luck" in failure.message
        assert seen == [(n + 1, 1) for n in range(attempts)]
        assert len(events("activity_task_scheduled", history)) == attempts


@in_a_loop
async def test_a_timeout_ends_one_attempt_and_temporal_adds_no_more(hosted):
    attempts = []

    async def hang(value, context):
        attempts.append(context.attempt)
        await asyncio.Future()

    graph = chain("one", a=Node(hang, timeout=0.2, retry=Retry(2, delay=0)))
    async with hosted(graph) as start:
        assert "TimeoutError" in (await failure_of(await start(1))).message
    assert attempts == [1, 2]


@dataclass
class Order:
    count: int


@pytest.mark.filterwarnings("ignore:coroutine .*run_workflow")  # The SDK's, as `__init__` raises.
@in_a_loop
async def test_a_bad_start_fails_the_workflow_with_its_cause(hosted):
    nodes = {"a": lambda order: order.count}
    async with hosted(Graph("one", nodes, [Edge(START, "a")], input_schema=Order)) as start:
        assert await (await start({"count": 2})).result() == 2
        failure = await failure_of(await start({"count": "many"}))
        assert (failure.type, "count" in failure.message) == ("SchemaError", True)
        for options in ("fast", {"stat": {}}, {"state": 3}):
            failure = await failure_of(await start({"count": 2}, options))
            assert "state" in failure.message


def test_a_workflow_id_that_is_used_again_has_new_keys(server):
    built, queue = chain(key=lambda _, context: context.key).build("temporal"), uuid.uuid4().hex

    async def main():
        client = await Client.connect(server.address)
        parts = {"workflows": [built.workflow], "activities": built.activities}
        async with Worker(client, task_queue=queue, **parts), asyncio.timeout(PATIENCE):
            where = {"id": queue, "task_queue": queue}
            return {await client.execute_workflow(built.name, 1, **where) for _ in range(2)}

    assert len(asyncio.run(main())) == 2


@in_a_loop
async def test_state_comes_with_an_answer(hosted):
    graph = chain("one", ask=lambda v: Pause("?"), read=lambda v, context: dict(context.state))
    async with hosted(graph) as start:
        handle = await start(None, {"state": {"limit": 1, "kept": 0}})
        answers = {(await paused(handle, "ask"))["pauses"][0]["id"]: "yes"}
        with pytest.raises(WorkflowUpdateFailedError):
            await handle.execute_update("answer", args=[answers, ["no", "object"]])
        await handle.execute_update("answer", args=[answers, {"limit": 2}])
        assert await handle.result() == {"limit": 2, "kept": 0}
