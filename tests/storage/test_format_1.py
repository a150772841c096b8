"""Runs stored in format 1 can be read and resumed, whatever has changed since."""

import json
import shutil
from decimal import Decimal

import pytest
from durable_tools import tasks
from format_1_runs import FOLDER, ODDS, Line, graph

from harnest import NodeError, ResumeError, RunBusyError, Runner
from harnest._storage.stores.headers import read_header
from harnest.stores import RunInfo


@pytest.fixture
def runner(place):
    shutil.copytree(FOLDER / place.kind, place.folder)
    return Runner(graph(), store=place.open())


def test_they_are_listed(runner):
    found = [(s.run_id, s.status, s.steps, s.session_id, s.label) for s in runner.runs.summaries()]
    assert found == [
        ("failed", "failed", 2, None, "format 1"),
        ("paused", "paused", 2, "customer 7", "format 1"),
        ("completed", "completed", 5, "customer 7", "format 1"),
    ]


def test_the_completed_run_is_read_whole_and_forked(runner):
    result = runner.get("completed")
    assert (result.output, result.messages) == ((1, Decimal(2)), ["Taken."])
    assert repr(result.state) == repr({"log": [["pen"]], "odds": ODDS})
    assert [task.node for task in tasks(runner.history("completed"))] == [
        *("take", "sort", "count", "lines", "lines[0]", "lines[0]/check", "lines[0]/settle"),
        *("both", "total"),
    ]
    assert runner.fork("completed", 3).output == result.output


def test_the_paused_run_is_resumed_and_its_session_goes_on(runner):
    (pause,) = runner.get("paused").pauses
    assert (pause.node, pause.prompt) == ("lines[0]/check", Line("desk", Decimal(250)))
    assert pause.choices == ["accept", "reduce"] and "off" in str(pause.schema)
    assert [step.committed for step in runner.history("paused")] == [True, True, False]
    with pytest.raises(RunBusyError):
        runner.run({}, session_id="customer 7")
    with pytest.raises(ResumeError, match="off"):
        runner.resume("paused", {pause.id: {"reduce": {"off": "much"}}})

    result = runner.resume("paused", {pause.id: {"reduce": {"off": "50"}}})
    assert (result.output, result.new_messages) == ((2, Decimal(205)), [])
    assert runner.get("paused").state == {"log": [["pen"], ["desk", "ink"]], "odds": ODDS}
    assert runner.run({}, session_id="customer 7").state["log"] == [["pen"], ["desk", "ink"], []]


def test_the_failed_run_gives_its_error_and_is_tried_again(runner):
    with pytest.raises(NodeError, match="gift has no price") as raised:
        _ = runner.get("failed").output
    assert (raised.value.node, type(raised.value.__cause__)) == ("lines[0]/check", ValueError)
    assert 'File "format_1_runs.py"' in raised.value.__cause__.__notes__[0]
    assert runner.resume("failed").status == "failed"
    checks = [task for task in tasks(runner.history("failed")) if task.node == "lines[0]/check"]
    assert [task.status for task in checks] == ["failed", "failed"]


def test_a_negative_tries_is_read_as_a_claim():
    fields = ["r", "graph", None, None, 1.5, 1, "running", 9, 1.5, 0, 0, 0, -7]
    text = json.dumps(dict(zip(RunInfo._fields, fields, strict=False)))
    for info in (RunInfo(*fields), read_header("The run", text)):
        assert (info.tries, info.claim, info.is_handed_over) == (0, 7, True)
