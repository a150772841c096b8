import asyncio
import math
import operator
from datetime import date

import pytest
from adk_chat import Chat, results, text
from common import chain
from google.adk.agents.run_config import RunConfig
from google.adk.events import Event as AdkEvent
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.workflow import FunctionNode, Workflow
from sample_graphs import AWKWARD, asking, diary

from harnest import Event, NodeError, Pause, UnreadableValueError
from harnest.agent import Agent
from harnest.testing import ScriptedModel


@pytest.fixture(params=["memory", "sqlite"])
def chat_with(request, tmp_path):
    on_disk = request.param == "sqlite"
    sessions = SqliteSessionService(str(tmp_path / "sessions.db")) if on_disk else None
    return lambda graph, **options: Chat(graph, sessions, **options)


def test_state_is_the_sessions_and_lasts_from_turn_to_turn(chat_with):
    chat = chat_with(diary())
    assert [chat.say(word).output for word in "abc"] == ["a", "a b", "a b c"]
    assert chat.state == {"log": ["a", "b", "c"]}


def test_the_callers_state_overwrites_without_reducers(chat_with):
    chat = chat_with(diary())
    chat.say("a")
    assert chat.say("b", state_delta={"log": ["new"]}).output == "new b"


@pytest.mark.parametrize(
    "turns", ["fail a", "a fail b", "a fail fail b fail c", "fail fail a b", "fail a fail b"]
)
def test_a_failed_turn_leaves_nothing_to_the_next(chat_with, turns):
    chat, kept = chat_with(diary()), []
    for word in turns.split():
        if word == "fail":
            with pytest.raises(NodeError):
                chat.say(word)
        else:
            kept.append(word)
            assert chat.say(word).output == " ".join(kept)
    assert chat.state == {"log": kept}


def test_a_key_that_only_a_failed_turn_wrote_is_unset_until_someone_sets_it(chat_with):
    def write(value):
        return Event(state_delta={"half": "done"} if value == "fail" else {})

    def read(value, context):
        assert value != "fail"
        return dict(context.state)

    chat = chat_with(chain(write=write, read=read))
    with pytest.raises(NodeError):
        chat.say("fail")
    assert chat.say("look").output == chat.say("look").output == {}
    assert chat.say("look", state_delta={"half": "set"}).output == {"half": "set"}
    assert chat.say("look").output == {"half": "set"}


def test_the_callers_state_outlives_the_undoing_of_a_failed_turn(chat_with):
    chat = chat_with(diary())
    with pytest.raises(NodeError):
        chat.say("fail")
    assert chat.say("b", state_delta={"log": ["new"]}).output == "new b"


def test_values_keep_their_types_from_turn_to_turn(chat_with):
    written = {**AWKWARD, "nan": math.nan, "none": None, "json": {"a": [1, None], "b": None}}
    seen = []

    def node(value, context):
        seen.append(dict(context.state))
        return Event(state_delta=written)

    chat = chat_with(chain(node=node))
    chat.say("write")
    chat.say("read")
    assert repr(sorted(seen[1].items())) == repr(sorted(written.items()))
    assert chat.state["json"] == written["json"]


def test_a_dict_in_state_is_replaced_not_merged(chat_with):
    def node(value, context):
        return Event(context.state.get("d", "unset"), state_delta={"d": {value: 1}})

    chat = chat_with(chain(node=node))
    assert [chat.say(word).output for word in "abc"] == ["unset", {"a": 1}, {"b": 1}]


def test_an_output_that_json_cannot_hold_does_not_break_the_session(chat_with):
    outputs = iter([AWKWARD, math.nan, b"\xff", "\ud800", {math.inf}, "fine"])
    chat = chat_with(chain(give=lambda value: next(outputs)))
    assert [chat.say("next").output for _ in range(6)][-1] == "fine"


def test_prefixed_keys_are_ordinary_within_a_run_and_adks_afterwards(chat_with):
    keys = {"temp:a": 1, "user:b": 2, "app:c": 3}
    graph = chain(
        write=lambda value: Event(state_delta=keys if value == "write" else {}),
        ask=asking([]),
        read=lambda value, context: dict(context.state),
    )
    chat = chat_with(graph)
    assert chat.answer({chat.say("write").asked["ask"]: "go"}).output == keys
    assert chat.answer({chat.say("read").asked["ask"]: "go"}).output == {"user:b": 2, "app:c": 3}


