import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import pairwise
from typing import Any, TypedDict

import pytest
from common import chain
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import GraphRecursionError
from langgraph.graph import MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph_thread import asked
from pydantic import BaseModel
from sample_graphs import AWKWARD, Stuck, asking, fork, looping, noting, review, talking

from harnest import BackendError, Event, Map, NodeError, Runner, StepLimitError


def edges_of(drawing):
    return {(edge.source, edge.target, edge.data) for edge in drawing.edges}


def test_langgraph_draws_the_authored_edges_and_routes():
    built = review([]).build("langgraph")
    assert isinstance(built, CompiledStateGraph)
    assert edges_of(built.get_graph()) == {
        ("__start__", "write", None),
        ("write", "ask", None),
        ("ask", "write", "redo"),
        ("ask", "ship", None),  # LangGraph leaves out a label that is its target's name.
        ("ship", "__end__", None),
    }
    assert edges_of(asyncio.run(built.aget_graph())) == edges_of(built.get_graph())
    assert "redo" in built.get_graph().draw_mermaid()


def test_a_long_chain_is_drawn_to_its_end():
    names = [f"n{n}" for n in range(300)]
    drawing = chain(**dict.fromkeys(names, str)).build("langgraph").get_graph()
    assert edges_of(drawing) == {
        (*ends, None) for ends in pairwise(["__start__", *names, "__end__"])
    }


def test_a_nested_graph_is_a_subgraph():
    built = chain(one=chain("a", x=str, y=str), each=Map(chain("b", z=str))).build("langgraph")
    assert [name for name, _ in built.get_subgraphs()] == ["one", "each"]
    assert {("one:x", "one:y", None), ("one:y", "each:each:z", None)} <= edges_of(
        built.get_graph(xray=True)
    )


def test_updates_come_from_the_authored_nodes(thread_of):
    graph = chain(split=str.split, each=Map(chain("item", shout=str.upper)), glue=" ".join)
    chunks = thread_of(graph).stream({"value": "a b"}, stream_mode="updates", subgraphs=True)
    updates = [
        ([part.partition(":")[0] for part in space][:1], node, update["value"])
        for space, chunk in chunks
        for node, update in chunk.items()
        if not node.startswith("_")
    ]
    assert updates[0] == ([], "split", ["a", "b"])
    assert sorted(updates[1:5]) == [(["each"], n, v) for n in ("each", "shout") for v in "AB"]
    assert updates[5:] == [([], "each", ["A", "B"]), ([], "glue", "A B")]


def test_tracers_see_the_authored_nodes(thread_of):
    class Tracer(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name=None, **details):
            started.append(name)

    started = []
    thread = thread_of(chain(first=str, nested=chain("inner", leaf=str)))
    thread.call({"value": 1}, {"callbacks": [Tracer()]})
    assert [n for n in started if n[0] != "_"] == ["flow", "first", "nested", "inner", "leaf"]


def test_astream_events_names_the_authored_nodes():
    async def main():
        events = chain(first=str, second=len).build("langgraph").astream_events({"value": 10})
        return [event async for event in events if event["event"] == "on_chain_end"]

    ended = {event["name"]: event["data"]["output"] for event in asyncio.run(main())}
    assert {"first", "second"} < ended.keys()
    assert ended["flow"]["value"] == 2


def test_tokens_stream_as_message_chunks_and_the_message_is_kept(thread_of):
    thread = thread_of(talking())
    chunks = [chunk for chunk, _ in thread.stream({"value": "hi"}, stream_mode="messages")]
    tokens = [(AIMessageChunk, "Hel"), (AIMessageChunk, "lo")]
    assert [(type(each), each.text) for each in chunks] == [*tokens, (AIMessage, "said")]
    _, kept, _ = thread.snapshot.values["messages"]
    assert (type(kept), kept.text, kept.id) == (AIMessage, "Hello", chunks[0].id)


def test_a_whole_message_streams_once(thread_of):
    graph = chain(inner=chain("inner", say=lambda value: Event(message="Hello")))
    for subgraphs in (False, True):
        chunks = thread_of(graph).stream({"value": 1}, stream_mode="messages", subgraphs=subgraphs)
        assert len(chunks) == 1


def test_the_custom_stream_has_messages_with_their_nodes_path(thread_of):
    chunks = thread_of(talking()).stream({"value": "hi"}, stream_mode="custom")
    assert [(c.node, c.text) for c in chunks] == [("inner/talk", t) for t in ("Hel", "lo", "Hello")]


@pytest.mark.parametrize(
    "given",
    [
        {"value": "hi"},
        {"messages": [("user", "earlier"), ("user", "hi")]},
        {"messages": "hi"},
        {"messages": [HumanMessage([{"type": "text", "text": "hi"}])]},
        {"value": "hi", "messages": [("user", "ignored")]},
    ],
)
def test_the_input_is_value_or_else_the_last_message(thread_of, given):
    assert thread_of(chain(show=repr)).call(given)["value"] == "'hi'"


