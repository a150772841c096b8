"""T6: state that goes from one run to the next."""

import asyncio
import operator
from contextlib import aclosing
from typing import Any

from harnest import Event, GraphContext, NodeError, Pause, ResumeError, RunBusyError, TaskStarted
from harnest.backend import importing
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    Stuck,
    abandon,
    chain,
    failure,
    give,
    raises,
    read_state,
    sqlite_store,
)

LOG = {"log": operator.add}


async def _note(value: Any) -> Event:
    return Event(message=value, state_delta={"log": [value]})


@case("T6")
async def a_run_starts_from_the_state_that_the_last_one_left(subject: Subject) -> None:
    graph = chain({"note": _note, "look": read_state}, reducers=LOG)
    async with subject.conversation(graph) as talk:
        await talk.run("a", state={"name": "x"})
        await talk.run("b")
        seen = await talk.run("c")
    assert seen.output == seen.state == {"name": "x", "log": ["a", "b", "c"]}
    assert seen.messages == ["c"]


@case("T6")
async def given_state_overwrites_key_by_key_without_reducers(subject: Subject) -> None:
    async with subject.conversation(chain({"note": _note}, reducers=LOG)) as talk:
        await talk.run("a", state={"kept": 1, "changed": {"old": 1}})
        seen = await talk.run("b", state={"log": ["reset"], "changed": {"new": 2}})
    assert seen.state == {"kept": 1, "changed": {"new": 2}, "log": ["reset", "b"]}


@case("T6", "N5", "S5")
async def only_state_goes_from_one_run_to_the_next(subject: Subject) -> None:
    async def look(value: Any, context: GraphContext) -> Event:
        seen = [value, context.input, dict(context.outputs), dict(context.state), context.step]
        return Event(output=seen, state_delta={"secret": 1, "shared": 1})

    async with subject.conversation(chain({"look": look}, private=["secret"], max_steps=1)) as talk:
        await talk.run(["first"])
        assert (await talk.run(None)).output == [None, None, {}, {"shared": 1}, 1]


@case("T6", "T4")
async def a_failed_run_leaves_the_session_as_it_was(subject: Subject) -> None:
    graph = chain({"note": _note, "risky": lambda text: int(text)}, reducers=LOG)
    async with subject.conversation(graph) as talk:
        await talk.run("1")
        failure(await talk.run("bad"), NodeError)
        assert (await talk.run("2")).state == {"log": ["1", "2"]}


@case("T6", "P1")
async def a_run_that_paused_leaves_its_state_once_it_completes(subject: Subject) -> None:
    graph = chain({"before": _note, "ask": give(Pause("?")), "after": _note}, reducers=LOG)
    async with subject.conversation(graph) as talk:
        for given, answer in ("ab", "cd"):
            (pause,) = (await talk.run(given)).pauses
            seen = await talk.answer({pause.id: answer})
    assert seen.state == {"log": ["a", "b", "c", "d"]}


@case("T6", "P1", "E3")
async def a_run_that_fails_after_a_pause_frees_the_session(subject: Subject) -> None:
    graph = chain({"note": _note, "ask": give(Pause("?")), "risky": int}, reducers=LOG)
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run("a")).pauses
        failure(await talk.answer({pause.id: "bad"}), NodeError)
        (pause,) = (await talk.run("b")).pauses
        seen = await talk.answer({pause.id: "1"})
    assert (seen.output, seen.state) == (1, {"log": ["b"]})


@case("T6", needs="runner")
async def sessions_do_not_share_state(subject: Subject) -> None:
    runner = subject.runner(chain({"note": _note}, reducers=LOG))
    turns = [("a", "one"), ("b", "two"), ("c", None), ("d", None), ("e", "one")]
    logs = [(await runner.arun(text, session_id=session)).state["log"] for text, session in turns]
    assert logs == [["a"], ["b"], ["c"], ["d"], ["a", "e"]]


