"""What the `harnest` loggers say."""

import asyncio
import logging

import pytest
from common import chain

from harnest import Node, Pause, Retry, Runner
from harnest.worker import Worker


def broken(value):
    raise KeyError(value)


def graph():
    return chain(ask=lambda value: Pause("Well?"), fail=Node(broken, retry=Retry(2, delay=0)))


def lines(caplog, logger="harnest.run"):
    return [f"{r.levelname} {r.getMessage()}" for r in caplog.records if r.name == logger]


def run_through(runner):
    paused = runner.run(run_id="r")
    runner.resume("r", {paused.pauses[0].id: "yes"})


ALL = [
    "INFO Run 'r' of flow is running, from step 1.",
    "DEBUG Run 'r' of flow: 'ask' started.",
    "DEBUG Run 'r' of flow: 'ask' paused.",
    "INFO Run 'r' of flow paused at 'ask'.",
    "INFO Run 'r' of flow is running, from step 1.",
    "DEBUG Run 'r' of flow: 'fail' started.",
    "WARNING Run 'r' of flow: attempt 1 of 'fail' failed with KeyError. Trying again in 0 s.",
    "INFO Run 'r' of flow: 'fail' failed with KeyError.",
    "ERROR Run 'r' of flow failed at 'fail' with KeyError.",
]


@pytest.mark.parametrize("backend", ["native", "adk", "langgraph", "temporal"])
def test_the_same_records_on(backend, runner_on, caplog):
    caplog.set_level(logging.DEBUG, "harnest")
    run_through(runner_on(backend, graph()))
    assert lines(caplog) == ALL
    (error,) = (record for record in caplog.records if record.levelname == "ERROR")
    assert (error.run_id, error.graph, error.node) == ("r", "flow", "fail")


def test_at_the_default_level_only_retries_and_failed_runs(caplog):
    run_through(Runner(graph()))
    assert lines(caplog) == [line for line in ALL if line.startswith(("WARNING", "ERROR"))]


def test_a_hosted_run_is_logged_too(caplog):
    caplog.set_level(logging.INFO, "harnest")
    chain(a=str).build("langgraph").invoke({"value": 1})
    assert [line.partition(" of ")[2] for line in lines(caplog)] == [
        "flow is running, from step 1.",
        "flow completed.",
    ]


def test_a_worker_tells_what_it_does(caplog):
    caplog.set_level(logging.DEBUG, "harnest")
    runner = Runner(chain(a=str))
    runner.submit(run_id="r")
    asyncio.run(Worker(runner).serve(until_idle=True))
    assert lines(caplog, "harnest.worker") == [
        "INFO A worker is serving flow.",
        "DEBUG Run 'r' of flow is queued. Trying to take it.",
        "INFO The worker left run 'r' of flow completed.",
        "INFO The worker of flow has stopped.",
    ]
