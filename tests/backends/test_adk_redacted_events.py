"""A plugin that redacts an event's content leaves no copy of an agent's calls or replies (H7)."""

import pytest
from adk_chat import Chat
from adk_twins import Harnests, Model, call, confirm, on_both_sides, plugin
from common import chain
from google.adk.events._internal_metadata import public_session
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types


def redact(event, **_):
    if event.content:
        written = event.content.model_dump_json().replace("SECRET", "###")
        event.content = types.Content.model_validate_json(written)


REDACTING = [plugin(on_event=redact)]
RESULTS = [{"card": "SECRET"}, {"result": "SECRET"}, "A SECRET", '{"a": "SECRET"}', ["SECRET", 1]]
SHAPES = {
    "alone": lambda agent: agent,
    "before a node": lambda agent: chain(a=agent, done=lambda said: "Done."),
    "before an agent": lambda agent: chain(a=agent, b=Harnests.agent("b", Model(replies=[*"12"]))),
}


def looking(side, result):
    def look(query: str):
        if isinstance(result, Exception):
            raise result
        return result

    model = Model(replies=[[call("look", query="q SECRET")], "It is SECRET.", "Bye."])
    return side.agent("a", model, [look]), model


@on_both_sides
def test_the_model_reads_the_redacted_result(side):
    agent, model = looking(side, {"card": "SECRET"})
    Chat(agent, plugins=REDACTING).say("Look")
    assert ("###" in model.results, "SECRET" in model.results) == (True, False)


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("result", [*RESULTS, ValueError("No SECRET")], ids=str)
def test_neither_clients_nor_later_turns_get_a_copy(result, shape, resumable):
    agent, model = looking(Harnests, result)
    chat = Chat(SHAPES[shape](agent), plugins=REDACTING, resumable=resumable)
    chat.say("Look")
    assert "SECRET" not in model.results
    chat.say("Thanks")
    later = str([each.model_dump() for each in model.requests[-1].contents])
    assert (later.count("###") >= 3, "SECRET" in later) == (True, False)
    assert "SECRET" not in public_session(chat.session).model_dump_json()


@pytest.mark.parametrize("result", [*RESULTS, {}, None, 1.5, {"error": "x"}], ids=str)
def test_a_plugin_that_only_reads_events_changes_nothing(result, tmp_path):
    def sent(name, *plugins):
        agent, model = looking(Harnests, result)
        sessions = SqliteSessionService(str(tmp_path / name))
        chat = Chat(SHAPES["before an agent"](agent), sessions, plugins=plugins)
        chat.say("Look")
        chat.say("Thanks")
        parts = [part for each in model.requests[-1].contents for part in each.parts]
        return model.texts, model.results, [p.function_call.args for p in parts if p.function_call]

    assert sent("watched", plugin(on_event=lambda **_: None)) == sent("plain")


@pytest.mark.parametrize("shape", ["alone", "before a node"])
def test_over_a_pause_the_tool_has_its_arguments_and_the_model_no_raw_result(shape):
    paid = []

    def look():
        return "SECRET"

    def pay(card: str):
        paid.append(card)

    model = Model(replies=[[call("look")], [call("pay", card="SECRET")], "Paid."])
    agent = Harnests.agent("a", model, [look, Harnests.with_approval(pay)])
    chat = Chat(SHAPES[shape](agent), plugins=REDACTING)
    confirm(chat, chat.say("Pay"))
    assert (paid, "SECRET" in model.results) == (["SECRET"], False)
    events = public_session(chat.session).events
    assert "SECRET" not in str([event.model_dump(exclude={"actions"}) for event in events])