def test_private_keys_never_reach_the_session(chat_with):
    write = lambda value: Event(state_delta={"draft": 1, "public": 2})  # noqa: E731
    chat = chat_with(chain(write=write, options={"private": ["draft"]}))
    chat.say("hi")
    assert chat.state == {"public": 2}


def test_a_state_key_may_look_like_the_backends_own(chat_with):
    def count(value, context):
        n = context.state.get("_harnest:flow:run", 0) + 1
        return Event(n, state_delta={"_harnest:flow:run": n})

    chat = chat_with(chain(ask=asking([]), count=count))
    assert [chat.answer({chat.say("hi").asked["ask"]: "go"}).output for _ in "ab"] == [1, 2]


def test_a_failed_turns_writes_to_shared_keys_stay(chat_with):
    def write(value):
        return Event(state_delta={"user:seen": value, "mine": value} if value == "fail" else {})

    def read(value, context):
        assert value != "fail"
        return dict(context.state)

    chat = chat_with(chain(write=write, read=read))
    with pytest.raises(NodeError):
        chat.say("fail")
    assert chat.say("look").output == {"user:seen": "fail"}


def test_a_caller_may_set_a_key_to_what_a_failed_turn_left(chat_with):
    chat = chat_with(diary())
    with pytest.raises(NodeError):
        chat.say("fail")
    assert chat.say("b", state_delta=chat.state).output == "fail b"


def test_a_value_that_is_not_data_fails_only_a_task_that_reads_it():
    chat = Chat(chain(read=lambda key, context: context.state[key]))
    state = {"client": object(), "day": date(2020, 1, 2), "odd": {"$harnest": "mine"}}
    assert chat.say("day", state_delta=state).output == state["day"]
    assert chat.say("odd").output == state["odd"]
    with pytest.raises(UnreadableValueError):
        chat.say("client")


def limited():
    def ask(value):
        yield Event(state_delta={"limit": 1000})
        yield Pause("Go on?")

    return chain(ask=ask, use=lambda value, context: context.state["limit"])


@pytest.mark.parametrize("before", [{}, {"limit": 5}])
@pytest.mark.parametrize("way", ["id", "text"])
def test_state_that_comes_with_an_answer_is_what_the_next_task_sees(chat_with, way, before):
    chat, edit = chat_with(limited()), {"state_delta": {"limit": 5}}
    request = chat.say("hi", state_delta=before).asked["ask"]
    turn = chat.say("yes", **edit) if way == "text" else chat.answer({request: "yes"}, **edit)
    assert (turn.output, chat.state) == (5, {"limit": 5})


def test_a_rewind_takes_the_state_back_and_unsets_new_keys(chat_with):
    chat = chat_with(diary())
    first, second = chat.say("a"), chat.say("b")
    chat.rewind(second)
    assert chat.say("c").output == "a c"
    chat.rewind(first)
    assert [chat.say(word).output for word in "de"] == ["d", "d e"]


def test_a_rewind_to_just_after_a_failed_turn_still_undoes_it(chat_with):
    chat = chat_with(diary())
    chat.say("a")
    with pytest.raises(NodeError):
        chat.say("fail")
    chat.rewind(chat.say("b"))
    assert chat.say("c").output == "a c"


def test_a_rewind_to_before_a_pause_forgets_it(chat_with):
    chat = chat_with(chain(ask=asking([])))
    chat.rewind(chat.say("first"))
    assert [call.args["message"] for call in chat.say("second").calls] == ["second?"]


@pytest.mark.parametrize("way", ["id", "text"])
def test_a_rewind_into_a_pause_opens_it_again(chat_with, way):
    calls = []
    chat = chat_with(chain(ask=asking(calls), note=lambda v: Event(state_delta={v: True})))
    request = chat.say("hi").asked["ask"]
    chat.rewind(chat.say("yes"))
    turn = chat.say("no") if way == "text" else chat.answer({request: "no"})
    assert (turn.output, calls, chat.state) == ("no", ["ask"], {"yes": None, "no": True})


def recent(count):
    return {"run_config": RunConfig(get_session_config=GetSessionConfig(num_recent_events=count))}


@pytest.mark.parametrize("way", ["id", "text"])
def test_a_pause_is_answered_though_a_turn_loads_only_the_latest_event(chat_with, way):
    chat = chat_with(chain(a=str, b=str, ask=asking([]), ship=lambda place: f"to {place}"))
    request = chat.say("hi", **recent(1)).asked["ask"]
    message = text("Rome") if way == "text" else results({request: "Rome"})
    assert chat.send(message, **recent(1)).output == "to Rome"


