"""Listing and pruning runs, sessions, stored errors, and the bounds of the memory store."""

import gc
import json
import operator
import os
import sys
import tracemalloc
import weakref
from datetime import timedelta

import pytest
from common import chain
from durable_tools import close, loop

from harnest import (
    START,
    Edge,
    Event,
    Graph,
    NodeError,
    Pause,
    ResumeError,
    RunBusyError,
    RunIdError,
    Runner,
    RunNotFoundError,
    Runs,
    StateConflictError,
)
from harnest.stores import MemoryStore


async def obey(order):
    if order == "fail":
        raise KeyError("no such thing")
    return Pause("Go on?") if order == "pause" else Event(order, state_delta={"log": [order]})


CHAT = chain("chat", {"reducers": {"log": operator.add}}, obey=obey)


def ids(found):
    return [each.run_id for each in found]


@pytest.fixture
def runner(store):
    """With a run in each status, under that name."""
    runner = Runner(CHAT, store=store, label="v1")
    for run_id, order in [("completed", "hi"), ("failed", "fail"), ("paused", "pause")]:
        runner.run(order, run_id=run_id)
    runner.submit(run_id="queued", session_id="s")
    runner.cancel(runner.submit(run_id="cancelled").run_id)
    return runner


def test_runs_are_listed_newest_first_and_by_status_graph_or_session(runner, store):
    Runner(chain("other", obey=obey), store=store).run("hi", run_id="other")
    assert ids(runner.list()) == ["cancelled", "queued", "paused", "failed", "completed"]
    assert all(result.status == result.run_id for result in runner.list())
    assert ids(runner.list(["failed", "paused"], limit=1)) == ["paused"]
    assert ids(runner.list(session_id="s")) == ["queued"]
    assert ids(Runs(store).summaries("completed")) == ["other", "completed"]
    (summary,) = Runs(store).summaries("completed", graph="chat")
    assert (summary.graph, summary.label, summary.steps, summary.driven) == ("chat", "v1", 1, False)
    with pytest.raises(ValueError, match="Did you mean 'paused'"):
        runner.list("pause")
    with pytest.raises(ValueError, match="limit must be a whole number from 0"):
        runner.list(limit=-1)


def test_prune_deletes_only_what_it_is_asked_to(runner):
    runs = runner.runs
    assert runs.prune(timedelta(hours=1)) == runs.prune(graph="other") == []
    assert runs.prune(dry_run=True) == ["completed", "cancelled"] and len(runner.list()) == 5
    assert runs.prune() == ["completed", "cancelled"]
    assert runs.prune(status="failed") == ["failed"]
    assert ids(runner.list()) == ["queued", "paused"]
    with pytest.raises(RunNotFoundError):
        runner.get("completed")
    assert runner.run("again", run_id="completed").state == {"log": ["again"]}
    with pytest.raises(TypeError, match="older_than must be a timedelta"):
        runs.prune(30)
    with pytest.raises(TypeError, match="graph must be a name, as text"):
        runs.prune(graph=CHAT)


def test_prune_keeps_a_sessions_state_unless_told_otherwise(store):
    runner, large = Runner(CHAT, store=store), "x" * 5000
    for run_id, order in [("1", large), ("2", "b"), ("3", "fail")]:
        runner.run(order, run_id=run_id, session_id="s")
    assert runner.runs.prune(status=None) == ["1", "3"]
    assert runner.run("c", run_id="4", session_id="s").state == {"log": [large, "b", "c"]}
    assert runner.runs.prune(sessions=True) == ["2", "4"]
    assert store.session("s") is None
    assert runner.run("d", session_id="s").state == {"log": ["d"]}


def test_a_session_whose_state_is_pruned_does_not_fall_back_to_an_older_turn(store):
    Runner(chain("greeter", obey=obey), store=store).run("old", session_id="s")
    runner = Runner(CHAT, store=store)
    runner.run("new", run_id="last", session_id="s")
    assert runner.runs.prune(graph="chat", sessions=True) == ["last"]
    assert runner.run("next", session_id="s").state == {"log": ["next"]}


