"""What handlers and streams see of agents, beside `create_agent` (H4, H7)."""

import asyncio
from collections import Counter

import pytest
from common import chain
from desk_graphs import at_depth
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.store.memory import InMemoryStore
from langgraph_thread import Thread

from harnest import Event, Node, Retry
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall

ASK = {"messages": [("user", "Pay")]}


class Model(BaseChatModel):
    """It calls `pay`, and then answers."""

    model_name: str = "till"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        calls = [{"name": "pay", "args": {"amount": 5}, "id": "c1"}]
        message = (
            AIMessage("Done") if messages[-1].type == "tool" else AIMessage("", tool_calls=calls)
        )
        message.usage_metadata = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        message.response_metadata = {"model_name": self.model_name}
        return ChatResult(generations=[ChatGeneration(message=message)])


def paying(paid):
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return (
            FakeListChatModel(responses=["paid"]).invoke("A receipt", {"run_name": "inner"}).content
        )

    return pay


def ours(pay, depth=0):
    return at_depth(Agent("desk", Model(), tools=[pay]).to_graph(), depth).build("langgraph")


def events_of(built):
    async def collect():
        return [each async for each in built.astream_events(ASK)]

    return asyncio.run(collect())


def calls_in(events):
    names = {each["run_id"]: each["name"] for each in events}
    return [
        (
            each["event"],
            each["metadata"].get("lc_agent_name"),
            names[each["parent_ids"][-1]] if each["name"] == "inner" else None,
            getattr(each["data"].get("output"), "tool_call_id", None),
        )
        for each in events
        if each["event"].startswith(("on_chat_model", "on_tool")) and "stream" not in each["event"]
    ]


@pytest.mark.parametrize("wrap", [lambda pay: pay, langchain_tool])
@pytest.mark.parametrize("depth", range(3))
def test_events_and_usage_are_those_of_langchains_agent(depth, wrap):
    seen = []
    for built in (create_agent(Model(), [paying([])], name="desk"), ours(wrap(paying([])), depth)):
        with get_usage_metadata_callback() as usage:
            seen.append((calls_in(events_of(built)), usage.usage_metadata))
    assert seen[1] == seen[0]
    assert seen[1][1]["till"]["total_tokens"] == 20


def test_a_tracer_has_each_call_under_its_node():
    def walk(run):
        for child in run.child_runs:
            yield run.name, child.name, child.run_type
            yield from walk(child)

    tracer = RunCollectorCallbackHandler()
    ours(langchain_tool(paying([]))).invoke(ASK, {"callbacks": [tracer]})
    [root] = tracer.traced_runs
    calls = Counter(each[:2] for each in walk(root) if each[2] != "chain")
    assert calls == {("model", "till"): 2, ("run", "pay"): 1, ("pay", "inner"): 1}


class Veto(Exception):
    pass


@pytest.mark.parametrize(
    "event", ["on_chat_model_start", "on_llm_end", "on_tool_start", "on_tool_end"]
)
@pytest.mark.parametrize("wrap", [lambda pay: pay, langchain_tool])
def test_a_handler_that_raises_stops_the_call_as_it_does_langchains_agent(event, wrap):
    def refuse(*_, **__):
        raise Veto

    handler = type("Guard", (BaseCallbackHandler,), {"raise_error": True, event: refuse})()
    paid = [], []
    for built in (create_agent(Model(), [paying(paid[0])]), ours(wrap(paying(paid[1])), 1)):
        with pytest.raises(Veto):
            built.invoke(ASK, {"callbacks": [handler]})
    assert paid[1] == paid[0]


def talking():
    def jam():
        raise OSError("jammed")

    model = ScriptedModel([["One moment", ToolCall("jam")], ToolCall("jam"), "It is jammed"])
    return Agent("desk", model, tools=[jam]).to_graph()


def on_screen(chunks):
    """As LangGraph's clients put a stream together."""
    screen = {}
    for chunk in chunks:
        if isinstance(chunk, RemoveMessage):
            del screen[chunk.id]
        else:
            screen[chunk.id] = screen[chunk.id] + chunk if chunk.id in screen else chunk
    return [*screen.values()]


