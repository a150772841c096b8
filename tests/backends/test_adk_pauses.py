from decimal import Decimal

import pytest
from adk_chat import Chat, responses
from common import chain
from sample_graphs import Amount, asking, deep_pauses, fork, noting, review

from harnest import Event, GraphChangedError, NodeError, Pause, ResumeError


@pytest.fixture(params=[False, True], ids=["plain", "resumable"])
def chat_with(request):
    return lambda graph: Chat(graph, resumable=request.param)


def test_a_pause_is_a_request_for_input(chat_with):
    chat = chat_with(review([]))
    [call] = chat.say("draft").calls
    assert (call.name, call.args["message"]) == ("adk_request_input", "draft?")
    assert call.args["payload"] == {
        "node": "ask",
        "prompt": "draft?",
        "choices": ["redo", "ship"],
        "schema": {"enum": ["redo", "ship"]},
    }
    assert chat.open_requests == {call.id}


@pytest.mark.parametrize("ways", ["iiii", "tttt", "itit", "titi", "ttii"])
def test_each_lap_is_answered_by_id_or_by_text(chat_with, ways):
    calls = []
    chat = chat_with(review(calls))
    turn = chat.say("draft")
    for way, answer in zip(ways, ["redo", "redo", "redo", "ship"], strict=True):
        assert chat.open_requests == {turn.asked["ask"]}
        turn = chat.say(answer) if way == "t" else chat.answer({turn.asked["ask"]: answer})
    assert turn.output == "shipped draft"
    assert calls == ["write", "ask"] * 4
    assert chat.open_requests == set()


def test_pauses_at_any_depth_are_answered_some_at_a_time(chat_with):
    calls = []
    chat = chat_with(deep_pauses(calls))
    asked = chat.say("a b").asked
    assert list(asked) == ["top", "inner/each[0]/ask", "inner/each[1]/ask"]
    chat.answer({asked["inner/each[1]/ask"]: 2})
    assert chat.open_requests == {asked["top"], asked["inner/each[0]/ask"]}
    chat.answer({asked["top"]: None})
    turn = chat.answer({asked["inner/each[0]/ask"]: "1"})
    assert turn.output == {"top": None, "inner": [2, 4], "plain": "a b"}
    assert sorted(calls) == sorted([*asked, "plain"])
    assert chat.open_requests == set()


def test_text_cannot_answer_one_of_several_pauses(chat_with):
    chat = chat_with(fork(a=asking([]), b=asking([])))
    asked = chat.say("hi").asked
    with pytest.raises(ResumeError, match="2 pauses are open"):
        chat.say("yes")
    chat.answer({asked["a"]: "one"})
    assert chat.say("two").output == {"a": "one", "b": "two"}


@pytest.mark.parametrize("bad_way", ["id", "text"])
@pytest.mark.parametrize("good_way", ["id", "text"])
def test_an_invalid_answer_leaves_the_pause_open(chat_with, bad_way, good_way):
    calls = []
    chat = chat_with(chain(ask=asking(calls, schema=int), double=lambda n: n * 2))
    request = chat.say("age").asked["ask"]
    ways = {"id": lambda answer: chat.answer({request: answer}), "text": chat.say}
    for _ in range(2):
        with pytest.raises(ResumeError, match="was refused"):
            ways[bad_way]("old")
        assert chat.open_requests == {request}
    assert ways[good_way]("21").output == 42
    assert calls == ["ask"]


def test_a_refused_batch_can_be_sent_again(chat_with):
    chat = chat_with(fork(a=asking([], schema=int), b=asking([], schema=int)))
    asked = chat.say("hi").asked
    with pytest.raises(ResumeError, match="'b'"):
        chat.answer({asked["a"]: 1, asked["b"]: "x"})
    assert chat.open_requests == set(asked.values())
    assert chat.answer({asked["a"]: 3, asked["b"]: 4}).output == {"a": 3, "b": 4}


@pytest.mark.parametrize("answer", ["42", "true", "", None, False, 0, [], {"result": 1, "b": 2}])
def test_an_answer_arrives_as_it_was_sent(answer):
    chat = Chat(chain(ask=asking([]), show=repr))
    assert chat.answer({chat.say("hi").asked["ask"]: answer}).output == repr(answer)


