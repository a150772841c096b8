"""Ways in which people write LangGraph programs that the generator does not."""

from enum import Enum, StrEnum

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langgraph_programs import Log, agreed, builder, logs


@pytest.mark.parametrize(
    "names", [StrEnum("Names", "a b c"), Enum("Names", {n: n for n in "abc"}, type=str)]
)
def test_nodes_may_be_named_by_an_enum(names):
    inner = StateGraph(Log).add_edge(START, names.a)
    inner.add_node(names.a, lambda state: Command(graph=Command.PARENT, goto=names.b))
    graph = StateGraph(Log).add_node(names.a, inner.compile()).add_edge(START, names.a)
    graph.add_node(names.b, logs("b")).add_node(names.c, logs("c"))
    graph.add_conditional_edges(names.b, lambda state: [names.c, Send(names.c, {})])
    assert agreed(graph, {}).output["log"] == [*"bcc"]


def test_a_models_text_may_name_the_parents_next_node():
    inner = builder("START x", x=lambda _: Command(graph=Command.PARENT, goto=AIMessage("b").text))
    graph = builder("START a", a=inner.compile(), b=logs("b"))
    assert agreed(graph, {}).output["log"] == ["b"]
