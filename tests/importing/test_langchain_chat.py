"""An imported agent's chat, under a `Runner` and under each framework's own."""

import operator
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from google.adk.agents.run_config import StreamingMode
from google.genai import types
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    after_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_agents import AdkChat, Scripted, Shop, lines, shown
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from langgraph_programs import BACKENDS, builder
from pydantic import BaseModel

from harnest import START, Attachment, ChatMessage, Edge, Graph, NodeError, Runner, import_graph
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

TURN = ["refund A1", "refund()", "Refunded A1.", "Done: Refunded A1."]
THREAD = {"configurable": {"thread_id": "one"}}

every_agent = pytest.mark.parametrize(
    ("kind", "is_async"), [(kind, is_async) for kind in Shop.KINDS for is_async in (False, True)]
)


def on_langgraph(program):
    return import_graph(program).build("langgraph", checkpointer=InMemorySaver())


@every_agent
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_session_under_a_runner(kind, is_async, backend):
    shop = Shop(is_async=is_async)
    runner = Runner(import_graph(getattr(shop, kind)()), backend)
    first = runner.run("refund A1", session_id="one")
    assert lines(first.transcript) == lines(first.output["messages"]) == TURN
    assert [it.id for it in first.transcript] == [it.id for it in first.output["messages"]]
    assert first.messages == TURN[-1:]
    assert first.usage == {"input_tokens": 6, "output_tokens": 4}
    second = runner.run("thanks", session_id="one")
    assert shop.model.requests[-1] == [*TURN, "thanks"]
    assert second.messages == ["Done: thanks"]


@every_agent
def test_a_session_under_adk(kind, is_async):
    shop = Shop(is_async=is_async)
    chat = AdkChat(getattr(shop, kind)())
    events = chat.send("refund A1")
    assert shown(events) == [("refund", {"order": "A1"}), {"result": "Refunded A1."}, TURN[-1]]
    assert [it.usage_metadata.prompt_token_count for it in events if it.usage_metadata] == [3, 3]
    assert [shown([it]) for it in events if it.is_final_response()] == [TURN[-1:]]
    assert lines(events[-1].output["messages"]) == TURN
    assert shown(chat.send("thanks")) == ["Done: thanks"]
    assert shop.model.requests[-1] == [*TURN, "thanks"]


@every_agent
def test_a_thread_under_langgraph(kind, is_async):
    shop = Shop(is_async=is_async)
    graph = on_langgraph(getattr(shop, kind)())
    asked = {"messages": [HumanMessage("refund A1", id="first")]}
    streamed = [it for it, _ in graph.stream(asked, THREAD, stream_mode="messages")]
    assert "".join(it.text for it in streamed) == "Refunded A1.Done: Refunded A1."
    assert [call["id"] for it in streamed for call in getattr(it, "tool_calls", ())] == ["call-A1"]
    result = graph.invoke({"messages": ["thanks"]}, THREAD)
    assert lines(result["messages"]) == [*TURN, "thanks", "Done: thanks"]
    assert [it.id for it in result["value"]["messages"]] == [it.id for it in result["messages"]]
    assert result["messages"][0].id == "first"


def test_a_client_of_adk_that_leaves_at_the_reply_loses_nothing():
    shop = Shop()
    chat = AdkChat(shop.create_agent(ModelCallLimitMiddleware(run_limit=5)))
    assert shown(chat.send("refund A1", leaves_at_reply=True))[-1] == TURN[-1]
    chat.send("thanks")
    assert shop.model.requests[-1] == [*TURN, "thanks"]


def test_tokens_have_the_id_of_adks_whole_event():
    events = AdkChat(Shop().create_agent()).send("hello", streaming_mode=StreamingMode.SSE)
    tokens = [it for it in events if it.partial]
    [whole] = [it for it in events if it.content and not it.partial]
    assert [it.content.parts[0].text for it in tokens] == ["Done: ", "hello"]
    assert {it.id for it in tokens} == {whole.id}


def test_attachments_reach_the_model():
    def describe(messages):
        return messages[-1].content_blocks[-1]["mime_type"]

    agent = Shop(describe).create_agent()
    file = Attachment(b"png", media_type="image/png")
    assert Runner(import_graph(agent)).run("see", attachments=[file]).messages == ["image/png"]
    part = types.Part.from_bytes(data=b"png", mime_type="image/png")
    assert shown(AdkChat(agent).send(part)) == ["image/png"]


