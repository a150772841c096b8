"""H6 and H9 on LangGraph: edits made in its way, and calls at the same time."""

import asyncio
import operator
from typing import Any, TypedDict

import pytest
from common import chain
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import END
from langgraph.errors import InvalidUpdateError
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt
from langgraph_thread import Thread, asked
from sample_graphs import AWKWARD, asking, diary, fork, noting

from harnest import BackendError, Event, NodeError, Pause, ResumeError, RunBusyError

POLITE = {"state": {"tone": "polite"}}


def tone(value, context):
    return context.state["tone"]


def draft(value):
    return Event(value, state_delta={"tone": "rude", "other": 1})


def mail(calls):
    return chain(draft=draft, ask=asking(calls, choices=["yes"]), send=tone)


EDITS = {
    "update_state": lambda t: t.built.update_state(t.config, POLITE),
    "aupdate_state": lambda t: asyncio.run(t.built.aupdate_state(t.config, POLITE)),
    "as a node": lambda t: t.built.update_state(t.config, POLITE, as_node="ask"),
    "every key": lambda t: t.built.update_state(t.config, t.snapshot.values | POLITE),
    "twice": lambda t: t.built.bulk_update_state(t.config, [[(POLITE, None, None)]] * 2),
    "a copy": lambda t: t.built.update_state(t.config, [(POLITE, "draft")], as_node="__copy__"),
    "Command": lambda t: t.call(Command(update=POLITE)),
    "input": lambda t: t.call(POLITE),
}


@pytest.mark.parametrize("how", EDITS)
def test_an_edit_at_a_pause_is_seen_and_leaves_it_open(thread_of, how):
    calls = []
    thread = thread_of(mail(calls))
    pause = asked(thread.run("hi"))["ask"]
    EDITS[how](thread)
    assert thread.open_interrupts == {pause}
    assert thread.snapshot.values["state"] == {"tone": "polite", "other": 1}
    assert thread.answer({pause: "yes"})["value"] == "polite"
    assert calls == ["ask"]


def test_clearing_the_next_nodes_does_not_hide_a_pause(thread_of):
    thread = thread_of(mail([]))
    pause = asked(thread.run("hi"))["ask"]
    thread.built.update_state(thread.config, None, as_node=END)
    assert thread.open_interrupts == {pause}


@pytest.mark.parametrize("given", [Command(resume="yes", update=POLITE), {"value": "yes"} | POLITE])
def test_state_may_come_with_an_answer(thread_of, given):
    thread = thread_of(mail([]))
    thread.run("hi")
    result = thread.call(given)
    assert (result["value"], result["state"]) == ("polite", {"tone": "polite", "other": 1})


def test_state_that_comes_with_a_refused_answer_is_not_kept(thread_of):
    thread = thread_of(mail([]))
    thread.run("hi")
    for given in (Command(resume="no", update=POLITE), {"value": "no"} | POLITE):
        with pytest.raises(ResumeError):
            thread.call(given)
    assert thread.answer("yes")["value"] == "rude"


@pytest.mark.parametrize("width", [1, 2])
def test_an_edit_at_a_breakpoint_is_seen_and_the_breakpoint_is_passed(thread_of, width):
    graph = fork(**dict.fromkeys("ab"[:width], tone))
    thread = thread_of(graph)
    thread.call({"value": 1, "state": {"tone": "rude"}}, interrupt_before=["a"])
    thread.built.update_state(thread.config, POLITE)
    assert thread.snapshot.next == tuple("ab"[:width])
    assert set(thread.call(None, interrupt_before=["a"])["value"].values()) == {"polite"}


def test_time_travel_with_an_edit_runs_on_from_any_checkpoint(thread_of):
    thread = thread_of(chain(one=str, wide=fork("wide", a=str, b=str), last=tone))
    thread.run(1, state={"tone": "rude"})
    history = {each.next: each for each in thread.built.get_state_history(thread.config)}
    for node in ("one", "wide", "last"):
        edited = thread.built.update_state(history[(node,)].config, POLITE)
        assert thread.call(None, edited)["value"] == "polite"


def test_an_edit_mends_a_failed_run(thread_of):
    calls = []
    thread = thread_of(chain(first=noting(calls), read=tone))
    with pytest.raises(NodeError):
        thread.run(1)
    thread.built.update_state(thread.config, POLITE)
    assert thread.call(None)["value"] == "polite"
    assert calls == ["first"]


def test_an_edit_after_a_failed_run_outlasts_its_undoing(thread_of):
    thread = thread_of(diary())
    with pytest.raises(NodeError):
        thread.run("fail")
    thread.built.update_state(thread.config, {"state": {"log": ["edited"]}})
    assert thread.run("b")["value"] == "edited b"


@pytest.mark.parametrize("how", ["update_state", "Command"])
def test_an_edit_may_start_a_thread(thread_of, how):
    thread = thread_of(chain(read=tone))
    EDITS[how](thread)
    assert thread.snapshot.next == ()
    assert thread.run(1)["value"] == "polite"


def test_an_edit_keeps_its_types(thread_of):
    thread = thread_of(mail([]))
    thread.run("hi")
    value = {key: AWKWARD[key] for key in AWKWARD if key != "big"}  # LangGraph would refuse that.
    thread.built.update_state(thread.config, {"state": {"tone": value}})
    assert repr(thread.answer("yes")["value"]) == repr(value)


