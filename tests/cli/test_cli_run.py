"""`harnest run` in a pipe."""

import json
import re
import subprocess
import sys

import pytest

GREET = """
def greet(name, context):
    yield Event(message="Hel", partial=True)
    yield Event(message="Hello.", route="go", state_delta={"seen": context.state["seen"] + 1})

graph = Graph(
    "greet",
    {"greet": greet, "wrap": lambda name: {"name": name}},
    [Edge(START, "greet"), Edge("greet", "wrap", route="go")],
)
"""


@pytest.mark.parametrize("backend", ["native", "adk", "langgraph"])
def test_messages_and_output_go_to_stdout_and_progress_to_stderr(cli, write, backend):
    write("greet.py", GREET)
    outcome = cli("run", "greet.py", "-i", "Zoë", "--state", '{"seen": 1}', "--backend", backend)
    assert outcome.code == 0
    assert outcome.out == 'Hello.\n{\n  "name": "Zoë"\n}\n'
    assert re.findall(r"^done +(.*) \(", outcome.err, re.M) == ["greet -> go", "wrap"]


def test_json_holds_the_whole_result(cli, write):
    outcome = cli("run", write("greet.py", GREET), "-i", "Zoë", "--state", '{"seen": 1}', "--json")
    assert outcome.err == ""
    assert outcome.json | {"run_id": ""} == {
        "run_id": "",
        "status": "completed",
        "output": {"name": "Zoë"},
        "error": None,
        "pauses": [],
        "state": {"seen": 2},
        "messages": ["Hello."],
        "steps": 2,
        "outputs": {"greet": "Zoë", "wrap": {"name": "Zoë"}},
    }


def test_values_that_json_lacks_are_written_plainly(cli, write):
    write(
        "flow.py",
        """
        import dataclasses, datetime as dt, decimal, enum, pydantic, zoneinfo

        class Order(pydantic.BaseModel):
            total: decimal.Decimal
            note: str = "none"

        Point = dataclasses.make_dataclass("Point", ["x"])
        Colour = enum.Enum("Colour", {"RED": "red"})
        noon = dt.datetime(2030, 1, 2, 12, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))
        values = [Order(total="1.50"), Point((1, 2)), Colour.RED, noon, dt.timedelta(minutes=1),
                  {2, 1}, {1: "a"}, {1: "a", "1": "b"}, 2**70, float("inf"), b"hi", {"$harnest": 1}]
        graph = chain("flow", give=lambda value: values)
        """,
    )
    assert cli("run", "flow.py", "--json").json["output"] == [
        {"total": "1.50", "note": "none"},
        {"x": [1, 2]},
        "red",
        "2030-01-02T12:00:00+09:00",
        60.0,
        [1, 2],
        {"1": "a"},
        [[1, "a"], ["1", "b"]],
        2**70,
        "inf",
        "aGk=",
        {"$harnest": 1},
    ]


