"""The graph whose histories are in `format_1/`, and how they were recorded.

Runs that are under way during an upgrade have such histories, so never record them anew to make a
test pass. To add some, run this file with a folder's name.
"""

import asyncio
import base64
import operator
import re
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from common import chain
from temporal_tools import histories

from harnest import END, ERROR, START, Edge, Event, Graph, Join, Map, Node, Pause, Retry, Runner
from harnest.worker import Worker


async def flaky(word, context):
    yield Event(message=word, state_delta={"log": [word]})
    if context.attempt == 1 and word == "to":
        raise OSError("once")
    yield word.upper()


async def hang(value):
    await asyncio.Future()


def graph(name_of_last="finish"):
    """It has a timer of each kind, a cancelled activity, a pause and tasks side by side."""
    nodes = {
        "split": lambda text: text.split(),
        "each": Map(Node(flaky, retry=Retry(2, delay=0.05))),
        "slow": Node(chain("inner", one=hang), timeout=0.5),
        "caught": lambda failure: failure.type,
        "both": Join(),
        "ask": lambda both: Pause(both),
        name_of_last: lambda answer: (answer,),
    }
    edges = [
        *(Edge(START, "split"), Edge("split", "each"), Edge("split", "slow")),
        *(Edge("each", "both"), Edge("slow", "caught", ERROR), Edge("caught", "both")),
        *(Edge("both", "ask"), Edge("ask", name_of_last), Edge(name_of_last, END)),
    ]
    return Graph("recorded", nodes, edges, reducers={"log": operator.add})


def record(place, store=None, is_streamed=False):
    """The histories of one run. With a store, of its first drive only."""
    from temporalio.client import Client

    client = asyncio.run(Client.connect(place["address"], identity="recorder"))
    options = {"client": client, "task_queue": place["task_queue"], "patience": 90}
    runner = Runner(graph(), "temporal", store, **options)
    with Worker(runner, grace=0).in_background():
        if is_streamed:
            paused = [*runner.stream("to bed", run_id="r")][-1].result
        else:
            paused = runner.run("to bed", run_id="r")
        (pause,) = paused.pauses
        assert pause.prompt == {"each": ["TO", "BED"], "caught": "TimeoutError"}
        if not store:
            assert runner.resume("r", {pause.id: "yes"}).output == ("yes",)
    return histories(place)


def without_folders(match):
    """A payload, but for the folders in its tracebacks."""
    data = re.sub(rb'(?<=File \\")[^"]*/', b"", base64.b64decode(match[0]))
    return base64.b64encode(data).decode()


if __name__ == "__main__":
    from harnest_temporal.testing import DevServer

    (target := Path(sys.argv[1])).mkdir(exist_ok=True)
    with DevServer() as server, tempfile.TemporaryDirectory() as folder:
        for name, store in [("streamed", None), ("shared", folder), ("continued", None)]:
            place = {"address": server.address, "task_queue": name}
            most = 15 if name == "continued" else 10_000
            with patch("harnest_temporal._limits.HISTORY_EVENTS", most):
                found = record(place, store, is_streamed=name == "streamed")
            for number, history in enumerate(found, 1):
                text = re.sub(r'(?<="data": ")[^"]+', without_folders, history.to_json())
                (target / f"{name}_{number}.json").write_text(re.sub(r"\n *", "", text) + "\n")