def test_pruning_everything_leaves_no_data_on_disk(tmp_path):
    runner = Runner(CHAT, store=tmp_path)
    runner.run("x" * 5000)
    runner.run("x" * 5000, session_id="s")
    (left_by_a_crash := tmp_path / ".scratch" / "half").mkdir(parents=True)
    (left_by_a_crash / "run.json").write_text("{")
    runner.runs.prune(sessions=True)
    left = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {(path.name, path.stat().st_size) for path in left} == {
        (".locks", 0),
        ("complete-1-0", 0),
    }


def test_only_a_completed_run_moves_its_session_on(store):
    runner = Runner(CHAT, store=store)
    runner.run("a", session_id="s")
    failed = runner.run("fail", session_id="s", state={"log": ["lost"]})
    paused = runner.run("pause", session_id="s")
    with pytest.raises(RunBusyError, match=f"unfinished run, '{paused.run_id}'"):
        runner.submit(session_id="s")
    with pytest.raises(ResumeError, match="has gone on without it"):
        runner.resume(failed.run_id)
    runner.cancel(paused.run_id)
    with pytest.raises(ResumeError, match="cancelled, which is final"):
        runner.resume(paused.run_id)
    with pytest.raises(RunIdError):
        runner.run("x", run_id=failed.run_id, session_id="s")
    assert runner.run("b", session_id="s").state == {"log": ["a", "b"]}


class Declined(PermissionError):
    def __init__(self, *, code):
        super().__init__(f"code {code}")


@pytest.mark.parametrize(
    ("error", "base"),
    [
        (ValueError("größe"), ValueError),
        (KeyError("k"), KeyError),
        (Declined(code=51), PermissionError),
        (FileNotFoundError(2, "No such file", "a.txt"), FileNotFoundError),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad byte"), UnicodeDecodeError),
        (json.JSONDecodeError("Expecting value", "", 0), ValueError),
        (ExceptionGroup("several", [ValueError(1)]), Exception),
        (RuntimeError("long " * 2000), RuntimeError),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_stored_error_keeps_its_node_text_and_cause(store, error, base):
    def charge(value):
        raise error

    runner = Runner(chain(outer=chain("inner", charge=charge)), store=store)
    live = runner.run(run_id="r").error
    with pytest.raises(NodeError) as raised:
        _ = Runs(store).get("r").output
    cause = raised.value.__cause__
    assert (raised.value.node, str(raised.value)) == ("outer/charge", str(live))
    assert (type(cause).__name__, str(cause)) == (type(error).__name__, str(error))
    assert isinstance(cause, base) and "in charge" in cause.__notes__[0]


def test_a_stored_conflict_keeps_its_key_and_nodes(store):
    graph = Graph("g", {"a": obey, "b": obey}, [Edge(START, "a"), Edge(START, "b")])
    with pytest.warns(UserWarning):
        Runner(graph, store=store).run("hi", run_id="r")
    close(store)
    error = Runs(store).get("r").error
    assert (type(error), error.key, error.nodes) == (StateConflictError, "log", ("a", "b"))


def held_after(work):
    """The bytes that `work` has allocated and that its result keeps alive."""
    tracemalloc.start()
    try:
        kept = work()
        gc.collect()
        sys._clear_type_cache()  # It fills up with the names that `match` statements look up.
        return tracemalloc.get_traced_memory()[0] if kept else 0
    finally:
        tracemalloc.stop()


def test_the_memory_store_does_not_grow_with_the_number_of_finished_runs(caplog):
    caplog.set_level("CRITICAL", "harnest")

    def serve(count):
        runner = Runner(chain(obey=obey), store=MemoryStore(max_finished=10))
        for n in range(count):
            runner.run(["hi", "fail"][n % 2], session_id=[None, "s", "t"][n % 3], transcript=[])
            runner.cancel(runner.run("pause", session_id=f"s{n}").run_id)
        return runner

    serve(30)
    assert held_after(lambda: serve(300)) < held_after(lambda: serve(60)) + 10_000


def large():
    return os.urandom(50_000).hex()


def refuse(_):
    raise ValueError(large())


LARGE_PARTS = {
    "passed on": lambda _: large(),
    "in rows": lambda _: [{"text": os.urandom(100).hex()} for _ in range(300)],
    "written": lambda _: Event(state_delta={"text": large()}),
    "appended": lambda _: Event(state_delta={"log": [large()]}),
    "said": lambda _: Event(message=large()),
    "asked": lambda _: Pause(large()),
    "raised": refuse,
    "given": lambda _: 0,
}


@pytest.mark.parametrize("part", LARGE_PARTS)
def test_the_memory_store_holds_about_as_many_bytes_as_it_may(part, caplog):
    caplog.set_level("CRITICAL", "harnest")
    nodes = {"make": LARGE_PARTS[part], "drop": lambda _: 0}
    store = MemoryStore(max_finished_bytes=1_000_000)
    runner = Runner(chain(options={"reducers": {"log": operator.add}}, **nodes), store=store)
    runner.run(0)

    def serve():
        for _ in range(30):
            runner.cancel(runner.run(large() if part == "given" else 0).run_id)
        return runner

    assert 400_000 < held_after(serve) < 1_600_000


def test_a_value_counts_once_however_many_steps_carry_it():
    store = MemoryStore(max_finished_bytes=350_000)
    runner = Runner(loop(50), store=store)
    ids = [runner.run(large()).run_id for _ in range(5)]
    assert {result.run_id for result in runner.list()} == set(ids[2:])


def test_the_latest_run_is_kept_however_large():
    runner = Runner(loop(1), store=MemoryStore(max_finished_bytes=0))
    latest = [runner.run(large()).run_id for _ in range(2)][-1]
    assert [result.run_id for result in runner.list()] == [latest]


def test_the_memory_store_does_not_grow_with_the_length_of_a_run():
    store = MemoryStore()
    runner = Runner(loop(10_000, lambda n, _: Event(n + 1)), store=store)
    assert runner.run(0, run_id="r").output == runner.get("r").output == 10_000
    assert len(store.read("r", 0, 10**6)) < 3000
    steps = runner.history("r")
    assert steps[-1].number == 10_000 and len(steps) >= 1000
    assert runner.fork("r", 9000).output == 10_000
    with pytest.raises(ResumeError, match=r"forked at steps 8\d+ to 10001"):
        runner.fork("r", 1)


def test_finished_runs_push_out_no_pause_and_no_sessions_state():
    runner = Runner(CHAT, store=MemoryStore(max_finished=2))
    paused = runner.run("pause")
    runner.run("a", run_id="first", session_id="s")
    runner.run("b", session_id="s")
    with pytest.raises(RunIdError):  # This touches the older turn last.
        runner.run("x", run_id="first")
    for _ in range(5):
        runner.run("hi")
    with pytest.raises(RunNotFoundError, match="forgets old runs"):
        runner.get("first")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: 1}).output == 1
    assert runner.run("c", session_id="s").state == {"log": ["a", "b", "c"]}


