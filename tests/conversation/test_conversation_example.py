"""The support example: on each backend, under `adk run`, and in a LangGraph thread."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.adk.runners import Runner as AdkRunner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types
from langgraph.checkpoint.sqlite import SqliteSaver
from talking import BACKENDS, User

from harnest._tooling.targets import load_target

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_chat"

APPROVAL = "Allow refund(order='A-1001')?"
DIALOGUE = [
    ("I want a refund", "What is the order's number?"),
    (
        "How long does shipping take?",
        "Orders ship within two working days, and arrive three to five days later.",
    ),
    ("A-1001", None),
    ("yes", "I have refunded $89 for order A-1001."),
    ("Thanks", "Glad to help. Write again if anything else comes up."),
    ("Where is order A-1002?", "Your milk jug is on its way."),
    ("Let me talk to a person", "I am passing you to a person, who will take it from here."),
    ("Hello?", "A person has this conversation now, and will see your message."),
]
LINES = [line for line, _ in DIALOGUE]
REPLIES = [[reply] if reply else [] for _, reply in DIALOGUE]


@pytest.fixture
def support(monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)
    load_target(f"{EXAMPLE}/agent.py:support")
    file = str(EXAMPLE / "agent.py")
    return next(m for m in sys.modules.values() if vars(m).get("__file__") == file).support


@pytest.mark.parametrize(
    "backends", [*([name] for name in BACKENDS), BACKENDS], ids=[*BACKENDS, "by turns"]
)
def test_it_runs_with_a_restart_between_turns(support, backends, tmp_path):
    result = None
    for number, (line, replies) in enumerate(zip(LINES, REPLIES, strict=True)):
        user = User(support, backends[number % len(backends)], tmp_path)
        user.result = result
        assert user.say(line) == replies
        result = user.result
        if not replies:
            assert (result.pauses[0].prompt, result.pauses[0].choices) == (
                APPROVAL,
                ["yes", "no", "edit"],
            )
    assert (result.output.handed_off, result.output.reason) == (True, "The user said 'person'.")


def test_a_refund_that_is_not_approved_is_not_made(support):
    user = User(support)
    user.say("Refund A-1001")
    assert user.say("no") == ["That refund was not approved."]


def test_it_runs_in_a_langgraph_thread(support, tmp_path):
    thread = {"configurable": {"thread_id": "t"}}
    for line in LINES:
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            built = support.build("langgraph", checkpointer=saver)
            result = built.invoke({"messages": [("user", line)]}, thread)
    said = [text for pair in DIALOGUE for text in pair if text]
    assert [each.text for each in result["messages"] if each.text and each.type != "tool"] == said
    assert result["value"].handed_off


def test_it_runs_on_plain_text_in_an_adk_session(support, tmp_path):
    async def send(line):
        sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
        runner = AdkRunner(node=support.build(), session_service=sessions, auto_create_session=True)
        message = types.Content(role="user", parts=[types.Part(text=line)])
        turn = runner.run_async(user_id="u", session_id="s", new_message=message)
        whole = [event.content async for event in turn if event.content and not event.partial]
        return [part.text for content in whole for part in content.parts if part.text]

    assert [asyncio.run(send(line)) for line in LINES] == REPLIES


def test_it_runs_turn_by_turn_under_adk_run(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / EXAMPLE.name, ignore=shutil.ignore_patterns(".adk"))
    done = subprocess.run(
        [sys.executable, "-m", "google.adk.cli", "run", copy],
        input="\n".join([*LINES, "exit", ""]),
        capture_output=True,
        text=True,
        env=os.environ | {"HARNEST_MODEL": ""},
    )
    assert done.returncode == 0, done.stderr
    shown = re.findall(
        r"^\[(?:\w+\]:|HITL input\]) (.*)", done.stdout.replace("[user]: ", ""), re.M
    )
    expected = [reply or f"{APPROVAL} [yes / no / edit]" for _, reply in DIALOGUE]
    cues = ("(Paused for input...)", "Your reply?")
    assert [line for line in shown if line not in cues] == expected
