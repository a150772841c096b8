import asyncio

import pytest
from adk_chat import Chat, responses, text
from common import chain
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.events import Event as AdkEvent
from google.adk.events import RequestInput
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool
from google.adk.workflow import START as ADK_START
from google.adk.workflow import BaseNode, Workflow
from google.genai import types
from pydantic import BaseModel
from sample_graphs import asking, fork, noting

from harnest import (
    ERROR,
    START,
    Edge,
    Event,
    Graph,
    Map,
    Node,
    NodeError,
    Retry,
    Runner,
    ToolCall,
    UnsupportedError,
)
from harnest.agent import Agent
from harnest.testing import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:.*SequentialAgent", "ignore:.*EXPERIMENTAL")


class Scripted(BaseLlm):
    """Gives the part, or the text, that `script` makes of the request."""

    model: str = "scripted"
    script: object

    async def generate_content_async(self, llm_request, stream=False):
        reply = self.script(llm_request)
        part = types.Part(text=reply) if isinstance(reply, str) else reply
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def agent(name, script, **options):
    return LlmAgent(name=name, model=Scripted(script=script), **options)


def last_text(request):
    return request.contents[-1].parts[0].text


class Shout(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield node_input.upper()


def whisper(node_input: str):
    return node_input.upper()


def shouters():
    return {
        "BaseNode": Shout(name="shout"),
        "LlmAgent": agent("shout", lambda request: last_text(request).upper()),
        "Workflow": Workflow(name="shout", edges=[(ADK_START, whisper)]),
        "built": chain("shout", up=str.upper).build("adk"),
    }


@pytest.fixture(params=["hosted", "runner"])
def run(request):
    if request.param == "hosted":
        return lambda graph, said: Chat(graph).say(said).output
    return lambda graph, said: Runner(graph, "adk").run(said).output


@pytest.mark.parametrize("kind", shouters())
def test_an_own_node_runs_anywhere_in_a_graph(run, kind):
    own = shouters()[kind]
    graph = fork(
        bare=own,
        limited=Node(own, timeout=60),
        nested=chain("nested", prefix=lambda text: f"in {text}", own=own),
        mapped=chain("mapped", split=str.split, each=Map(own)),
    )
    assert run(graph, "a b c") == {
        "bare": "A B C",
        "limited": "A B C",
        "nested": "IN A B C",
        "mapped": ["A", "B", "C"],
    }


@pytest.mark.parametrize("backend", ["native", "langgraph"])
@pytest.mark.parametrize("kind", shouters())
def test_other_backends_refuse_it(backend, kind):
    graph = chain(inner=chain("inner", own=Map(shouters()[kind])))
    with pytest.raises(UnsupportedError, match="'inner/own'"):
        graph.build(backend)


def test_an_agent_with_an_output_schema_gives_a_dict(run):
    class Verdict(BaseModel):
        score: int

    judge = agent("judge", lambda request: '{"score": 3}', output_schema=Verdict)
    assert run(chain(judge=judge, read=lambda verdict: verdict["score"]), "hi") == 3


def test_an_agent_is_given_a_structured_value_as_json(run):
    graph = chain(make=lambda value: {"n": [1]}, echo=agent("echo", last_text))
    assert run(graph, "hi").replace(" ", "") == '{"n":[1]}'


def test_a_sequential_agent_is_given_the_value_and_gives_its_last_text(run):
    def first(request):
        texts = [part.text for content in request.contents for part in content.parts]
        return "saw it" if "the value" in texts else f"missed it in {texts}"

    steps = [
        agent("one", first, output_key="one"),
        agent("two", lambda request: request.config.system_instruction[:6], instruction="{one}"),
    ]
    graph = chain(make=lambda value: "the value", steps=SequentialAgent(name="s", sub_agents=steps))
    assert run(graph, "hi") == "saw it"


def test_an_agents_instruction_reads_the_graphs_state(run):
    def instruction(request):
        return request.config.system_instruction.split("\n")[0]

    def write(key):
        return lambda value: Event(state_delta={key: value})

    reader = agent("reader", instruction, instruction="{outer} and {inner}")
    inner = chain("inner", rename=lambda value: "b", write=write("inner"), reader=reader)
    assert run(chain(write=write("outer"), inner=inner), "a") == "a and b"
    nodes = {"one": write("outer"), "two": write("inner"), "reader": reader}
    assert run(chain(**nodes, options={"private": ["inner"]}), "a") == "a and a"


def test_agents_that_read_the_chat_each_see_their_own_item_last(run):
    boss = agent("boss", last_text, sub_agents=[agent("aide", last_text)])
    steps = SequentialAgent(name="steps", sub_agents=[agent("echo", last_text)])
    graph = chain(split=str.split, both=fork("both", boss=Map(boss), steps=Map(steps)))
    assert run(graph, "a b") == {"boss": ["a", "b"], "steps": ["a", "b"]}


def test_an_agent_that_reads_the_chat_may_follow_a_reply_in_text():
    steps = SequentialAgent(name="steps", sub_agents=[agent("echo", last_text)])
    chat = Chat(chain(ask=asking([]), steps=steps))
    chat.say("hi")
    assert chat.say("go on").output == "go on"


def test_an_agent_that_ends_the_graph_is_not_repeated():
    turn = Chat(chain(talk=agent("talk", lambda request: "Hello"))).say("hi")
    assert (turn.output, turn.texts) == ("Hello", ["Hello"])


def test_an_own_nodes_route_is_followed(run):
    class Router(BaseNode):
        async def _run_impl(self, *, ctx, node_input):
            yield AdkEvent(route=node_input)

    nodes = {"router": Router(name="router"), "a": lambda v: f"a {v}", "b": lambda v: f"b {v}"}
    edges = [Edge(START, "router"), Edge("router", "a", "left"), Edge("router", "b", "right")]
    assert run(Graph("flow", nodes, edges), "right") == "b right"


def failing(times):
    attempts = []

    def script(request):
        attempts.append(1)
        if len(attempts) <= times:
            raise ConnectionError("down")
        return "up"

    return agent("model", script)


def test_a_failing_agent_is_retried_caught_or_reported(run):
    assert run(chain(model=Node(failing(2), retry=Retry(3, delay=0))), "hi") == "up"
    nodes = {"model": failing(1), "rescue": lambda failure: failure.type}
    edges = [Edge(START, "model"), Edge("model", "rescue", ERROR)]
    assert run(Graph("flow", nodes, edges), "hi") == "ConnectionError"
    with pytest.raises(NodeError, match="'model' failed: ConnectionError: down"):
        run(chain(model=failing(1)), "hi")


def test_an_agent_before_a_pause_is_not_asked_again():
    prompts = []
    model = agent("model", lambda request: prompts.append(last_text(request)) or "draft")
    chat = Chat(chain(before=model, ask=asking([]), after=model))
    assert chat.answer({chat.say("hi").asked["ask"]: "go on"}).output == "draft"
    assert prompts == ["hi", "go on"]


class Ask(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield RequestInput(message=f"{node_input}?")


@pytest.mark.parametrize("resumable", [False, True])
def test_an_own_node_may_ask_in_adks_way_in_the_top_graph(resumable):
    calls, seen = [], []
    nodes = {"first": noting(calls), "ask": Ask(name="ask"), "beside": noting(calls)}
    edges = [Edge(START, "first"), Edge("first", "ask"), Edge("first", "beside")]
    edges += [Edge("ask", "last"), Edge("last", "END")]
    chat = Chat(Graph("flow", {**nodes, "last": seen.append}, edges), resumable=resumable)
    [call] = chat.say("hi").calls
    chat.answer({call.id: "yes"})
    assert (calls, seen) == (["first", "beside"], ["yes"])


def test_two_own_nodes_and_a_pause_wait_side_by_side():
    chat = Chat(fork(a=Ask(name="a"), b=Ask(name="b"), c=asking([])))
    a, b = chat.say("hi").calls
    chat.answer({b.id: "two"})
    asked = chat.answer({a.id: "one"}).asked
    assert chat.answer({asked["c"]: "three"}).output == {"a": "one", "b": "two", "c": "three"}


def test_a_tool_that_needs_confirmation_runs_once_it_has_it():
    paid = []

    def pay():
        """Pays."""
        paid.append(1)
        return "paid"

    def script(request):
        answered = request.contents[-1].parts[0].function_response
        return "Done." if answered else types.Part.from_function_call(name="pay", args={})

    cashier = agent("cashier", script, tools=[FunctionTool(pay, require_confirmation=True)])
    chat = Chat(chain(cashier=cashier, shout=str.upper))
    call = chat.say("pay").calls[-1]
    assert (call.name, paid) == ("adk_request_confirmation", [])
    assert chat.send(responses({call.id: {"confirmed": True}}, call.name)).output == "DONE."
    assert paid == [1]


def test_elsewhere_adks_way_of_asking_is_refused():
    with pytest.raises(UnsupportedError, match=r"'inner/ask'.*Use Pause"):
        Chat(chain(inner=chain("inner", ask=Ask(name="ask")))).say("hi")
    error = Runner(chain(ask=Ask(name="ask")), "adk").run("hi").error
    assert isinstance(error, UnsupportedError)


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("kind", ["lone", "sequential", "nested"])
def test_a_client_may_leave_at_the_reply_of_an_agent_that_ends_the_graph(kind, is_last, resumable):
    def count(said, context):
        seen.append([each.text for each in context.transcript])
        return Event(state_delta={"turns": context.state.get("turns", 0) + 1})

    async def leave_at_the_reply():
        async with chat.events(text("one")) as events:
            async for event in events:
                if event.is_final_response() and event.content:
                    break
        return event.content.parts[0].text

    talk, seen = agent("talk", lambda request: "Hello"), []
    own = {"lone": talk, "nested": chain("inner", talk=talk)}.get(kind)
    own = own or SequentialAgent(name="s", sub_agents=[talk])
    chat = Chat(chain(count=count, own=own, **{} if is_last else {"n": len}), resumable=resumable)
    assert asyncio.run(leave_at_the_reply()) == "Hello"
    chat.say("Hello")
    assert chat.state == {"turns": 2 if is_last else 1}
    assert seen[1] == (["one", "Hello", "Hello"] if is_last else ["one", "Hello"])
    chat.say("three")
    assert seen[2][: len(seen[1])] == seen[1]


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("shape", ["root", "nested", "in a workflow", "no writes"])
def test_agents_are_later_shown_the_same_as_if_it_had_stayed(shape, resumable):
    def route(said, context):
        writes = {} if shape == "no writes" else {"turns": context.state.get("turns", 0) + 1}
        way = "desk" if said == "four" else "own"
        return Event(said.replace("secret", "?"), way, state_delta=writes)

    def before(node_input):
        return node_input.parts[0].text

    def talk(leaves):
        model = ScriptedModel(["Done"])
        own = agent("own", lambda request: "Hello")
        nodes = {"route": route, "desk": Agent("desk", model)}
        nodes["own"] = chain("inner", own=own) if shape == "nested" else own
        ways = [Edge("route", way, way) for way in ("desk", "own")]
        root = Graph("g", nodes, [Edge(START, "route"), *ways]).build("adk")
        if shape == "in a workflow":
            root = Workflow(name="outer", edges=[(ADK_START, before, root)])
        chat = Chat(root, resumable=resumable)
        for said in ("my secret", "three"):
            assert chat.say_and_leave(said, at="Hello") if leaves else chat.say(said)
        chat.say("four")
        return chat, [each.text for each in model.requests[0].messages]

    (stayed, shown), (left, shown_after_leaving) = talk(False), talk(True)
    assert shown_after_leaving == shown == ["my ?", "Hello", "three", "Hello", "four"]
    assert left.state == stayed.state


def test_a_tools_write_that_stands_is_not_reported_as_undone():
    def note() -> Event:
        return Event("noted", state_delta={"note": 1})

    model = ScriptedModel([ToolCall("note"), "Done", "Again"])
    desk, own = Agent("desk", model, tools=[note]), agent("own", lambda request: "Hello")
    chat = Chat(chain(desk=desk, own=own))
    assert chat.say_and_leave("one", at="Hello")
    chat.say("two")
    assert [each.text for each in model.requests[-1].messages if each.role == "tool"] == ["noted"]
    assert chat.state == {"note": 1}
