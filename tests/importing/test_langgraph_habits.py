"""Ways in which people write LangGraph programs that the generator does not."""

from enum import Enum, StrEnum
from typing import Any

import pytest
from langchain.agents.middleware import ShellToolMiddleware
from langchain_agents import AdkChat, Shop
from langchain_core.callbacks import (
    BaseCallbackHandler,
    adispatch_custom_event,
    dispatch_custom_event,
)
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from langgraph_programs import Log, agreed, builder, logs

from harnest import NotPortableError, Runner, StateConflictError, import_graph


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


def configured():
    def look(state, config):
        keys, names = config["configurable"], ("user_id", "tone", "langgraph_auth_user")
        assert config["metadata"]["thread_id"] == keys["thread_id"]
        return {"log": [*map(keys.get, names), config["metadata"].get("source")]}

    inner = builder("START look", look=look).compile()
    return builder("START a", a=inner).compile().with_config(configurable={"tone": "dry"})


def test_a_node_has_the_config_of_a_call_on_langgraph():
    keys = {"thread_id": "t", "user_id": "ann", "tone": "warm", "langgraph_auth_user": "ann"}
    config = {"configurable": keys, "metadata": {"source": "web"}}
    posing = {"langgraph_auth_user": "bob"}
    graph = import_graph(configured())
    built = graph.build("langgraph", checkpointer=InMemorySaver())
    output = built.invoke({"value": {}}, config, context=posing)["value"]
    assert output == configured().invoke({}, config, context=posing)
    assert output["log"] == ["ann", "warm", "ann", "web"]
    fixed = graph.build("langgraph", deps={"tone": "cold"})
    assert fixed.invoke({"value": {}}, config)["value"]["log"][:2] == ["ann", "cold"]


def test_a_runs_user_is_the_configs():
    output = Runner(import_graph(configured())).run({}, user_id="ann").output
    assert output["log"][:2] == ["ann", "dry"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_may_dispatch_a_custom_event(is_async):
    heard = []

    class Handler(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append(data)

    async def report(state, config):
        await adispatch_custom_event("progress", 1, config=config)

    node = report if is_async else lambda state: dispatch_custom_event("progress", 1)
    graph = builder("START a", a=node).compile()
    assert agreed(graph, {"n": 1}).status == "completed"
    agreed(graph.with_config(callbacks=[Handler()]), {"n": 1}, backends=["native"])
    assert heard == [1, 1]


class Chat(Log, total=False):
    messages: list
    notes: dict[str, Any]


@pytest.mark.parametrize("schema", [MessagesState, Chat])
@pytest.mark.parametrize("returns", [False, True])
def test_a_reply_that_is_appended_in_place_is_said_once(schema, returns):
    def reply(state):
        state["messages"].append(AIMessage(f"Re: {state['messages'][-1].text}"))
        return state if returns else None

    runner = Runner(import_graph(builder("START a", schema=schema, a=reply)))
    said = [runner.run(text, session_id="s").messages for text in ("one", "two")]
    assert said == [["Re: one"], ["Re: two"]]


def test_a_dict_may_be_reordered_or_given_a_models_text_in_place():
    nodes = {
        "a": lambda state: state["notes"].update(new=AIMessage("text").text),
        "b": lambda state: state["notes"].update(old=state["notes"].pop("old")),
        "c": lambda state: {"log": [*state["notes"]], "notes": state["notes"]},
    }
    graph = builder("START a", "a b", "b c", schema=Chat, **nodes)
    assert agreed(graph, {"notes": {"old": 1}}).output["log"] == ["new", "old"]


def test_a_change_in_place_reaches_the_state_through_a_send():
    def sending(count, given=lambda notes: notes):
        def send(state):
            return [Send("note", {"notes": given(state["notes"])})] * count

        graph = builder("note b", schema=Chat, note=lambda sent: sent["notes"].update(seen=True))
        return graph.add_conditional_edges(START, send)

    output = Runner(import_graph(sending(1))).run({"notes": {}}).output
    assert output == sending(1).compile().invoke({"notes": {}})
    assert output["notes"] == {"seen": True}
    assert agreed(sending(2, given=dict), {"notes": {}}).output["notes"] == {}
    error = Runner(import_graph(sending(2))).run({"notes": {}}).error
    assert isinstance(error, StateConflictError)


def test_a_graph_with_no_messages_takes_text_as_json():
    graph = builder("START a")
    assert AdkChat(graph).send('{"n": 1}')[-1].output == {"log": ["a"], "n": 1}
    assert agreed(graph, "hello").status == "failed"
    assert "any of these keys: log, n." in str(Runner(import_graph(graph)).run("hello").error)


def test_middleware_that_keeps_a_shell_in_the_state_is_refused(tmp_path):
    with pytest.raises(NotPortableError, match="ShellToolMiddleware"):
        import_graph(Shop().create_agent(ShellToolMiddleware(tmp_path)))
