from typing import TypedDict

import pytest
from common import chain
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT
from langgraph.config import get_config
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_thread import Thread, asked
from sample_graphs import asking, fork, noting

from harnest import (
    ERROR,
    START,
    Edge,
    Graph,
    Map,
    Node,
    NodeError,
    Retry,
    Runner,
    UnsupportedError,
)


class Keys(TypedDict):
    value: str


def compiled(node, keys=Keys):
    return StateGraph(keys).add_node("step", node).set_entry_point("step").compile()


def shout(keys):
    return {"value": keys["value"].upper()}


async def ashout(keys):
    return shout(keys)


SHOUTERS = {
    "Runnable": RunnableLambda(shout),
    "compiled": compiled(shout),
    "built": chain("shout", up=str.upper).build("langgraph"),
}


@pytest.fixture(params=["sync", "async", "runner"])
def run(request):
    if request.param == "runner":
        return lambda graph, value: Runner(graph, "langgraph").run(value).output
    return lambda graph, value: Thread(graph, request.param == "sync").run(value)["value"]


@pytest.mark.parametrize("kind", SHOUTERS)
def test_an_own_node_runs_anywhere_in_a_graph(run, kind):
    def split(keys):
        return [{"value": word} for word in keys["value"].split()]

    own = SHOUTERS[kind]
    graph = fork(
        bare=own,
        limited=Node(own, timeout=60),
        nested=chain("nested", own=own),
        mapped=chain("mapped", split=split, each=Map(own)),
    )
    output = run(graph, {"value": "a b c"})
    assert [each["value"] for each in output.pop("mapped")] == ["A", "B", "C"]
    assert [each["value"] for each in output.values()] == ["A B C"] * 3


@pytest.mark.parametrize("kind", ["Runnable", "compiled"])
def test_a_map_of_own_nodes_keeps_its_items_apart(run, kind):
    items = [{"value": word} for word in "abcde"]
    assert run(chain(each=Map(SHOUTERS[kind])), items) == [shout(item) for item in items]


@pytest.mark.parametrize("backend", ["native", "adk"])
@pytest.mark.parametrize("kind", SHOUTERS)
def test_other_backends_refuse_it(backend, kind):
    with pytest.raises(UnsupportedError, match="'inner/own'"):
        chain(inner=chain("inner", own=Map(SHOUTERS[kind]))).build(backend)


def test_an_own_node_is_called_in_the_way_that_the_graph_was():
    graph = chain(own=compiled(ashout))
    assert Thread(graph, is_sync=False).run({"value": "a"})["value"] == {"value": "A"}
    assert Runner(graph, "langgraph").run({"value": "a"}).output == {"value": "A"}
    with pytest.raises(NodeError, match="No synchronous function"):
        Thread(graph).run({"value": "a"})


def test_graphs_that_nodes_call_keep_their_recursion_limit(run):
    def limit(value):
        return int(get_config().get("recursion_limit", DEFAULT_RECURSION_LIMIT))

    graph = fork(plain=limit, inner=chain("inner", own=RunnableLambda(limit)))
    assert run(graph, 1) == dict.fromkeys(["plain", "inner"], DEFAULT_RECURSION_LIMIT)


def test_a_compiled_graph_is_drawn_as_a_subgraph():
    built = chain(own=SHOUTERS["compiled"], last=str).build("langgraph")
    assert "own:step" in built.get_graph(xray=True).nodes


def test_a_chat_model_gives_its_message(run):
    graph = chain(
        model=FakeListChatModel(responses=["Hello"]), read=lambda message: message.content
    )
    assert run(graph, "hi") == "Hello"


def test_parsed_text_is_data(run):
    model = FakeListChatModel(responses=["Hello"]) | StrOutputParser()
    graph = fork(one=model, many=RunnableParallel(a=model))
    assert run(graph, "hi") == {"one": "Hello", "many": {"a": "Hello"}}


def test_an_agent_over_messages_gives_its_messages(run):
    model = FakeListChatModel(responses=["Hello"])
    agent = compiled(lambda keys: {"messages": model.invoke(keys["messages"])}, MessagesState)
    graph = chain(
        wrap=lambda text: {"messages": [("user", text)]},
        agent=agent,
        read=lambda keys: [message.content for message in keys["messages"]],
    )
    assert run(graph, "hi") == ["hi", "Hello"]


def test_a_chat_models_tokens_reach_the_messages_stream(thread_of):
    model = FakeListChatModel(responses=["Hi!"]) | StrOutputParser()
    chunks = thread_of(chain(model=model)).stream({"value": "hi"}, stream_mode="messages")
    assert [(chunk.text, where["langgraph_node"]) for chunk, where in chunks] == [
        (letter, "model") for letter in "Hi!"
    ]


def failing(times):
    attempts = []

    def node(keys):
        attempts.append(1)
        if len(attempts) <= times:
            raise ConnectionError("down")
        return {"value": "up"}

    return compiled(node)


def test_a_failing_own_node_is_retried_caught_or_reported(run):
    given = {"value": "hi"}
    assert run(chain(own=Node(failing(2), retry=Retry(3, delay=0))), given) == {"value": "up"}
    nodes = {"own": failing(1), "rescue": lambda failure: failure.type}
    edges = [Edge(START, "own"), Edge("own", "rescue", ERROR)]
    assert run(Graph("flow", nodes, edges), given) == "ConnectionError"
    with pytest.raises(NodeError, match="'own' failed: ConnectionError: down"):
        run(chain(own=failing(1)), given)


def test_an_own_node_runs_after_a_pause(thread_of):
    thread = thread_of(chain(ask=asking([]), own=SHOUTERS["compiled"]))
    thread.run("hi")
    assert thread.answer({"value": "yes"})["value"] == {"value": "YES"}


def interrupting():
    return compiled(lambda keys: {"value": interrupt(keys["value"])})


@pytest.mark.parametrize("own", [interrupting(), RunnableLambda(lambda k: {"value": interrupt(1)})])
def test_an_own_node_may_interrupt_in_the_top_graph(thread_of, own):
    calls = []
    thread = thread_of(fork(own=own, beside=noting(calls), ask=asking(calls)))
    thread.run({"value": "hi"})
    assert list(asked(thread.answer("one"))) == ["ask"]
    output = thread.answer("two")["value"]
    assert output == {"own": {"value": "one"}, "beside": {"value": "hi"}, "ask": "two"}
    assert sorted(calls) == ["ask", "beside"]


def test_two_own_nodes_interrupt_side_by_side(thread_of):
    thread = thread_of(fork(a=interrupting(), b=interrupting()))
    thread.run({"value": "hi"})
    ids = {task.name: task.interrupts[0].id for task in thread.snapshot.tasks}
    thread.answer({ids["b"]: "two"})
    output = thread.answer({ids["a"]: "one"})["value"]
    assert output == {"a": {"value": "one"}, "b": {"value": "two"}}


def test_elsewhere_langgraphs_way_of_asking_is_refused(thread_of):
    with pytest.raises(UnsupportedError, match=r"'inner/own'.*Use Pause"):
        thread_of(chain(inner=chain("inner", own=interrupting()))).run({"value": "hi"})
    with pytest.raises(UnsupportedError, match=r"'each\[0\]'"):
        thread_of(chain(each=Map(interrupting()))).run([{"value": "hi"}])
    error = Runner(chain(own=interrupting()), "langgraph").run({"value": "hi"}).error
    assert isinstance(error, UnsupportedError)