def test_an_input_that_is_no_dict_is_told_its_shape(thread_of):
    with pytest.raises(BackendError, match="is a str, but a LangGraph graph takes a dict"):
        thread_of(chain(show=repr)).call("hi")


def test_it_needs_no_checkpointer_and_gives_only_its_public_keys(thread_of):
    graph = chain(node=lambda value: Event(value, message="Hi", state_delta={"k": value}))
    result = thread_of(graph.build("langgraph")).run(AWKWARD, state={"given": 1})
    assert [message.text for message in result.pop("messages")] == ["Hi"]
    assert result == {"value": AWKWARD, "state": {"given": 1, "k": AWKWARD}}


def test_its_schemas_can_be_read():
    built = chain(node=str).build("langgraph")
    for schema in (built.get_input_jsonschema(), built.get_output_jsonschema()):
        assert schema["properties"].keys() == {"value", "state", "messages"}


RESERVED = """__start__ __end__ __interrupt__ configurable checkpoint_id checkpoint_ns
checkpoint_map value state messages harnest_run _enter _commit _halt größe"""


@pytest.mark.parametrize("name", RESERVED.split())
def test_a_name_that_langgraph_keeps_for_itself_can_pause_at_any_depth(thread_of, name):
    thread = thread_of(fork(**{name: chain("inner", **{name: asking([])})}, beside=str.upper))
    thread.built.get_graph(xray=True).draw_mermaid()
    assert list(asked(thread.run("hi"))) == [f"{name}/{name}"]
    assert thread.answer("yes")["value"] == {name: "yes", "beside": "HI"}


def test_deps_come_from_build_or_else_from_the_calls_context(thread_of):
    graph = chain(inner=chain("inner", look=lambda value, context: context.deps.name))
    built, call = (type("Deps", (), {"name": name})() for name in ("built", "call"))
    thread = thread_of(graph.build("langgraph", deps=built, checkpointer=InMemorySaver()))
    assert thread.call({"value": 1}, context=call)["value"] == "built"
    assert thread_of(graph).call({"value": 1}, context=call)["value"] == "call"


def test_only_a_recursion_limit_that_the_caller_sets_applies(thread_of):
    built = chain(inner=looping(40), outer=looping(40)).build("langgraph")
    assert thread_of(built).call({"value": 1}, {"recursion_limit": 45})["value"] == 40
    with pytest.raises(GraphRecursionError):  # Each subgraph has the limit to itself.
        thread_of(built).call({"value": 1}, {"recursion_limit": 5})
    built = looping(40).build("langgraph")
    with pytest.raises(GraphRecursionError):
        thread_of(built).call({"value": 1}, {"recursion_limit": 25})
    with pytest.raises(GraphRecursionError):
        thread_of(built.with_config(recursion_limit=25)).run(1)
    with pytest.raises(StepLimitError):
        thread_of(looping(40, max_steps=39)).run(1)


def test_langgraphs_default_limit_never_fires_first():
    built = looping(10_100, max_steps=20_000).build("langgraph")
    assert asyncio.run(built.ainvoke({"value": 1}))["value"] == 10_100


def test_sync_calls_run_a_wide_step_all_at_once():
    everyone = threading.Barrier(48, timeout=30)
    graph = fork(**{f"n{n}": lambda value: everyone.wait() for n in range(48)})
    assert len(set(graph.build("langgraph").invoke({"value": 1})["value"].values())) == 48


def test_the_callers_max_concurrency_limits_tasks(thread_of):
    running, most = set(), []

    async def node(value, context):
        running.add(context.node)
        await asyncio.sleep(0)
        most.append(len(running))
        running.remove(context.node)

    thread_of(fork(a=node, b=node, c=node)).call({"value": 1}, {"max_concurrency": 1})
    assert most == [1, 1, 1]


def test_a_limit_on_the_calling_graph_holds_no_node_of_a_runner_back():
    runner = Runner(fork(z=str, a=str), "langgraph")  # LangGraph comes to "a" first.

    async def outer(keys):
        return {"messages": [str((await runner.arun(1)).output)]}

    parent = StateGraph(MessagesState).add_node(outer).set_entry_point("outer").compile()
    reply = asyncio.run(parent.ainvoke({"messages": []}, {"max_concurrency": 1}))
    assert reply["messages"][-1].content == "{'z': '1', 'a': '1'}"


@pytest.mark.parametrize("callbacks", [[], [BaseCallbackHandler()]], ids=["unheard", "heard"])
def test_a_node_has_its_config_with_or_without_callbacks(thread_of, callbacks):
    def look(value):
        config = get_config()
        return [config["metadata"]["langgraph_node"], config["configurable"]["user"]]

    config = {"callbacks": callbacks, "configurable": {"thread_id": "t", "user": "u"}}
    assert thread_of(chain(look=look)).call({"value": 1}, config)["value"] == ["look", "u"]