def parts(messages):
    names = ("id", "content", "tool_calls", "usage_metadata", "status")
    return [[getattr(each, name, None) for name in names] for each in messages]


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("depth", range(3))
def test_both_stream_modes_add_up_to_the_chat(depth, subgraphs):
    thread = Thread(at_depth(talking(), depth))
    chunks = thread.stream(ASK, stream_mode=["messages", "updates"], subgraphs=subgraphs)
    chat = thread.snapshot.values["messages"][1:]
    streamed = [each[-1][0] for each in chunks if each[-2] == "messages"]
    assert parts(on_screen(streamed)) == parts(chat)
    assert {each.name for each in streamed} == {"desk", "jam"}
    updates = [update for each in chunks if each[-2] == "updates" for update in each[-1].values()]
    assert [each for update in updates if update for each in update.get("messages", ())] == chat


def test_the_chunks_of_events_add_up_to_the_replies():
    events = events_of(talking().build("langgraph"))
    chunks = [each["data"]["chunk"] for each in events if each["event"] == "on_chat_model_stream"]
    replies = [each for each in events[-1]["data"]["output"]["messages"] if each.type == "ai"]
    assert parts(on_screen(chunks)) == parts(replies)
    assert [each["event"] for each in events].count("on_tool_error") == 2


@pytest.mark.filterwarnings("ignore:.*(beta|experimental)")
@pytest.mark.parametrize("depth", range(2))
def test_version_3_of_the_events_has_each_reply_with_its_tokens(depth):
    async def collect():
        run = await at_depth(talking(), depth).build("langgraph").astream_events(ASK, version="v3")
        return [
            ([token async for token in each.text], len((await each.output).tool_calls))
            async for each in run.messages
        ]

    assert asyncio.run(collect()) == [
        (["One", " moment"], 1),
        ([], 1),
        (["It", " is", " jammed"], 0),
    ]


def test_the_events_of_a_quiet_agent_have_no_token():
    graph = chain(a=Agent("a", ScriptedModel(["a secret"]), speak=False), end=len)
    events = events_of(graph.build("langgraph"))
    assert not any(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream")
    assert "on_chat_model_end" in [each["event"] for each in events]


def test_what_a_failed_attempt_said_is_withdrawn():
    async def talk(_, context):
        yield Event(message=f"Try {context.attempt}")
        yield Event(message=f"Total {context.attempt}", partial=True)
        if context.attempt == 1:
            raise OSError
        yield "Total 2"

    thread = Thread(chain(talk=Node(talk, retry=Retry(2, delay=0))))
    chunks = [chunk for chunk, _ in thread.stream(ASK, stream_mode="messages")]
    assert [each.text for each in on_screen(chunks)] == ["Try 2", "Total 2"]


def test_each_attempt_at_a_model_call_ends():
    class Seen(BaseCallbackHandler):
        def on_llm_error(self, error, **_):
            ends.append(type(error))

        def on_llm_end(self, response, **_):
            ends.append(response.generations[0][0].text)

    ends, model = [], ScriptedModel([OSError(), "Fine"])
    agent = Agent("a", model, retry=Retry(2, delay=0, on=OSError))
    agent.build("langgraph").invoke(ASK, {"callbacks": [Seen()]})
    assert ends == [OSError, "Fine"]


def test_a_graph_that_is_a_tool_is_one_run():
    pay = tool(chain(total=lambda text: text * 2), name="pay", description="Pay.")
    model = ScriptedModel([ToolCall("pay", input="5"), "Done"])
    events = events_of(Agent("desk", model, tools=[pay]).build("langgraph"))
    start, end = (each for each in events if each["event"].startswith("on_tool"))
    assert (start["run_id"], end["data"]["output"].text) == (end["run_id"], "55")


@pytest.mark.parametrize("depth", range(3))
def test_the_context_has_the_thread_the_user_and_the_store(depth):
    def remember(text, context):
        context.host.store.put((context.user_id,), context.session_id, {"said": text})
        return text

    store = InMemoryStore()
    built = at_depth(chain(remember=remember), depth).build("langgraph", store=store)
    built.invoke(ASK, {"configurable": {"thread_id": 7, "user_id": "ann"}})
    assert store.get(("ann",), "7").value == {"said": "Pay"}


def test_an_authenticated_user_comes_before_one_that_a_client_names():
    keys = {"user_id": "bob", "langgraph_auth_user": type("User", (), {"identity": "ann"})()}
    built = chain(who=lambda _, context: context.user_id).build("langgraph")
    assert built.invoke(ASK, {"configurable": keys})["value"] == "ann"
