"""A plugin or a limit that stops the run, which nothing in the graph gets round (H7)."""

import asyncio

import pytest
from adk_chat import Chat
from adk_twins import (
    CALLBACKS,
    Adks,
    Desk,
    Model,
    call,
    content,
    on_both_sides,
    plugin,
)
from common import chain
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import RunConfig
from google.adk.workflow import Workflow

from harnest import (
    DEFAULT,
    END,
    ERROR,
    START,
    BackendError,
    Edge,
    Graph,
    Node,
    Retry,
)
from harnest.agent import Agent, Router
from harnest.testing import ScriptedModel, ToolCall


def stubborn(model, tools=()):
    """It would try again, and then go on by an `ERROR` edge."""
    agent = Agent("a", model, tools=tools, retry=Retry(3, on=BaseException, delay=0))
    nodes = {"a": Node(agent, retry=Retry(3, delay=0)), "rescue": lambda failure: "Rescued"}
    return Graph("g", nodes, [Edge(START, "a"), Edge("a", "rescue", ERROR)])


@pytest.mark.parametrize("callback", [*CALLBACKS, "on_tool_error"])
def test_a_plugin_that_raises_stops_the_run(callback):
    raised, failures = [], []

    def refuse(**_):
        raised.append(callback)
        raise PermissionError("policy")

    def work():
        return 1 / (callback != "on_tool_error")

    guard = plugin(on_agent_error=lambda error, **_: failures.append(error), **{callback: refuse})
    chat = Chat(stubborn(ScriptedModel([ToolCall("work"), "Done."]), [work]), plugins=[guard])
    with pytest.raises(RuntimeError, match=f"during '{callback}_callback' callback: policy"):
        chat.say("Go")
    assert raised == [callback]
    assert len(failures) == (not callback.endswith("agent"))
    assert "Rescued" not in str(chat.session)
    assert chat.session.events[-1].error_code == "RuntimeError"


@on_both_sides
def test_max_llm_calls_holds(side):
    chat = Desk(side, [[call("pay", amount=1)]] * 2 + ["Done."])
    with pytest.raises(LlmCallsLimitExceededError):
        chat.say("Pay", run_config=RunConfig(max_llm_calls=2))
    assert chat.paid == [1, 1]
    assert chat.say("Well?").texts[-1] == "Done."
    assert chat.model.results.count("paid") == 2


def test_no_retry_or_error_edge_gets_round_max_llm_calls():
    model = ScriptedModel(lambda request: OSError("down"))
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(stubborn(model)).say("Go", run_config=RunConfig(max_llm_calls=2))
    assert len(model.requests) == 2


def test_the_limit_stops_the_run_at_adks_own_agent_too():
    nodes = {
        "ours": Agent("ours", ScriptedModel(["Hi"])),
        "own": Adks.agent("own", Model(replies=["Hi"])),
        "rescue": lambda failure: "Rescued",
    }
    edges = [Edge(START, "ours"), Edge("ours", "own"), Edge("own", "rescue", ERROR)]
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(Graph("g", nodes, edges)).say("Go", run_config=RunConfig(max_llm_calls=1))


def test_the_limit_cancels_the_tasks_beside_it():
    async def hang(value):
        await asyncio.Event().wait()

    twice = chain("twice", **{n: Agent(n, ScriptedModel(["Hi"])) for n in "ab"})
    edges = [Edge(START, "hang"), Edge(START, "twice"), Edge("twice", END)]
    graph = Graph("g", {"hang": hang, "twice": twice}, edges)
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(graph).say("Go", run_config=RunConfig(max_llm_calls=1))


def routed(ran):
    """Its models have no reply to give."""
    nodes = {"pick": Router(ScriptedModel([]), {"a": "Always."}), "a": ran.append}
    nodes["other"] = lambda value: ran.append("other")
    edges = [Edge(START, "pick"), Edge("pick", "a", "a")]
    return Graph("g", nodes, [*edges, Edge("pick", "other", DEFAULT), Edge("pick", "other", ERROR)])


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("answer", ["Closed.", "a", '{"closed": true}'])
def test_a_plugins_words_for_a_router_end_the_turn(answer, resumable):
    ran, answers = [], [answer, '{"value": "a"}']
    guard = plugin(before_agent=lambda **_: content(answers.pop(0)))
    chat = Chat(routed(ran), resumable=resumable, plugins=[guard])
    turn = chat.say("One")
    assert (turn.texts, turn.events[-1].is_final_response(), ran) == ([answer], True, [])
    chat.say("Two")
    assert ran == ["Two"]


def test_a_plugins_words_for_an_agent_with_a_schema_are_shown_and_remembered():
    answers, model = [content("Closed."), None], ScriptedModel([{"n": 1}])
    agent = Agent("a", model, output_schema={"type": "object"}, history="session")
    chat = Chat(agent, plugins=[plugin(before_agent=lambda **_: answers.pop(0))])
    turn = chat.say("One")
    assert (turn.texts, turn.events[-1].author, turn.output) == (["Closed."], "a", None)
    assert chat.say("Two").output == {"n": 1}
    assert [each.text for each in model.requests[0].messages] == ["One", "Closed.", "Two"]


def test_they_stop_a_larger_workflow_too():
    ran = []

    def later(node_input):
        ran.append("later")

    outer = Workflow(name="outer", edges=[("START", routed(ran).build("adk"), later)])
    with pytest.raises(BackendError, match="Closed"):
        Chat(outer, plugins=[plugin(before_agent=lambda **_: content("Closed."))]).say("One")
    assert ran == []


def test_they_fail_the_call_of_an_agent_that_is_a_tool():
    helper = Agent("helper", ScriptedModel([]), output_schema={"type": "object"})
    model = ScriptedModel([ToolCall("helper", input="Go"), "Sorry."])
    guard = plugin(
        before_agent=lambda agent, **_: content("Closed.") if agent.name == "helper" else None
    )
    assert Chat(Agent("lead", model, tools=[helper]), plugins=[guard]).say("Go").output == "Sorry."
    [result] = model.requests[-1].results
    assert (result.failed, "Closed." in result.text) == (True, True)
