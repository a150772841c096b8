"""Looking back at a run, and starting another from one of its steps."""

import operator
from decimal import Decimal

import pytest
from common import chain
from durable_tools import approval, close, everything, finish, loop, notes, seen, tasks

from harnest import (
    END,
    ERROR,
    START,
    Edge,
    Event,
    Failure,
    Graph,
    GraphChangedError,
    Map,
    Node,
    Pause,
    ResumeError,
    Retry,
    RunIdError,
    Runner,
)


def outline(steps):
    """Each step's tasks, as (node, status) or (node, status, outline)."""
    return [
        [(t.node, t.status, *([outline(t.steps)] if t.steps else [])) for t in step.tasks]
        for step in steps
    ]


def fails_at_first(times):
    calls = []

    def node(value):
        calls.append(value)
        if len(calls) <= times:
            raise ConnectionError("no line")
        return value

    return node


def test_history_gives_what_each_task_took_and_gave(store):
    runner = Runner(everything(), store=store)
    finish(runner, runner.run(0, run_id="r"))
    steps = runner.history("r")

    assert [(step.number, step.committed) for step in steps] == [(n, True) for n in range(1, 8)]
    names = [[task.node for task in step.tasks] for step in steps]
    assert names == [*[["count"]] * 3, ["split", "terms"], ["items"], ["both"], ["total"]]
    (lap,) = steps[1].tasks
    assert (lap.input, lap.output, lap.routes, lap.messages) == (1, 2, ("again",), ("lap 1",))
    assert (lap.writes, steps[1].changes) == ({"log": [["lap 1"]]}, {"log": ["lap 0", "lap 1"]})
    assert steps[3].changes == {"terms": "§ größe " * 700} and steps[5].changes == {}
    summary = runner.runs.summary("r")
    for task in tasks(steps):
        assert task.attempts == 1 and task.duration >= 0
        assert summary.created <= task.started <= summary.updated

    (items,) = steps[4].tasks
    assert (items.input, items.output[1]) == ([1, 2, 3], (Decimal(7), "EUR"))
    (of_items,) = items.steps
    second = of_items.tasks[1]
    assert of_items.committed and (second.node, second.input) == ("items[1]", 2)
    assert outline(second.steps) == [
        [(f"items[1]/{name}", "completed")] for name in ("price", "check", "label")
    ]
    (check,) = second.steps[1].tasks
    assert (check.pause.prompt, check.output) == ("Accept 3.0?", Decimal(7))


def test_history_of_a_paused_run_shows_what_is_still_open(store):
    inner = chain("inner", ask=lambda n: Pause(n, choices=["yes", "no"]) if n else n)
    runner = Runner(chain(each=Map(inner)), store=store)
    paused = runner.run([0, 1], run_id="r")
    (step,) = runner.history("r")
    done = ("each[0]", "completed", [[("each[0]/ask", "completed")]])
    waiting = ("each[1]", "unfinished", [[("each[1]/ask", "paused")]])
    assert outline([step]) == [[("each", "unfinished", [[done, waiting]])]]
    assert not step.committed and step.tasks[0].input == [0, 1]
    assert [task.pause for task in tasks([step]) if task.pause] == paused.pauses

    runner.resume("r", {paused.pauses[0].id: "no"})
    assert [task.routes for task in tasks(runner.history("r")) if task.pause] == [("no",)]


def test_history_counts_attempts_and_keeps_the_failure_before_a_resume(store):
    runner = Runner(chain(call=Node(fails_at_first(4), retry=Retry(3, delay=0))), store=store)
    runner.run("x", run_id="r")
    assert not runner.history("r")[0].committed
    runner.resume("r")
    ((failed, completed),) = (step.tasks for step in runner.history("r"))
    assert (failed.status, failed.attempts, failed.input) == ("failed", 3, "x")
    assert isinstance(failed.error.__cause__, ConnectionError)
    assert (completed.status, completed.attempts, completed.error) == ("completed", 2, None)


def test_history_of_a_nested_graph_that_failed_and_went_on(store):
    inner = chain("inner", call=fails_at_first(1), ask=lambda _: Pause("Sure?"))
    runner = Runner(chain(outer=inner), store=store)
    runner.run(run_id="r")
    assert outline(runner.history("r")) == [[("outer", "failed", [[("outer/call", "failed")]])]]
    runner.resume("r")
    inside = [[("outer/call", "failed"), ("outer/call", "completed")], [("outer/ask", "paused")]]
    assert outline(runner.history("r")) == [[("outer", "failed"), ("outer", "unfinished", inside)]]


def test_history_tells_a_caught_failure_from_a_discarded_task(store):
    routes = iter(["nowhere", "on"])
    nodes = {"call": fails_at_first(1), "route": lambda _: Event(route=next(routes))}
    edges = [Edge(START, "call"), Edge("call", "route", ERROR), Edge("route", END, "on")]
    runner = Runner(Graph("g", nodes, edges), store=store)
    assert runner.run(5, run_id="r").status == "failed"
    runner.resume("r")
    steps = runner.history("r")
    assert outline(steps) == [
        [("call", "caught")],
        [("route", "discarded"), ("route", "completed")],
    ]
    assert steps[0].tasks[0].output == Failure("call", "ConnectionError", "no line", 5)


