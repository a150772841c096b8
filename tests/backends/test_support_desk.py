"""The example, under each framework's own commands and methods."""

import asyncio
import json
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from adk_chat import Chat
from google.adk.events._internal_metadata import public_session

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_desk"
ADK = [sys.executable, "-m", "google.adk.cli"]

REQUEST = "I want a refund for order A-1001"
REPLY = (
    "Thank you for writing to us. We will refund $89 for your espresso grinder. "
    "Refunds are open for 30 days after delivery."
)
STATE = {"topic": "refund", "refund": {"order": "A-1001", "amount": 89}}

APPROVAL = """
from harnest import START, Edge, Event, Graph, Pause

async def greet(value):
    yield Event(message="Hel", partial=True)
    yield Event(message="Hello")

nodes = {
    "greet": greet,
    "decide": lambda value: Pause("Go on?", choices=["yes", "no"]),
    "ask": lambda value: Pause("Which number?"),
    "check": lambda value: Event(message=f"noted {value!r}"),
}
edges = [Edge(START, "greet"), Edge("greet", "decide"), Edge("decide", "ask", "yes")]
root_agent = Graph("approval", nodes, [*edges, Edge("ask", "check")]).build("adk")
"""

CLERK = """
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall

@tool(approval=True)
def pay(amount: int):
    return f"Paid {amount}."

model = ScriptedModel(lambda r: r.results[0].text if r.results else ToolCall("pay", amount=9))
root_agent = Agent("clerk", model, tools=[pay]).build("adk")
"""

LOGIN = """
from pydantic import BaseModel, Field
from harnest import START, Edge, Event, Graph, Pause

class User(BaseModel):
    token: str = Field(exclude=True)
    _card: str = "hunter2"

nodes = {
    "login": lambda _: Event(user := User(token="hunter2"), state_delta={"user": user}),
    "ask": lambda user: Pause(user, choices=["go"]),
    "use": lambda user, context: len(user.token + context.state["user"]._card),
}
edges = [Edge(START, "login"), Edge("login", "ask"), Edge("ask", "use")]
root_agent = Graph("login", nodes, edges).build("adk")
"""


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """A copy, as ADK keeps its sessions beside the agent."""
    folder = tmp_path_factory.mktemp("agents")
    shutil.copytree(EXAMPLE, folder / "support_desk", ignore=shutil.ignore_patterns(".adk"))
    for name, source in {"approval": APPROVAL, "clerk": CLERK, "login": LOGIN}.items():
        (folder / name).mkdir()
        (folder / name / "agent.py").write_text(source)
    return folder


def adk_run(agent, *lines, options=()):
    typed = "\n".join([*lines, "exit", ""])
    command = [*ADK, "run", *options, agent]
    done = subprocess.run(command, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shown = done.stdout.replace("[user]: ", "").splitlines()
    return [line for line in shown if line.startswith("[") and "(Paused" not in line]


def test_it_answers_under_adk_run(agents):
    assert adk_run(agents / "support_desk", REQUEST, "Hello") == [
        "[support_desk]: Found order A-1001.",
        f"[support_desk]: {REPLY}",
        "[support_desk]: A colleague will write to you today.",
    ]


def test_adk_run_asks_again_after_a_bad_answer(agents):
    shown = adk_run(agents / "approval", "hi", "maybe", "YES", "42")
    asks = ["[HITL input] Go on? [yes / no]", "[HITL input] Which number?"]
    assert "'maybe' is not one of 'yes'" in shown.pop(2)
    assert shown == ["[approval]: Hello", asks[0], *asks, "[approval]: noted '42'"]


def test_adk_run_takes_a_yes_a_reason_and_an_edit_for_a_tool(agents):
    lines = ["Pay", "yes", "Pay", "Too much", "Pay", '{"edit": {"amount": 5}}']
    shown = adk_run(agents / "clerk", *lines)
    assert shown[::2] == ["[HITL input] Allow pay(amount=9)? [yes / no / edit]"] * 3
    assert shown[1] == "[clerk]: Paid 9."
    assert shown[3].endswith("They said: Too much")
    assert shown[5].startswith('[clerk]: A person changed the arguments to {"amount": 5}')


def test_a_pause_outlives_a_saved_session_file(agents):
    agent = agents / "approval"
    chat = Chat(runpy.run_path(agent / "agent.py")["root_agent"])
    chat.say("hi")
    file = agent / "saved.session.json"
    file.write_text(public_session(chat.session).model_dump_json(exclude_none=True, by_alias=True))
    shown = adk_run(agent, "maybe", "yes", "42", options=["--resume", file])
    assert "'maybe' is not one of 'yes'" in "".join(shown)
    assert shown[-1] == "[approval]: noted '42'"


@pytest.fixture(scope="module")
def server(agents):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*ADK, "api_server", "--host", "127.0.0.1", "--port", str(port), "--no-reload"]
    log = agents / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen([*command, agents], stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            while "Uvicorn running" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def turn(app, part, **options):
    message = {"role": "user", "parts": [part]}
    return {"appName": app, "userId": "u", "sessionId": "s", "newMessage": message, **options}


def test_it_answers_under_adk_api_server(server):
    session = "/apps/support_desk/users/u/sessions/s"
    server.post(session).raise_for_status()
    events = server.post("/run", json=turn("support_desk", {"text": REQUEST})).json()
    assert events[-1]["output"] == REPLY
    assert STATE.items() <= server.get(session).json()["state"].items()


def test_adk_api_server_sends_no_hidden_part(server):
    session = "/apps/login/users/u/sessions/s"
    server.post(session).raise_for_status()
    asked = server.post("/run_sse", json=turn("login", {"text": "hi"}))
    done = server.post("/run", json=turn("login", {"text": "go"}))
    assert done.json()[-1]["output"] == 14
    assert "hunter2" not in asked.text + done.text + server.get(session).text


def test_adk_api_server_streams_tokens_and_takes_answers(server):
    def send(part, **options):
        lines = server.post("/run_sse", json=turn("approval", part, **options)).text.splitlines()
        return [json.loads(line.removeprefix("data:")) for line in lines if line]

    server.post("/apps/approval/users/u/sessions/s").raise_for_status()
    events = send({"text": "hi"}, streaming=True)
    *texts, request = (event["content"]["parts"][0] for event in events if "content" in event)
    assert texts == [{"text": "Hel"}, {"text": "Hello"}]
    call = request["functionCall"]
    send(
        {
            "functionResponse": {
                "id": call["id"],
                "name": call["name"],
                "response": {"result": "yes"},
            }
        }
    )
    assert send({"text": "7"})[-1]["output"] == "7"


@pytest.fixture(scope="module")
def compiled():
    return runpy.run_path(EXAMPLE / "agent.py")["graph"].build("langgraph")


def test_it_answers_under_langgraphs_invoke(compiled):
    result = compiled.invoke({"messages": [("user", REQUEST)]})
    assert (result["value"], result["state"]) == (REPLY, STATE)
    assert [each.text for each in result["messages"]] == [REQUEST, "Found order A-1001.", REPLY]


def test_it_answers_under_langgraphs_astream(compiled):
    async def updates():
        return [
            item async for chunk in compiled.astream({"value": REQUEST}) for item in chunk.items()
        ]

    steps = [(node, update) for node, update in asyncio.run(updates()) if node[0] != "_"]
    nodes = [node for node, _ in steps]
    assert sorted(nodes[:3]) == ["find_order", "find_policy", "triage"]
    assert nodes[3:] == ["check_window", "facts", "draft", "review", "draft", "review", "send"]
    assert steps[-1][1]["value"] == REPLY
