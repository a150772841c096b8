"""What the conformance suite cannot see: that the lowering is real, and how a thread is used."""

import asyncio
import json
from pathlib import Path

import pydantic_graph
import pytest

from harnest import START, Edge, Event, Graph, Map, Pause, ResumeError
from harnest_pydantic_graph import Input, Thread
from harnest_pydantic_graph._steps import RunTask

pytestmark = pytest.mark.filterwarnings("ignore::harnest.GraphWarning")


def build(nodes, *edges):
    return Graph("g", nodes, [Edge(*edge) for edge in edges]).build("pydantic-graph")


def steps_taken(built, value):
    async def watch():
        async with built.iter(inputs=value) as run:
            waves = [wave async for wave in run if isinstance(wave, list)]
        return [task.node_id for wave in waves for task in wave], run.output

    return asyncio.run(watch())


def test_each_node_and_edge_is_in_the_drawing():
    nodes = {"sort": lambda x: Event(x, route="odd"), "up": str.upper, "down": str.lower}
    built = build(nodes, (START, "sort"), ("sort", "up", "odd"), ("sort", "down", "two\nlines"))
    assert isinstance(built, pydantic_graph.Graph)
    assert {line.strip() for line in built.render().splitlines()} >= {
        *nodes,
        "_enter --> sort",
        "sort --> sort_broadcast_fork",
        "sort_broadcast_fork --> up: odd",
        "sort_broadcast_fork --> down: two lines",
        "up --> [*]",
    }


def test_the_framework_runs_each_node_under_its_own_name():
    nodes = {"a": str.strip, "b": str.upper, "c": str.title}
    taken, output = steps_taken(build(nodes, (START, "a"), ("a", "b"), ("a", "c")), " hi ")
    assert ([name for name in taken if name in nodes], output) == (["a", "b", "c"], "Hi")


def test_each_task_at_every_depth_is_a_step(monkeypatch):
    taken, call = [], RunTask.run

    def noted(step, ctx):
        taken.append(step.task.path)
        return call(step, ctx)

    monkeypatch.setattr(RunTask, "run", noted)
    inner = Graph("inner", {"up": str.upper}, [Edge(START, "up")])
    assert build({"each": Map(inner)}, (START, "each")).run_sync(inputs=["a", "b"]) == ["A", "B"]
    assert sorted(taken) == ["each", "each[0]", "each[0]/up", "each[1]", "each[1]/up"]


@pytest.mark.parametrize(
    "name", ["_enter", "_fork", "_each", "_jump", "__start__", "__end__", "a_broadcast_fork"]
)
def test_a_name_that_the_lowering_or_the_framework_uses(name):
    nodes = {"a": str.strip, "b": str.title, name: str.upper}
    built = build(nodes, (START, "a"), ("a", "b"), ("a", name))
    assert built.run_sync(inputs=" hi ") == "HI"


@pytest.fixture
def asking():
    return build({"ask": lambda _: Pause("How many?", schema=int)}, (START, "ask"))


def test_a_thread_outlasts_its_process_and_takes_a_plain_reply(asking):
    first = Thread()
    assert asking.run_sync(state=first) is None
    assert [pause.prompt for pause in first.pauses] == ["How many?"]
    second = Thread(json.loads(json.dumps(first.saved)))
    with pytest.raises(ResumeError):
        asking.run_sync(inputs="many", state=second)
    assert asking.run_sync(inputs="3", state=second) == 3


def test_a_pause_needs_a_thread(asking):
    with pytest.raises(ResumeError, match=r"state=Thread\(\)"):
        asking.run_sync()
    with pytest.raises(ResumeError, match="no unfinished run"):
        asking.run_sync(inputs=Input(answers={"x": 1}), state=Thread())


def test_the_readme_example_runs():
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    exec(readme.split("```python\n")[1].split("```")[0], {})
