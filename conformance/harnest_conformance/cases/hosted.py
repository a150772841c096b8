"""H: what still holds under a framework's own runner. A `Runner` passes these too."""

import asyncio
import operator
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from harnest import (
    Edge,
    Event,
    Graph,
    GraphContext,
    Map,
    NodeError,
    Pause,
    ResumeError,
    RunBusyError,
    SchemaError,
    StepLimitError,
)
from harnest_conformance import Seen, Subject, case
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
    same,
    write,
)

LOG = {"log": operator.add}


@case("H1", "V2", needs="hosted")
async def an_input_that_is_not_data_raises_before_any_node_runs(subject: Subject) -> None:
    first = Spy()
    async with subject.conversation(chain({"first": first})) as talk:
        try:
            error: Exception | None = (await talk.run([object()])).error
        except Exception as frameworks_own:
            error = frameworks_own
    assert error is not None
    assert first.calls == 0


@case("H1", "O3", "S5", "E3")
async def errors_are_the_same_with_the_frameworks_persistence(subject: Subject) -> None:
    for graph, kind in (
        (chain({"a": same}, input_schema=int), SchemaError),
        (chain({"a": same}, output_schema=int), SchemaError),
        (make({"a": same}, "START > a > a", max_steps=2), StepLimitError),
        (chain({"each": Map(give(OSError()))}), NodeError),
    ):
        async with subject.conversation(graph) as talk:
            failure(await talk.run(["x"]), kind)


@case("H2", "P3")
async def an_unknown_id_answers_nothing(subject: Subject) -> None:
    ask, after = Spy(give(Pause("?"))), Spy()
    async with subject.conversation(chain({"ask": ask, "after": after})) as talk:
        (pause,) = (await talk.run()).pauses
        # A framework may refuse it in its own words, or ignore it.
        with suppress(Exception):
            await talk.answer({"0" * len(pause.id): "wrong"})
        assert after.calls == 0
        assert (await talk.answer({pause.id: "right"})).output == "right"
    assert (ask.calls, after.given) == (1, ["right"])


@case("H2", "P3")
async def a_used_id_neither_answers_the_next_pause_nor_runs_a_task_again(subject: Subject) -> None:
    one, between, two, after = Spy(give(Pause("1"))), Spy(), Spy(give(Pause("2"))), Spy()
    graph = chain({"one": one, "between": between, "two": two, "after": after})
    async with subject.conversation(graph) as talk:
        (first,) = (await talk.run()).pauses
        (second,) = (await talk.answer({first.id: "first"})).pauses
        with suppress(ResumeError):
            await talk.answer({first.id: "stale"})
        assert after.calls == 0
        assert (await talk.answer({second.id: "second"})).output == "second"
        with suppress(ResumeError):
            await talk.answer({second.id: "stale"})
    assert (one.calls, between.given, two.calls, after.given) == (1, ["first"], 1, ["second"])


@case("H2", "P3")
async def after_a_refused_batch_the_run_can_still_complete(subject: Subject) -> None:
    ask, then = Spy(give(Pause("?", schema=int))), Spy(add(10))
    graph = fork({"a": chain({"ask": ask, "then": then}), "b": ask})
    async with subject.conversation(graph) as talk:
        a, b = (await talk.run()).pauses
        with suppress(ResumeError):
            assert (await talk.answer({a.id: 1, b.id: "many"})).status == "paused"
        seen = await talk.answer({b.id: 2})
        if seen.status == "paused":  # The valid answer may or may not have been kept.
            seen = await talk.answer({a.id: 1})
    assert (seen.output, ask.calls, then.calls) == ({"a": 11, "b": 2}, 2, 1)


@case("H4", needs="tasks")
async def every_task_is_shown_once_at_every_depth(subject: Subject) -> None:
    item = chain({"deep": add("!"), "deeper": same})
    inner = chain({"plain": Map(same), "nested": Map(item)})
    seen = await subject.run(fork({"side": same, "inner": inner}), ["a", "b", "c"])
    assert seen.output["inner"] == ["a!", "b!", "c!"]
    assert Counter(seen.tasks) == Counter(
        side=1, inner=1, joined=1, plain=4, nested=4, deep=3, deeper=3
    )


@case("H4", "S3", needs="tasks")
async def each_task_of_one_node_is_shown(subject: Subject) -> None:
    assert Counter((await subject.run(loop(same, 3))).tasks) == Counter(body=3, lap=3)
    twice = make(dict.fromkeys("abc", same), "START > a, b > c")
    assert sorted((await subject.run(twice)).tasks) == ["a", "b", "c", "c"]


@case("H4", "P1", needs="tasks")
async def the_tasks_after_an_answer_are_shown(subject: Subject) -> None:
    inner = chain({"before": same, "ask": give(Pause("?")), "each": Map(same)})
    async with subject.conversation(chain({"inner": inner, "last": same})) as talk:
        paused = await talk.run()
        shown = Counter((await talk.answer({paused.pauses[0].id: [1, 2]})).tasks)
    assert paused.tasks.count("before") == 1
    assert (shown["each"], shown["inner"], shown["last"]) == (3, 1, 1)


