"""A plugin's hold on tools, across nested agents, pauses and repeated ids (H7)."""

import pytest
from adk_chat import Chat, responses
from adk_twins import Harnests, Model, call, confirm, on_both_sides, plugin

from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel, ToolCall


@on_both_sides
@pytest.mark.filterwarnings("ignore:The `plugins` argument")  # `AgentTool` passes it.
def test_plugins_guard_an_agent_that_is_a_tool(side):
    def pay() -> str:
        raise AssertionError

    inner = Model(replies=[[call("pay")], "Blocked."])
    argument = "input" if side is Harnests else "request"
    outer = Model(replies=[[call("helper", **{argument: "Pay"})], "Done."])
    block = plugin(
        before_tool=lambda tool, **_: {"error": "no way"} if tool.name == "pay" else None
    )
    helper = side.as_tool(side.agent("helper", inner, [pay]))
    Chat(side.agent("boss", outer, [helper]), plugins=[block]).say("Go")
    assert "no way" in inner.results


@pytest.mark.parametrize("is_tool", [False, True])
@pytest.mark.parametrize("has_hook", [False, True])
@pytest.mark.parametrize("first", [False, True])
def test_a_confirmation_is_for_one_call_though_its_id_comes_again(is_tool, has_hook, first):
    paid = []

    def pay(amount: int):
        paid.append(amount)

    def ask(tool, tool_context, **_):
        if tool.name == "pay" and not tool_context.tool_confirmation:
            tool_context.request_confirmation()
            return {"error": "Waiting."}
        return None

    def pays(request):
        return "Done." if request.results else ToolCall.of("pay", {"amount": 5}, "call_0")

    # A hook's reply does not pass the host, which would give the call an id of its own.
    hooks = {"before_model": lambda request: pays(request)} if has_hook else {}
    clerk = Agent("clerk", ScriptedModel(pays), tools=[pay], **hooks)
    leads = ScriptedModel(lambda r: "Done." if r.results else ToolCall("clerk", input=r.input))
    root = Agent("lead", leads, tools=[clerk]) if is_tool else clerk
    chat = Chat(root, plugins=[plugin(before_tool=ask)])
    request = chat.say("Pay").calls[-1]
    chat.send(responses({request.id: {"confirmed": first}}, request.name))
    turn = chat.say("Again")
    assert (paid, len(chat.open_requests)) == ([5] * first, 1)
    confirm(chat, turn)
    assert paid == [5] * (first + 1)


@pytest.mark.parametrize("is_tool", [False, True])
@pytest.mark.parametrize("resumable", [False, True])
def test_a_tool_stays_taken_away_over_a_pause_and_only_for_that_request(is_tool, resumable):
    paid = []

    def pay(amount: int):
        paid.append(amount)

    def note():
        return "Noted."

    def take_away(llm_request, **_):
        if "pay" in llm_request.tools_dict and len(llm_request.contents) == 1:
            del llm_request.tools_dict["pay"]

    replies = [[ToolCall("note"), ToolCall("pay", amount=amount)] for amount in (1, 2)]
    tools = [tool(note, approval=True, sequential=True), pay]
    clerk = Agent("clerk", model := ScriptedModel([*replies, "Done."]), tools=tools)
    lead = Agent("lead", ScriptedModel([ToolCall("clerk", input="Pay"), "Done."]), tools=[clerk])
    root, guard = lead if is_tool else clerk, plugin(before_model=take_away)
    chat = Chat(root, resumable=resumable, plugins=[guard])
    assert confirm(chat, confirm(chat, chat.say("Pay"))).output == "Done."
    assert paid == [2]
    assert "not available" in model.requests[1].results[1].text
