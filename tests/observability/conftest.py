import uuid
from contextlib import ExitStack

import pytest

from harnest import Runner
from harnest.worker import Worker

pytest.register_assert_rewrite("span_trees")


@pytest.fixture
def traces(monkeypatch, caplog):
    """Sets up the real SDK for one test. The API's own setter works only once in a process."""
    from google.adk.telemetry.tracing import tracer as adk_tracer
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from span_trees import Traces

    traces, provider = Traces(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(traces)
    provider.add_span_processor(SimpleSpanProcessor(traces.exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.delenv("HARNEST_TRACE_CONTENT", raising=False)
    yield traces
    adk_tracer._real_tracer = None  # It would keep to this provider for good.
    complaints = [r for r in caplog.get_records("call") if r.name.startswith("opentelemetry")]
    assert complaints == []


@pytest.fixture(scope="session")
def server():
    testing = pytest.importorskip("harnest_temporal.testing", exc_type=Exception)
    if not testing.find_program():
        pytest.skip("Temporal's command is not installed (make temporal).")
    with testing.DevServer() as server:
        yield server


@pytest.fixture
def runner_on(request):
    """Gives a `Runner` on a backend. On Temporal, a worker serves it until the test ends."""
    with ExitStack() as workers:

        def runner_on(backend, graph, store=None):
            if backend != "temporal":
                return Runner(graph, backend, store)
            address = request.getfixturevalue("server").address
            place = {"address": address, "task_queue": uuid.uuid4().hex, "patience": 90}
            runner = Runner(graph, backend, store, **place)
            workers.enter_context(Worker(runner, grace=0, takes_over=False).in_background())
            return runner

        yield runner_on