def test_the_messages_of_an_input_join_the_transcript_unsaid():
    given = {"messages": [("system", "Be kind."), ("user", "hi"), ("ai", "Yes?"), ("user", "bye")]}
    result = Runner(import_graph(Shop().create_agent())).run(given)
    assert lines(result.transcript) == ["hi", "Yes?", "bye", "Done: bye"]
    assert result.messages == ["Done: bye"]


def test_a_router_is_counted_and_never_said():
    router, model = Scripted(script=lambda _: "billing"), Scripted()

    def route(state):
        router.invoke(state["messages"])

    def answer(state):
        return {"messages": [model.invoke(state["messages"])]}

    graph = builder("START route", "route answer", schema=MessagesState, route=route, answer=answer)
    result = Runner(import_graph(graph)).run("hi")
    assert (result.messages, result.usage["input_tokens"]) == (["Done: hi"], 6)
    events = AdkChat(graph).send("hi", streaming_mode=StreamingMode.SSE)
    assert shown(events) == ["Done: hi"]
    assert sum(bool(it.usage_metadata) for it in events) == 2
    assert sum(bool(it.interrupted) for it in events) == 1


def test_a_subgraph_speaks_once_and_only_if_its_messages_are_the_parents():
    inner = Shop().create_agent()
    outer = builder("START shop", schema=MessagesState, shop=inner)
    assert lines(Runner(import_graph(outer)).run("refund A1").transcript) == TURN
    assert shown(AdkChat(outer).send("refund A1"))[1:] == [{"result": "Refunded A1."}, TURN[-1]]

    def ask(state):
        return {"n": len(inner.invoke({"messages": ["refund A1"]})["messages"])}

    result = Runner(import_graph(builder("START ask", ask=ask))).run({"log": []})
    assert (result.output["n"], result.messages, result.usage["input_tokens"]) == (4, [], 6)


@pytest.mark.parametrize("reducer", [operator.add, None])
def test_messages_that_have_no_ids(reducer):
    def echo(state):
        reply = AIMessage("ok")
        return {"messages": [reply] if reducer else [*state["messages"], reply]}

    class Chat(TypedDict):
        messages: Annotated[list, reducer] if reducer else list

    runner = Runner(import_graph(builder("START echo", schema=Chat, echo=echo)))
    runner.run("one", session_id="s")
    second = runner.run("two", session_id="s")
    assert (
        lines(second.output["messages"]) == lines(second.transcript) == ["one", "ok", "two", "ok"]
    )
    third = runner.run("three", session_id="s", transcript=second.transcript[2:])
    assert lines(third.output["messages"]) == ["two", "ok", "three", "ok"]


def test_a_reply_is_said_as_the_middleware_leaves_it():
    @after_model
    def shout(state, runtime):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.text.upper()})]}

    *events, last = Runner(import_graph(Shop().create_agent(shout))).stream("refund A1")
    assert [it.text for it in events if it.kind == "message"] == [TURN[-1].upper()]
    assert lines(last.result.transcript) == [*TURN[:-1], TURN[-1].upper()]
    agent = Shop(lambda _: "a@b.com").create_agent(PIIMiddleware("email", apply_to_output=True))
    events = AdkChat(agent).send("who?", streaming_mode=StreamingMode.SSE)
    assert (shown(events), any(it.partial for it in events)) == (["[REDACTED_EMAIL]"], False)
    assert sum(bool(it.usage_metadata) for it in events) == 1


def test_a_summary_is_never_said_and_is_not_undone():
    shop = Shop()
    summariser = Scripted(script=lambda _: "They chatted.")
    summarising = SummarizationMiddleware(summariser, trigger=("messages", 3), keep=("messages", 1))
    runner = Runner(import_graph(shop.create_agent(summarising)))
    for text in ("one", "two", "three"):
        *events, last = runner.stream(text, session_id="s")
        assert "".join(it.text for it in events if it.kind == "message") == f"Done: {text}" * 2
    summary, question = shop.model.requests[-1]
    assert ("They chatted." in summary, question) == (True, "three")
    assert len(last.result.transcript) == 6