def counting(laps):
    def lap(value, context):
        return Event(value + context.state.get("by", 1), state_delta={"log": [value]})

    return loop(laps, lap, {"log": operator.add})


def test_history_comes_in_pages(store):
    runner = Runner(counting(300), store=store)
    runner.run(0, run_id="r")
    page = runner.history("r", start=127, limit=3)
    assert [(step.number, step.tasks[0].output) for step in page] == [
        (n, n) for n in (127, 128, 129)
    ]
    assert page[0].changes["log"] == list(range(127))
    assert [step.number for step in runner.history("r", start=299)] == [299, 300]
    assert runner.history("r", start=301) == runner.history("r", limit=0) == []
    for page in ({"start": 0}, {"start": "1"}, {"limit": -1}):
        with pytest.raises(ValueError, match="must be a whole number from"):
            runner.history("r", **page)


def test_a_fork_at_any_step_runs_only_from_there_to_the_same_result(store, tmp_path):
    runner = Runner(everything(), store=store)
    expected = seen(finish(runner, runner.run(0, run_id="r")))
    whole = outline(runner.history("r"))
    for step, runs in zip(range(1, 9), [15, 14, 13, 12, 10, 1, 1, 0], strict=True):
        log = tmp_path / f"log{step}"
        forker = Runner(everything(), store=store, deps=log)
        fork = finish(forker, forker.fork("r", step))
        assert seen(fork) == expected and outline(runner.history(fork.run_id)) == whole
        assert [line["run"] for line in notes(log)] == [fork.run_id] * runs


def test_a_fork_leaves_the_old_run_byte_for_byte_and_outlives_it(place):
    store = place.open()
    runner = Runner(everything(), store=store)
    runner.run(0, run_id="old", session_id="s")
    before = (place.files(), store.info("old"), store.read("old", 0, 999), store.session("s"))

    fork = finish(runner, runner.fork("old", 5, state={"log": ["forked"]}, new_id="new"))
    assert fork.state["log"] == ["forked", "priced 1", "priced 2", "priced 3"]
    assert (store.info("old"), store.read("old", 0, 999), store.session("s")) == before[1:]
    assert place.kind == "sqlite" or place.files().items() > before[0].items()
    assert runner.runs.summary("new").session_id is None

    assert runner.runs.prune(status="paused") == ["old"]
    close(store)
    assert seen(runner.get("new")) == seen(fork)
    assert runner.history("new")[3].changes == {"terms": "§ größe " * 700}


@pytest.mark.parametrize("step", [2, 128, 129, 140])
def test_forks_of_forks_on_either_side_of_a_checkpoint(store, step):
    runner = Runner(counting(140), store=store)
    list(runner.stream(0, run_id="r"))  # Streamed, a memory store is written at each step too.
    assert 250 < store.info("r").checkpoint < 262
    left = 141 - step
    one = runner.fork("r", step, state={"by": 10})
    assert one.output == step - 1 + 10 * left
    assert one.state["log"] == [*range(step - 1), *range(step - 1, one.output, 10)]
    assert seen(runner.fork(one.run_id, step)) == seen(one)
    assert runner.fork(one.run_id, step - 1).output == 140
    two = runner.fork(one.run_id, 140, state={"by": 0})
    assert two.output == one.output - 10
    assert [each.number for each in runner.history(two.run_id)] == list(range(1, 141))


def test_a_fork_asks_its_pause_anew_and_may_be_left_to_a_worker(store):
    runner = Runner(approval(), store=store, label="mine")
    finish(runner, runner.run("text", run_id="r"))
    queued = runner.runs.fork("r", 2, new_id="again")
    assert (queued.status, queued.steps, runner.runs.summary("again").label) == (
        "queued",
        1,
        "mine",
    )
    paused = runner.resume("again")
    assert runner.resume("again", {paused.pauses[0].id: "no"}).output == "sent: no"
    assert runner.get("r").output == "sent: 7"


def test_a_fork_that_cannot_be_made_stores_nothing(store):
    runner = Runner(approval(), store=store)
    runner.run("text", run_id="r")
    for step in (0, 3, "1", True):
        with pytest.raises(ResumeError, match="can be forked at steps 1 to 2"):
            runner.fork("r", step)
    with pytest.raises(RunIdError, match="There is a run 'r' already"):
        runner.fork("r", 1, new_id="r")
    changed = Runner(chain("approval", draft=str, approve=str.upper), store=store)
    with pytest.raises(GraphChangedError, match="node 'send' was removed"):
        changed.fork("r", 2)
    assert len(runner.list()) == 1
    assert changed.fork("r", 2, allow_changed=True).output == "TEXT"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_finds_every_earlier_step_in_the_store(store, is_async):
    def look(n):
        assert runner.get("r").steps == len(runner.history("r")) == n
        return Event(n + 1, route="again" if n < 30 else "done")

    async def look_without_waiting(n):
        return look(n)

    edges = [Edge(START, "look"), Edge("look", "look", "again"), Edge("look", END, "done")]
    node = look_without_waiting if is_async else look
    runner = Runner(Graph("looking", {"look": node}, edges), store=store)
    assert runner.run(0, run_id="r").output == 31
