import asyncio
import math

import pytest
from adk_chat import Chat, text
from common import chain
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from sample_graphs import AWKWARD, asking, diary, fork, noting

from harnest import Event, NodeError, ResumeError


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


def flaky(calls):
    def node(value):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            raise ConnectionError("once")
        return value

    return chain(first=noting(calls), both=fork("both", ok=noting(calls), flaky=node))


def test_a_resumable_app_retries_a_failed_invocation_from_the_failed_task(chat_with):
    calls = []
    chat = chat_with(flaky(calls), resumable=True)
    with pytest.raises(NodeError):
        chat.say("hi")
    turn = chat.send(None, invocation_id=chat.session.events[-1].invocation_id)
    assert [e.output for e in turn.events if e.output][-1] == {"ok": "hi", "flaky": "hi"}
    assert sorted(calls) == ["both/ok", "first", "flaky", "flaky"]


def test_a_resumable_app_goes_on_with_an_invocation_that_was_cut_short(chat_with):
    calls = []

    async def cut_short():
        async def slow(value):
            await release.wait()
            return "slow"

        release = asyncio.Event()
        chat = chat_with(fork(quick=noting(calls), slow=slow), resumable=True)
        async with chat.events(text("hi")) as events:
            async for event in events:
                if event.output == "hi":
                    break
        release.set()
        return await chat.turn(None, invocation_id=event.invocation_id)

    events = asyncio.run(cut_short()).events
    assert [e.output for e in events if e.output][-1] == {"quick": "hi", "slow": "slow"}
    assert calls == ["quick"]


def test_a_resumable_app_ends_on_the_output_too(chat_with):
    chat = chat_with(diary(), resumable=True)
    events = chat.say("a").events
    assert [event.output for event in events if event.output][-1] == "a"
    assert chat.state == {"log": ["a"]}


def test_resuming_an_invocation_that_was_not_saved_says_why(chat_with):
    chat = chat_with(flaky([]))
    with pytest.raises(NodeError):
        chat.say("hi")
    with pytest.raises(ResumeError, match="resumability_config"):
        chat.send(None, invocation_id=chat.session.events[-1].invocation_id)
