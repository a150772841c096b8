"""Spans that outlast replays and continue-as-new, and that nest with Temporal's own."""

import asyncio
import logging
import uuid

import pytest
from common import chain, until
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from span_trees import app_span
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor, create_tracer_provider
from temporalio.worker import Replayer, Worker

from harnest import START, Edge, Graph, Map, Node, Pause, Retry, Runner
from harnest_temporal import _limits


def work(value, context):
    if context.node == "outer/flaky" and context.attempt == 1:
        raise OSError
    with app_span("work"):
        return value


def nested():
    flaky = Node(work, retry=Retry(2, delay=0))
    return chain(outer=chain("inner", flaky=flaky, each=Map(work), last=work))


def natively(graph, traces):
    with app_span("request"):
        Runner(graph).run([1, 2])
    tree = traces.tree()
    traces.clear()
    return tree


async def hosted(server, graph, interceptors=(), **options):
    """Run it with no `Runner`, and give its history."""
    built, queue = graph.build("temporal"), uuid.uuid4().hex
    client = await Client.connect(server.address, interceptors=interceptors)
    parts = {"workflows": [built.workflow], "activities": built.activities}
    async with Worker(client, task_queue=queue, **parts, **options):
        with app_span("request"):
            handle = await client.start_workflow(built.name, [1, 2], id=queue, task_queue=queue)
        await handle.result()
    return await handle.fetch_history()


def test_a_workflow_that_is_replayed_at_every_step_gives_each_span_once(traces, server, caplog):
    expected = natively(nested(), traces)
    caplog.set_level(logging.INFO, "harnest")
    caplog.clear()
    history = asyncio.run(hosted(server, nested(), [TracingInterceptor()], max_cached_workflows=0))
    assert traces.tree() == expected
    assert traces.path_to(traces.all("work")[0]) == [
        *("request", "StartWorkflow:flow", "run flow", "task outer", "task outer/flaky"),
        *("StartActivity:flow/outer/flaky", "RunActivity:flow/outer/flaky", "work"),
    ]
    for span in traces.all("work"):
        around = [s for s in traces.ancestors(span) if s.instrumentation_scope.name == "harnest"]
        assert all(s.start_time <= span.start_time <= span.end_time <= s.end_time for s in around)

    count = len(traces.spans)
    asyncio.run(Replayer(workflows=[nested().build("temporal").workflow]).replay_workflow(history))
    assert len(traces.spans) == count
    logged = [record.levelname for record in caplog.records if record.name == "harnest.run"]
    assert logged == ["INFO", "WARNING", "INFO"]


@pytest.mark.parametrize("is_stored", [False, True])
def test_continuing_as_new_changes_no_span(is_stored, traces, runner_on, monkeypatch, tmp_path):
    nodes = {"ask": chain("asking", q=lambda value: Pause("?")), "outer": nested().nodes["outer"]}
    with pytest.warns(match="end separately"):
        graph = Graph("flow", nodes, [Edge(START, "ask"), Edge(START, "outer")])
        expected = natively(graph, traces)
        runner = runner_on("temporal", graph, f"sqlite:///{tmp_path}/db" if is_stored else None)
    monkeypatch.setattr(_limits, "HISTORY_EVENTS", 1)
    with app_span("request"):
        assert runner.run([1, 2]).status == "paused"
    assert traces.tree() == expected
    assert [event.name for event in traces.one("task outer/flaky").events] == ["retry"]
    assert traces.one("task outer").start_time <= traces.all("work")[0].start_time


def test_tracing_does_not_change_what_a_workflow_does(server, monkeypatch, request):
    """Requests fill a workflow task by their size, which here is just short of the limit."""
    monkeypatch.setattr(_limits, "SCHEDULED_BYTES", 250)
    graph = chain(each=Map(lambda value: value))
    history = asyncio.run(hosted(server, graph))
    assert not any(event.HasField("timer_started_event_attributes") for event in history.events)
    request.getfixturevalue("traces")
    asyncio.run(Replayer(workflows=[graph.build("temporal").workflow]).replay_workflow(history))


def test_baggage_reaches_the_nodes_of_a_run_that_nobody_waits_for(traces, runner_on):
    runner = runner_on("temporal", chain(read=lambda value: baggage.get_baggage("tenant")))
    token = context.attach(baggage.set_baggage("tenant", "acme"))
    with app_span("request"):
        runner.submit(run_id="r")
    context.detach(token)
    until(lambda: runner.get("r").status == "completed")
    assert runner.get("r").output == "acme"
    assert traces.tree() == ["request", "  run flow", "    read"]


@pytest.mark.parametrize("make", [TracerProvider, create_tracer_provider])
@pytest.mark.parametrize("sampler", [sampling.ALWAYS_ON, sampling.ALWAYS_OFF], ids=["on", "off"])
def test_with_no_callers_span_the_sampler_decides(make, sampler, traces, runner_on, monkeypatch):
    provider = make(sampler=sampling.ParentBased(sampler), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(traces.exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    runner_on("temporal", chain(a=work)).run()
    assert traces.tree() == (
        ["run flow", "  a", "    work"] if sampler is sampling.ALWAYS_ON else []
    )
