"""D1-D5: stored runs, as far as one process can show. Each resume is by a new `Runner`."""

import asyncio
import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

from harnest import (
    END,
    ERROR,
    Edge,
    Event,
    Graph,
    GraphChangedError,
    GraphContext,
    HarnestError,
    Join,
    Map,
    Node,
    NodeError,
    Pause,
    Retry,
    RouteError,
    RunBusyError,
    Runner,
    RunNotFoundError,
    StateConflictError,
    StoreError,
    TaskFinished,
)
from harnest.stores import RunInfo, SqliteStore
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    Stuck,
    abandon,
    add,
    chain,
    everywhere,
    failure,
    fork,
    give,
    loop,
    make,
    raises,
    same,
    sqlite_store,
    write,
)

LOG = {"log": operator.add}


@case("D1")
async def a_key_differs_for_every_task_and_holds_for_its_attempts(subject: Subject) -> None:
    spy, flaky = Spy(), Spy(failures=2)
    nodes = {"a": spy, "b": spy, "twice": spy, "each": Map(chain({"leaf": spy}))}
    body = make(nodes, "START > a, b > twice", "START > each")
    graph = chain({"laps": loop(body, 2), "flaky": Node(flaky, retry=Retry(3, delay=0))})
    for _ in range(2):
        assert (await subject.run(graph, [0, 0])).status == "completed"
    assert len({context.key for context in spy.contexts}) == spy.calls == 24
    first, second, third, next_run = (context.key for context in flaky.contexts)
    assert first == second == third != next_run


@case("D1", needs="runner")
async def a_run_id_that_is_used_again_has_new_keys(subject: Subject) -> None:
    spy = Spy()
    with sqlite_store() as store:
        runner = subject.runner(chain({"spy": spy}), store=store)
        made_up = (await runner.arun()).run_id
        for _ in range(2):
            runner.runs.prune()
            await runner.arun(run_id=made_up)
        for _ in range(2):
            runner.runs.prune()
            await runner.arun(run_id="source")
            await runner.afork("source", 1, new_id=made_up)
    assert len({context.key for context in spy.contexts}) == spy.calls == 7


class _Interrupted:
    """A run that is cut off while a join holds a value and a step is half done, at two depths."""

    def __init__(self) -> None:
        self.stuck = Stuck()
        self.done = Spy(lambda v: Event(output=(v,), message="done", state_delta={"log": [v]}))
        inner = chain({"done": self.done, "stuck": self.stuck})
        nodes = {"held": self.done, "a": same, "sibling": self.done, "inner": inner, "j": Join()}
        wiring = ("START > held > j", "START > a > sibling, inner > j")
        self.graph = make(nodes, *wiring, reducers=LOG)

    async def cut_off(self, runner: Runner) -> None:
        saved = Gate()

        async def watch() -> None:
            async for event in runner.astream("x", run_id="one"):
                if isinstance(event, TaskFinished) and event.node == "sibling":
                    saved.open()

        running = asyncio.create_task(watch())
        await saved.wait()
        await self.stuck.started.wait()
        await abandon(running)

    async def finish(self, runner: Runner) -> None:
        result = await runner.aresume("one")
        assert result.output == {"held": ("x",), "sibling": ("x",), "inner": ("x",)}
        assert (result.state, result.messages) == ({"log": ["x"] * 3}, ["done"] * 3)
        assert (result.steps, self.done.calls) == (3, 3)
        first, again = self.stuck.keys
        assert first == again


@case("D1", "J1", "C4", needs=("runner", "cancellation"))
async def only_the_task_in_flight_runs_again_with_the_same_key(subject: Subject) -> None:
    run = _Interrupted()
    with sqlite_store() as store:
        await run.cut_off(subject.runner(run.graph, store=store))
        await run.finish(subject.runner(run.graph, store=store))


