"""T7 and H6: state that comes from outside while a run is under way."""

import asyncio
import operator
from typing import Any

from harnest import Event, GraphContext, Map, NodeError, Pause, ResumeError, ValueTypeError
from harnest.worker import Worker
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    chain,
    everywhere,
    failure,
    fork,
    give,
    raises,
    read_state,
    sqlite_store,
    write,
)

LOG = {"log": operator.add}
ASK = give(Pause("?"))


async def _write_and_ask(value: Any) -> Any:
    yield Event(state_delta={"log": ["stale"], "other": "kept"})
    yield Pause("?")


@case("T7", "H6")
async def state_given_with_an_answer_is_what_the_next_task_sees(subject: Subject) -> None:
    for _, graph in everywhere(chain({"ask": ASK, "look": read_state})):
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run(state={"kept": 1, "changed": {"old": 1}})).pauses
            seen = await talk.answer({pause.id: "yes"}, state={"changed": {"new": 2}, "new": (3,)})
        assert seen.output == seen.state == {"kept": 1, "changed": {"new": 2}, "new": (3,)}


@case("T7", "T2")
async def state_given_with_an_answer_bypasses_reducers(subject: Subject) -> None:
    nodes = {"before": write(log=["a"]), "ask": ASK, "after": write(log=["b"])}
    async with subject.conversation(chain(nodes, reducers=LOG)) as talk:
        (pause,) = (await talk.run()).pauses
        seen = await talk.answer({pause.id: "yes"}, state={"log": ["reset"]})
    assert seen.state == {"log": ["reset", "b"]}


@case("T7", "H6", "C2")
async def an_uncommitted_write_to_an_overwritten_key_is_dropped(subject: Subject) -> None:
    stale = write(log=["stale"], other="kept")
    for waiting in (
        _write_and_ask,
        fork({"sibling": stale, "ask": ASK}),
        chain({"committed_inside": stale, "ask": ASK}),
        fork({"finished": chain({"write": stale}), "ask": ASK}),
        Map(_write_and_ask),
        Map(chain({"write": stale, "ask": ASK})),
    ):
        graph = chain({"waiting": waiting, "look": read_state}, reducers=LOG)
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run(["item"], state={"log": ["old"]})).pauses
            seen = await talk.answer({pause.id: "yes"}, state={"log": ["given"]})
        assert seen.output == {"log": ["given"], "other": "kept"}


@case("T7", "H6")
async def a_sibling_of_the_paused_task_does_not_undo_the_given_state(subject: Subject) -> None:
    async with subject.conversation(fork({"sibling": write(a=1, b=1), "ask": ASK})) as talk:
        (pause,) = (await talk.run()).pauses
        assert (await talk.answer({pause.id: "yes"}, state={"a": 2})).state == {"a": 2, "b": 1}


@case("T7", "T5")
async def state_given_with_an_answer_spares_private_keys(subject: Subject) -> None:
    look = Spy()
    inner = chain({"write": write(inner="own"), "ask": ASK, "look": look}, private=["inner"])
    graph = chain({"write": write(top="own"), "inner": inner}, private=["top"])
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run()).pauses
        seen = await talk.answer({pause.id: "yes"}, state={"top": "given", "inner": "given"})
    assert dict(look.contexts[0].state) == {"top": "own", "inner": "own"}
    assert seen.state["inner"] == "given"


@case("T7", "H6", "P3")
async def given_state_leaves_other_pauses_open_and_outlasts_a_restart(subject: Subject) -> None:
    look = Spy(give("done"))
    graph = chain({"both": fork({"a": ASK, "b": _write_and_ask}), "look": look}, reducers=LOG)
    async with subject.conversation(graph) as talk:
        a, b = (await talk.run()).pauses
        seen = await talk.answer({a.id: 1}, state={"log": ["given"]})
        assert (seen.status, [pause.id for pause in seen.pauses]) == ("paused", [b.id])
        assert (await talk.answer({b.id: 2})).output == "done"
    assert look.given == [{"a": 1, "b": 2}]
    assert dict(look.contexts[0].state) == {"log": ["given"], "other": "kept"}


@case("H6", "T6")
async def state_given_with_an_answer_goes_on_to_the_next_run(subject: Subject) -> None:
    look = Spy()
    async with subject.conversation(chain({"look": look, "ask": ASK})) as talk:
        (pause,) = (await talk.run(state={"tier": "free"})).pauses
        await talk.answer({pause.id: "yes"}, state={"tier": "gold"})
        await talk.run()
    assert [context.state["tier"] for context in look.contexts] == ["free", "gold"]


@case("H6", "T6")
async def state_given_after_a_failed_run_is_not_undone_with_its_writes(subject: Subject) -> None:
    look = Spy()
    graph = chain({"look": look, "write": write(a="failed", b="failed"), "risky": Spy(failures=1)})
    async with subject.conversation(graph) as talk:
        failure(await talk.run(), NodeError)
        await talk.run(state={"a": "given"})
    assert dict(look.contexts[1].state) == {"a": "given"}


@case("T7", "P3", needs="runner")
async def a_refused_answer_or_state_changes_nothing(subject: Subject) -> None:
    runner = subject.runner(chain({"ask": give(Pause("?", schema=int)), "look": read_state}))
    paused = await runner.arun(state={"a": "old"})
    run_id, pause_id = paused.run_id, paused.pauses[0].id
    with raises(ResumeError):
        await runner.aresume(run_id, {pause_id: "many"}, state={"a": "new"})
    with raises(ValueTypeError, "state['b']"):
        await runner.aresume(run_id, {pause_id: 1}, state={"a": "new", "b": object()})
    assert (await runner.aresume(run_id, {pause_id: 1})).output == {"a": "old"}


@case("T7", "D2", needs="runner")
async def state_given_to_a_failed_run_is_what_the_failed_task_sees(subject: Subject) -> None:
    async def divide(value: int, context: GraphContext) -> Any:
        return value // context.state["by"]

    runner = subject.runner(chain({"inner": chain({"divide": divide})}))
    failed = await runner.arun(6, state={"by": 0})
    failure(failed, NodeError)
    assert (await runner.aresume(failed.run_id, state={"by": 2})).output == 3


@case("T7", needs="runner")
async def a_fork_of_a_later_step_has_the_state_given_with_the_answer(subject: Subject) -> None:
    graph = chain({"ask": _write_and_ask, "look": read_state}, reducers=LOG)
    with sqlite_store() as store:
        runner = subject.runner(graph, store=store)
        paused = await runner.arun(state={"log": ["old"]})
        await runner.aresume(paused.run_id, {paused.pauses[0].id: 1}, state={"log": ["given"]})
        assert (await runner.afork(paused.run_id, 2)).output == {"log": ["given"], "other": "kept"}


@case("T7", needs="runner")
async def state_given_with_a_queued_answer_reaches_the_worker(subject: Subject) -> None:
    reached = Gate()
    look = Spy(reached.meet)
    graph = chain({"ask": _write_and_ask, "look": look}, reducers=LOG)
    with sqlite_store() as store:
        runner, other = (subject.runner(graph, store=store) for _ in range(2))
        paused = await runner.arun(state={"log": ["old"]})
        answers = {paused.pauses[0].id: 1}
        await asyncio.to_thread(runner.answer, paused.run_id, answers, state={"log": ["given"]})
        serving = asyncio.create_task(Worker(other).serve())
        try:
            await reached.wait()
        finally:
            serving.cancel()
            await asyncio.wait([serving])
    assert dict(look.contexts[0].state) == {"log": ["given"], "other": "kept"}