def test_invoke_works_where_a_loop_is_running():
    async def main():
        return (
            chain(inner=chain("inner", shout=str.upper)).build("langgraph").invoke({"value": "a"})
        )

    assert asyncio.run(main())["value"] == "A"


def meeting(meet):
    inner = fork("inner", meet=meet, same=lambda value: value)
    graph = chain(inner=inner, read=lambda value, context: [value["same"], context.state["mine"]])
    return graph.build("langgraph", checkpointer=InMemorySaver())


CALLS = [({"value": n}, {"configurable": {"thread_id": f"{n}"}}) for n in range(12)]


def test_one_graph_serves_many_async_calls_at_once():
    everyone = asyncio.Barrier(len(CALLS))

    async def meet(value):
        await everyone.wait()
        return Event(state_delta={"mine": value})

    results = asyncio.run(meeting(meet).abatch(*map(list, zip(*CALLS, strict=True))))
    assert [result["value"] for result in results] == [[n, n] for n in range(len(CALLS))]


def test_one_graph_serves_many_sync_calls_at_once():
    everyone = threading.Barrier(len(CALLS), timeout=30)

    def meet(value):
        everyone.wait()
        return Event(state_delta={"mine": value})

    built = meeting(meet)
    with ThreadPoolExecutor(len(CALLS)) as pool:
        results = list(pool.map(lambda call: built.invoke(*call), CALLS))
    assert [result["value"] for result in results] == [[n, n] for n in range(len(CALLS))]


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_stopping_an_async_call_stops_its_tasks(how):
    async def main():
        stuck = Stuck()
        built = stuck.graph.build("langgraph")
        if how == "close":
            async with aclosing(built.astream({"value": 1}, stream_mode="custom")) as chunks:
                await anext(chunks)
        else:
            call = asyncio.create_task(built.ainvoke({"value": 1}))
            await stuck.started.wait()
            call.cancel()
            await asyncio.wait([call])
        assert stuck.cancelled.is_set()
        assert stuck.calls == []

    asyncio.run(main())


def test_closing_a_sync_stream_stops_its_tasks():
    stuck = Stuck()
    chunks = stuck.graph.build("langgraph").stream({"value": 1}, stream_mode="custom")
    next(chunks)
    chunks.close()
    assert stuck.cancelled.is_set()
    assert stuck.calls == []


class Keys(TypedDict):
    value: Any
    state: dict


def parent_of(graph, keys=Keys):
    builder = StateGraph(keys).add_node("child", graph.build("langgraph"))
    return builder.set_entry_point("child").compile(checkpointer=InMemorySaver())


def test_it_is_a_subgraph_of_a_hand_written_graph(thread_of):
    def count(value, context):
        return Event(value * 2, state_delta={"runs": context.state.get("runs", 0) + 1})

    thread = thread_of(parent_of(chain(count=count, inner=chain("inner", again=str))))
    assert thread.run(1) == {"value": "2", "state": {"runs": 1}}
    assert thread.run(2) == {"value": "4", "state": {"runs": 2}}
    assert ("child:count", "child:inner:again", None) in edges_of(thread.built.get_graph(xray=True))


def test_its_parents_state_may_be_a_model(thread_of):
    class Model(BaseModel):
        value: str

    assert thread_of(parent_of(chain(shout=str.upper), Model)).run("a") == {"value": "A"}


def test_it_is_a_subgraph_of_a_chat(thread_of):
    graph = chain(reply=lambda text: Event(message=text.upper()))
    thread = thread_of(parent_of(graph, MessagesState))
    thread.say("a")
    assert [message.text for message in thread.say("b")["messages"]] == ["a", "A", "b", "B"]


def test_it_pauses_inside_a_hand_written_graph(thread_of):
    calls = []
    graph = chain(both=fork("both", a=asking(calls), b=asking(calls, schema=int)), c=asking(calls))
    thread = thread_of(parent_of(graph))
    ids = asked(thread.run("hi"))
    with pytest.raises(ValueError, match="was refused"):
        thread.answer({ids["both/b"]: "x"})
    assert list(asked(thread.answer({ids["both/b"]: 1}))) == ["both/a"]
    assert list(asked(thread.answer("bare"))) == ["c"]
    assert thread.answer("last")["value"] == "last"
    assert sorted(calls) == ["both/a", "both/b", "c"]


def test_its_error_reaches_the_caller_of_a_hand_written_graph(thread_of):
    with pytest.raises(NodeError, match="'parse' failed"):
        thread_of(parent_of(chain(parse=int))).run("x")


def test_a_node_may_call_another_built_graph_or_a_runner(thread_of):
    helper = chain(note=noting([]), shout=str.upper)
    built, runner = helper.build("langgraph"), Runner(helper, "langgraph")

    async def both(value):
        return [(await built.ainvoke({"value": value}))["value"], (await runner.arun(value)).output]

    graph = fork(sync=lambda value: built.invoke({"value": value})["value"], others=both)
    assert thread_of(graph).run("a")["value"] == {"sync": "A", "others": ["A", "A"]}
