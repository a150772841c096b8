"""Temporal's limits on a history, on pending activities and on a payload."""

import asyncio
import operator
import random
import re
import time
from collections import Counter
from dataclasses import replace

import pytest
from common import chain
from temporal_tools import PATIENCE, Stuck, arrival, events, histories

from harnest import (
    END,
    START,
    BackendError,
    Edge,
    Event,
    Graph,
    Map,
    Node,
    Pause,
    ResumeError,
    Retry,
    Runner,
    StoreError,
    UnsupportedError,
)
from harnest._storage.stores.sqlite import SqliteStore

pytest.importorskip("temporalio")

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from harnest_temporal import _limits, _link, _lowering

LARGE = random.Random(0).randbytes(1_100_000).hex()
"""More than the 2 MiB that a server takes."""


@pytest.fixture
def short_histories(monkeypatch):
    monkeypatch.setattr(_limits, "HISTORY_EVENTS", 20)


def test_a_long_run_continues_as_new_and_cannot_tell(serve, place, store, short_histories):
    calls = []

    def flaky(n, context):
        calls.append((n, context.attempt))
        yield Event(message=f"{n}", state_delta={"log": [n]}, usage={"tokens": 1})
        if n % 2 and context.attempt < 3:
            raise OSError("again")
        yield Event(n + 1, route="again" if n < 5 else "out")

    graph = Graph(
        "laps",
        {"lap": chain("inner", flaky=Node(flaky, retry=Retry(3, delay=0)))},
        [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "out")],
        reducers={"log": operator.add},
    )

    def told(runner):
        calls.clear()
        *stream, last = runner.stream(0, run_id="r")
        result = last.result
        return [
            (result.output, result.state, result.messages, result.usage, [*calls]),
            [(each.kind, each.node, each.step) for each in stream],
            [step.tasks[0].output for step in runner.history("r")],
        ]

    assert told(serve(graph, store)) == told(Runner(graph))
    found = histories(place)
    assert len(found) > 2
    assert max(len(each.events) for each in found) < 50


def test_a_map_goes_on_across_executions(serve, place, store, short_histories):
    calls = []

    async def item(n):
        calls.append(n)
        return 1 / (n - 1)

    graph = chain("wide", each=Map(item, max_concurrency=3, on_error="collect"))
    first, failure, *rest = serve(graph, store).run([*range(12)]).output
    assert (first, failure.type) == (-1, "ZeroDivisionError")
    assert rest == [1 / n for n in range(1, 11)]
    assert sorted(calls) == [*range(12)]
    assert len(histories(place)) > 1


def test_pending_activities_are_bounded_over_all_of_a_run(serve, place, monkeypatch):
    for module in (_limits, _lowering):
        monkeypatch.setattr(module, "PENDING_CALLS", 4)

    async def item(n):
        return n

    rows = [[*range(5 * n, 5 * n + 5)] for n in range(3)]
    assert serve(chain("wide", rows=Map(chain("row", each=Map(item))))).run(rows).output == rows
    pending = most = 0
    for event in histories(place)[0].events:
        pending += event.HasField("activity_task_scheduled_event_attributes")
        pending -= event.HasField("activity_task_completed_event_attributes")
        most = max(most, pending)
    assert most == 4


def test_tasks_too_large_for_one_message_are_sent_in_several(serve, place, monkeypatch):
    monkeypatch.setattr(_limits, "SCHEDULED_BYTES", 25_000)
    runner = serve(chain("fan", each=Map(lambda text: len(text))))
    assert runner.run([LARGE[:10_000]] * 5).output == [10_000] * 5
    scheduled = events("activity_task_scheduled", *histories(place))
    senders = Counter(each.workflow_task_completed_event_id for each in scheduled)
    assert sorted(senders.values()) == [1, 2, 2]


def test_a_long_history_is_read_in_pages(serve, monkeypatch):
    monkeypatch.setattr(_limits, "PAGE_BYTES", 4_000)
    runner, text = serve(chain("two", a=lambda v: v + "a", b=lambda v: v + "b")), LARGE[:3_000]
    runner.run(text, run_id="r")
    assert [step.tasks[0].output for step in runner.history("r")] == [text + "a", text + "ab"]


