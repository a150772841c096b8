"""Imported ADK tools that wait for a person, beside their originals."""

import asyncio

import pytest
from adk_programs import Models, call, same_as_on_adk, transfer
from google.adk.agents import LlmAgent
from google.adk.tools import FunctionTool, LongRunningFunctionTool

from harnest import Runner, import_graph
from harnest_adk._importing.original import OriginalSession

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL")


def count(tool_context):
    tool_context.state["n"] = tool_context.state.get("n", 0) + 1
    return tool_context.state["n"]


def pay(tool_context):
    tool_context.state["paid"] = True
    return "Paid."


def same(make, *messages, **options):
    return same_as_on_adk(make, *messages, backends=["native"], **options)


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_a_confirmation_is_an_approval(answer):
    def make(models):
        tools = [FunctionTool(pay, require_confirmation=True), count]
        return LlmAgent(name="a", model=models([call("pay"), call("count")], "Done."), tools=tools)

    seen, _ = same_as_on_adk(make, answer=lambda _: answer)
    assert seen[1][2] == {"n": 1} | ({"paid": True} if answer == "yes" else {})


def test_the_reason_for_a_no_reaches_the_model():
    tools = [FunctionTool(pay, require_confirmation=True)]
    model = (models := Models())(call("pay"), "Done.")
    runner = Runner(import_graph(LlmAgent(name="a", model=model, tools=tools)))
    paused = runner.run("Pay.")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: {"no": "Too much."}}).state == {}
    assert models.sent[-1]["contents"][-1]["parts"][0]["function_response"]["response"] == {
        "error": "This tool call is rejected.",
        "rejection_reason": "Too much.",
    }


def test_a_confirmation_with_no_hint_of_its_own_shows_the_arguments():
    def send(to: str, amount: int):
        return "Sent."

    def make(models):
        model = models(call("send", to="Ann", amount=5), "Done.")
        return LlmAgent(
            name="a", model=model, tools=[FunctionTool(send, require_confirmation=True)]
        )

    prompts = same(make)[0][0][1]
    assert prompts == ["Please approve or reject the tool call send(amount=5, to='Ann')."]


def test_a_confirmation_may_ask_for_a_payload():
    def leave(tool_context):
        if not (answer := tool_context.tool_confirmation):
            return tool_context.request_confirmation(hint="How many?", payload={"days": 0})
        tool_context.state["days"] = answer.payload["days"]
        return None

    def make(models):
        return LlmAgent(name="a", model=models(call("leave"), "Done."), tools=[leave])

    seen, _ = same(make, answer=lambda _: {"payload": {"days": 3}})
    assert seen == [
        ("paused", [{"message": "How many?", "payload": {"days": 0}}]),
        ("completed", "Done.", {"days": 3}),
    ]


def test_a_long_running_tool_waits_for_its_result():
    def order():
        return {"status": "pending"}

    def make(models):
        model = models(call("order"), "Ordered.", "It has come.")
        return LlmAgent(name="a", model=model, tools=[LongRunningFunctionTool(order)])

    seen, sent = same(make, answer=lambda _: {"status": "delivered"})
    assert seen[0] == (
        "paused",
        [{"tool": "order", "arguments": {}, "result": {"status": "pending"}}],
    )
    assert "delivered" in str(sent[-1]["contents"])


@pytest.mark.parametrize("waits", [True, False])
def test_a_transfer_beside_a_call_that_waits_for_a_person(waits):
    tool = LongRunningFunctionTool(pay) if waits else FunctionTool(pay, require_confirmation=True)

    def make(models):
        other = LlmAgent(name="other", model=models("Other."))
        model = models([call("pay"), transfer("other")], "Root.")
        return LlmAgent(name="root", model=model, tools=[tool], sub_agents=[other])

    assert [each[0] for each in same(make)[0]] == ["paused"] * waits + ["completed"]


def test_the_write_of_a_call_that_has_no_result_yet_gives_way_to_the_others():
    def order(tool_context):
        count(tool_context)

    def make(models):
        model = models([call("count"), call("order")], call("count"), "Done.")
        return LlmAgent(name="a", model=model, tools=[count, LongRunningFunctionTool(order)])

    assert same(make)[0][-1] == ("completed", "Done.", {"n": 2})


def test_the_answer_is_the_result_in_the_chat_if_the_tool_gave_none():
    def order():
        return None

    model = Models()(call("order"), "Done.")
    runner = Runner(
        import_graph(LlmAgent(name="a", model=model, tools=[LongRunningFunctionTool(order)]))
    )
    paused = runner.run("Go.")
    chat = runner.resume(paused.run_id, {paused.pauses[0].id: "Here."}).transcript
    results = [(each.call_id, each.text) for each in chat if each.role == "tool"]
    assert results == [(chat[1].calls[0].id, "Here.")]


@pytest.mark.parametrize(
    "waiting", [FunctionTool(pay, require_confirmation=True), LongRunningFunctionTool(pay)]
)
def test_a_new_message_drops_an_open_question(waiting):
    def make(models):
        model = models(call("count"), call("pay"), "As you wish.")
        return LlmAgent(name="a", model=model, tools=[waiting, count])

    async def on_adk(session):
        assert (await session.say("Pay.", None)).status == "paused"
        return await session.say("Never mind.", None)

    expected = asyncio.run(on_adk(OriginalSession(make(original := Models()))))
    runner = Runner(import_graph(make(models := Models())))
    assert runner.run("Pay.", session_id="s").status == "paused"
    result = runner.run("Never mind.", session_id="s")
    assert (result.output, result.state) == (expected.output, expected.state)
    assert models.sent == original.sent
