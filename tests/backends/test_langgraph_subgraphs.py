"""A built graph under a LangGraph parent, which keeps the chat and takes the answers."""

import pytest
from common import chain
from desk_graphs import echo, shown
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph_thread import Thread

from harnest import NodeError
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall

either_way = pytest.mark.parametrize("checkpointer", [None, True])


def under_a_parent(*nodes, is_sync=True):
    builder = StateGraph(MessagesState).add_sequence([(f"n{i}", n) for i, n in enumerate(nodes)])
    return Thread(builder.set_entry_point("n0").compile(checkpointer=InMemorySaver()), is_sync)


def one_moment(state):
    return {"messages": [AIMessage("One moment")]}


def redact(text):
    return text.replace("1234", "****")


def replying(**options):
    model = ScriptedModel(lambda request: f"re {request.input}")
    return Agent("desk", model, **options), model


EARLIER = [("user", "PIN 1234"), ("ai", "Noted")]


@either_way
def test_a_message_that_never_came_through_is_hidden_and_an_unchanged_one_is_not(checkpointer):
    graph, model = echo()
    thread = under_a_parent(graph.build("langgraph", checkpointer=checkpointer))
    thread.call({"messages": [*EARLIER, ("system", "In short"), ("user", "one")]})
    thread.say("PIN 1234")
    thread.say("three")
    earlier = ["Noted", "In short", "one", "re one", "PIN ****", "re PIN ****"]
    assert shown(model) == [*earlier, "three"]


def test_a_graph_that_begins_with_an_agent_is_shown_the_parents_chat():
    desk, model = replying()
    thread = under_a_parent(chain(desk=desk).build("langgraph"))
    thread.call({"messages": [*EARLIER, ("user", "one")]})
    assert shown(model) == ["PIN 1234", "Noted", "one"]


def test_an_agent_with_no_history_may_be_what_rewrites():
    scrub = Agent("scrub", ScriptedModel(lambda request: redact(request.input)), history="turn")
    desk, model = replying()
    thread = under_a_parent(chain(scrub=scrub, desk=desk).build("langgraph"))
    thread.call({"messages": [*EARLIER, ("user", "one")]})
    assert shown(model)[0] == "Noted"
    assert "1234" not in str(model.requests)


@either_way
def test_a_failure_that_the_parent_catches_leaves_no_raw_message(checkpointer):
    desk, model = replying()
    graph = chain(check=lambda text: 1 / 0 if "PIN" in text else text, desk=desk)
    built = graph.build("langgraph", checkpointer=checkpointer)

    def guarded(state):
        try:
            return {"messages": built.invoke(state)["messages"]}
        except NodeError:
            return {"messages": [AIMessage("Sorry")]}

    thread = under_a_parent(guarded)
    for said in ("one", "PIN 1234", "three"):
        chat = thread.say(said)["messages"]
    assert shown(model) == ["one", "re one", "Sorry", "three"]
    thread.built.update_state(thread.config, {"messages": HumanMessage("PIN 1234", id=chat[0].id)})
    thread.say("four")
    assert shown(model) == ["re one", "Sorry", "three", "re three", "four"]


def test_a_pause_that_is_left_leaves_no_raw_message():
    model = ScriptedModel([ToolCall("pay"), "Hello"])
    desk = Agent("desk", model, tools=[tool(lambda: "Paid", name="pay", approval=True)])
    thread = under_a_parent(one_moment, chain(redact=redact, desk=desk).build("langgraph"))
    thread.say("PIN 1234")
    thread.say("two")
    assert shown(model)[-1] == "two"
    assert "1234" not in str(model.requests)


def test_a_parent_that_keeps_only_the_reply_keeps_an_unchanged_message_shown():
    graph, model = echo()
    built = graph.build("langgraph")
    thread = under_a_parent(lambda state: {"messages": built.invoke(state)["messages"][-1:]})
    for said in ("one", "PIN 1234", "three"):
        thread.say(said)
    assert shown(model) == ["one", "re one", "re PIN ****", "three"]
