"""A timeout around activities counts their own time (E1), and replays."""

import asyncio
import threading

import pytest
from common import chain
from temporal_tools import arrival, events, histories

from harnest import Map, Node, Runner
from harnest.worker import Worker

pytest.importorskip("temporalio")

from temporalio.worker import Replayer

from harnest_temporal import _limits


async def same(value):
    return value


def test_the_wait_for_a_workers_slot_is_not_timed(place, monkeypatch):
    monkeypatch.setattr(_limits, "HISTORY_EVENTS", 15)  # Nor is it carried into a new history.
    holding = threading.Event()

    async def hold(value):
        holding.set()
        await asyncio.sleep(1.5)

    timed = chain("timed", inner=Node(chain(a=same, each=Map(same), b=same), timeout=1))
    runners = [Runner(graph, "temporal", **place) for graph in (chain("other", hold=hold), timed)]

    async def main():
        other = asyncio.create_task(runners[0].arun())
        await arrival(holding)
        result = await runners[1].arun([1, 2])
        await other
        return result

    with Worker(runners, concurrency=1, grace=0).in_background():
        assert asyncio.run(main()).output == [1, 2]


def test_a_history_with_a_timed_graph_replays(serve, place):
    async def hang(value):
        await asyncio.Future()

    graph = chain(inner=Node(chain(quick=same, hang=hang), timeout=0.5))
    assert "TimeoutError" in str(serve(graph).run().error)
    (history,) = histories(place)
    assert events("workflow_execution_signaled", history)
    asyncio.run(Replayer(workflows=[graph.build("temporal").workflow]).replay_workflow(history))
