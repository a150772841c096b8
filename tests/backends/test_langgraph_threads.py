import asyncio
from contextlib import closing
from decimal import Decimal

import pytest
from common import chain
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_thread import Thread, asked
from sample_graphs import AWKWARD, Amount, asking, deep_pauses, diary, fork, noting, review

from harnest import Event, GraphChangedError, NodeError, Pause, ResumeError, SchemaError


def test_state_lasts_from_turn_to_turn_and_the_caller_overwrites_it(thread_of):
    thread = thread_of(diary())
    assert [thread.run(word)["value"] for word in "ab"] == ["a", "a b"]
    assert thread.run("c", state={"other": 1})["state"] == {"log": ["a", "b", "c"], "other": 1}
    assert thread.run("d", state={"log": ["new"]})["state"] == {"log": ["new", "d"], "other": 1}


def test_the_input_never_comes_from_the_last_turn(thread_of):
    thread = thread_of(chain(show=repr))
    assert thread.run(1)["value"] == "1"
    assert thread.say("text")["value"] == "'text'"
    assert thread.call({"state": {"k": 1}})["value"] == "None"


@pytest.mark.parametrize("turns", ["fail a", "a fail b", "a fail fail b fail c"])
def test_a_failed_turn_leaves_nothing_to_the_next(thread_of, turns):
    thread, kept = thread_of(diary()), []
    for word in turns.split():
        if word == "fail":
            with pytest.raises(NodeError):
                thread.run(word)
        else:
            kept.append(word)
            assert thread.run(word)["state"] == {"log": kept}


def test_a_refused_input_leaves_nothing_to_the_next_turn(thread_of):
    thread = thread_of(chain(node=str, options={"input_schema": int}))
    thread.run(1, state={"k": "kept"})
    with pytest.raises(SchemaError):
        thread.run("x", state={"k": "refused"})
    assert thread.run(2)["state"] == {"k": "kept"}


def test_update_state_sets_state_between_turns(thread_of):
    thread = thread_of(diary())
    thread.run("a")
    thread.built.update_state(thread.config, {"state": {"log": ["edited"]}})
    with pytest.raises(NodeError):
        thread.run("fail")
    assert thread.run("b")["value"] == "edited b"


def test_values_keep_their_types_in_the_thread(thread_of):
    def node(value, context):
        return Event(dict(context.state), state_delta=AWKWARD)

    thread = thread_of(chain(node=node))
    thread.run(1)
    assert repr(thread.run(2)["value"]) == repr(AWKWARD)
    assert repr(thread.snapshot.values["state"]) == repr(AWKWARD)
    assert thread.snapshot.values.keys() == {"value", "state", "messages"}


def flaky(calls):
    def node(value):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            raise ConnectionError("once")
        return value

    return chain(first=noting(calls), both=fork("both", ok=noting(calls), flaky=node))


def test_no_input_retries_a_failed_run_from_the_failed_task(thread_of):
    calls = []
    thread = thread_of(flaky(calls))
    with pytest.raises(NodeError):
        thread.run("hi")
    assert thread.call(None)["value"] == {"ok": "hi", "flaky": "hi"}
    assert sorted(calls) == ["both/ok", "first", "flaky", "flaky"]


def test_no_input_goes_on_with_a_cancelled_run():
    calls = []

    async def main():
        release = asyncio.Event()

        async def slow(value):
            await release.wait()
            return "slow"

        thread = Thread(fork(quick=noting(calls), slow=slow))
        chunks = thread.built.astream({"value": 1}, thread.config, durability="sync")
        async for chunk in chunks:
            if "quick" in chunk:
                await chunks.aclose()
        release.set()
        return await thread.built.ainvoke(None, thread.config)

    assert asyncio.run(main())["value"] == {"quick": 1, "slow": "slow"}
    assert calls == ["quick"]


@pytest.mark.parametrize("node", ["write", "check"])
def test_a_stream_closed_just_after_a_node_loses_none_of_its_writes(node):
    thread = Thread(diary())
    with closing(thread.built.stream({"value": "a"}, thread.config)) as chunks:
        next(chunk for chunk in chunks if node in chunk)
    result = thread.call(None)
    assert (result["value"], result["state"]) == ("a", {"log": ["a"]})
    assert [each.text for each in result["messages"]] == ["a"]
    assert thread.run("b")["value"] == "a b"


