"""H: what still holds under a framework's own runner. A `Runner` passes these too."""

from contextlib import suppress

from harnest import Map, NodeError, Pause, ResumeError, SchemaError, StepLimitError
from harnest_conformance import Subject, case
from harnest_conformance._tools import Spy, add, chain, failure, fork, give, make, same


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