def test_an_edit_that_no_task_could_see_is_refused(thread_of):
    thread = thread_of(mail([]))
    thread.run("hi")
    with pytest.raises(BackendError, match="Edit 'state' instead"):
        thread.built.update_state(thread.config, {"value": "other"})
    with pytest.raises(InvalidUpdateError, match="takes a dict"):
        thread.built.update_state(thread.config, {"state": "polite"})
    assert thread.answer("yes")["value"] == "rude"


def raising_the_limit():
    def ask(_):
        yield Event(state_delta={"limit": 999})
        yield Pause("Raise the limit?")

    return chain(ask=ask, use=lambda _, context: context.state["limit"])


@pytest.mark.parametrize(
    ("edit", "limit"), [({"limit": 10}, 10), ({"limit": 10, "other": 2}, 999)], ids=["one", "all"]
)
def test_a_key_that_an_edit_singles_out_beats_a_paused_tasks_write(thread_of, edit, limit):
    thread = thread_of(raising_the_limit())
    thread.run(1, state={"limit": 10, "other": 1})
    thread.built.update_state(thread.config, {"state": edit})
    assert thread.answer("no")["value"] == limit


def test_state_with_an_answer_beats_a_paused_tasks_write(thread_of):
    thread = thread_of(raising_the_limit())
    thread.run(1, state={"limit": 10})
    assert thread.call(Command(resume="no", update={"state": {"limit": 10}}))["value"] == 10


def test_writes_that_follow_an_edit_are_kept_across_calls(thread_of):
    def log(value, context):
        return Event(state_delta={"log": [context.node]})

    thread = thread_of(fork(a=log, b=log, options={"reducers": {"log": operator.add}}))
    thread.call({"value": 1}, interrupt_before=["a"])
    thread.built.update_state(thread.config, {"state": {"log": ["edit"]}})
    thread.call(None, interrupt_after=["a"])
    assert thread.call(None)["state"]["log"] == ["edit", "a", "b"]


def test_edits_leave_an_own_nodes_interrupt_open(thread_of):
    thread = thread_of(chain(own=RunnableLambda(lambda _: interrupt("?")), read=tone))
    [pause] = thread.run(1)["__interrupt__"]
    thread.built.update_state(thread.config, {"state": {"tone": "rude", "other": (1,)}})
    thread.built.update_state(thread.config, POLITE)
    assert thread.open_interrupts == {pause.id}
    result = thread.answer({pause.id: "go"})
    assert (result["value"], result["state"]["other"]) == ("polite", (1,))


def test_the_thread_may_be_bound_to_the_graph():
    thread = Thread(chain(read=tone))
    built = thread.built.with_config(thread.config)
    built.invoke(Command(update=POLITE))
    assert built.invoke({"value": 1})["value"] == "polite"


class Keys(TypedDict):
    value: Any


def parent_of(graph):
    builder = StateGraph(Keys).add_node("child", graph.build("langgraph"))
    return builder.set_entry_point("child").compile(checkpointer=InMemorySaver())


def test_as_a_subgraph_it_is_edited_through_its_own_config(thread_of):
    thread = thread_of(parent_of(mail([])))
    thread.run("hi")
    thread.built.update_state(thread.snapshot.tasks[0].state, POLITE)
    assert thread.answer("yes")["value"] == "polite"


@pytest.mark.parametrize("build", [lambda graph: graph, parent_of], ids=["alone", "subgraph"])
def test_of_two_answers_at_once_only_one_acts(build):
    acted = []

    async def act(answer):
        acted.append(answer)
        await asyncio.sleep(0.1)

    async def main():
        thread = Thread(build(chain(ask=asking([]), act=act)))
        await thread.built.ainvoke({"value": 1}, thread.config)
        calls = [thread.built.ainvoke(Command(resume=a), thread.config) for a in ("yes", "no")]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [isinstance(each, RunBusyError) for each in asyncio.run(main())] == [False, True]
    assert acted == ["yes"]


def test_threads_of_one_name_in_two_memories_run_at_once():
    async def main():
        both = asyncio.Barrier(2)

        async def meet(value):
            return await both.wait()

        threads = [Thread(chain(meet=meet)) for _ in range(2)]
        return await asyncio.gather(*(t.built.ainvoke({"value": 1}, t.config) for t in threads))

    assert {result["value"] for result in asyncio.run(main())} == {0, 1}


def test_an_interrupt_may_be_answered_from_inside_the_loop_that_reads_it():
    thread, results = Thread(mail([])), []
    for chunk in thread.built.stream({"value": "hi"}, thread.config):
        if "__interrupt__" in chunk:
            results.append(thread.answer("yes")["value"])
    assert results == ["rude"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_breakpoint_may_be_edited_from_inside_the_loop_that_reads_it(version):
    thread = Thread(chain(first=str, read=tone))
    options = {"interrupt_before": ["read"], "stream_mode": "updates", "version": version}
    for chunk in thread.built.stream({"value": 1}, thread.config, **options):
        if "__interrupt__" in chunk.get("data", chunk):
            thread.built.update_state(thread.config, POLITE)
    assert thread.call(None)["value"] == "polite"


@pytest.mark.parametrize("method", ["astream", "astream_events"])
def test_a_stream_that_was_left_does_not_keep_its_thread(method):
    async def slow(value):
        await asyncio.sleep(60 * value)

    async def main():
        thread = Thread(chain(slow=slow, last=str))
        async for chunk in getattr(thread.built, method)({"value": 1}, thread.config):
            if chunk.get("name", "slow") == "slow":
                break
        return await thread.built.ainvoke({"value": 0}, thread.config)

    assert asyncio.run(main())["value"] == "None"
