"""Agents under each framework's own runner, in the command line, and through a kill."""

import asyncio
import json
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from agent_graphs import shown
from common import chain

from harnest import Runner
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall, assert_portable

EXAMPLE = Path(__file__).parents[2] / "examples/draft_and_judge"
WHOLE = [
    ("user", "Refund me."),
    ("assistant", ""),
    ("tool", "paid"),
    ("assistant", "Refunded."),
    ("user", "Thanks."),
]


class Desk:
    """Builds its graph afresh for each turn, as a process that has restarted would."""

    def __init__(self, is_nested):
        self.is_nested, self.paid, self.requests = is_nested, [], []

    def build(self, backend, **options):
        @tool(approval=True)
        def refund(amount: int):
            self.paid.append(amount)
            return "paid"

        model = ScriptedModel([ToolCall("refund", amount=5), "Refunded.", "Welcome."])
        model.requests = self.requests
        agent = Agent("desk", model, tools=[refund])
        return (chain(desk=agent) if self.is_nested else agent).build(backend, **options)

    def check(self):
        assert (self.paid, len(self.requests), shown(self.requests[-1])) == ([5], 3, WHOLE)


@pytest.fixture(params=[True, False], ids=["as a node", "by itself"])
def desk(request):
    return Desk(request.param)


def test_in_an_adk_session(desk):
    from google.adk.runners import Runner as AdkRunner
    from google.adk.sessions import InMemorySessionService
    from google.genai import types

    sessions = InMemorySessionService()

    async def say(text):
        runner = AdkRunner(
            app_name="app",
            agent=desk.build("adk"),
            session_service=sessions,
            auto_create_session=True,
        )
        message = types.Content(role="user", parts=[types.Part(text=text)])
        events = runner.run_async(user_id="u", session_id="s", new_message=message)
        return [event async for event in events][-1].output

    asyncio.run(say("Refund me."))
    assert desk.paid == []
    assert [asyncio.run(say(text)) for text in ("yes", "Thanks.")] == ["Refunded.", "Welcome."]
    desk.check()


def test_in_a_langgraph_thread(desk, tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command

    def call(given):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            built = desk.build("langgraph", checkpointer=saver)
            return built.invoke(given, {"configurable": {"thread_id": "t"}})

    (question,) = call({"messages": [("user", "Refund me.")]})["__interrupt__"]
    assert question.value["prompt"] == "Allow refund(amount=5)?"
    assert call(Command(resume="yes"))["value"] == "Refunded."
    assert call({"messages": [("user", "Thanks.")]})["messages"][-1].content == "Welcome."
    desk.check()


DOOMED = """
import signal, sys
from harnest import Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

def build(log, die):
    def work(n: int):
        log(f"tool {n}")
        if n == 2:
            die()

    def script(request):
        n = len(request.messages) // 2 + 1
        log(f"model {n}")
        return ToolCall("work", n=n) if n < 3 else "Done."

    return Agent("a", ScriptedModel(script), tools=[work]).to_graph()

if __name__ == "__main__":
    graph = build(lambda line: print(line, flush=True), lambda: signal.raise_signal(signal.SIGKILL))
    Runner(graph, store=sys.argv[1]).run("go", run_id="r")
"""


def test_after_a_kill_only_the_call_in_flight_runs_again(tmp_path):
    script, store = tmp_path / "doomed.py", tmp_path / "runs"
    script.write_text(DOOMED)
    killed = subprocess.run([sys.executable, script, store], capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL
    assert killed.stdout.splitlines() == ["model 1", "tool 1", "model 2", "tool 2"]
    log = []
    graph = runpy.run_path(str(script))["build"](log.append, lambda: None)
    assert Runner(graph, "langgraph", store).resume("r").output == "Done."
    assert log == ["tool 2", "model 3"]


def test_the_example_agrees_on_every_backend(monkeypatch):
    from harnest._tooling.targets import load_target

    monkeypatch.delenv("HARNEST_MODEL", raising=False)
    result = assert_portable(load_target(str(EXAMPLE)).graph, "the corner bakery")
    assert result.output == {"slogan": "Trust the corner bakery.", "accepted": True, "rounds": 2}


def test_the_command_line_shows_usage(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)

    def harnest(*words):
        command = [sys.executable, "-m", "harnest", *words, "--store", tmp_path]
        return subprocess.check_output(command, text=True)

    result = json.loads(harnest("run", EXAMPLE, "--input", "the corner bakery", "--json"))
    text = harnest("runs", "show", result["run_id"])
    assert (
        "usage    {input_tokens} input_tokens, {output_tokens} out".format(**result["usage"])
        in text
    )
    first = next(line for line in text.splitlines() if "write/model (" in line)
    assert first.endswith("; 16 input_tokens, 16 output_tokens)")
