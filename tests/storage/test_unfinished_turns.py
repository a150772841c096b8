"""T6: which unfinished runs block their session, and which its next run cancels."""

import asyncio
import operator
import os
import subprocess
import sys

import pytest
from common import TESTS, chain
from durable_tools import Place, Spy, close

from harnest import Event, Message, ResumeError, RunBusyError, Runner
from harnest.worker import Worker


async def talk(text):
    if text == "die":
        os._exit(1)
    yield Event(message=text, state_delta={"log": [text]})
    if text == "hang":
        await asyncio.Event().wait()
    if text == "fail":
        raise OSError


graph = chain(first=lambda text: text, talk=talk, options={"reducers": {"log": operator.add}})


@pytest.fixture(params=["memory", "directory", "sqlite"])
def runner(request, tmp_path):
    store = Place(request.param, tmp_path).open(sync=False)
    yield Runner(graph, store=store)
    close(store)


def walk_away(runner):
    events = runner.stream("hang", run_id="left", session_id="s")
    next(event for event in events if isinstance(event, Message))
    events.close()


def test_the_next_run_cancels_one_whose_stream_was_closed(runner):
    runner.run("a", session_id="s")
    walk_away(runner)
    assert runner.get("left").status == "running"
    assert runner.run("b", session_id="s").state == {"log": ["a", "b"]}
    assert runner.get("left").status == "cancelled"


def test_a_run_that_is_refused_cancels_nothing(runner):
    walk_away(runner)
    with pytest.raises(TypeError):
        runner.run(object(), session_id="s")
    assert runner.get("left").status == "running"


def test_a_run_that_has_been_queued_again_still_blocks(runner):
    walk_away(runner)
    runner.answer("left")
    with pytest.raises(RunBusyError, match="queued"):
        runner.run("b", session_id="s")


def test_a_run_that_a_stopping_worker_left_still_blocks(runner):
    async def serve_for_a_while():
        worker = Worker(runner, grace=0)
        serving = asyncio.create_task(worker.serve())
        while runner.get("queued").steps < 1:
            await asyncio.sleep(0.01)
        worker.stop()
        await serving

    runner.submit("hang", run_id="queued", session_id="s")
    asyncio.run(serve_for_a_while())
    with pytest.raises(RunBusyError, match="running"):
        runner.run("b", session_id="s")


def test_a_run_whose_driver_died_still_blocks(tmp_path):
    program = f"Runner(graph, store={str(tmp_path)!r}).run('die', session_id='s')"
    folders = os.pathsep.join([str(TESTS), str(TESTS / "storage"), os.getenv("PYTHONPATH", "")])
    subprocess.run(
        [sys.executable, "-c", f"from test_unfinished_turns import *; {program}"],
        env={**os.environ, "PYTHONPATH": folders},
    )
    with pytest.raises(RunBusyError, match="running"):
        Runner(graph, store=tmp_path).run("b", session_id="s")


def test_a_run_that_is_cancelled_during_its_first_write_does_not_block(tmp_path):
    inner = Place("directory", tmp_path).open(sync=False)

    async def main():
        loop, is_writing, may_write = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        def write(*arguments):
            loop.call_soon_threadsafe(is_writing.set)
            asyncio.run_coroutine_threadsafe(may_write.wait(), loop).result()
            return inner.write(*arguments)

        runner = Runner(graph, store=Spy(inner, write=write))
        first = asyncio.create_task(runner.arun("a", run_id="left", session_id="s"))
        await is_writing.wait()
        first.cancel()
        may_write.set()
        await asyncio.wait([first])
        return (await runner.arun("b", session_id="s")).state, runner.get("left").status

    assert asyncio.run(main()) == ({"log": ["b"]}, "cancelled")


def test_an_old_turn_is_refused_even_once_the_latest_is_pruned(runner):
    runner.run("fail", run_id="old", session_id="s")
    runner.run("a", session_id="s")
    runner.cancel(runner.run("fail", session_id="s").run_id)
    assert len(runner.runs.prune(status="cancelled")) == 1
    for go_on in (runner.resume, runner.answer):
        with pytest.raises(ResumeError, match="fork it"):
            go_on("old")
    assert runner.run("b", session_id="s").state == {"log": ["a", "b"]}