def test_a_call_limit_says_why_it_ends_the_turn():
    agent = Shop().create_agent(ModelCallLimitMiddleware(run_limit=1))
    expected = agent.invoke({"messages": ["refund A1"]})["messages"]
    assert shown(AdkChat(agent).send("refund A1"))[-1] == expected[-1].text


class Verdict(BaseModel):
    stars: int


def test_a_structured_response_is_the_reply():
    call = {"name": "Verdict", "args": {"stars": 4}, "id": "v"}
    agent = Shop(lambda _: AIMessage("", tool_calls=[call])).create_agent(response_format=Verdict)
    result = Runner(import_graph(agent)).run("rate it")
    assert result.output["structured_response"] == Verdict(stars=4)
    assert result.messages == shown(AdkChat(agent).send("rate it"))[-1:] == ['{"stars": 4}']


def test_a_result_that_is_returned_directly_is_the_reply():
    shop = Shop()
    shop.tool.return_direct = True
    runner = Runner(import_graph(shop.create_agent()))
    assert runner.run("refund A1", session_id="s").messages == ["Refunded A1."]
    runner.run("thanks", session_id="s")
    assert shop.model.requests[-1] == [*TURN[:-1], "thanks"]


def test_a_transcript_that_is_given_is_what_the_model_sees():
    shop = Shop()
    runner = Runner(import_graph(shop.create_agent(PIIMiddleware("email"))))
    earlier = [{"role": "user", "text": "old"}, {"role": "assistant", "text": "older"}]
    runner.run("I am a@b.com", session_id="s", transcript=earlier)
    chat = [*runner.run("two", session_id="s").transcript]
    said = ["I am [REDACTED_EMAIL]", "Done: I am [REDACTED_EMAIL]"]
    assert shop.model.requests[-1] == ["old", "older", *said, "two"]
    edited = [ChatMessage("assistant", "edited", id=chat[1].id), *chat[2:4]]
    runner.run("three", session_id="s", transcript=edited)
    assert shop.model.requests[-1] == ["edited", *said, "three"]
    runner.run("four", session_id="s", transcript=[])
    assert shop.model.requests[-1] == ["four"]


def test_a_chat_that_the_caller_keeps_does_not_bypass_a_redaction():
    shop = Shop()
    graph = import_graph(shop.create_agent(PIIMiddleware("email")))
    said = ["I am [REDACTED_EMAIL]", "Done: I am [REDACTED_EMAIL]", "two"]
    Runner(graph).run("two", transcript=Runner(graph).run("I am a@b.com").transcript)
    assert shop.model.requests[-1] == said
    built = graph.build("langgraph")
    built.invoke({"messages": [*built.invoke({"messages": ["I am a@b.com"]})["messages"], "two"]})
    assert shop.model.requests[-1] == said


def test_a_reply_that_a_node_streams_itself_and_one_that_a_later_node_rewrites():
    def think(state):
        return {"messages": [reduce(operator.add, Scripted().stream(state["messages"]))]}

    def polish(state):
        return {"messages": [AIMessage("Polished.", id=state["messages"][-1].id)]}

    graph = builder("START think", "think polish", schema=MessagesState, think=think, polish=polish)
    runner = Runner(import_graph(graph))
    first = runner.run("one", session_id="s")
    assert (first.messages, first.usage["input_tokens"]) == (["Done: one", "Polished."], 3)
    assert lines(runner.run("two", session_id="s").output["messages"])[:3] == [
        "one",
        "Polished.",
        "two",
    ]


def test_edits_of_langgraphs_thread_reach_the_model():
    shop = Shop()
    graph = on_langgraph(shop.create_agent())
    system, asked, reply = graph.invoke({"messages": [("system", "Hm."), "one"]}, THREAD)[
        "messages"
    ]
    assert graph.get_state(THREAD).values["value"]["messages"][0].type == "system"
    graph.update_state(
        THREAD, {"messages": [RemoveMessage(system.id), AIMessage("x", id=reply.id)]}
    )
    graph.invoke({"messages": ["two"]}, THREAD)
    assert shop.model.requests[-1] == [asked.text, "x", "two"]


