"""Edits of a LangGraph host's chat in the middle of an imported program's turn."""

import pytest
from langchain_agents import Shop, lines
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt
from langgraph_programs import builder

from harnest import UnsupportedError, import_graph

THREAD = {"configurable": {"thread_id": "one"}}


def on_langgraph(program):
    return import_graph(program).build("langgraph", checkpointer=InMemorySaver())


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        AIMessage("better", id="draft"),
        RemoveMessage("draft"),
        HumanMessage("other", id="asked"),
        HumanMessage("more", id="more"),
    ],
)
def test_the_nodes_after_a_pause_see_an_edit(edit, is_nested):
    seen = []
    program = builder(
        "START draft",
        "draft review",
        "review send",
        schema=MessagesState,
        draft=lambda state: {"messages": [AIMessage("draft", id="draft")]},
        review=lambda state: interrupt("Send?") and None,
        send=lambda state: seen.append(lines(state["messages"])),
    )
    outer = builder("START inner", schema=MessagesState, inner=program.compile())
    for graph in program.compile(InMemorySaver()), on_langgraph(outer if is_nested else program):
        graph.invoke({"messages": [HumanMessage("write", id="asked")]}, THREAD)
        graph.update_state(THREAD, {"messages": [edit]})
        result = graph.invoke(Command(resume="yes"), THREAD)
    assert seen[0] == seen[1] == lines(result["value"]["messages"]) != ["write", "draft"]


def test_an_edit_is_applied_once_even_before_the_graph_has_spoken():
    def shout(state):
        return {"messages": [HumanMessage(state["messages"][0].text.upper(), id="asked")]}

    nodes = {"shout": shout, "last": lambda state: None}
    graph = on_langgraph(builder("START shout", "shout last", schema=MessagesState, **nodes))
    graph.invoke(
        {"messages": [HumanMessage("one", id="asked")]}, THREAD, interrupt_before=["shout"]
    )
    graph.update_state(THREAD, {"messages": [HumanMessage("two", id="asked")]})
    assert lines(graph.invoke(None, THREAD)["value"]["messages"]) == ["TWO"]


def stopped_before_tools(shop, kind):
    graph = on_langgraph(getattr(shop, kind)())
    result = graph.invoke({"messages": ["refund A1 B2"]}, THREAD, interrupt_before=["tools"])
    return graph, result["messages"][-1]


@pytest.mark.parametrize("kind", Shop.KINDS)
def test_a_call_that_is_edited_at_a_breakpoint_runs_as_edited(kind):
    graph, reply = stopped_before_tools(shop := Shop(), kind)
    calls = [reply.tool_calls[0] | {"args": {"order": "C3"}}, reply.tool_calls[1]]
    graph.update_state(THREAD, {"messages": [AIMessage("", id=reply.id, tool_calls=calls)]})
    graph.invoke(None, THREAD)
    assert sorted(shop.refunded) == ["B2", "C3"]
    messages = graph.invoke({"messages": ["thanks"]}, THREAD)["value"]["messages"]
    assert messages[1].tool_calls == calls
    assert lines(messages[2:4]) == ["Refunded C3.", "Refunded B2."]


@pytest.mark.parametrize("kind", Shop.KINDS)
def test_a_call_that_is_removed_at_a_breakpoint_never_runs(kind):
    graph, reply = stopped_before_tools(shop := Shop(), kind)
    fewer = AIMessage("", id=reply.id, tool_calls=reply.tool_calls[1:])
    graph.update_state(THREAD, {"messages": [fewer]})
    if kind == "by_hand":
        graph.invoke(None, THREAD)
    else:
        with pytest.raises(UnsupportedError, match="added or removed"):
            graph.invoke(None, THREAD)
    assert shop.refunded == (["B2"] if kind == "by_hand" else [])