def test_the_state_of_a_thread_that_waits_in_a_nested_graph_can_be_read(thread_of):
    thread = thread_of(chain(inner=review([])))
    thread.call({"value": "draft"}, interrupt_before=["inner"])
    assert thread.built.get_state(thread.config, subgraphs=True).next == ("inner",)
    thread.call(None)
    assert len(thread.built.get_state(thread.config, subgraphs=True).interrupts) == 1


@pytest.mark.parametrize("where", ["interrupt_before", "interrupt_after"])
@pytest.mark.parametrize("node", ["a", "both"])
def test_breakpoints_stop_at_authored_nodes(thread_of, where, node):
    calls = []
    thread = thread_of(fork(a=noting(calls), b=noting(calls)))
    thread.call({"value": 1}, **{where: [node]})
    assert bool(calls) == ((where, node) != ("interrupt_before", "a"))
    assert thread.call(None)["value"] == {"a": 1, "b": 1}
    assert sorted(calls) == ["a", "b"]


def test_every_checkpoint_of_a_run_can_be_replayed(thread_of):
    thread = thread_of(chain(diary=diary(), both=fork("both", a=str.upper, b=len)))
    thread.run("x")
    earlier = len(list(thread.built.get_state_history(thread.config)))
    expected = thread.say("y")
    for checkpoint in list(thread.built.get_state_history(thread.config))[:-earlier]:
        replayed = thread.call(None, checkpoint.config)
        assert (replayed["value"], replayed["state"]) == (expected["value"], expected["state"])


def test_a_pause_is_an_interrupt(thread_of):
    thread = thread_of(review([]))
    [interrupt] = thread.run("draft")["__interrupt__"]
    assert interrupt.value == {
        "node": "ask",
        "prompt": "draft?",
        "message": "draft?",
        "choices": ["redo", "ship"],
        "schema": {"enum": ["redo", "ship"]},
    }
    assert thread.open_interrupts == {interrupt.id}


def ways_to_answer(thread, interrupt):
    return {
        "id": lambda a: thread.answer({interrupt: a}),
        "bare": thread.answer,
        "text": thread.say,
    }


@pytest.mark.parametrize("ways", ["id id id", "bare bare bare", "text text text", "bare text id"])
def test_each_lap_is_answered_by_id_or_bare_or_by_text(thread_of, ways):
    calls = []
    thread = thread_of(review(calls))
    result = thread.run("draft")
    for way, answer in zip(ways.split(), ["redo", "redo", "ship"], strict=True):
        assert thread.open_interrupts == {asked(result)["ask"]}
        result = ways_to_answer(thread, asked(result)["ask"])[way](answer)
    assert result["value"] == "shipped draft"
    assert calls == ["write", "ask"] * 3
    assert thread.snapshot.next == ()


def test_pauses_at_any_depth_are_answered_some_at_a_time(thread_of):
    calls = []
    thread = thread_of(deep_pauses(calls))
    ids = asked(thread.run("a b"))
    assert list(ids) == ["top", "inner/each[0]/ask", "inner/each[1]/ask"]
    thread.answer({ids["inner/each[1]/ask"]: 2})
    assert thread.open_interrupts == {ids["top"], ids["inner/each[0]/ask"]}
    thread.answer({ids["top"]: None})
    result = thread.answer({ids["inner/each[0]/ask"]: 1})
    assert result["value"] == {"top": None, "inner": [2, 4], "plain": "a b"}
    assert sorted(calls) == sorted([*ids, "plain"])


@pytest.mark.parametrize("way", ["bare", "text"])
def test_only_an_id_can_answer_one_of_several_pauses(thread_of, way):
    thread = thread_of(fork(a=asking([]), b=asking([])))
    ids = asked(thread.run("hi"))
    with pytest.raises((ResumeError, RuntimeError), match=r"2 pauses|multiple pending"):
        ways_to_answer(thread, None)[way]("yes")
    assert thread.open_interrupts == set(ids.values())
    thread.answer({ids["a"]: "one"})
    assert ways_to_answer(thread, None)[way]("two")["value"] == {"a": "one", "b": "two"}