@case("D1", needs="runner")
async def a_result_is_stored_before_what_depends_on_it_starts(subject: Subject) -> None:
    def look(value: Any, context: GraphContext) -> Any:
        stored = reader.get(context.run_id)
        return [stored.status, stored.outputs, stored.state]

    graph = chain({"a": give(Event(output="A", state_delta={"k": 1})), "look": look})
    with sqlite_store() as store:
        reader = subject.runner(graph, store=store)
        result = await subject.runner(graph, store=store).arun()
    assert result.output == ["running", {"a": "A"}, {"k": 1}]


async def _fail_then_resume(subject: Subject, graph: Graph, kind: type[HarnestError]) -> Any:
    with sqlite_store() as store:
        failure(await subject.runner(graph, store=store).arun("x", run_id="one"), kind)
        runner = subject.runner(graph, store=store)
        failure(runner.get("one"), kind)
        return await runner.aresume("one")


@case("D2", "E3", "C4", needs="runner")
async def a_resume_tries_only_the_failed_and_unstarted_tasks(subject: Subject) -> None:
    for place in range(3):
        done, flaky, queued = Spy(write(log=["done"])), Spy(add("!"), failures=1), Spy()
        nodes = {"done": done, "flaky": flaky, "queued": queued}
        _, graph = everywhere(fork(nodes, max_concurrency=1, reducers=LOG))[place]
        result = await _fail_then_resume(subject, graph, NodeError)
        assert result.output == {"done": "x", "flaky": "x!", "queued": "x"}
        assert (result.state, result.error) == ({"log": ["done"]}, None)
        assert (done.calls, flaky.calls, queued.calls) == (1, 2, 1)
        assert flaky.contexts[0].key == flaky.contexts[1].key


@case("D2", "R4", needs="runner")
async def after_a_bad_route_the_router_runs_again(subject: Subject) -> None:
    routes, sibling = iter(["refnud", "refund"]), Spy()
    nodes = {"r": lambda v: Event(route=next(routes)), "sibling": sibling, "refund": add("!")}
    graph = make(nodes, "START > r, sibling", Edge("r", "refund", "refund"))
    result = await _fail_then_resume(subject, graph, RouteError)
    assert (result.output, sibling.calls) == ("x!", 1)


@case("D2", "O1", needs="runner")
async def after_stopping_short_of_end_the_last_task_runs_again(subject: Subject) -> None:
    routes, first = iter([None, "out"]), Spy()
    nodes = {"first": first, "r": lambda v: Event(route=next(routes))}
    graph = make(nodes, "START > first > r", Edge("r", END, "out"))
    assert ((await _fail_then_resume(subject, graph, RouteError)).output, first.calls) == ("x", 1)


@case("D2", "T3", needs="runner")
async def after_a_conflict_both_writers_run_again(subject: Subject) -> None:
    keys = iter(["k", "other"])
    a, b, sibling = Spy(write(k=1)), Spy(lambda v: Event(state_delta={next(keys): 2})), Spy()
    graph = fork({"a": a, "b": b, "sibling": sibling})
    result = await _fail_then_resume(subject, graph, StateConflictError)
    assert (result.state, a.calls, b.calls, sibling.calls) == ({"k": 1, "other": 2}, 2, 2, 1)


@case("D2", "E3", "P2", needs="runner")
async def a_pause_beside_a_failure_stays_open(subject: Subject) -> None:
    ask = Spy(give(Pause("?")))
    runner = subject.runner(fork({"ask": ask, "flaky": Spy(failures=1)}))
    failure(await runner.arun("x", run_id="one"), NodeError)
    (pause,) = (await runner.aresume("one")).pauses
    result = await runner.aresume("one", {pause.id: "yes"})
    assert (result.output, ask.calls) == ({"ask": "yes", "flaky": "x"}, 1)