@case("H5", "D1", "E4", needs=("recovery", "cancellation"))
async def after_a_cancellation_no_committed_task_runs_again(subject: Subject) -> None:
    for depth in range(3):
        first, second, stuck = Spy(write(log=["once"])), Spy(add("!")), Stuck()
        steps = chain({"first": first, "second": second, "stuck": stuck}, reducers=LOG)
        async with subject.conversation(everywhere(steps)[depth][1]) as talk:
            running = asyncio.create_task(talk.run("x"))
            await stuck.started.wait()
            await abandon(running)
            seen = await talk.recover()
        assert (seen.output, seen.state) == ("x!", {"log": ["once"]})
        assert (first.calls, second.calls) == (1, 1)
        assert stuck.keys == [stuck.keys[0]] * 2


@case("H5", "D1", "D2", needs="recovery")
async def after_a_failure_no_finished_item_or_sibling_runs_again(subject: Subject) -> None:
    keys: dict[str, list[str]] = {}
    everyone = Gate(4)

    async def pay(name: str, context: GraphContext) -> Event:
        keys.setdefault(name, []).append(context.key)
        await everyone.meet()
        if name in "bd" and len(keys[name]) == 1:
            raise ConnectionError
        return Event(output=name.upper(), state_delta={"log": [name]})

    sibling, before = Spy(give("sibling")), Spy()
    inner = chain({"each": Map(chain({"before": before, "pay": pay}))})
    async with subject.conversation(fork({"side": sibling, "inner": inner}, reducers=LOG)) as talk:
        failure(await talk.run(list("abcd")), NodeError)
        seen = await talk.recover()
    assert seen.output == {"side": "sibling", "inner": list("ABCD")}
    assert (seen.state, sibling.calls, before.calls) == ({"log": list("abcd")}, 1, 4)
    assert {name: len(each) for name, each in keys.items()} == {"a": 1, "b": 2, "c": 1, "d": 2}
    assert len({key for each in keys.values() for key in each}) == 4


@case("H5", "P1", needs="recovery")
async def an_answer_outlasts_a_failure_that_follows_it(subject: Subject) -> None:
    for depth in range(3):
        ask, flaky = Spy(give(Pause("?"))), Spy(failures=1)
        graph = everywhere(chain({"ask": ask, "flaky": flaky}))[depth][1]
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run()).pauses
            failure(await talk.answer({pause.id: "yes"}), NodeError)
            assert (await talk.recover()).output == "yes"
        assert (ask.calls, flaky.given) == (1, ["yes", "yes"])


async def _refusal(call: Awaitable[Seen]) -> Exception | None:
    try:
        return (await call).error
    except (RunBusyError, ResumeError) as error:
        return error


def _approval(yes: object, no: object) -> Graph:
    nodes = {"ask": give(Pause("?", choices=["yes", "no"])), "yes": yes, "no": no}
    return make(nodes, "START > ask", Edge("ask", "yes", "yes"), Edge("ask", "no", "no"))


class _Held:
    """A node that waits until it is released."""

    def __init__(self) -> None:
        self.started, self.released = Gate(), Gate()

    async def __call__(self, value: Any) -> Any:
        self.started.open()
        await self.released.wait()
        return value


@case("H9", "T6")
async def a_second_run_at_once_is_refused(subject: Subject) -> None:
    first, held = Spy(write(log=["once"])), _Held()
    async with subject.conversation(chain({"first": first, "held": held}, reducers=LOG)) as talk:
        running = asyncio.create_task(talk.run("a"))
        await held.started.wait()
        refusal = await _refusal(talk.run("b"))
        held.released.open()
        seen = await running
        assert isinstance(refusal, RunBusyError)
        assert (seen.output, seen.state, first.given) == ("a", {"log": ["once"]}, ["a"])
        assert (await talk.run("c")).state == {"log": ["once", "once"]}


@case("H9", "P3")
async def a_second_answer_is_refused_while_the_first_acts(subject: Subject) -> None:
    held, no = _Held(), Spy()
    async with subject.conversation(_approval(held, no)) as talk:
        (pause,) = (await talk.run("x")).pauses
        answering = asyncio.create_task(talk.answer({pause.id: "yes"}))
        await held.started.wait()
        refusal = await _refusal(talk.answer({pause.id: "no"}))
        held.released.open()
        assert (await answering).output == "x"
    assert refusal is not None
    assert no.calls == 0


@case("H9", "P3")
async def of_two_answers_sent_together_exactly_one_acts(subject: Subject) -> None:
    yes, no = Spy(), Spy()
    async with subject.conversation(_approval(yes, no)) as talk:
        (pause,) = (await talk.run("x")).pauses
        await asyncio.gather(*(_refusal(talk.answer({pause.id: each})) for each in ("yes", "no")))
    assert yes.calls + no.calls == 1
