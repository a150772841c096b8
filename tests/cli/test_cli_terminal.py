"""The command as a process of its own: on a real terminal, and under signals."""

import re
import shlex
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from terminals import Terminal

WAITS = """
import asyncio, os

async def wait(value):
    if not os.path.exists("go"):
        print("waiting")
        yield Event(message="[blink]thinking\\x1b[2J", partial=True)
        await asyncio.Event().wait()
    yield "finished"

graph = chain("waits", wait=wait)
"""


@pytest.fixture
def terminal(write):
    with ExitStack() as stack:

        def start(*arguments, stdout=None):
            started = Terminal(arguments, stdout, COLUMNS="60", LINES="24")
            stack.callback(started.close)
            return started

        yield start


def test_a_question_is_asked_until_its_answer_is_valid(terminal, refund):
    session = terminal("run", refund, "-i", "30")
    session.expect("review asks: Refund 30?")
    session.answer("\n")
    session.answer("yse\n")
    session.expect("Did you mean 'yes'?")
    session.answer('{"edit": {"amount": 1,}}\n')
    session.expect("trailing comma")
    session.answer('{"edit": {"amount": 12}}\n')
    assert session.wait() == 0
    assert session.text.endswith("paid 12\n")


def test_ctrl_d_leaves_a_command_that_a_shell_can_run(terminal, refund):
    session = terminal("run", refund, "-i", "30", "--run-id", "it's $HOME")
    session.answer("\x04")
    assert session.wait() == 3
    command = re.findall(r"^  (.* runs resume .*)$", session.text, re.M)[1]
    assert subprocess.check_output(command, shell=True, stdin=subprocess.DEVNULL) == b"declined\n"


def test_resume_asks_each_question_and_keeps_them_out_of_a_redirected_result(terminal, cli, write):
    cli("run", write("flow.py", "g = chain('g', each=Map(Pause))"), "-i", '["one?", "two?"]')
    with open("result.txt", "w+") as result:
        session = terminal("runs", "resume", stdout=result)
        session.expect("each[0] asks: one?")
        session.answer("1\n")
        session.expect("each[1] asks: two?")
        session.answer("@sam\n")
        assert session.wait() == 0
        result.seek(0)
        assert result.read() == '[\n  1,\n  "@sam"\n]\n'


def test_a_question_answered_elsewhere_meanwhile_is_not_asked_for_ever(terminal, cli, refund):
    session = terminal("run", refund, "-i", "30")
    session.expect("Choices")
    cli("runs", "resume", "-a", "yes")
    session.answer("it's no\n")
    assert session.wait() == 0
    assert "may have been answered already" in session.text
    assert session.text.endswith("paid 30\n")


def test_progress_is_live_and_ctrl_c_leaves_the_run_resumable(terminal, cli, write):
    session = terminal("run", write("waits.py", WAITS), "--run-id", "a")
    session.expect("running wait")
    session.expect("[blink]thinking\\u001b[2J")
    assert b"\x1b[2J" not in session.raw
    session.process.send_signal(signal.SIGINT)
    assert session.wait() == 130
    assert session.text.endswith("runs resume a\n")
    assert "Traceback" not in session.text
    write("go")
    assert cli("runs", "resume").out == "finished\n"


def test_a_maps_items_get_no_line_each_unless_they_fail(terminal, write):
    write("flow.py", "g = chain('g', each=Map(lambda n: 1 / n, on_error='collect'))")
    session = terminal("run", "flow.py", "-i", "[1, 0]")
    assert session.wait() == 0
    assert re.findall(r"(done|failed) +(each[][\d]*)", session.text) == [
        ("failed", "each[1]"),
        ("done", "each"),
    ]


def test_a_killed_run_is_listed_as_having_no_driver(terminal, cli, write):
    session = terminal("run", write("waits.py", WAITS))
    session.expect("waiting")
    assert "no driver" not in cli("runs", "list").out
    assert cli("runs", "resume").code == 2
    session.process.kill()
    session.wait()
    assert "running (no driver)" in cli("runs", "list").out
    write("go")
    assert cli("runs", "resume", "-b", "adk").out == "finished\n"


def test_a_run_cancelled_from_elsewhere_stops(terminal, cli, write):
    session = terminal("run", write("waits.py", WAITS), "--run-id", "a")
    session.expect("waiting")
    assert cli("runs", "cancel", "a").code == 0
    assert session.wait() == 1
    assert "Run a is cancelled." in session.text


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_worker_stops_cleanly_on_a_signal(terminal, cli, write, number, code):
    cli("run", write("waits.py", WAITS), "--queue", "--run-id", "a")
    session = terminal("worker", "waits.py", "--grace", "0")
    session.expect("waiting")
    session.process.send_signal(number)
    assert session.wait() == code
    assert "Traceback" not in session.text
    write("go")
    assert cli("worker", "waits.py", "--until-idle").out == "a completed\n"


def test_the_readmes_refund_is_killed_on_langgraph_and_finished_on_adk(terminal, tmp_path):
    root = Path(__file__).parents[2]
    (tmp_path / "examples").symlink_to(root / "examples")
    lines = (root / "README.md").read_text().splitlines()
    start = next(
        n for n, line in enumerate(lines) if line.startswith("harnest run examples/refund")
    )
    run, _, resume, printed = lines[start : start + 4]

    first = terminal(*shlex.split(run)[1:])
    first.expect("Refund 249.00?")
    first.process.kill()
    assert first.wait() == -signal.SIGKILL

    second = terminal(*shlex.split(resume)[1:])
    assert second.wait() == 0
    assert printed.removeprefix("# ") in second.text
    assert "supervisor" not in second.text


def test_a_chat_outlasts_a_bad_file_and_a_bad_edit(terminal, monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)
    desk = Path(__file__).parents[2] / "examples/help_desk"
    session = terminal("chat", str(desk))
    session.answer("/attach gone.png\n")
    session.expect("gone.png cannot be attached")
    session.answer(f"/attach {desk}/mug.png\n")
    session.answer("A-1001 came broken\n")
    session.expect("Any other text means no")
    session.answer('{"edit": {"amount": "half"}}\n')
    session.expect("was refused")
    session.answer("Only half.\n")
    session.expect("They said: Only half.")
    session.answer("\x04")
    assert session.wait() == 0
