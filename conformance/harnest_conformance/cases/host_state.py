"""H6, H9 and N5: the framework's state, edited in its own way, and the framework's context."""

import operator
from typing import Any

from harnest import Event, GraphContext, Pause
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Spy,
    chain,
    everywhere,
    fork,
    give,
    read_state,
    sqlite_store,
    write,
)

LOG = {"log": operator.add}
ASK = give(Pause("?"))


async def _log(text: str) -> Event:
    return Event(state_delta={"log": [text]})


@case("H6", needs=("hosted", "state_edits"))
async def an_edit_between_runs_is_what_the_next_task_sees(subject: Subject) -> None:
    async with subject.conversation(chain({"log": _log, "look": read_state}, reducers=LOG)) as talk:
        await talk.run("one", state={"kept": 1})
        assert await talk.edit_state(log=["edited"], new=2) == []
        assert (await talk.run("two")).output == {"kept": 1, "log": ["edited", "two"], "new": 2}


@case("H6", "T7", needs=("hosted", "state_edits"))
async def an_edit_at_a_pause_counts_and_leaves_every_pause_open(subject: Subject) -> None:
    waiting = fork({"a": ASK, "b": ASK, "sibling": write(tier="stale", other="kept")})
    for _, graph in everywhere(chain({"waiting": waiting, "look": read_state})):
        async with subject.conversation(graph) as talk:
            ids = [pause.id for pause in (await talk.run(state={"tier": "free"})).pauses]
            assert sorted(await talk.edit_state(tier="gold")) == sorted(ids)
            seen = await talk.answer(dict.fromkeys(ids, "yes"))
        assert seen.output == {"tier": "gold", "other": "kept"}


@case("H6", "H5", needs=("hosted", "state_edits", "breakpoints"))
async def an_edit_at_a_breakpoint_is_what_the_next_task_sees(subject: Subject) -> None:
    first, look = Spy(write(tier="free")), Spy()
    async with subject.conversation(chain({"first": first, "look": look})) as talk:
        await talk.run("x", stop_before="look")
        assert look.calls == 0
        await talk.edit_state(tier="gold")
        assert (await talk.recover()).output == "x"
    assert (first.calls, [each.state["tier"] for each in look.contexts]) == (1, ["gold"])


@case("H6", needs=("hosted", "rewind"))
async def a_rewind_takes_back_the_state_and_the_pause_of_a_turn(subject: Subject) -> None:
    async def ask(text: str) -> Any:
        return Pause("?") if text == "ask" else text

    for rewound in ("two", "ask"):
        graph = chain({"log": _log, "ask": ask, "look": read_state}, reducers=LOG)
        async with subject.conversation(graph) as talk:
            await talk.run("one")
            await talk.run(rewound, state={"given": 1})
            await talk.rewind()
            assert (await talk.run("three")).output == {"log": ["one", "three"]}


@case("H9", "N5", needs=("hosted", "caller_options"))
async def a_callers_options_never_replace_the_deps_given_to_build(subject: Subject) -> None:
    deps, look = {"role": "guest"}, Spy()
    options = {"role": "admin", "deps": {"role": "admin"}}
    for _, graph in everywhere(chain({"look": look})):
        await subject.run(graph, deps=deps, caller_options=options)
    assert [each.deps is deps for each in look.contexts] == [True] * 3
    assert deps == {"role": "guest"}


@case("N5", "H4", needs=("hosted", "context"))
async def a_hosted_node_has_the_frameworks_ids_and_its_context(subject: Subject) -> None:
    found = []

    async def look(value: Any, context: GraphContext) -> None:
        found.append((context.session_id, context.user_id, session.session_id_in(context.host)))

    for _, graph in everywhere(chain({"before": look, "ask": ASK, "after": look})):
        async with subject.conversation(graph) as talk:
            session = talk.session
            (pause,) = (await talk.run()).pauses
            await talk.answer({pause.id: "yes"})
    assert found == [(session.session_id, session.user_id, session.session_id)] * 6


@case("N5", "D1", needs="runner")
async def a_runs_ids_reach_every_node_and_outlast_a_restart(subject: Subject) -> None:
    found = []

    async def look(value: Any, context: GraphContext) -> None:
        found.append((context.session_id, context.user_id, context.host))

    _, graph = everywhere(chain({"before": look, "ask": ASK, "after": look}))[2]
    with sqlite_store() as store:
        paused = await subject.runner(graph, store=store).arun(session_id="chat", user_id="ann")
        again = subject.runner(graph, store=store)
        await again.aresume(paused.run_id, {paused.pauses[0].id: "yes"})
        await again.arun(session_id="chat")  # A user is the run's, and not the session's.
        await again.arun()
    assert found == [*[("chat", "ann", None)] * 2, ("chat", None, None), (None, None, None)]
