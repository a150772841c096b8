"""The stream writer and a model's tokens, inside an imported node."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_agents import AdkChat, Scripted, Shop
from langgraph.config import get_stream_writer
from langgraph.graph import MessagesState
from langgraph_programs import BACKENDS, builder

from harnest import Runner, import_graph


def writing(is_async, was_read):
    """Its node ends only once the caller has read what it wrote."""

    def work(state, runtime):
        get_stream_writer()({"done": (1, 2)})
        with ThreadPoolExecutor(1) as thread:
            thread.submit(runtime.stream_writer, "from a thread").result()
        assert was_read.wait(30)

    async def awork(state, runtime):
        get_stream_writer()({"done": (1, 2)})
        await asyncio.to_thread(runtime.stream_writer, "from a thread")
        assert await asyncio.to_thread(was_read.wait, 30)

    return import_graph(builder("START work", work=awork if is_async else work))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("backend", [*BACKENDS, "hosted"])
def test_the_stream_writer_is_live(backend, is_async):
    graph = writing(is_async, was_read := threading.Event())
    if backend == "hosted":
        items = graph.build("langgraph").stream({"value": {"log": []}}, stream_mode="custom")
    else:
        items = (it.data for it in Runner(graph, backend).stream({}) if it.kind == "custom")
    assert [next(items), next(items)] == [{"done": (1, 2)}, "from a thread"]
    was_read.set()
    assert [*items] == []


def test_langgraphs_custom_stream_has_the_very_objects_and_no_others():
    lock = threading.Lock()

    def think(state, writer):
        writer(lock)
        writer(None)
        return {"messages": [Scripted().invoke("hi")]}

    program = builder("START think", schema=MessagesState, think=think)
    graph = import_graph(program)
    assert [*graph.build("langgraph").stream({"messages": ["hi"]}, stream_mode="custom")] == [
        lock,
        None,
    ]
    assert [it.data for it in Runner(graph).stream("hi") if it.kind == "custom"] == ["<lock>", None]
    events = AdkChat(program).send("hi")
    assert [it.custom_metadata["data"] for it in events if it.partial] == ["<lock>", None]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_tokens_have_the_id_of_their_message(backend, is_async):
    graph = import_graph(Shop(is_async=is_async).create_agent())
    *events, last = Runner(graph, backend).stream("hello")
    messages = [it for it in events if it.kind == "message"]
    assert [(it.node, it.text, it.partial) for it in messages] == [
        ("model", "Done: ", True),
        ("model", "hello", True),
        ("model", "Done: hello", False),
    ]
    assert {it.id for it in messages} == {last.result.output["messages"][-1].id}
    assert last.result.usage == {"input_tokens": 3, "output_tokens": 2}


def test_a_model_with_the_tag_nostream_has_no_tokens():
    def think(state):
        return {"messages": [Scripted().with_config(tags=["nostream"]).invoke("hi")]}

    graph = import_graph(builder("START think", schema=MessagesState, think=think))
    messages = [it for it in Runner(graph).stream("hi") if it.kind == "message"]
    assert [(it.text, it.partial) for it in messages] == [("Done: hi", False)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_is_not_asked_to_stream_when_nobody_reads(backend, monkeypatch):
    monkeypatch.setattr(Scripted, "_stream", lambda *_, **__: 1 / 0)
    agent = Shop().create_agent()
    assert Runner(import_graph(agent), backend).run("hi").messages == ["Done: hi"]
    assert AdkChat(agent).send("hi")[-1].output["messages"][-1].text == "Done: hi"