@case("D2", needs="runner")
async def resuming_a_completed_run_returns_its_result(subject: Subject) -> None:
    node = Spy(give(Event(output={1}, message="hello", state_delta={"k": (1,)})))
    with sqlite_store() as store:
        await subject.runner(chain({"a": node}), store=store).arun(run_id="one")
        runner = subject.runner(chain({"a": node}), store=store)
        for result in (await runner.aresume("one"), runner.get("one")):
            assert (result.output, result.state, result.messages) == ({1}, {"k": (1,)}, ["hello"])
            assert (result.steps, result.outputs, node.calls) == (1, {"a": {1}}, 1)
        with raises(RunNotFoundError, "'two'"):
            await runner.aresume("two")


class _MortalStore(SqliteStore):
    """Takes only so many more writes, and so holds what a process killed then would leave."""

    writes_left = math.inf

    def write(self, info: RunInfo, records: Sequence[Any], values: Mapping[str, str]) -> bool:
        self.writes_left -= 1
        if self.writes_left < 0:
            raise StoreError("The process is dead.")
        return super().write(info, records, values)


@case("D1", "D2", "P1", needs="runner")
async def a_crash_as_a_bad_route_fails_a_step_runs_no_finished_task_again(subject: Subject) -> None:
    async def crash_and_resume(store: _MortalStore, placing: int, writes: int) -> bool:
        ask = Spy(give(Pause("Go on?", choices=["yes", "no"])))
        inner = make({"ask": ask}, "START > ask", Edge("ask", END, "yes"))
        caught = make({"inner": inner, "b": same}, "START > inner", Edge("inner", "b", ERROR))
        graph = [inner, chain({"inner": inner}), caught][placing]
        runner = subject.runner(graph, store=store)
        paused = await runner.arun()

        store.writes_left = writes
        with suppress(StoreError):
            await runner.aresume(paused.run_id, {paused.pauses[0].id: "no"})
        store.writes_left = math.inf
        result = runner.get(paused.run_id)
        if has_crashed := result.status == "running":
            result = await runner.aresume(paused.run_id)
        assert (result.status, ask.calls) == ("completed" if graph is caught else "failed", 1)
        if result.error:  # Only now is it the turn of the task at fault.
            assert ((await runner.aresume(paused.run_id)).status, ask.calls) == ("paused", 2)
        return has_crashed

    with TemporaryDirectory() as folder, closing(_MortalStore(f"{folder}/db", sync=False)) as store:
        for placing in range(3):
            for writes in count(1):
                if not await crash_and_resume(store, placing, writes):
                    break


@case("D3", needs=("runner", "portable_runs"))
async def a_run_paused_on_one_backend_resumes_on_another(subject: Subject) -> None:
    ask = Spy(give(Pause("?")))
    inner = chain({"a": write(log=[1]), "one": ask, "b": write(log=[2]), "two": ask})
    graph = make(
        {"held": give({1}), "a": same, "inner": inner, "j": Join()},
        *("START > held > j", "START > a > inner > j"),
        reducers=LOG,
    )
    with sqlite_store() as store:
        here, there = subject.runner(graph, store=store), Runner(graph, store=store)
        result = await here.arun()
        result = await there.aresume(result.run_id, {result.pauses[0].id: "one"})
        result = await here.aresume(result.run_id, {result.pauses[0].id: "two"})
    assert result.output == {"held": {1}, "inner": "two"}
    assert (result.state, ask.calls) == ({"log": [1, 2]}, 2)


@case("D3", "D1", needs=("runner", "portable_runs", "cancellation"))
async def a_run_cut_off_on_one_backend_resumes_on_another(subject: Subject) -> None:
    for first, second in ((subject.runner, Runner), (Runner, subject.runner)):
        run = _Interrupted()
        with sqlite_store() as store:
            await run.cut_off(first(run.graph, store=store))
            await run.finish(second(run.graph, store=store))


@case("D4", needs="runner")
async def a_second_driver_is_refused_and_a_reader_is_not(subject: Subject) -> None:
    started, released = Gate(), Gate()

    async def wait(value: Any) -> Any:
        started.open()
        await released.wait()
        return value

    hold = Spy(wait)
    with sqlite_store() as store:
        runner, other = (subject.runner(chain({"hold": hold}), store=store) for _ in range(2))
        running = asyncio.create_task(runner.arun("x", run_id="one"))
        await started.wait()
        for second in (runner, other):
            with raises(RunBusyError):
                await second.aresume("one")
            assert second.get("one").status == "running"
            assert [each.run_id for each in second.list(status="running")] == ["one"]
        released.open()
        assert ((await running).output, hold.calls) == ("x", 1)


