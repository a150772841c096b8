"""An ordinary subgraph goes on from its previous call, though LangGraph gives it a new task."""

import asyncio
from typing import Any

import pytest
from common import chain
from desk_graphs import at_depth, cancel_when, half_done, shown
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from langgraph_thread import Thread

from harnest import Event, GraphChangedError, NodeError, Pause
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall


class Keys(MessagesState):
    value: Any
    state: dict


def parent(node, keys=MessagesState, saver=None, is_sync=True):
    builder = StateGraph(keys).add_node("ours", node).set_entry_point("ours")
    return Thread(builder.compile(checkpointer=saver or InMemorySaver()), is_sync)


def shop(depth=0):
    """On "Buy", an agent books and then pays, which needs an approval."""
    acts = []

    def book():
        acts.append("book")
        return "booked"

    @tool(approval=True)
    def pay():
        acts.append("pay")
        return "paid"

    def reply(request):
        if not request.input.startswith("Buy"):
            return f"re {request.input}"
        if not request.results:
            return ToolCall("book")
        return ToolCall("pay") if request.messages[-1].text == "booked" else "Done"

    desk = Agent("desk", model := ScriptedModel(reply), tools=[book, pay]).to_graph()
    graph = chain(redact=lambda text: text.replace("1234", "****"), desk=at_depth(desk, depth))
    return graph.build("langgraph"), model, acts


def calling(built):
    return lambda state: {"messages": built.invoke(state)["messages"]}


def nested(built):
    return StateGraph(MessagesState).add_node("in", built).set_entry_point("in").compile()


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize(("wrap", "depth"), [(lambda built: built, 0), (calling, 1), (nested, 2)])
def test_a_typed_reply_answers_the_pause(wrap, depth, durability):
    built, model, acts = shop(depth)
    thread = parent(wrap(built), is_sync=depth != 2)
    for said in ("Buy 1234", "yes", "Thanks", "Bye"):
        result = thread.call({"messages": [("user", said)]}, durability=durability)
    assert (acts, "__interrupt__" in result) == (["book", "pay"], False)
    first = ["Buy ****", "book", "booked", "pay", "paid", "Done"]
    assert shown(model) == [*first, "Thanks", "re Thanks", "Bye"]


def test_it_does_so_after_a_restart(tmp_path):
    done = []
    for said in ("Buy", "yes"):
        built, _, acts = shop()
        with SqliteSaver.from_conn_string(str(tmp_path / "threads")) as saver:
            result = parent(built, saver=saver).say(said)
        done.append(acts)
    assert (done, result["messages"][-1].text) == ([["book"], ["pay"]], "Done")


def test_going_back_to_the_pause_gives_it_another_answer():
    built, model, acts = shop()
    thread = parent(built)
    thread.say("Buy")
    paused = thread.snapshot.config
    thread.say("Too dear")
    assert (acts, "Too dear" in shown(model)[-1]) == (["book"], True)
    thread.call({"messages": [("user", "yes")]}, paused)
    assert acts == ["book", "pay"]


def test_a_branch_from_before_the_pause_cannot_answer_it():
    built, model, acts = shop()
    thread = parent(built)
    thread.say("Hi")
    before = thread.snapshot.config
    thread.say("Buy")
    thread.call({"messages": [("user", "yes")]}, before)
    assert (acts, shown(model)) == (["book"], ["Hi", "re Hi", "yes"])


def test_a_pause_that_the_chat_has_moved_on_from_leaves_its_calls_and_takes_no_answer():
    built, model, acts = shop()
    builder = StateGraph(MessagesState).add_node("ours", built)
    builder.add_node("other", lambda _: {"messages": [AIMessage("A joke?")]})
    builder.add_conditional_edges(
        START, lambda state: "other" if state["messages"][-1].text == "Bored" else "ours"
    )
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    for said in ("Buy", "Bored", "yes"):
        thread.say(said)
    assert (acts, shown(model)[:3], shown(model)[-1]) == (
        ["book"],
        ["Buy", "book", "booked"],
        "yes",
    )


