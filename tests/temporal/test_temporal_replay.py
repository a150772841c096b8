"""A worker can take up any run from its history, also one that an earlier release began."""

import asyncio
import json
from pathlib import Path

import pytest
from temporal_format_1 import graph, record

from harnest import BackendError, Runner

pytest.importorskip("temporalio")

from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from harnest_temporal import _limits

RECORDED = Path(__file__).with_name("format_1")
NAMES = [
    *("streamed_1", "streamed_2", "shared_1"),
    *("continued_1", "continued_2", "continued_3"),
]


def recorded(name):
    return WorkflowHistory.from_json("r", (RECORDED / f"{name}.json").read_text())


def replay(graph, history):
    asyncio.run(Replayer(workflows=[graph.build("temporal").workflow]).replay_workflow(history))


@pytest.mark.parametrize("name", NAMES)
def test_a_recorded_history_replays(name, monkeypatch):
    if name.startswith("continued"):
        monkeypatch.setattr(_limits, "HISTORY_EVENTS", 15)
    replay(graph(), recorded(name))


def test_a_history_does_not_replay_on_another_graph():
    with pytest.raises(NondeterminismError):
        replay(graph(name_of_last="other"), recorded("streamed_1"))


def test_a_new_history_replays(place, store):
    for history in record(place, store, is_streamed=True):
        replay(graph(), history)


def test_a_later_format_is_refused(place):
    started = recorded("streamed_1").events[0].workflow_execution_started_event_attributes
    options = json.loads(started.input.payloads[1].data)
    options["harnest:parcel"]["format"] += 1

    async def start():
        client, queue = await Client.connect(place["address"]), place["task_queue"]
        await client.start_workflow(
            "recorded", args=[None, options], id=f"{queue}/r", task_queue=queue
        )

    asyncio.run(start())
    with pytest.raises(BackendError, match=r"in format 2.*Upgrade Harnest"):
        Runner(graph(), "temporal", **place).get("r")
