"""One graph gives one tree of spans, whatever runs it."""

import asyncio
import threading

import pytest
from common import chain, until
from span_trees import app_span, outline

from harnest import END, ERROR, START, Edge, Graph, Map, Node, Pause, Retry

BACKENDS = pytest.mark.parametrize("backend", ["native", "adk", "langgraph", "temporal"])


def blocking(value):
    with app_span("in a thread"):
        return [1, 2]


async def item(value):
    with app_span("on the loop"):
        await asyncio.sleep(0)
    return value


def flaky(value, context):
    if context.attempt < 3:
        raise ConnectionError
    return value


async def hangs(value):
    await asyncio.Event().wait()


def broken(value):
    raise KeyError(value)


def everything():
    nodes = {
        "split": blocking,
        "each": Map(chain("inner", item=item)),
        "flaky": Node(flaky, retry=Retry(3, delay=0)),
        "slow": Node(hangs, timeout=0.01),
        "rescue": str,
        "ask": chain("asking", question=lambda value: Pause("Go on?"), after=str),
        "last": broken,
    }
    edges = [
        *(Edge(START, "split"), Edge("split", "each"), Edge("split", "flaky")),
        *(Edge("each", "slow"), Edge("slow", "rescue", route=ERROR)),
        *(Edge("rescue", "ask"), Edge("ask", "last"), Edge("last", END)),
    ]
    return Graph("all", nodes, edges)


UNTIL_THE_PAUSE = outline("""
    request
      run all paused
        split
          in a thread
        each
          each[0]
            each[0]/item
              on the loop
          each[1]
            each[1]/item
              on the loop
        flaky x3
        slow failed TimeoutError
        rescue
        ask paused
          ask/question paused
""")
AFTER_THE_PAUSE = outline("""
    answer
      run all failed KeyError
        ask
          ask/after
        last failed KeyError
""")


@pytest.mark.parametrize(
    "backend, is_stored",
    [("native", 0), ("native", 1), ("adk", 0), ("langgraph", 0), ("temporal", 0), ("temporal", 1)],
)
def test_a_runner_gives_the_same_tree_on(backend, is_stored, traces, runner_on, tmp_path):
    runner = runner_on(backend, everything(), f"sqlite:///{tmp_path}/db" if is_stored else None)
    with app_span("request"):
        paused = runner.run("x", run_id="r1", session_id="s1")
    assert traces.tree() == UNTIL_THE_PAUSE
    assert traces.one("run all").attributes == {
        "harnest.graph": "all",
        "harnest.run.id": "r1",
        "harnest.run.first_step": 1,
        "harnest.run.steps": 4,
        "harnest.status": "paused",
        "session.id": "s1",
    }
    assert {span.attributes["harnest.task.path"] for span in traces.all("task each[]/item")} == {
        "each[0]/item",
        "each[1]/item",
    }
    retried = traces.one("task flaky")
    assert retried.attributes == {
        "harnest.run.id": "r1",
        "harnest.task.path": "flaky",
        "harnest.task.step": 2,
        "harnest.task.attempts": 3,
        "harnest.status": "completed",
    }
    failure = {"harnest.retry.delay": 0.0, "exception.type": "ConnectionError"}
    assert [(event.name, dict(event.attributes)) for event in retried.events] == [
        ("retry", {"harnest.task.attempt": number, **failure}) for number in (1, 2)
    ]

    traces.clear()
    with app_span("answer"):
        runner.resume("r1", {paused.pauses[0].id: "yes"})
    assert traces.tree() == AFTER_THE_PAUSE
    assert traces.one("run all").attributes["harnest.run.first_step"] == 5


def test_the_same_tree_under_adks_own_runner(traces):
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    runner = InMemoryRunner(node=everything().build("adk"))
    runner.auto_create_session = True

    async def say(text):
        message = types.Content(role="user", parts=[types.Part(text=text)])
        async for _ in runner.run_async(user_id="u", session_id="s", new_message=message):
            pass

    with app_span("request"):
        asyncio.run(say("x"))
    assert traces.tree() == UNTIL_THE_PAUSE
    assert traces.path_to(traces.all("on the loop")[0]) == [
        *("request", "invoke_workflow all", "run all"),
        *("invoke_node each", "task each", "invoke_node each", "task each[]"),
        *("invoke_node item", "task each[]/item", "on the loop"),
    ]
    traces.clear()
    with app_span("answer"), pytest.raises(Exception, match="KeyError"):
        asyncio.run(say("yes"))
    assert traces.tree() == AFTER_THE_PAUSE


@pytest.mark.parametrize("is_async", [False, True])
def test_the_same_tree_under_langgraphs_own_runner(is_async, traces):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    built = everything().build("langgraph", checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}

    def call(given):
        return (
            asyncio.run(built.ainvoke(given, config)) if is_async else built.invoke(given, config)
        )

    with app_span("request"):
        call({"value": "x"})
    assert traces.tree() == UNTIL_THE_PAUSE
    traces.clear()
    with app_span("answer"), pytest.raises(Exception, match="KeyError"):
        call(Command(resume="yes"))
    assert traces.tree() == AFTER_THE_PAUSE


@BACKENDS
def test_a_cancelled_run_ends_every_span(backend, traces, runner_on):
    began = threading.Event()

    async def waits(value):
        began.set()
        await hangs(value)

    runner = runner_on(backend, chain(outer=chain("inner", waits=waits)))
    canceller = threading.Thread(target=lambda: began.wait() and runner.cancel("r"))
    canceller.start()
    assert runner.run(run_id="r").status == "cancelled"
    canceller.join()
    until(lambda: traces.all("run flow"))
    assert traces.tree() == outline("""
        run flow cancelled
          outer cancelled
            outer/waits cancelled
    """)


@BACKENDS
def test_a_closed_stream_ends_every_span(backend, traces, runner_on):
    events = runner_on(backend, chain(first=str, waits=hangs)).stream("x")
    next(event for event in events if (event.kind, event.node) == ("task_started", "waits"))
    events.close()
    assert traces.tree() == ["run flow interrupted", "  first", "  waits cancelled"]


@BACKENDS
def test_a_nested_graph_that_times_out_and_is_tried_again(backend, traces, runner_on):
    calls = []

    async def second(value):
        calls.append(value)
        return await hangs(value) if len(calls) == 1 else value

    timeout = 2 if backend == "temporal" else 0.5
    inner = Node(chain("inner", second=second), timeout=timeout, retry=Retry(50, delay=0))
    assert runner_on(backend, chain(outer=inner)).run("x").output == "x"
    run, outer, *tries, last = traces.tree()
    assert (run, last) == ("run flow", "    outer/second")
    assert outer.startswith("  outer x")
    assert set(tries) == {"    outer/second cancelled"}
    assert traces.one("task outer").events[0].attributes["exception.type"] == "TimeoutError"
