"""Agents against a real model under llama.cpp. It shows the protocol, and is too small for more.

`make local-model` sets it up.
"""

import socket
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from harnest import DEFAULT, START, Edge, Graph, Message, Runner, import_graph
from harnest.agent import Agent, Router
from harnest.testing import ScriptedModel, ToolCall

ROOT = Path(__file__).parents[2]
SERVER = ROOT / ".cache/local-model/llama/bin/llama-server"
WEIGHTS = ROOT / ".cache/local-model/smollm2.gguf"
SETTINGS = {"temperature": 0, "max_tokens": 200}

pytestmark = [
    pytest.mark.xdist_group("local_model"),
    pytest.mark.skipif(not (SERVER.exists() and WEIGHTS.exists()), reason="Run: make local-model"),
]


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/health")
        with connection.getresponse() as response:
            connection.close()
            return response.status == 200
    return False


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "log"
    template = Path(__file__).with_name("chat.jinja")
    command = [SERVER, "--model", WEIGHTS, "--jinja", "--chat-template-file", template]
    command += f"--host 127.0.0.1 --port {port} --ctx-size 4096 --threads 1 --parallel 1".split()
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("no_proxy", "127.0.0.1")
                yield f"smollm2@http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_streaming(model):
    agent = Agent("geographer", model, "Answer in one sentence.", settings=SETTINGS)
    *events, last = agent.build("native").stream("What is the capital of France?")
    tokens = [event.text for event in events if isinstance(event, Message) and event.partial]
    assert len(tokens) > 1
    assert "".join(tokens).strip() == last.result.output
    assert "Paris" in last.result.output  # Wrongly converted weights would give noise.
    assert last.result.usage["output_tokens"] >= len(tokens)


class Review(BaseModel):
    mood: Literal["glad", "sad"]
    subject: str = Field(max_length=20)


def test_structured_output_needs_no_repair(model):
    agent = Agent("reader", model, output_schema=Review, max_repairs=0, settings=SETTINGS)
    assert isinstance(agent.build("native").run("I love this bicycle!").output, Review)


def test_routing_takes_exactly_one_real_edge(model):
    routes = {"refund": "the user wants money back", "shipping": "the user asks about a parcel"}
    graph = Graph(
        "desk",
        {
            "pick": Router(model, routes, settings=SETTINGS),
            **dict.fromkeys([*routes, "other"], str),
        },
        [
            Edge(START, "pick"),
            *(Edge("pick", route, route) for route in routes),
            Edge("pick", "other", DEFAULT),
        ],
    )
    result = Runner(graph).run("I want my money back.")
    assert (result.output, len(result.outputs)) == ("I want my money back.", 2)


def test_a_tool_call(model):
    asked = []

    def weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "sunny"

    # So small a model calls a tool only after it has seen that done.
    def demonstrate(request):
        city = request.input.split()[-1].rstrip("?")
        return f"It is sunny in {city}." if request.results else ToolCall("weather", city=city)

    chat = []
    teacher = Agent("forecaster", ScriptedModel(demonstrate), tools=[weather]).build("native")
    for city in ("Oslo", "Lima"):
        chat = teacher.run(f"What is the weather in {city}?", transcript=chat).transcript
    asked.clear()

    agent = Agent("forecaster", model, tools=[weather], max_turns=3, settings=SETTINGS)
    result = agent.build("native").run("What is the weather in Paris?", transcript=chat)
    assert asked == ["Paris"]
    assert "sunny" in result.output


def test_an_imported_langchain_agent_asks_natively_and_finishes_on_adk(model, tmp_path):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI

    asked = []

    def weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "sunny"

    def demonstrate(request):
        city = request.input.split()[-1].rstrip("?")
        return f"It is sunny in {city}." if request.results else ToolCall("weather", city=city)

    chat = []
    teacher = Agent("forecaster", ScriptedModel(demonstrate), tools=[weather]).build("native")
    for city in ("Oslo", "Lima"):
        chat = teacher.run(f"What is the weather in {city}?", transcript=chat).transcript
    asked.clear()

    name, url = model.split("@")
    llm = ChatOpenAI(model=name, base_url=url, api_key="none", stream_usage=True, **SETTINGS)
    approval = HumanInTheLoopMiddleware({"weather": True})
    graph = import_graph(create_agent(llm, [weather], middleware=[approval]))
    paused = Runner(graph, store=tmp_path).run("What is the weather in Paris?", transcript=chat)
    [pause] = paused.pauses
    assert (pause.call["arguments"], asked) == ({"city": "Paris"}, [])
    *events, last = Runner(graph, "adk", tmp_path).stream_resume(paused.run_id, {pause.id: "yes"})
    tokens = [event.text for event in events if isinstance(event, Message) and event.partial]
    assert (asked, len(tokens) > 1) == (["Paris"], True)
    assert ["".join(tokens)] == last.result.messages
    assert "sunny" in last.result.output["messages"][-1].text
    assert last.result.usage["output_tokens"] > paused.usage["output_tokens"] > 0