def test_a_typed_reply_answers_none_of_several_interrupts():
    (one, _, first), (two, _, second) = shop(), shop()
    builder = StateGraph(MessagesState).add_node("one", one).add_node("two", two)
    builder.add_edge(START, "one").add_edge(START, "two")
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    ids = {each.id for each in thread.say("Buy")["__interrupt__"]}
    assert {each.id for each in thread.say("yes")["__interrupt__"]} == ids
    assert first == second == ["book"]
    thread.answer(dict.fromkeys(ids, "yes"))
    assert first == second == ["book", "pay"]


def test_calls_that_are_sent_at_once_take_nothing_from_each_other():
    built, _, acts = shop()
    builder = StateGraph(MessagesState).add_node("ours", built)
    builder.add_conditional_edges(START, lambda state: [Send("ours", state)] * 2)
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    assert len({each.id for each in thread.say("Buy")["__interrupt__"]}) == 2
    thread.say("yes")
    assert acts == ["book", "book"]


def counting():
    def count(value, context):
        runs.append(value)
        return Event(state_delta={"n": context.state["n"] + 1})

    runs = []
    ask = lambda _: Pause("?", choices=["yes"])  # noqa: E731
    graph = chain(count=count, ask=ask, end=lambda _, context: dict(context.state))
    return graph.build("langgraph"), runs


def test_the_parents_old_value_and_state_neither_answer_nor_undo():
    built, runs = counting()
    thread = parent(built, Keys)
    thread.run("A", state={"n": 0, "k": 0}, messages=[("user", "Go")])
    assert thread.say("Eh?")["__interrupt__"]
    assert (thread.say("yes")["value"], runs) == ({"n": 1, "k": 0}, ["A"])


@pytest.mark.parametrize("looks_first", [False, True])
def test_an_edit_of_the_parent_leaves_the_run_where_it_stands(looks_first):
    built, runs = counting()
    thread = parent(built, Keys)
    thread.run("A", state={"n": 0, "k": 0})
    thread.built.update_state(thread.config, {"state": {"n": 0, "k": 5}})
    if looks_first:
        assert thread.call(None)["__interrupt__"]
    assert (thread.answer("yes")["value"], runs) == ({"n": 1, "k": 5}, ["A"])


def test_a_function_may_give_the_reply_as_a_value():
    built, _, acts = shop()

    def node(state):
        result = built.invoke({"value": str(state["messages"][-1].text)})
        return {"messages": [AIMessage(result["value"])]}

    thread = parent(node)
    thread.say("Buy")
    assert (thread.say("yes")["messages"][-1].text, acts) == ("Done", ["book", "pay"])


def test_a_failed_turn_leaves_its_calls():
    model = ScriptedModel([ToolCall("book"), ValueError("down"), "Booked", "Bye"])
    desk = Agent("desk", model, tools=[tool(lambda: "booked", name="book")], retry=None)
    thread = parent(desk.build("langgraph"))
    with pytest.raises(NodeError):
        thread.say("Buy")
    thread.say("Well?")
    assert shown(model) == ["Buy", "book", "booked", "Well?"]
    thread.say("Thanks")
    assert shown(model) == ["Buy", "book", "booked", "Well?", "Booked", "Thanks"]


@pytest.mark.parametrize("depth", range(3))
def test_a_cancelled_turn_leaves_its_calls(depth):
    graph, model = half_done(depth)
    thread = parent(graph.build("langgraph"))
    call = thread.built.ainvoke({"messages": [("user", "Go")]}, thread.config)
    asyncio.run(cancel_when(lambda: '"paid"' in str(thread.built.checkpointer.writes), call))
    thread.say("Well?")
    assert shown(model)[:3] + shown(model)[4:] == ["Go", "pay hang", "paid", "Well?"]