@case("D4", "P3", needs="runner")
async def of_two_answers_at_once_one_is_taken(subject: Subject) -> None:
    after = Spy()
    graph = chain({"ask": give(Pause("?")), "after": after})
    with sqlite_store() as store:
        paused = await subject.runner(graph, store=store).arun(run_id="one")
        resumes = [
            subject.runner(graph, store=store).aresume("one", {paused.pauses[0].id: answer})
            for answer in "ab"
        ]
        outcomes = await asyncio.gather(*resumes, return_exceptions=True)
    assert sorted(isinstance(each, HarnestError) for each in outcomes) == [False, True]
    assert after.calls == 1


@case("D4", "E4", needs="runner")
async def a_driver_that_has_lost_its_run_writes_nothing_more(subject: Subject) -> None:
    def cancel_from_elsewhere(value: Any, context: GraphContext) -> Event:
        other.cancel(context.run_id)
        return Event(state_delta={"late": 1})

    later = Spy()
    graph = chain({"a": write(early=1), "b": cancel_from_elsewhere, "later": later})
    with sqlite_store() as store:
        other = subject.runner(graph, store=store)
        result = await subject.runner(graph, store=store).arun(run_id="one")
        stored = other.get("one")
    assert (result.status, stored.status) == ("cancelled", "cancelled")
    assert (stored.state, stored.steps, later.calls) == ({"early": 1}, 1, 0)


@case("D4", needs="runner")
async def a_used_run_id_is_refused(subject: Subject) -> None:
    node = Spy()
    with sqlite_store() as store:
        await subject.runner(chain({"a": node}), store=store).arun("first", run_id="one")
        runner = subject.runner(chain({"a": node}), store=store)
        with raises(HarnestError, "'one'"):
            await runner.arun("second", run_id="one")
        assert (runner.get("one").output, node.calls) == ("first", 1)


def _edited(**inner: object) -> Graph:
    return chain({"first": same, "inner": chain(inner)})


@case("D5", needs="runner")
async def a_change_of_shape_is_refused_and_named(subject: Subject) -> None:
    ask = give(Pause("?"))
    nodes = {"first": same, "inner": chain({"ask": ask, "after": add("!")})}
    changes = {
        "extra": _edited(ask=ask, after=same, extra=same),
        "after": _edited(ask=ask),
        "renamed": chain({"renamed": same, "inner": nodes["inner"]}),
        "again": make(nodes, "START > first > inner", Edge("inner", "first", "again")),
    }
    with sqlite_store() as store:
        paused = await subject.runner(chain(nodes), store=store).arun(run_id="one")
        answers = {paused.pauses[0].id: "yes"}
        for word, graph in changes.items():
            with raises(GraphChangedError, word):
                await subject.runner(graph, store=store).aresume("one", answers)
        recoded = subject.runner(_edited(ask=same, after=add(" new code")), store=store)
        assert (await recoded.aresume("one", answers)).output == "yes new code"


@case("D5", needs="runner")
async def allow_changed_needs_every_node_with_unfinished_work(subject: Subject) -> None:
    ask = give(Pause("?"))
    with sqlite_store() as store:
        paused = await subject.runner(_edited(ask=ask, old=same), store=store).arun(run_id="one")
        answers = {paused.pauses[0].id: "yes"}
        with raises(GraphChangedError, "ask"):
            without = subject.runner(_edited(old=same), store=store)
            await without.aresume("one", answers, allow_changed=True)
        graph = chain({"inner": chain({"before": same, "ask": ask, "new": add("!")})})
        runner = subject.runner(graph, store=store)
        assert (await runner.aresume("one", answers, allow_changed=True)).output == "yes!"
