"""The graphs whose histories are in `format_1/shapes.json.xz`, and how they were recorded.

Which activity is scheduled first depends on the order of the engine's awaits, so these mix every
kind of task. Never record them anew to make a test pass. To add some, run this file with the name
of another archive.
"""

import asyncio
import json
import lzma
import operator
import re
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

from common import chain
from temporal_format_1 import flaky, hang, without_folders
from temporal_tools import histories

from harnest import END, ERROR, START, Edge, Event, Graph, Join, Map, Node, Pause, Retry, Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall
from harnest.worker import Worker

WORDS = ["go", "to", "bed"]
WAYS = ["alone", "shared", "hosted"]


async def same(value):
    return value


async def broken(value):
    raise ValueError("no")


def side_by_side(name, branches, then=len, **options):
    edges = [edge for each in branches for edge in (Edge(START, each), Edge(each, "all"))]
    nodes = {**branches, "all": Join(), "then": then}
    return Graph(name, nodes, [*edges, Edge("all", "then")], **options)


def mixed(max_concurrency=None):
    branches = {
        "deep": chain("deep", deeper=chain("deeper", a=same), b=same),
        "first": same,
        "items": Map(chain("item", c=same, d=same), max_concurrency=2),
        "wide": side_by_side("wide", {"e": Map(same), "f": same}),
        "last": same,
    }
    return side_by_side("mixed", branches, max_concurrency=max_concurrency)


def retried():
    async def once(words, context):
        return 1 / (context.parent.attempt - 1)

    branches = {
        "graph": Node(chain("inner", a=same, once=once), retry=Retry(2, delay=0.02)),
        "timed": Node(chain("timed", each=Map(same), b=same), timeout=600),
        "items": Map(Node(flaky, retry=Retry(2, delay=0), timeout=600)),
    }
    return side_by_side("retried", branches, reducers={"log": operator.add})


def failing():
    nodes = {
        "slow": Node(side_by_side("slow", {"hang": hang, "a": same}), timeout=0.6),
        "bad": chain("bad", each=Map(broken, max_concurrency=2)),
        "collected": Map(broken, on_error="collect"),
        "caught": lambda failure: Event(message=failure.type),
        "fatal": broken,
    }
    edges = [Edge(START, name) for name in ("slow", "bad", "collected")]
    edges += [Edge("slow", "caught", ERROR), Edge("bad", "caught", ERROR)]
    return Graph("failing", nodes, [*edges, Edge("collected", "fatal"), Edge("caught", END)])


def agent():
    async def look(word: str) -> str:
        """Look a word up."""
        return word.upper()

    model = ScriptedModel([[ToolCall("look", word="a"), ToolCall("look", word="b")], "Found."])
    return side_by_side("agent", {"desk": Agent("desk", model, tools=[look]), "other": same})


def large():
    async def fill(words):
        return Event([*range(7)], state_delta={"text": "x" * 40_000})

    async def read(n, context):
        return len(context.state["text"]) + n

    return chain("large", fill=fill, each=Map(read), inner=chain("inner", each=Map(read)))


def pausing():
    asking = chain("asking", ask=lambda word: Pause(word), after=same)
    return side_by_side("pausing", {"items": Map(asking), "other": same})


SHAPES = {
    "mixed": (mixed, {}),
    "narrow": (lambda: mixed(2), {}),
    "continued": (mixed, {"HISTORY_EVENTS": 40}),
    "retried": (retried, {}),
    "retried_and_continued": (retried, {"HISTORY_EVENTS": 25}),
    "failing": (failing, {}),
    "agent": (agent, {}),
    "large": (large, {"SCHEDULED_BYTES": 100_000}),
    "pausing": (pausing, {}),
}
"""By name: what makes the graph, and the limits that it was recorded with."""


@contextmanager
def graph_of(name):
    make, limits = SHAPES[name]
    with ExitStack() as patches:
        for limit, value in limits.items():
            patches.enter_context(patch(f"harnest_temporal._limits.{limit}", value))
        yield make()


async def host(client, graph, queue, input):
    from temporalio.client import WorkflowFailureError

    await client.start_workflow(graph.name, input, id=queue, task_queue=queue)
    handle = client.get_workflow_handle(queue)
    ended = asyncio.ensure_future(handle.result())
    while not (await asyncio.wait([ended], timeout=0.5))[0]:
        if (status := await handle.query("status"))["status"] == "paused":
            await handle.execute_update("answer", {p["id"]: "yes" for p in status["pauses"]})
    assert isinstance(ended.exception(), WorkflowFailureError | None)


def record(graph, place, way, input=WORDS):
    """The histories of one run, as JSON data. With a store, of its first drive only."""
    from temporalio.client import Client

    client = asyncio.run(Client.connect(place["address"], identity="recorder"))
    options = {"client": client, "task_queue": place["task_queue"], "patience": 90}
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(graph, "temporal", folder if way == "shared" else None, **options)
        with Worker(runner, grace=0, takes_over=False).in_background():
            if way == "hosted":
                asyncio.run(host(client, graph, place["task_queue"], input))
            elif way == "shared":
                runner.run(input, run_id="r")
            elif pauses := [*runner.stream(input, run_id="r")][-1].result.pauses:
                runner.resume("r", {pause.id: "yes" for pause in pauses})
    texts = [history.to_json() for history in histories(place)]
    return [json.loads(re.sub(r'(?<="data": ")[^"]+', without_folders, text)) for text in texts]


if __name__ == "__main__":
    from harnest_temporal.testing import DevServer

    found = {}
    with DevServer() as server:
        for name, way in product(SHAPES, WAYS):
            if (name, way) == ("large", "shared"):  # Its values would be in the store.
                continue
            with graph_of(name) as graph:
                place = {"address": server.address, "task_queue": f"{name}-{way}"}
                found[f"{name}-{way}"] = record(graph, place, way)
    Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(found).encode()))