@case("T6", "H3", needs="runner")
async def a_paused_run_keeps_its_session_busy_until_it_ends(subject: Subject) -> None:
    graph = chain({"note": _note, "ask": give(Pause("?"))}, reducers=LOG)
    with sqlite_store() as store:
        runner, other = (subject.runner(graph, store=store) for _ in range(2))
        paused = await runner.arun("a", session_id="s")
        with raises(RunBusyError):
            await other.arun("b", session_id="s")
        runner.cancel(paused.run_id)
        assert (await other.arun("c", session_id="s")).state == {"log": ["c"]}


@case("T6", "H3", needs="runner")
async def a_running_run_keeps_its_session_busy(subject: Subject) -> None:
    started, released = Gate(), Gate()

    async def hold(value: Any) -> None:
        started.open()
        await released.wait()

    runner = subject.runner(chain({"note": _note, "hold": hold}, reducers=LOG))
    running = asyncio.create_task(runner.arun("a", session_id="s"))
    await started.wait()
    with raises(RunBusyError):
        await runner.arun("b", session_id="s")
    released.open()
    await running
    assert (await runner.arun("c", session_id="s")).state == {"log": ["a", "c"]}


@case("T6", "D2", needs="runner")
async def only_a_sessions_latest_run_can_be_resumed(subject: Subject) -> None:
    graph = chain({"note": _note, "risky": Spy(failures=2)}, reducers=LOG)
    with sqlite_store() as store:
        runner = subject.runner(graph, store=store)
        old, latest = [await runner.arun(text, session_id="s") for text in "ab"]
        with raises(ResumeError, "fork"):
            await runner.aresume(old.run_id)
        assert (await runner.aresume(latest.run_id)).state == {"log": ["b"]}
        with raises(ResumeError, "fork"):
            await runner.aresume(old.run_id)
        assert (await runner.afork(old.run_id, 2)).state == {"log": ["a"]}
        assert (await runner.arun("c", session_id="s")).state == {"log": ["b", "c"]}


@case("T6", "E4", needs="cancellation")
async def a_run_that_its_caller_walked_away_from_does_not_block_the_next(subject: Subject) -> None:
    stuck = Stuck()
    async with subject.conversation(chain({"note": _note, "stuck": stuck}, reducers=LOG)) as talk:
        running = asyncio.create_task(talk.run("a"))
        await stuck.started.wait()
        await abandon(running)
        assert (await talk.run("b")).state == {"log": ["b"]}


@case("T6", "E4", needs="runner")
async def the_next_run_cancels_one_whose_stream_was_closed(subject: Subject) -> None:
    stuck = Stuck()
    runner = subject.runner(chain({"note": _note, "stuck": stuck}, reducers=LOG))
    async with aclosing(runner.astream("a", run_id="first", session_id="s")) as events:
        async for event in events:
            if isinstance(event, TaskStarted) and event.node == "stuck":
                await stuck.started.wait()
                break
    assert (await runner.arun("b", session_id="s")).state == {"log": ["b"]}
    with raises(ResumeError):
        await runner.aresume("first")


@case("V3", "T1", needs="runner")
async def one_runner_serves_many_runs_at_once(subject: Subject) -> None:
    inner = chain({"note": _note, "meet": Gate(10).meet})
    runner = subject.runner(chain({"inner": inner, "look": read_state}, reducers=LOG))
    results = await asyncio.gather(*(runner.arun(str(n)) for n in range(10)))
    assert [result.output for result in results] == [{"log": [str(n)]} for n in range(10)]
    assert len({result.run_id for result in results}) == 10


@case("T8", "T6", needs="runner")
async def new_input_drops_a_question_in_a_graph_that_is_marked_so(subject: Subject) -> None:
    graph = chain({"note": _note, "ask": lambda value: Pause(value)}, reducers=LOG)
    runner = subject.runner(importing.imported(graph, {}, keeps_writes=True, drops_pauses=True))
    first = await runner.arun("a", session_id="s")
    second = await runner.arun("b", session_id="s")
    assert (second.pauses[0].prompt, second.state) == ("b", {"log": ["a", "b"]})
    with raises(ResumeError):
        await runner.aresume(first.run_id, {first.pauses[0].id: "late"})
