"""`harnest chat`, as a process of its own: on a real terminal, and in a pipe."""

import re
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from terminals import HARNEST, Terminal

CHAT = [*HARNEST, "chat"]

FLOWS = """
import asyncio, os
from harnest import *
from harnest.agent import tool
from harnest.conversation import *
from harnest.testing import ScriptedModel, ToolCall

@tool(approval=True)
def pay():
    "Pay."
    return "paid"

def script(request):
    if request.results:
        return request.results[0].text
    if request.input == "fail" and not os.path.exists("mended"):
        return ValueError("out of order")
    heard = " ".join(each.text for each in request.messages if each.role == "user")
    return ToolCall("pay") if request.input == "pay" else f"So far: {heard}"

talk = Conversation("talk", model=ScriptedModel(script)).add_node(SubagentNode("a", tools=[pay]))
talk.add_edge(START_NODE, "a")

async def stream(text):
    yield Event(message="Think\\x1b[2J", partial=True)
    while not os.path.exists("go"):
        await asyncio.sleep(0.01)
    yield Event(message=f"Think\\x1b[2Jing of {text}")

async def aside(text):
    return Event(message="Aside")

nodes = {"stream": stream, "aside": aside}
slow = Graph("slow", nodes, [Edge(START, "stream"), Edge(START, "aside"), Edge("stream", END)])

def count(number, context):
    total = context.state["total"] + number
    return Event({"total": total}, state_delta={"total": total})

adder = Graph("adder", {"count": count}, [Edge(START, "count")], input_schema=int)
"""


@pytest.fixture(autouse=True)
def flows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HARNEST_STORE", raising=False)
    Path("flows.py").write_text(FLOWS)


@pytest.fixture
def terminal():
    with ExitStack() as stack:

        def start(*arguments):
            stack.callback((started := Terminal(["chat", *arguments])).close)
            return started

        yield start


def piped(lines, *arguments):
    return subprocess.run([*CHAT, *arguments], input=lines, capture_output=True, encoding="utf-8")


def test_it_asks_inline_and_ctrl_d_leaves_a_command_that_picks_the_chat_up(terminal):
    chat = terminal("flows.py:talk", "--store", "sqlite:///my runs.db")
    chat.answer("42\n")
    chat.answer("pay\n")
    chat.expect("Allow pay()?")
    chat.answer("YES\n")
    chat.expect("paid")
    chat.answer("\x04")
    assert chat.wait() == 0
    assert chat.text.count("So far: 42") == 1 and "Your reply?" not in chat.text

    later = subprocess.run(chat.last_line, shell=True, input="{x\n", capture_output=True, text=True)
    assert (later.returncode, later.stdout) == (0, "So far: 42 pay {x\n")
    assert "Last said: paid" in later.stderr


def test_tokens_show_at_once_as_text_and_no_other_message_cuts_in(terminal):
    chat = terminal("flows.py:slow")
    chat.answer("tea\n")
    chat.expect("Think")
    Path("go").touch()
    chat.answer("\x04")
    assert chat.wait() == 0
    assert sorted(chat.text.splitlines()[3:-3]) == ["Aside", "Think\\u001b[2Jing of tea"]


def test_ctrl_c_in_the_middle_of_a_turn_loses_nothing(terminal):
    chat = terminal("flows.py:slow")
    chat.answer("tea\n")
    chat.expect("Think")
    chat.process.send_signal(signal.SIGINT)
    assert chat.wait() == 130
    Path("go").touch()
    later = subprocess.check_output(chat.last_line, shell=True, input="milk\n", text=True)
    assert re.findall(r"ing of (\w+)", later) == ["tea", "milk"]


def test_a_failed_turn_can_be_tried_again(terminal):
    chat = terminal("flows.py:talk")
    chat.answer("one\n")
    chat.answer("fail\n")
    chat.expect("out of order")
    Path("mended").touch()
    chat.answer("yes\n")
    chat.expect("So far: one fail")
    chat.interrupt_at_the_prompt()
    assert chat.wait() == 130 and "--session" in chat.last_line


def test_in_a_pipe_a_failure_stops_the_chat_and_the_turn_is_picked_up_on_another_backend():
    first = piped("\ufeffgrüß\r\n\nfail\nnever read\n", "flows.py:talk", "--session", "s")
    assert (first.returncode, first.stdout) == (1, "So far: grüß\n")
    Path("mended").touch()
    later = piped("on", "flows.py:talk", "--session", "s", "--backend", "langgraph")
    assert (later.returncode, later.stdout) == (0, "So far: grüß fail\nSo far: grüß fail on\n")
    assert later.stderr.endswith("--session s --backend langgraph\n")


def test_any_graph_gets_a_run_for_each_line_and_shows_its_output():
    done = piped("1\n2\nthree\n4\n", "flows.py:adder", "--state", '{"total": 10}', "--session", "s")
    assert (done.returncode, re.findall(r'"total": (\d+)', done.stdout)) == (2, ["11", "13"])
    assert "valid integer" in done.stderr

    other = piped("hi\n", "flows.py:talk", "--session", "s")
    assert other.returncode == 2 and "is a chat with 'adder'" in other.stderr
