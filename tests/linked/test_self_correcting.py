"""The example: write, test, correct, clear the error, test again."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from linked_tools import BACKENDS, column, logs_of

from harnest import Runner
from harnest.linked import GraphExecutor
from harnest.testing import ScriptedModel, assert_portable

EXAMPLE = Path(__file__).parents[2] / "examples" / "self_correcting" / "agent.py"
STATE = {"request": "4 at Luigi, 7pm on 2030-05-17"}
BOOKING = {"restaurant": "Luigi", "guests": 4, "date": "2030-05-17", "time": "19:00"}
PATHS = [
    *("write", "test", "judge", "note_fault"),
    *("correct", "clear_error", "test", "judge", "accept"),
]

HANGS_WHILE_CORRECTING = """
import runpy, sys, threading
from harnest import Runner
from harnest.linked import to_graph
from harnest.testing import ScriptedModel

def hang(request):
    print("correcting", flush=True)
    threading.Event().wait()

example = runpy.run_path(sys.argv[1])
example["correct"].model_name = ScriptedModel(hang)
graph = to_graph(example["write"], "self_correcting")
Runner(graph, store=sys.argv[2]).run(state={"request": example["REQUEST"]}, run_id="r")
"""


@pytest.fixture
def example(monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)
    return runpy.run_path(str(EXAMPLE))


def test_it_agrees_on_every_backend(example):
    output = assert_portable(example["graph"], state=STATE, backends=BACKENDS).output
    assert (output["booking"], output["final_status"]) == (BOOKING, "SUCCESS")
    assert (output["last_error"], len(output["faults"])) == (None, 1)


def test_its_logs_agree_on_every_backend(example):
    def story(backend):
        logs = GraphExecutor(backend).run_step_by_step(example["write"], STATE)
        return [log | {"run_metadata": log["run_metadata"]["tokens"]} for log in logs]

    native, adk, langgraph = map(story, BACKENDS)
    assert native == adk == langgraph
    assert column(native, "path") == PATHS
    assert [log["path"] for log in native if log["run_metadata"]] == ["write", "correct"]


def test_it_gives_up_on_a_model_that_never_learns(example):
    example["correct"].model_name = ScriptedModel(lambda _: "I would rather not.")
    state = logs_of(example["write"], STATE)[-1]["state_after"]
    assert (state["final_status"], len(state["faults"])) == ("FAILED", 3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_resumes_after_a_kill(example, backend, tmp_path):
    command = [sys.executable, "-c", HANGS_WHILE_CORRECTING, EXAMPLE, tmp_path]
    env = os.environ | {"PYTHONHASHSEED": "random"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert process.stdout.readline() == "correcting\n"
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL

    executor = GraphExecutor(backend, tmp_path)
    logs = list(executor.resume_step_by_step(example["graph"], "r"))
    assert column(logs, "path") == PATHS[4:]
    assert [request.agent for request in example["model"].requests] == ["correct"]
    resumed, undisturbed = executor.runs.get("r"), Runner(example["graph"]).run(state=STATE)
    for field in ("output", "state", "steps", "usage"):
        assert getattr(resumed, field) == getattr(undisturbed, field)


@pytest.mark.usefixtures("example")
def test_the_command_line_takes_a_linked_node_as_its_target(tmp_path):
    words = ["run", f"{EXAMPLE}:write", "--state", json.dumps(STATE), "--store", tmp_path, "--json"]
    result = json.loads(subprocess.check_output([sys.executable, "-m", "harnest", *words]))
    assert result["output"]["booking"] == BOOKING