def test_an_agent_that_does_not_speak_keeps_its_exchanges_and_the_state_is_not_kept():
    def end(_, context):
        return Event(f"Noted {context.state.get('n')}", state_delta={"n": 1})

    quiet = ScriptedModel(lambda request: f"secret {request.input}")
    thread = parent(chain(note=Agent("note", quiet, speak=False), end=end).build("langgraph"))
    thread.say("one")
    assert thread.say("two")["messages"][-1].text == "Noted None"
    assert shown(quiet) == ["one", "secret one", "Noted None", "two"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("reply", [{"messages": [("user", "yes")]}, Command(resume="yes")])
def test_a_pause_that_has_been_answered_takes_no_second_reply(reply, durability):
    built, _, acts = shop()
    thread = parent(built)
    for given in ({"messages": [("user", "Buy")]}, reply, {"messages": [("user", "yes")]}):
        result = thread.call(given, durability=durability)
    assert (acts, result["messages"][-1].text) == (["book", "pay"], "re yes")


def test_nor_does_it_once_the_reply_has_been_deleted():
    built, _, acts = shop()
    thread = parent(built)
    thread.say("Buy")
    gone = [RemoveMessage(each.id) for each in thread.say("yes")["messages"][1:]]
    thread.call({"messages": [*gone, ("user", "yes")]})
    assert acts == ["book", "pay"]


def test_a_parent_that_comes_back_in_the_same_turn_does_not_answer_again():
    built, _, acts = shop()
    builder = StateGraph(MessagesState).add_node("ours", built).set_entry_point("ours")
    builder.add_conditional_edges(
        "ours", lambda state: "ours" if state["messages"][-1].text == "Done" else "__end__"
    )
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    thread.say("Buy")
    assert (thread.say("yes")["messages"][-1].text, acts) == ("re yes", ["book", "pay"])


def test_a_function_that_calls_two_graphs_keeps_their_runs_apart():
    first, (second, _, acts) = chain(shout=str.upper).build("langgraph"), shop()
    thread = parent(lambda state: first.invoke(state) and calling(second)(state))
    thread.say("Buy")
    assert (thread.say("yes")["messages"][-1].text, acts) == ("Done", ["book", "pay"])


def test_a_parents_last_output_does_not_stand_for_the_next_message():
    thread = parent(chain(measure=len).build("langgraph"), Keys)
    assert [thread.say(said)["value"] for said in ("one", "three", "four")] == [3, 5, 4]


def test_nor_does_a_text_output_after_which_the_parent_has_spoken():
    builder = StateGraph(Keys).add_node("ours", chain(shout=str.upper).build("langgraph"))
    builder.add_node("more", lambda _: {"messages": [AIMessage("More?")]}).add_edge("ours", "more")
    thread = Thread(builder.set_entry_point("ours").compile(checkpointer=InMemorySaver()))
    assert [thread.say(said)["value"] for said in ("one", "two")] == ["ONE", "TWO"]


def test_a_node_that_calls_another_graph_does_not_give_it_the_pause():
    (first, _, acts), other = shop(), chain("other", shout=str.upper).build("langgraph")
    graphs = [other, first]
    thread = parent(lambda state: calling(graphs.pop())(state))
    thread.say("Buy")
    assert (thread.say("yes")["messages"][-1].text, acts) == ("YES", ["book"])


def test_a_pause_whose_node_is_gone_is_an_error_once():
    saver = InMemorySaver()
    parent(shop()[0], saver=saver).say("Buy")
    thread = parent(chain(shout=str.upper).build("langgraph"), saver=saver)
    with pytest.raises(GraphChangedError):
        thread.say("yes")
    assert thread.say("hi")["messages"][-1].text == "HI"


def test_the_parent_shows_a_pause_that_was_taken_over_and_it_can_be_edited():
    built, _ = counting()
    thread = parent(built, Keys)
    thread.call({"messages": [("user", "Go")], "state": {"n": 0}})
    thread.say("Eh?")
    [task] = thread.built.get_state(thread.config, subgraphs=True).tasks
    assert task.state.values["state"] == {"n": 1}
    thread.built.update_state(task.state.config, {"state": {"n": 7}})
    assert thread.say("yes")["value"] == {"n": 7}


def test_of_two_typed_replies_at_once_only_one_acts():
    built, _, acts = shop()
    thread = parent(built)
    thread.say("Buy")

    async def twice():
        calls = (thread.built.ainvoke({"messages": "yes"}, thread.config) for _ in range(2))
        await asyncio.gather(*calls, return_exceptions=True)

    asyncio.run(twice())
    assert acts == ["book", "pay"]
