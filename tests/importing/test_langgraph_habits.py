"""Ways in which people write LangGraph programs that the generator does not."""

from enum import Enum, StrEnum

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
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


async def five(state):
    return {"n": 5}


@pytest.mark.parametrize(
    "node",
    [
        RunnableLambda(five).with_fallbacks([RunnableLambda(lambda state: {"n": 0})]),
        RunnableLambda(five).with_retry(),
        RunnablePassthrough.assign(n=RunnableLambda(five) | (lambda update: update["n"])),
        RunnableBranch((bool, five), dict),
        builder("START x", x=five).compile() | dict,
    ],
)
def test_async_code_is_found_inside_a_composed_runnable(node):
    assert agreed(builder("START a", a=node), {"n": 1}, backends=["native"]).output["n"] == 5