def test_stdout_is_only_json_whatever_prints(write):
    write(
        "noisy.py",
        """
        import atexit, os, subprocess, sys
        print("importing")
        atexit.register(print, "leaving")

        def noisy(value):
            print("printing")
            print("bypassing", file=sys.__stdout__)
            os.write(1, b"writing")
            subprocess.run(["echo", "child"])
            return 1

        graph = chain("noisy", noisy=noisy)
        """,
    )
    command = [sys.executable, "-m", "harnest", "run", "noisy.py", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["output"] == 1
    for word in ("importing", "printing", "bypassing", "writing", "child", "leaving"):
        assert word in done.stderr


@pytest.mark.parametrize("backend", ["native", "adk", "langgraph"])
def test_a_failure_shows_only_the_users_frames(cli, write, backend):
    write(
        "flow.py",
        """
        def look_up(key):
            return {}[key]

        graph = chain("flow", inner=chain("inner", find=lambda value: look_up(value)))
        """,
    )
    outcome = cli("run", "flow.py", "-i", "x", "-b", backend)
    assert (outcome.code, outcome.out) == (1, "")
    assert re.findall(r'File ".*/(.*)", line \d+, in (.*)', outcome.err) == [
        ("flow.py", "<lambda>"),
        ("flow.py", "look_up"),
    ]
    assert "error: Node 'inner/find' failed: KeyError: 'x'" in outcome.err


def test_a_failure_as_json(cli, write):
    outcome = cli("run", write("flow.py", "g = chain('g', a=lambda value: 1 / 0)"), "--json")
    assert (outcome.code, outcome.json["status"]) == (1, "failed")
    assert outcome.json["error"] == {
        "type": "NodeError",
        "message": "Node 'a' failed: ZeroDivisionError: division by zero",
        "node": "a",
    }


def test_a_node_that_exits_is_no_success(cli, write):
    outcome = cli("run", write("flow.py", "import sys\ng = chain('g', a=lambda _: sys.exit(0))"))
    assert outcome.code == 1
    assert "SystemExit" in outcome.err


def test_a_retry_is_shown(cli, write):
    write(
        "flow.py",
        """
        flaky = lambda value, context: 1 / (context.attempt - 1)
        graph = chain("flow", flaky=Node(flaky, retry=Retry(delay=0)))
        """,
    )
    outcome = cli("run", "flow.py")
    assert outcome.out == "1.0\n"
    assert "retry   flaky: attempt 2" in outcome.err
    assert cli("run", "flow.py", "--quiet").err == ""


def test_an_input_that_misfits_its_schema_is_bad_input(cli, write):
    write("flow.py", "g = Graph('g', {'a': abs}, [Edge(START, 'a')], input_schema=int)")
    outcome = cli("run", "flow.py", "-i", "many", "--json")
    assert (outcome.code, outcome.json["error"]["type"]) == (2, "SchemaError")


def test_an_unknown_backend_is_bad_usage(cli, echo):
    outcome = cli("run", echo, "--backend", "langraph")
    assert outcome.code == 2
    assert "Did you mean 'langgraph'?" in outcome.err


def test_control_characters_are_spelled_out(cli, echo):
    text = "\x1b]0;title\x07 [red]x[/red] \x9b \u202e\r\udcff"
    shown = "\\u001b]0;title\\u0007 [red]x[/red] \\u009b \\u202e\\u000d\\udcff\n"
    assert cli("run", echo, "--text", text).out == shown
    assert cli("run", echo, "--text", text, "--json").json["output"] == text


def test_help_loads_no_framework_and_no_slow_library(write):
    script = (
        "import sys, harnest._cli\n"
        "slow = {'rich', 'jinja2', 'jsonschema_rs', 'yaml', 'google.adk', 'langgraph'}\n"
        "try: harnest._cli.main(['run', '--help'])\n"
        "finally: print(slow & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "--input" in done.stdout
    assert done.stdout.endswith("set()\n")


def test_a_models_fault_is_told_once_and_without_a_traceback(cli, write):
    source = """
        from harnest.agent import Agent, ModelError
        from harnest.testing import ScriptedModel

        graph = chain("outer", ask=Agent("ask", ScriptedModel([ModelError("No key.")])))
    """
    lines = cli("run", write("flow.py", source), "--input", "hi").err.splitlines()
    why = "Node 'ask/model' failed: ModelError: No key."
    assert lines[:3] == [f"failed  ask/model: {why}", "failed  ask", f"error: {why}"]


def test_help_cuts_no_commands_summary_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for group in ([], ["runs"]):
        assert "..." not in cli(*group, "--help").out.partition("Commands:")[2]


@pytest.mark.parametrize("command", ["run", "compare"])
def test_words_after_the_target_are_pointed_to_input(cli, echo, command):
    outcome = cli(command, echo, "good", "morning")
    assert (outcome.code, outcome.out) == (2, "")
    assert "write --input 'good morning'" in outcome.err