@pytest.mark.parametrize("fails", [False, True])
def test_an_answer_to_an_interrupt_is_none_of_the_graphs_messages(fails):
    def ask(state):
        if state["messages"][-1].text == "one":
            interrupt("Sure?")

    def answer(state):
        assert not (fails and len(state["messages"]) == 1)

    graph = builder("START ask", "ask answer", schema=MessagesState, ask=ask, answer=answer)
    runner = Runner(import_graph(graph))
    paused = runner.run("one", session_id="s")
    *_, last = runner.stream_resume(paused.run_id, {paused.pauses[0].id: "quite"})
    assert last.result.status == ("failed" if fails else "completed")
    runner.run("two", session_id="s")
    assert lines(runner.run("three", session_id="s").output["messages"]) == ["one", "two", "three"]


def test_a_reply_of_a_step_that_failed_is_not_among_the_next_turns_messages():
    def speak(state):
        return {"messages": [AIMessage(f"Re: {state['messages'][-1].text}")]}

    def check(state):
        assert state["messages"][-1].text != "one"

    graph = builder("START a", "START b", schema=MessagesState, a=speak, b=check)
    chat, built = AdkChat(graph), on_langgraph(graph)
    for send in (
        lambda text: chat.send(text)[-1].output,
        lambda text: built.invoke({"messages": [text]}, THREAD)["value"],
    ):
        with pytest.raises(NodeError):
            send("one")
        assert lines(send("two")["messages"]) == ["one", "two", "Re: two"]


def test_inside_another_graph_it_never_sees_the_words_that_a_node_rewrote():
    shop = Shop()
    nodes = {"redact": lambda _: "[hidden]", "shop": import_graph(shop.create_agent())}
    runner = Runner(Graph("outer", nodes, [Edge(START, "redact"), Edge("redact", "shop")]))
    for _ in range(2):
        assert runner.run("secret", session_id="s").messages == ["Done: [hidden]"]
    assert shop.model.requests == [["[hidden]"]] * 2


def test_as_a_tool_of_an_agent_it_says_nothing_and_each_call_shows_once():
    script = ScriptedModel(lambda it: "Bye." if it.results else ToolCall("shop", input="refund A1"))
    boss = Agent("boss", script, tools=[import_graph(Shop().create_agent())])
    assert boss.build("native").run("go").messages == ["Bye."]
    parts = shown(AdkChat(boss).send("go"))
    assert [it for it in parts if type(it) is str] == ["Bye."]
    calls = [it for it in parts if type(it) is tuple]
    assert calls == [("shop", {"input": "refund A1"}), ("refund", {"order": "A1"})]


def test_as_a_tool_its_result_is_its_reply_unless_a_node_takes_its_output():
    shop = import_graph(Shop().create_agent())
    nodes = {"shop": shop, "count": lambda output: str(len(output["messages"]))}
    counting = Graph("shop", nodes, [Edge(START, "shop"), Edge("shop", "count")])
    for tool, result in (shop, TURN[-1]), (counting, "4"):
        script = ScriptedModel([ToolCall("shop", input="refund A1"), "Bye."])
        Runner(Agent("boss", script, tools=[tool])).run("go")
        assert script.requests[-1].messages[-1].text == result


@wrap_model_call
def sync_model(request, handler):
    return handler(request)


@wrap_model_call
async def async_model(request, handler):
    return await handler(request)


@wrap_tool_call
def sync_tool(request, handler):
    return handler(request)


@wrap_tool_call
async def async_tool(request, handler):
    return await handler(request)


class AsyncHook(AgentMiddleware):
    async def abefore_model(self, state, runtime):
        return None


@pytest.mark.parametrize(
    "middleware",
    [
        [sync_model, sync_tool],
        [async_model],
        [async_tool],
        [ModelCallLimitMiddleware(run_limit=9), AsyncHook()],
        [sync_model, async_tool],
        [async_model, sync_tool],
    ],
)
def test_middleware_with_one_form(middleware):
    agent = Shop().create_agent(*middleware)
    assert lines(Runner(import_graph(agent)).run("refund A1").transcript) == TURN
    assert shown(AdkChat(agent).send("refund A1"))[-1] == TURN[-1]


def test_a_tool_class_or_a_prompt_that_is_only_async():
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund it."

        def _run(self, order: str):
            raise NotImplementedError

        async def _arun(self, order: str):
            return f"Refunded {order}."

    async def prompt(state):
        return state["messages"]

    shop = Shop()
    agents = [shop.create_react_agent(prompt=prompt)]
    shop.tool = Refund()
    for agent in [*agents, shop.create_agent()]:
        assert Runner(import_graph(agent)).run("refund A1").messages == TURN[-1:]
