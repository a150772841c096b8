"""A built graph under a LangGraph parent, which keeps the chat and takes the answers."""

import asyncio
from itertools import pairwise

import pytest
from common import chain
from desk_graphs import echo, shown
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph_thread import Thread

from harnest import NodeError
from harnest.agent import Agent, tool
from harnest.conversation import END_NODE, START_NODE, Conversation, DefaultNode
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


def test_a_pause_that_is_refused_leaves_no_raw_message():
    model = ScriptedModel([ToolCall("pay"), "Hello"])
    desk = Agent("desk", model, tools=[tool(lambda: "Paid", name="pay", approval=True)])
    thread = under_a_parent(one_moment, chain(redact=redact, desk=desk).build("langgraph"))
    thread.say("PIN 1234")
    thread.say("two")
    assert shown(model)[-1].endswith("They said: two")
    assert "1234" not in str(model.requests)


def test_a_parent_that_keeps_only_the_reply_keeps_an_unchanged_message_shown():
    graph, model = echo()
    built = graph.build("langgraph")
    thread = under_a_parent(lambda state: {"messages": built.invoke(state)["messages"][-1:]})
    for said in ("one", "PIN 1234", "three"):
        thread.say(said)
    assert shown(model) == ["one", "re one", "PIN ****", "re PIN ****", "three"]


def three_replies(checkpointer):
    model = ScriptedModel(lambda request: f"re {request.input}")
    conversation = Conversation("talk", model=model)
    for name in "abc":
        conversation.add_node(DefaultNode(name))
    for source, target in pairwise([START_NODE, *"abc", END_NODE]):
        conversation.add_edge(source, target)
    return conversation.to_graph().build("langgraph", checkpointer=checkpointer), model


def texts(result):
    return [each.text for each in result["messages"]]


@pytest.mark.parametrize("second", [{"messages": [("user", "two")]}, Command(resume="two")])
@pytest.mark.parametrize("is_sync", [True, False])
@either_way
def test_a_conversation_keeps_the_replies_that_its_parent_does_not_have_yet(
    second, is_sync, checkpointer
):
    built, model = three_replies(checkpointer)
    thread = under_a_parent(built, is_sync=is_sync)
    thread.say("one")
    thread.call(second)
    stream = thread.stream(
        {"messages": [("user", "three")]}, stream_mode="messages", subgraphs=True
    )
    assert "".join(message.text for _, (message, _) in stream) == "re three"
    assert shown(model) == ["one", "re one", "two", "re two", "three"]
    chat = texts(thread.say("four"))
    assert chat == ["one", "re one", "two", "re two", "three", "re three", "four", "re four"]
    thread.say("five")
    assert shown(model) == [*chat, "five"]


@either_way
def test_a_typed_answer_counts_though_the_parent_has_spoken_since(checkpointer):
    built, model = three_replies(checkpointer)
    thread = under_a_parent(one_moment, built)
    for said in ("one", "two", "three"):
        thread.say(said)
    assert [text for text in shown(model) if text != "One moment"] == [
        "one",
        "re one",
        "two",
        "re two",
        "three",
    ]


@either_way
def test_a_reply_that_the_parent_never_had_is_deleted_with_its_question(checkpointer):
    built, model = three_replies(checkpointer)
    thread = under_a_parent(built)
    thread.say("one")
    first = thread.say("two")["messages"][0]
    thread.call({"messages": [RemoveMessage(first.id), ("user", "three")]})
    assert shown(model) == ["two", "re two", "three"]


@either_way
def test_the_parents_chat_is_in_order_under_astream_events_too(checkpointer):
    thread = under_a_parent(three_replies(checkpointer)[0])

    async def say(text):
        events = thread.built.astream_events({"messages": [("user", text)]}, thread.config)
        return [each async for each in events][-1]["data"]["output"]

    results = [asyncio.run(say(text)) for text in ("one", "two", "three", "four")]
    assert texts(results[-1])[:4] == ["one", "re one", "two", "re two"]


@either_way
def test_a_node_that_returns_only_the_last_reply_loses_no_message_of_the_users(checkpointer):
    built, _ = three_replies(checkpointer)
    thread = under_a_parent(lambda state: {"messages": built.invoke(state)["messages"][-1:]})
    for said in ("one", "two", "three"):
        thread.say(said)
    assert texts(thread.say("four")) == ["one", "two", "three", "four", "re four"]


def paying(*replies, checkpointer=None):
    paid = []

    @tool(approval=True)
    def pay(amount: int):
        paid.append(amount)

    script = [ToolCall("pay", amount=each) if type(each) is int else each for each in replies]
    desk = Agent("desk", ScriptedModel(script), tools=[pay], retry=None)
    return desk.build("langgraph", checkpointer=checkpointer), paid


@either_way
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_bare_answer_is_used_once(checkpointer, durability, depth):
    built, paid = paying(1, 10, 100, "Done", checkpointer=checkpointer)
    if depth == 2:
        built = StateGraph(MessagesState).add_node("in", built).set_entry_point("in").compile()
    thread = under_a_parent(built, is_sync=depth == 1)
    thread.say("Pay")
    for expected in ([1], [1, 10]):
        for given in (Command(resume="yes"), None, None):
            assert thread.call(given, durability=durability)["__interrupt__"]
            assert paid == expected
    assert texts(thread.answer("yes"))[-1] == "Done"


def test_a_bare_answer_does_not_outlast_a_failure():
    built, paid = paying(1, ValueError("down"), 10, "Done")
    thread = under_a_parent(built)
    thread.say("Pay")
    with pytest.raises(NodeError):
        thread.answer("yes")
    for _ in range(2):
        assert thread.call(None)["__interrupt__"]
    assert paid == [1]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_answer_to_the_parents_own_question_approves_nothing(durability):
    built, paid = paying(1, "Done")
    thread = under_a_parent(lambda state: interrupt("Go on?") and built.invoke(state))
    thread.say("Pay")
    for given in (Command(resume="yes"), None):
        assert thread.call(given, durability=durability)["__interrupt__"]
    assert paid == []
    thread.answer("yes")
    assert paid == [1]


@either_way
def test_a_typed_answer_approves(checkpointer):
    built, paid = paying(1, "Done", checkpointer=checkpointer)
    thread = under_a_parent(built)
    thread.say("Pay")
    assert (texts(thread.say("yes"))[-1], paid) == ("Done", [1])
