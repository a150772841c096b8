"""No values unless asked for, nothing at all when off, and spans that an exporter can send."""

import json
import logging
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest
from common import chain
from pydantic import BaseModel, Field

from harnest import DEFAULT, START, Edge, Event, Graph, Node, Pause, Retry, Runner
from harnest._runtime import observer
from harnest._telemetry.spans import MAX_CONTENT
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

SECRET = "s3cret"


def leaky():
    """Puts its input wherever a value can go."""

    def look_up(text: str):
        raise LookupError(text)

    def fail(value):
        raise ValueError(value)

    def script(request):
        return request.input if request.results else ToolCall("look_up", text=request.input)

    nodes = {
        "route": lambda value: Event(value, value, value, {value: value}),
        "agent": Agent("agent", ScriptedModel(script), "Mind {{ input }}.", tools=[look_up]),
        "ask": lambda value: Pause(value),
        "fail": Node(fail, retry=Retry(2, delay=0)),
    }
    edges = [Edge(START, "route"), Edge("route", "agent", DEFAULT), Edge("agent", "ask")]
    return Graph("leaky", nodes, [*edges, Edge("ask", "fail")])


def run_through(runner):
    paused = runner.run(SECRET)
    assert runner.resume(paused.run_id, {paused.pauses[0].id: SECRET}).status == "failed"


@pytest.mark.parametrize("backend", ["native", "adk", "temporal"])
def test_no_value_reaches_a_span_or_a_log(backend, traces, runner_on, caplog):
    caplog.set_level(logging.DEBUG, "harnest")
    run_through(runner_on(backend, leaky()))
    everything = "".join(span.to_json() for span in traces.spans)
    assert "LookupError" in everything and SECRET not in everything
    logged = str([vars(record) for record in caplog.records if "harnest" in record.name])
    assert "LookupError" in logged and SECRET not in logged


@pytest.mark.parametrize("backend", ["native", "temporal"])
def test_the_switch_adds_values_and_errors(backend, traces, runner_on, monkeypatch):
    monkeypatch.setenv("HARNEST_TRACE_CONTENT", "true")
    run_through(runner_on(backend, leaky()))
    routed = traces.one("task route").attributes
    assert (routed["harnest.input"], routed["harnest.output"]) == (SECRET, SECRET)
    assert json.loads(routed["harnest.routes"]) == [SECRET]
    assert traces.one("task ask").attributes["harnest.pause.prompt"] == SECRET
    assert traces.all("run leaky")[0].attributes["harnest.input"] == SECRET
    failed = traces.one("task fail")
    assert failed.status.description == SECRET
    assert [event.name for event in failed.events] == ["retry", "exception"]
    for event in failed.events:
        assert event.attributes["exception.message"] == SECRET
        assert "raise ValueError(value)" in event.attributes["exception.stacktrace"]


def test_a_span_holds_no_credential_of_an_error(traces, monkeypatch):
    def fail(value):
        raise OSError(f"401 for https://shop.test/?token={SECRET}")

    monkeypatch.setenv("HARNEST_TRACE_CONTENT", "true")
    Runner(chain(fail=Node(fail, retry=Retry(2, delay=0)))).run()
    everything = "".join(span.to_json() for span in traces.spans)
    assert "?token=***" in everything and SECRET not in everything


def test_a_span_holds_no_hidden_part_of_a_value(traces, monkeypatch):
    class User(BaseModel):
        name: str
        token: str = Field(SECRET, exclude=True)
        _card: str = SECRET

    monkeypatch.setenv("HARNEST_TRACE_CONTENT", "true")
    Runner(chain(same=lambda user: user, ask=Pause)).run(User(name="ada"))
    assert json.loads(traces.one("task same").attributes["harnest.output"]) == {"name": "ada"}
    assert SECRET not in "".join(span.to_json() for span in traces.spans)


def test_with_no_provider_nothing_is_imported_or_printed():
    program = """
import sys, harnest
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

def fail(value):
    raise ValueError
def ping():
    return 1
agent = Agent("a", ScriptedModel([ToolCall("ping"), "Hi."]), tools=[ping])
nodes = {"a": agent, "b": harnest.Node(fail, retry=harnest.Retry(2, delay=0))}
graph = harnest.Graph("g", nodes, [harnest.Edge("START", "a"), harnest.Edge("a", "b")])
print(harnest.Runner(graph).run("x").status, *(m for m in sys.modules if "opentelemetry" in m))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("failed\n", "")


@pytest.mark.parametrize("state", ["no provider", "disabled"])
def test_when_off_no_task_is_traced(state, monkeypatch, caplog):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    if state == "disabled":
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", TracerProvider(shutdown_on_exit=False))
    caplog.set_level(logging.WARNING, "harnest")
    traced = Mock(wraps=observer.TaskTrace)
    monkeypatch.setattr(observer, "TaskTrace", traced)
    assert (Runner(chain(a=str)).run(1).output, traced.call_count) == ("1", 0)
    caplog.set_level(logging.INFO, "harnest")
    assert (Runner(chain(a=str)).run(1).output, traced.call_count) == ("1", 1)


def test_spans_reach_an_otlp_receiver(traces, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    received = ExportTraceServiceRequest()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    monkeypatch.setenv("HARNEST_TRACE_CONTENT", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        exporter = OTLPSpanExporter(f"http://127.0.0.1:{server.server_port}/v1/traces")
        trace.get_tracer_provider().add_span_processor(sender := BatchSpanProcessor(exporter))
        run_through(Runner(leaky()))

        def odd(value):
            raise ValueError("\ud800")

        Runner(chain(long=lambda value: "é" * 100_000, odd=odd)).run({"when": (b"\xff", 2**80)})
        sender.shutdown()
        server.shutdown()

    scopes = [scope for each in received.resource_spans for scope in each.scope_spans]
    spans = [span for scope in scopes for span in scope.spans]
    assert sorted(span.name for span in spans) == sorted(span.name for span in traces.spans)
    by_name = {span.name: span for span in spans}
    assert by_name["task long"].parent_span_id == by_name["run flow"].span_id
    assert by_name["task odd"].status.message == "?"
    (output,) = (a.value for a in by_name["task long"].attributes if a.key == "harnest.output")
    assert output.string_value == "é" * (MAX_CONTENT - 1) + "…"