def test_a_forms_fields_need_no_result_wrapper():
    chat = Chat(chain(ask=asking([], schema=Amount)))
    request = chat.say("hi").asked["ask"]
    turn = chat.send(responses({request: {"euros": "1.10"}}))
    assert turn.output == Amount(euros=Decimal("1.10"))


@pytest.mark.parametrize("first_way", ["id", "text"])
def test_a_second_answer_runs_nothing_again(chat_with, first_way):
    calls = []
    chat = chat_with(chain(ask=asking(calls), pay=noting(calls)))
    request = chat.say("hi").asked["ask"]
    chat.say("yes") if first_way == "text" else chat.answer({request: "yes"})
    late = chat.answer({request: "no"})
    assert calls == ["ask", "pay"]
    assert "no" not in [event.output for event in late.events]


@pytest.mark.parametrize("first_way", ["id", "text"])
def test_a_late_answer_does_not_answer_the_next_pause(chat_with, first_way):
    calls = []
    chat = chat_with(chain(one=asking(calls), two=asking(calls)))
    one = chat.say("hi").asked["one"]
    two = (chat.say("a") if first_way == "text" else chat.answer({one: "a"})).asked["two"]
    chat.answer({one: "late"})
    assert chat.open_requests == {two}
    assert chat.answer({two: "b"}).output == "b"
    assert calls == ["one", "two"]


def test_a_late_answer_to_an_earlier_run_leaves_this_one_alone(chat_with):
    chat = chat_with(chain(ask=asking([])))
    old = chat.say("first").asked["ask"]
    chat.say("done")
    new = chat.say("second").asked["ask"]
    chat.answer({old: "late"})
    assert chat.answer({new: "mine"}).output == "mine"


def test_an_unknown_id_is_adks_error_and_changes_nothing(chat_with):
    chat = chat_with(chain(ask=asking([])))
    request = chat.say("hi").asked["ask"]
    with pytest.raises(ValueError, match="Function call not found"):
        chat.answer({"unknown": "x"})
    assert chat.answer({request: "yes"}).output == "yes"


def test_a_failure_after_the_answer_ends_the_run(chat_with):
    def write(value, context):
        return Event(state_delta={"runs": context.state.get("runs", 0) + 1})

    chat = chat_with(chain(write=write, ask=asking([]), parse=int))
    request = chat.say("hi").asked["ask"]
    with pytest.raises(NodeError):
        chat.answer({request: "x"})
    assert list(chat.say("again").asked) == ["ask"]
    assert chat.say("7").output == 7
    assert chat.state == {"runs": 1}


@pytest.mark.parametrize("way", ["id", "text"])
def test_a_reply_to_a_node_that_has_been_removed_says_so(way):
    before = Chat(chain(first=str, ask=asking([])))
    request = before.say("hi").asked["ask"]
    after = Chat(chain(first=str, other=str), before.sessions)
    with pytest.raises(GraphChangedError, match="'ask' has unfinished work"):
        after.say("yes") if way == "text" else after.answer({request: "yes"})
    assert before.answer({request: "yes"}).output == "yes"


@pytest.mark.parametrize("way", ["id", "text"])
def test_a_pause_outlives_the_renaming_of_a_finished_node(way):
    before = Chat(chain(old=str, ask=asking([])))
    request = before.say("hi").asked["ask"]
    after = Chat(chain(new=str, ask=asking([]), shout=str.upper), before.sessions)
    assert (after.say("yes") if way == "text" else after.answer({request: "yes"})).output == "YES"


def test_what_a_paused_task_said_is_said_once(chat_with):
    def ask(value):
        yield Event(message="One moment.")
        yield Pause("ok?")

    chat = chat_with(chain(ask=ask))
    first = chat.say("hi")
    assert first.texts + chat.answer({first.asked["ask"]: "yes"}).texts == ["One moment."]


@pytest.mark.parametrize("later_turn", [False, True])
def test_answering_again_after_a_failure_says_that_the_run_was_not_saved(later_turn):
    chat = Chat(chain(ask=asking([]), parse=int))
    request = chat.say("hi").asked["ask"]
    with pytest.raises(NodeError):
        chat.answer({request: "x"})
    if later_turn:
        chat.say("again")
    with pytest.raises(ResumeError, match="cannot be resumed"):
        chat.answer({request: "7"})
