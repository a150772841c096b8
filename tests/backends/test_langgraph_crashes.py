"""H5 on LangGraph: what its checkpointer has saved does not run again."""

import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from common import chain
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_thread import Thread
from sample_graphs import fork, noting

from harnest import ERROR, START, Edge, Graph, Map, Node, Retry

LOG = ["<first>", "<wide/a>", "<wide/b>"]
RESULTS = {
    "agents": (["<reply-a>", "<reply-b>"], 6),
    "writers": (LOG, 3),
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork().")
@pytest.mark.parametrize("graph", RESULTS)
def test_a_kill_after_any_save_repeats_no_saved_task(tmp_path, graph):
    program = Path(__file__).with_name("killed_thread.py")
    printed = subprocess.run(
        [sys.executable, program, tmp_path, graph],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    kills, (output, tasks) = [json.loads(line) for line in printed.splitlines()], RESULTS[graph]
    assert len(kills) > 15
    assert len(kills[-1]["saved"]) == tasks
    for kill in kills:
        runs = Counter(what for what, _ in kill["calls"])
        assert len(runs) == tasks
        assert [what for what in kill["saved"] if runs[what] > 1] == []
        assert len({tuple(call) for call in kill["calls"]}) == tasks  # Each has kept its key.
        assert kill["result"][0] == output
        if graph == "writers":
            assert kill["result"][1] == {"log": LOG, "done": True}


async def cancelled_at(thread, given, reached, **options):
    call = asyncio.create_task(thread.built.ainvoke(given, thread.config, **options))
    await reached.wait()
    call.cancel()
    await asyncio.wait([call])


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_long_map_goes_on_from_its_unfinished_items(durability):
    calls = []

    async def main():
        reached = asyncio.Event()

        async def item(n):
            calls.append(n)
            if n == 290 and calls.count(n) == 1:
                await asyncio.sleep(0.2)  # LangGraph takes in the items before it.
                reached.set()
                await asyncio.Event().wait()
            return -n

        thread = Thread(chain(each=Map(item, max_concurrency=1)))
        await cancelled_at(thread, {"value": [*range(400)]}, reached, durability=durability)
        return await thread.built.ainvoke(None, thread.config)

    assert asyncio.run(main())["value"] == [-n for n in range(400)]
    assert calls[:291] == [*range(291)]
    assert sorted(calls[291:]) == [*range(290, 400)]


def test_all_the_items_of_a_long_map_run_at_once(thread_of):
    everyone = []

    async def item(n):
        everyone.append(everyone[0] if everyone else asyncio.Barrier(300))
        await asyncio.wait_for(everyone[0].wait(), 60)
        return n

    assert thread_of(chain(each=Map(item))).run([*range(300)])["value"] == [*range(300)]


def test_a_later_attempt_of_a_nested_graph_is_the_one_that_goes_on():
    calls = []

    async def main():
        reached = asyncio.Event()

        async def slow(value, context):
            calls.append(context.node)
            if calls.count(context.node) == 1:
                if context.node == "inner/second":
                    reached.set()
                await asyncio.Event().wait()
            return value

        inner = Node(chain("inner", first=slow, second=slow), timeout=1, retry=Retry(2, delay=0))
        thread = Thread(chain(inner=inner))
        await cancelled_at(thread, {"value": 1}, reached, durability="sync")
        return await thread.built.ainvoke(None, thread.config)

    assert asyncio.run(main())["value"] == 1
    assert calls == ["inner/first"] * 2 + ["inner/second"] * 2


def test_an_edit_after_a_crash_keeps_the_tasks_that_had_finished():
    calls = []

    async def main():
        reached = asyncio.Event()

        async def slow(value, context):
            if "go" not in context.state:
                await asyncio.sleep(0.2)
                reached.set()
                await asyncio.Event().wait()
            return context.state["go"]

        thread = Thread(chain(inner=fork(quick=noting(calls), slow=slow)))
        await cancelled_at(thread, {"value": 1}, reached)
        await thread.built.aupdate_state(thread.config, {"state": {"go": "now"}})
        return await thread.built.ainvoke(None, thread.config)

    assert asyncio.run(main())["value"] == {"quick": 1, "slow": "now"}
    assert calls == ["inner/quick"]


def test_a_checkpointers_failure_is_no_tasks_failure(thread_of):
    class Failing(InMemorySaver):
        is_down = True

        def put(self, config, *rest):
            if self.is_down and config["configurable"]["checkpoint_ns"]:
                raise ConnectionError("the database is down")
            return super().put(config, *rest)

    nodes = {"inner": chain("inner", each=Map(str)), "rescue": lambda failure: "rescued"}
    graph = Graph("flow", nodes, [Edge(START, "inner"), Edge("inner", "rescue", ERROR)])
    thread = thread_of(graph.build("langgraph", checkpointer=(saver := Failing())))
    with pytest.raises(ConnectionError, match="the database is down"):
        thread.run([1])
    saver.is_down = False
    assert thread.call(None)["value"] == ["1"]