@pytest.mark.parametrize("bad", ["id", "bare", "text"])
@pytest.mark.parametrize("good", ["id", "bare", "text"])
def test_an_invalid_answer_leaves_the_pause_open(thread_of, bad, good):
    calls = []
    thread = thread_of(chain(ask=asking(calls, schema=int), double=lambda n: n * 2))
    interrupt = asked(thread.run("age"))["ask"]
    ways = ways_to_answer(thread, interrupt)
    for _ in range(2):
        with pytest.raises(ResumeError, match="was refused"):
            ways[bad]("old")
        assert thread.open_interrupts == {interrupt}
    assert asked(thread.call(None)) == {"ask": interrupt}
    assert ways[good]("21")["value"] == 42
    assert calls == ["ask"]


@pytest.mark.parametrize("answer", [None, {}, False, 0, "42", (1, 2), Amount(euros=Decimal(1))])
def test_an_answer_by_id_arrives_as_it_was_sent(thread_of, answer):
    thread = thread_of(chain(ask=asking([]), show=repr))
    assert thread.answer({asked(thread.run("hi"))["ask"]: answer})["value"] == repr(answer)


@pytest.mark.parametrize("answer", [False, 0, "", {"key": 1}])
def test_a_bare_answer_may_be_falsy_or_a_dict(thread_of, answer):
    thread = thread_of(chain(ask=asking([]), show=repr))
    thread.run("hi")
    assert thread.answer(answer)["value"] == repr(answer)


def test_a_late_answer_runs_nothing_again_and_answers_no_other_pause(thread_of):
    calls = []
    thread = thread_of(chain(one=asking(calls), two=asking(calls)))
    one = asked(thread.run("hi"))["one"]
    two = asked(thread.answer({one: "a"}))
    assert asked(thread.answer({one: "late"})) == two
    assert thread.answer({two["two"]: "b"})["value"] == "b"
    assert thread.answer({two["two"]: "late"})["value"] == thread.answer("late")["value"] == "b"
    assert calls == ["one", "two"]


def test_a_failure_after_the_answer_ends_the_run(thread_of):
    def write(value, context):
        return Event(state_delta={"runs": context.state.get("runs", 0) + 1})

    thread = thread_of(chain(write=write, ask=asking([]), parse=int))
    thread.run("hi")
    with pytest.raises(NodeError):
        thread.answer("x")
    assert list(asked(thread.run("again"))) == ["ask"]
    assert thread.say("7")["state"] == {"runs": 1}


@pytest.mark.parametrize("way", ["bare", "text"])
def test_a_pause_outlives_any_change_that_keeps_its_node(thread_of, way):
    def reply_on(graph):
        thread = thread_of(graph.build("langgraph", checkpointer=before.built.checkpointer))
        return ways_to_answer(thread, None)[way]("yes")

    before = thread_of(chain(old=str, ask=asking([])))
    before.run("hi")
    with pytest.raises(GraphChangedError, match="'ask' has unfinished work"):
        reply_on(chain(old=str, other=str))
    assert reply_on(chain(new=str, ask=asking([]), shout=str.upper))["value"] == "YES"


def test_what_a_paused_task_said_is_said_once(thread_of):
    def ask(value):
        yield Event(message="One moment.")
        yield Pause("ok?")

    thread = thread_of(chain(ask=ask))
    assert [message.text for message in thread.run("hi")["messages"]] == ["hi", "One moment."]
    assert [each.text for each in thread.answer("yes")["messages"]] == ["hi", "One moment.", "yes"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_pause_is_kept_at_any_durability(thread_of, durability):
    thread = thread_of(fork(a=asking([]), b=len))
    thread.call({"value": "hi"}, durability=durability)
    assert thread.answer("yes")["value"] == {"a": "yes", "b": 2}


def test_without_a_checkpointer_it_pauses_but_cannot_resume(thread_of):
    thread = thread_of(chain(ask=asking([])).build("langgraph"))
    assert list(asked(thread.run("hi"))) == ["ask"]
    with pytest.raises(RuntimeError, match="checkpointer"):
        thread.answer("yes")


def test_a_server_may_attach_its_checkpointer_to_a_copy(thread_of):
    built = chain(ask=asking([])).build("langgraph")
    thread = thread_of(built.copy({"checkpointer": InMemorySaver()}))
    thread.run("hi")
    assert thread.answer("yes")["value"] == "yes"