def test_large_values_go_through_a_shared_store(serve, place, shared):
    graph = chain("large", add=lambda text: text + "!", ask=lambda text: Pause(len(text)))
    runner = serve(graph, shared)
    (pause,) = runner.run(LARGE, run_id="r").pauses
    assert pause.prompt == len(LARGE) + 1
    assert max(event.ByteSize() for event in histories(place)[0].events) < 10_000
    assert runner.resume("r", {pause.id: LARGE}).output == LARGE


def test_with_no_store_a_large_input_or_answer_is_refused(serve):
    runner = serve(chain("large", ask=lambda value: Pause("?")))
    with pytest.raises(UnsupportedError, match=r"input and state, is .* MB.*shared store"):
        runner.run(LARGE, run_id="r")
    (pause,) = runner.run("small", run_id="r").pauses
    with pytest.raises(UnsupportedError, match=r"The answer is 2.2 MB.*shared store"):
        runner.resume("r", {pause.id: LARGE})
    assert runner.resume("r", {pause.id: "small"}).output == "small"


def test_with_no_store_a_large_output_fails_its_task(serve):
    error = serve(chain("large", make=lambda value: LARGE)).run().error
    assert (type(error), error.node) == (UnsupportedError, "make")
    assert "The result of node 'make' is 2.2 MB" in str(error)


@pytest.mark.parametrize(
    ("last", "what"),
    [(lambda parts: 0, "The input of node 'last' is"), (None, "The run's progress")],
    ids=["task", "pause"],
)
def test_with_no_store_values_that_add_up_fail_the_run(serve, last, what):
    def part(n):
        return LARGE[n : n + 1_000_000]

    each = Map(part) if last else Map(chain("inner", part=part, ask=lambda text: Pause("?")))
    result = serve(chain("large", each=each, last=last or (lambda parts: 0))).run([0, 1])
    assert isinstance(result.error, UnsupportedError)
    assert what in str(result.error)


def test_what_tasks_may_read_is_sent_once(serve, place, store, monkeypatch):
    fetched, fetch = [], _link.WorkflowLink.fetch
    monkeypatch.setattr(_link.WorkflowLink, "fetch", lambda *a: fetched.append(1) or fetch(*a))
    monkeypatch.setattr(_limits, "PAGE_BYTES", 20_000)
    text, notes = LARGE[:50_000], {f"note{n}": LARGE[n : n + 500] for n in range(100)}

    async def read(n, context):
        around = context.parent
        return [around.input == text, around.outputs["load"][n], dict(context.state) == notes]

    def load(text):
        return Event([*range(10)], state_delta=notes)

    result = serve(chain("fan", load=load, each=Map(chain("item", read=read))), store).run(text)
    assert result.output == [[True, n, True] for n in range(10)]
    assert len(fetched) == 3  # The input, the state and the transcript.
    _, *items = events("activity_task_scheduled", *histories(place))
    assert max(each.ByteSize() for each in items) < 2_000


def test_a_run_too_large_to_continue_as_new_goes_on(serve, place, short_histories, monkeypatch):
    monkeypatch.setattr(_limits, "PAYLOAD_BYTES", 30_000)
    nodes = {
        "load": lambda _: [LARGE[n : n + 2_000] for n in range(10)],
        "each": Map(lambda text: len(text), max_concurrency=2),
    }

    def streamed(runner):
        *stream, last = runner.stream()
        return Counter((each.kind, each.node) for each in stream), last.result.output

    assert streamed(serve(chain("long", **nodes))) == streamed(Runner(chain("long", **nodes)))
    assert len(histories(place)) == 1


def test_results_that_would_overrun_the_history_are_refused(serve, place, monkeypatch):
    for name, value in {"FULL_BYTES": 300_000, "PAYLOAD_BYTES": 150_000}.items():
        monkeypatch.setattr(_limits, name, value)
    calls = []

    async def fetch(n):
        calls.append(n)
        return LARGE[n : n + 100_000]

    each = Map(Node(fetch, retry=Retry(3, delay=0)), on_error="collect")
    runner = serve(
        chain("pages", note=lambda v: Event(v, state_delta={"seen": 1}, message="hi"), each=each)
    )
    result = runner.run([*range(20)], run_id="r")
    assert isinstance(result.error, UnsupportedError)
    assert re.search("would take the run's history.*shared store", str(result.error))
    assert len(calls) == len(set(calls))
    assert len(histories(place)) == 1
    assert sum(event.ByteSize() for event in histories(place)[0].events) < 800_000
    assert (result.state, len(result.messages)) == ({"seen": 1}, 1)
    assert runner.history("r")[0].tasks[0].output == [*range(20)]
    with pytest.raises(UnsupportedError, match=r"cannot be resumed.*shared store"):
        runner.resume("r")


