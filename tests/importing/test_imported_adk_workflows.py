"""Imported ADK workflows beside their originals."""

import asyncio
import threading

import pytest
from adk_programs import call, content, same_as_on_adk
from google.adk.agents import LlmAgent
from google.adk.events import Event, RequestInput
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.adk.workflow import DEFAULT_ROUTE, JoinNode, RetryConfig, Workflow, node
from pydantic import BaseModel

from harnest import Message, Runner, import_graph

AT_ONCE = RetryConfig(max_attempts=3, initial_delay=0)


class Order(BaseModel):
    item: str
    amount: int = 1


def flow(*edges, name="flow", **options):
    return Workflow(name=name, edges=list(edges), **options)


def same(make, *messages, **options):
    return same_as_on_adk(make, *messages, backends=["native"], **options)


def result_of(*edges, message="Hello.", **options):
    return same(lambda _: flow(*edges), message, **options)[0][-1]


def giving(name, value=None):
    return node(lambda: name if value is None else value, name=name)


def tally(ctx):
    ctx.state["n"] = ctx.state.get("n", 0) + 1
    return ctx.state["n"]


def test_the_graph_has_the_workflows_nodes_and_routes():
    def pick(node_input: str):
        return Event(route=node_input)

    def make(_):
        return flow(("START", pick, {"a": giving("START"), DEFAULT_ROUTE: giving("_end")}))

    assert [each[1] for each in same_as_on_adk(make, "a", "b")[0]] == ["START", "_end"]
    graph = import_graph(make(None))
    assert {"pick", "START_", "_end_"} <= graph.nodes.keys()
    assert [[*e.route] for e in graph.edges if e.source == "pick"] == [["a"], ["(default)"]]


def test_parameters_come_from_the_input_and_the_state_with_their_types():
    def total(node_input: Order, price: float, currency="EUR"):
        return [node_input.amount * price, currency]

    result = result_of(
        ("START", total), message='{"item": "mug", "amount": 2}', state={"price": "4"}
    )
    assert result[1] == [8.0, "EUR"]
    assert result_of(("START", total), message='{"item": "mug"}')[1] == "WorkflowDataError"


def test_no_output_is_none_and_an_unknown_route_ends_the_branch():
    def silent():
        return Event(route="on")

    def lost(node_input):
        return Event(message=f"Got {node_input}.", route="nowhere")

    assert result_of(("START", silent, {"on": lost}), (lost, {"x": giving("x")}))[1] == "Got None."


def test_two_outputs_at_the_ends_are_an_error():
    assert result_of(("START", (giving("a"), giving("b"))))[1] == "WorkflowConfigurationError"


def test_a_join_never_fires_without_one_of_its_sources():
    def pick():
        return Event(route="a")

    a, b, join = giving("a"), giving("b"), JoinNode(name="join")
    assert result_of(("START", pick, {"a": a, "b": b}), ((a, b), join)) == ("completed", None, {})


def test_a_join_in_a_loop_keeps_the_value_from_before_the_loop():
    def check(node_input):
        return Event(output=node_input, route="again" if node_input["tally"] < 3 else "out")

    def out(node_input):
        return node_input

    join, lap = JoinNode(name="join"), node(tally)
    edges = ("START", (giving("once"), lap), join, check), (check, {"again": lap, "out": out})
    assert result_of(*edges)[1] == {"once": "once", "tally": 3}


def test_parallel_nodes_and_items_lose_no_count():
    def items():
        return [1, 2, 3]

    branches = node(tally, name="a"), node(tally, name="b")
    edges = "START", branches, JoinNode(name="join"), items, node(tally, parallel_worker=True)
    assert result_of(edges) == ("completed", [3, 4, 5], {"n": 5})


def test_a_node_that_two_branches_reach_runs_once_for_each():
    def log(ctx, node_input):
        ctx.state["log"] = [*ctx.state.get("log", []), [node_input, ctx.run_id]]

    assert result_of(("START", (giving("a"), giving("b")), log))[2] == {
        "log": [["a", "1"], ["b", "2"]]
    }


def test_a_workers_items_overlap_and_may_be_an_agents():
    barrier = asyncio.Barrier(2)

    async def meet(node_input):
        await asyncio.wait_for(barrier.wait(), 30)
        return node_input

    graph = import_graph(flow(("START", giving("l", [1, 2]), node(meet, parallel_worker=True))))
    assert Runner(graph).run("Go.").output == [1, 2]

    def make(models):
        echo = models.of(lambda request: request.contents[-1].parts[0].text * 2)
        return flow(
            ("START", giving("l", ["a", "b"]), LlmAgent(name="e", model=echo, parallel_worker=True))
        )

    assert same(make, is_parallel=True)[0][0][1] == ["aa", "bb"]


def test_the_writes_of_failed_attempts_stay_even_if_the_node_fails():
    def flaky(ctx):
        if tally(ctx) < 5:
            raise OSError("down")
        return ctx.attempt_count

    seen, _ = same(lambda _: flow(("START", flaky), retry_config=AT_ONCE), "One.", "Two.")
    assert seen == [("failed", "OSError", "down"), ("completed", 2, {"n": 5})]