def test_no_number_of_open_runs_or_sessions_makes_the_memory_store_forget_one():
    runner = Runner(CHAT)
    paused, queued = runner.run("pause"), runner.submit("hi")
    runner.run("a", session_id="s")
    for _ in range(10_001):
        runner.submit()
    assert runner.resume(paused.run_id, {paused.pauses[0].id: 1}).output == 1
    assert runner.resume(queued.run_id).output == "hi"
    assert runner.run("b", session_id="s").state == {"log": ["a", "b"]}


def test_a_session_in_memory_keeps_its_state_and_a_failed_turn_while_that_is_its_latest():
    runner = Runner(CHAT, store=MemoryStore(max_finished=0))

    def kept_after(order, run_id):
        runner.run(order, run_id=run_id, session_id="s")
        return ids(runner.list())

    assert kept_after("a", "1") == ["1"]
    assert kept_after("fail", "2") == ["2", "1"]
    assert runner.resume("2").status == "failed"
    assert kept_after("fail", "3") == ["3", "1"]
    assert kept_after("b", "4") == ["4"]
    assert runner.get("4").state == {"log": ["a", "b"]}


def test_the_memory_store_keeps_no_deps_alive():
    class Client:
        pass

    async def fail(value, context):
        raise ValueError(type(context.deps).__name__)

    runner, client = Runner(chain(fail=fail)), Client()
    alive = weakref.ref(client)
    assert runner.run(deps=client).status == "failed"
    del client
    runner.run()  # By now the loop has let go of the first call.
    gc.collect()
    assert alive() is None and len(runner.list("failed")) == 2