def test_a_failed_turn_is_undone_though_a_turn_loads_no_events(chat_with):
    chat = chat_with(diary())
    with pytest.raises(NodeError):
        chat.say("fail", **recent(0))
    assert [chat.say(word, **recent(0)).output for word in "ab"] == ["a", "a b"]


@pytest.mark.parametrize("resumable", [False, True])
def test_a_step_adds_nothing_but_its_own_writes_to_the_state(resumable):
    graph = chain(a=lambda v: Event(state_delta={"a": 1}), b=lambda v: Event(state_delta={"b": 2}))
    events = Chat(chain(inner=graph, c=str, d=str), resumable=resumable).say("hi").events
    assert [e.actions.state_delta for e in events[1:-1]] == [{}, {}, {"a": 1, "b": 2}, {}, {}]


def edit(chat, **state):
    event = AdkEvent(author="system", invocation_id="edit", state=state)
    asyncio.run(chat.sessions.append_event(chat.session, event))


def test_an_edit_at_a_pause_counts_though_the_turn_does_not_load_its_event(chat_with):
    chat = chat_with(limited())
    chat.say("hi")
    edit(chat, limit=5)
    edit(chat, other=1)
    assert chat.say("yes", **recent(1)).output == 5


def test_an_edit_at_a_pause_counts_unless_it_is_rewound(chat_with):
    chat = chat_with(limited())
    chat.say("hi")
    chat.rewind(chat.say("yes", state_delta={"limit": 7}))
    chat.rewind(turn := chat.say("yes"))
    assert turn.output == 1000
    edit(chat, limit=5)
    chat.rewind(chat.say("yes"))
    assert chat.say("yes").output == 5


def set_limit(ctx):
    ctx.state["limit"] = 1
    return "set"


@pytest.mark.parametrize("where", ["inside", "before"])
def test_the_write_of_an_adk_node_is_no_edit(chat_with, where):
    own = FunctionNode(func=set_limit)
    outer = Workflow(name="outer", edges=[("START", own, limited().build("adk"))])
    chat = chat_with(chain(own=own, rest=limited()) if where == "inside" else outer)
    chat.say("hi")
    assert 1000 in [event.output for event in chat.say("yes").events]


def test_an_edit_counts_though_another_built_workflow_runs_first(chat_with):
    first = chain("first", same=str).build("adk")
    chat = chat_with(Workflow(name="outer", edges=[("START", first, limited().build("adk"))]))
    chat.say("hi")
    chat.say("yes", state_delta={"limit": 5})
    assert chat.state == {"limit": 5}


def test_another_sessions_write_to_a_shared_key_is_no_edit(chat_with):
    def buy(item):
        yield Event(state_delta={"user:orders": [item]})
        yield Pause("Confirm?")

    graph = chain(buy=buy, options={"reducers": {"user:orders": operator.add}})
    one = chat_with(graph)
    other = Chat(graph, one.sessions, "other")
    for chat, said in (one, "A"), (other, "B"), (other, "yes"), (one, "yes"):
        chat.say(said)
    assert one.state == {"user:orders": ["B", "A"]}


def test_a_value_that_the_store_has_normalised_is_no_edit(chat_with):
    chat = chat_with(chain(zero=lambda v: Event(state_delta={"limit": -0.0}), rest=limited()))
    chat.say("hi")
    assert chat.say("yes").output == 1000


def read_to_first_text(chat, said):
    async def main():
        async with chat.events(text(said)) as events:
            return await anext(e async for e in events if e.is_final_response() and e.content)

    return asyncio.run(main())


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_client_that_stops_at_an_agents_reply_keeps_the_history(chat_with, depth, resumable):
    model = ScriptedModel(lambda request: "hello")
    graph = Agent("agent", model).to_graph()
    for _ in range(depth):
        graph = chain(inner=graph)
    chat = chat_with(graph, resumable=resumable)
    for said in "one", "two":
        reply = read_to_first_text(chat, said)
        assert (reply.author, reply.content.parts[0].text) == ("agent", "hello")
    assert [message.text for message in model.requests[-1].messages] == ["one", "hello", "two"]


def test_a_task_is_saved_with_the_message_that_it_returns(chat_with):
    calls = []

    async def greet(name):
        calls.append(name)
        return Event(message=f"Hello {name}")

    chat = chat_with(chain(greet=greet, shout=str.upper), resumable=True)
    read_to_first_text(chat, "ada")
    turn = chat.recover()
    assert (turn.output, turn.texts, calls) == ("ADA", ["ADA"], ["ada"])