def test_a_node_times_out_with_adks_error():
    async def slow():
        await asyncio.Event().wait()

    assert result_of(("START", node(slow, timeout=0.01)))[1] == "NodeTimeoutError"


def test_a_state_schema_applies_to_nested_nodes():
    inner = flow(("START", tally), name="inner")
    seen, _ = same(lambda _: flow(("START", inner), state_schema=Order))
    assert seen[0][1] == "StateSchemaError"


def test_a_tool_is_a_node():
    def double(n: int) -> int:
        return 2 * n

    assert result_of(("START", giving("n", {"n": 4}), FunctionTool(double)))[1] == 8


def test_a_message_is_streamed_while_its_node_runs():
    heard = threading.Event()

    def talk():
        yield Event(message="Wait.")
        yield heard.wait(30)

    for event in Runner(import_graph(flow(("START", talk)))).stream("Go."):
        if isinstance(event, Message):
            heard.set()
    assert event.result.output is True


def ask():
    return RequestInput(message="What?", response_schema=Order)


def test_a_request_for_input_is_a_pause_of_its_node_whose_answer_is_the_output():
    seen, _ = same_as_on_adk(lambda _: flow(("START", ask)), answer=lambda _: {"item": "mug"})
    assert seen == [("paused", ["What?"]), ("completed", {"item": "mug", "amount": 1}, {})]
    assert Runner(import_graph(flow(("START", ask)))).run("Go.").pauses[0].node == "ask"


def test_other_branches_go_on_until_they_ask_too():
    def later():
        return RequestInput(message="And?", response_schema=Order)

    def make(_):
        join = JoinNode(name="join")
        return flow(("START", ask, join), ("START", giving("a"), giving("b"), later, join))

    assert same(make, answer=lambda _: {"item": "mug"})[0][0] == ("paused", ["And?", "What?"])


def test_a_node_that_two_branches_reach_asks_for_each():
    def echo(ctx, node_input):
        if node_input not in ctx.resume_inputs:
            return RequestInput(interrupt_id=node_input, message=node_input)
        return ctx.state.update({node_input: ctx.resume_inputs[node_input]})

    graph = import_graph(
        flow(("START", (giving("a"), giving("b")), node(echo, rerun_on_resume=True)))
    )
    result = (runner := Runner(graph)).run("Go.")
    while result.pauses:
        result = runner.resume(result.run_id, {p.id: p.prompt.upper() for p in result.pauses})
    assert result.state == {"a": "A", "b": "B"}


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_pause_drops_temp_keys_and_strips_the_text_of_a_model(is_nested):
    def again(ctx, node_input):
        if not ctx.resume_inputs:
            ctx.state["temp:t"] = 1
            return RequestInput(message=node_input)
        return [node_input, ctx.state.get("temp:t")]

    def make(models):
        agent = LlmAgent(name="a", model=models(" Hi.\n"))
        first = flow(("START", agent), name="inner") if is_nested else agent
        return flow(("START", first, node(again, rerun_on_resume=True)))

    assert same(make)[0] == [("paused", [" Hi.\n"]), ("completed", ["Hi.", None], {})]


def test_a_workflows_output_is_no_message_to_a_later_turns_agent():
    def make(models):
        agent = LlmAgent(name="a", model=models("Hi."), include_contents="default")
        return flow(("START", agent, giving("last")))

    assert "last" not in str(same(make, "One.", "Two.")[1])


def test_an_agent_that_is_retried_after_a_pause_keeps_its_exchange():
    def order():
        return None

    def make(models):
        model = models(call("order"), OSError("down"), "Done.")
        agent = LlmAgent(name="b", model=model, tools=[LongRunningFunctionTool(order)])
        first = LlmAgent(name="a", model=models(" Hi.\n"))
        return flow(("START", first, node(agent, retry_config=AT_ONCE)))

    seen, sent = same(make)
    assert (seen[-1][1], sent[-1]) == ("Done.", sent[-2])
    assert sent[-1]["contents"][0]["parts"] == [{"text": "Hi."}]


def test_after_a_pause_an_agent_is_sent_its_failed_attempts_too():
    def order():
        return None

    def make(models):
        model = models(call("missing"), OSError("down"), call("order"), "Done.")
        agent = LlmAgent(name="a", model=model, tools=[LongRunningFunctionTool(order)])
        return flow(("START", node(agent, retry_config=AT_ONCE)))

    assert [len(each["contents"]) for each in same(make)[1]] == [1, 3, 1, 5]


def test_a_second_reply_of_an_agent_fails_its_node_and_is_still_its_output_key():
    def make(models):
        replies = iter([content("Second."), None])
        agent = LlmAgent(name="a", model=models("First."), output_key="k", instruction="{k?}")
        agent.after_agent_callback = lambda callback_context: next(replies)
        return flow(("START", agent))

    seen, sent = same(make, "One.", "Two.")
    assert (seen[0][1], sent[1]["config"]["system_instruction"]) == ("ValueError", "Second.")


@pytest.mark.parametrize("root", [node(tally), node(tally, parallel_worker=True)])
def test_a_single_node_is_a_program(root):
    assert same(lambda _: root)[0][0][2] == {"n": 1}
