"""The session's events are the transcript, whoever has put them there (H8, within M2)."""

import asyncio

import pytest
from adk_chat import Chat, text
from adk_twins import Adks, Desk, Harnests, Model, call, content, plugin
from common import chain
from desk_graphs import approving, echo, mask, shown
from google.adk.agents import LlmAgent
from google.adk.events import Event
from google.adk.workflow import START, Workflow

from harnest import Edge, Graph, Pause, ResumeError
from harnest.agent import Agent
from harnest.testing import ScriptedModel


def append(chat, *events):
    async def store():
        found = await chat.sessions.get_session(app_name="app", **chat.where)
        session = found or await chat.sessions.create_session(app_name="app", **chat.where)
        for event in events:
            await chat.sessions.append_event(session, event)

    asyncio.run(store())


def exchange(asked, answered, invocation=""):
    return (
        Event(author="user", content=text(asked), invocation_id=invocation),
        Event(author="colleague", content=content(answered), invocation_id=invocation),
    )


@pytest.mark.parametrize("invocation", ["", "e-1"])
def test_appended_messages_are_seen_once_and_in_order(invocation):
    graph, model = echo()
    chat = Chat(graph)
    append(chat, *exchange("A", "B", invocation))
    chat.say("one")
    append(chat, *exchange("C", "D", invocation))
    chat.say("two")
    chat.say("three")
    assert shown(model) == ["A", "B", "one", "re one", "C", "D", "two", "re two", "three"]


def test_a_rewind_removes_them():
    graph, model = echo()
    chat = Chat(graph)
    append(chat, *exchange("A", "B"))
    first = chat.say("one")
    append(chat, *exchange("C", "D"))
    chat.say("two")
    chat.rewind(first)
    chat.say("three")
    assert shown(model) == ["A", "B", "three"]


@pytest.mark.parametrize("is_text", [False, True])
def test_those_appended_at_a_pause_go_before_the_waiting_exchange(is_text):
    graph, model = approving()
    chat = Chat(graph)
    [id] = chat.say("one").asked.values()
    append(chat, *exchange("A", "B"))
    chat.send(text("yes")) if is_text else chat.answer({id: "yes"})
    assert shown(model) == ["A", "B", "one", "pay", "paid"]


@pytest.mark.parametrize(("first", "second"), [(Adks, Harnests), (Harnests, Adks)])
def test_a_session_passes_between_an_llm_agent_and_a_built_one(first, second):
    chat = Desk(first, [[call("pay", amount=1), call("pay", amount=2)], "Done."])
    chat.say("Pay")
    later = Desk(second, ["Yes."], sessions=chat.sessions)
    later.say("Did you?")
    contents = later.model.requests[0].contents
    assert [(each.role, len(each.parts)) for each in contents] == [
        *(("user", 1), ("model", 2), ("user", 2), ("model", 1), ("user", 1))
    ]
    assert later.model.texts == ["Pay", "Done.", "Did you?"]


def test_what_an_agent_before_ours_says_is_seen_but_not_the_words_that_it_was_given():
    graph, model = echo()
    before = LlmAgent(name="before", model=Model(replies=["said one", "said two"]))

    def tag(node_input: str):
        return f"<{node_input}>"

    chat = Chat(Workflow(name="outer", edges=[(START, before, tag, graph.build("adk"))]))
    chat.say("secret")
    chat.say("secret")
    assert shown(model) == ["said one", "<said one>", "re <said one>", "said two", "<said two>"]


def test_a_message_that_the_graph_has_refused_is_not_shown_unmasked():
    model = ScriptedModel(lambda request: "Hi")
    nodes = {"mask": mask, "ask": lambda _: Pause("Sure?", choices=["yes"]), "a": Agent("a", model)}
    edges = [Edge("START", "mask"), Edge("mask", "ask"), Edge("ask", "a", "yes")]
    chat = Chat(Graph("g", nodes, edges))
    chat.say("one")
    with pytest.raises(ResumeError):
        chat.say("secret")
    chat.say("yes")
    assert "secret" not in str(shown(model))


def test_a_message_that_a_plugin_has_turned_away_is_not_shown_unmasked():
    def guard(invocation_context):
        return content("No.") if "secret" in str(invocation_context.user_content) else None

    model = ScriptedModel(["Hi"])
    chat = Chat(chain(mask=mask, a=Agent("a", model)), plugins=[plugin(before_run=guard)])
    chat.say("secret")
    chat.say("two")
    assert shown(model) == ["two"]