def test_a_large_result_is_read_back_up_to_a_limit(serve, monkeypatch):
    for name, value in {"RESULT_BYTES": 100_000, "PAYLOAD_BYTES": 20_000}.items():
        monkeypatch.setattr(_limits, name, value)
    runner = serve(chain("pages", each=Map(lambda n: LARGE[:10_000])))
    assert runner.run([1, 2]).output == [LARGE[:10_000]] * 2
    with pytest.raises(UnsupportedError, match=r"The run's result.*shared store"):
        runner.run([1, 2, 3, 4], run_id="r").output  # noqa: B018
    runner.runs.cancel("r")
    with pytest.raises(ResumeError, match="too large to keep"):
        runner.fork("r", step=2)


def test_a_resume_reads_a_run_back_for_no_longer_than_its_patience(serve, place, monkeypatch):
    stuck = Stuck()
    graph = chain("one", make=lambda _: LARGE[:100_000], stuck=stuck)
    serve(graph).submit(run_id="r")

    async def terminate():
        await arrival(stuck.started)
        client = await Client.connect(place["address"])
        await client.get_workflow_handle(f"{place['task_queue']}/r").terminate()

    asyncio.run(terminate())
    monkeypatch.setattr(_limits, "PAGE_BYTES", 10)
    with pytest.raises(BackendError, match="in 3 seconds"):
        Runner(graph, "temporal", patience=3, **place).resume("r")


class Hex(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=each.SerializeToString().hex().encode()) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(bytes.fromhex(each.data.decode())) for each in payloads]


def test_sizes_are_measured_after_the_codec(serve, place):
    converter = replace(DataConverter.default, payload_codec=Hex())
    client = asyncio.run(Client.connect(place["address"], data_converter=converter))
    calls = []

    def make(size):
        calls.append(size)
        return LARGE[:size]

    graph = chain("coded", each=Map(Node(make, retry=Retry(3, delay=0))), last=lambda parts: 0)
    runner = serve(graph, address=None, client=client)
    with pytest.raises(UnsupportedError, match=r"input and state, is 2.\d MB"):
        runner.run(LARGE[:600_000])
    assert "The result of node 'each[0]' is 2.2 MB" in str(runner.run([1_100_000]).error)
    assert "The input of node 'last' is 2.2 MB" in str(runner.run([550_000] * 2).error)
    assert calls == [1_100_000, 550_000, 550_000]


class Failing(SqliteStore):
    failures = 0

    def write(self, info, records, values):
        if self.failures:
            self.failures -= 1
            raise StoreError("The disk is full.")
        return super().write(info, records, values)


@pytest.mark.parametrize("failures", [2, 3])
def test_a_failing_store_is_tried_again_and_then_reported(serve, tmp_path, failures):
    store, calls = Failing(tmp_path / "runs.db"), []

    def spoil(value):
        calls.append(value)
        store.failures = failures if len(calls) == 1 else 0
        return value

    runner = serve(chain("one", spoil=spoil), store, store_tries=3)
    if failures < 3:
        assert (runner.run(1).output, calls) == (1, [1])
    else:
        with pytest.raises(StoreError, match="The disk is full"):
            asyncio.run(asyncio.wait_for(runner.arun(1, run_id="r"), PATIENCE))
        assert runner.resume("r").output == 1


def test_a_node_runs_once_while_a_slow_store_takes_its_result(serve, tmp_path):
    calls = []

    class Slow(SqliteStore):
        def write(self, info, records, values):
            if values and not records:
                time.sleep(4)
            return super().write(info, records, values)

    graph = chain("one", make=lambda value: calls.append(value) or LARGE[:100_000])
    runner = serve(graph, Slow(tmp_path / "runs.db"), lost_after=2)
    assert (runner.run(1).output, calls) == (LARGE[:100_000], [1])
