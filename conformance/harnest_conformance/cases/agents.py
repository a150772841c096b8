"""An agent is an ordinary graph, so the rules give it one meaning too. Its model is scripted."""

import asyncio
from typing import Any

from harnest import DEFAULT, ERROR, Edge, Event, GraphContext, NodeError, Retry
from harnest.agent import Agent, Router, TransientModelError, tool
from harnest.testing import ScriptedModel, ScriptedRequest, ToolCall
from harnest_conformance import Subject, case
from harnest_conformance._tools import Backwards, Gate, abandon, add, chain, failure, make, write


def _reporting(*calls: ToolCall) -> ScriptedModel:
    """Makes `calls`, then says what came of them."""

    def reply(request: ScriptedRequest) -> Any:
        return " | ".join(each.text for each in request.results) or list(calls)

    return ScriptedModel(reply)


def _pay(paid: list[int]) -> Any:
    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay


@case("C1", "C2", "N4")
async def an_agent_reads_state_replies_and_writes_its_key(subject: Subject) -> None:
    model = ScriptedModel(lambda request: f"{request.instruction} {request.input}")
    agent = Agent("clerk", model, "Greet {{ name }}.", output_key="reply")
    seen = await subject.run(chain({"know": write(name="Ada"), "clerk": agent}), "Hello")
    said = "Greet Ada. Hello"
    assert (seen.output, seen.messages, seen.state["reply"]) == (said, [said], said)


@case("C3", "S2")
async def an_agents_tools_overlap_and_report_in_the_order_called(subject: Subject) -> None:
    order = Backwards(3)

    async def look_up(index: int) -> str:
        await order.turn(index)
        return f"found {index}"

    model = _reporting(*(ToolCall("look_up", index=index) for index in range(3)))
    seen = await subject.run(chain({"clerk": Agent("clerk", model, tools=[look_up])}), "Go")
    assert (seen.output, len(model.requests)) == ("found 0 | found 1 | found 2", 2)


@case("C3", "E2")
async def a_tools_failure_goes_to_the_model(subject: Subject) -> None:
    def fetch() -> str:
        raise OSError("no line")

    agent = Agent("clerk", _reporting(ToolCall("fetch")), tools=[fetch])
    assert "no line" in (await subject.run(chain({"clerk": agent}), "Go")).output


@case("P1", "P3", "C4")
async def only_an_approved_tool_runs_and_the_model_is_not_asked_again(subject: Subject) -> None:
    paid = []

    @tool(approval=True)
    def pay(order: str) -> str:
        paid.append(order)
        return f"paid {order}"

    model = _reporting(ToolCall("pay", order="A"), ToolCall("pay", order="B"))
    async with subject.conversation(chain({"clerk": Agent("clerk", model, tools=[pay])})) as talk:
        a, b = (await talk.run("Pay both")).pauses
        assert (a.prompt, b.prompt, paid) == ("Allow pay(order='A')?", "Allow pay(order='B')?", [])
        output = (await talk.answer({a.id: "no", b.id: "yes"})).output
    refused, allowed = output.split(" | ")
    assert "did not allow" in refused
    assert (allowed, paid, len(model.requests)) == ("paid B", ["B"], 2)


@case("T6")
async def an_agent_remembers_its_own_session_alone(subject: Subject) -> None:
    model = ScriptedModel(lambda request: "+".join(each.text for each in request.messages))
    graph = chain({"clerk": Agent("clerk", model)})
    async with subject.conversation(graph) as talk:
        assert (await talk.run("one")).output == "one"
        assert (await talk.run("two")).output == "one+one+two"
    assert (await subject.run(graph, "three")).output == "three"


@case("E1", "E3")
async def a_model_is_tried_again_only_for_a_passing_fault(subject: Subject) -> None:
    def asking(fault: Exception) -> Any:
        agent = Agent("clerk", ScriptedModel([fault, "here"]), retry=Retry(2, delay=0))
        return subject.run(chain({"clerk": agent}), "Hello")

    assert (await asking(TransientModelError("busy"))).output == "here"
    assert failure(await asking(OSError("gone")), NodeError, "gone").node == "clerk/model"


@case("R1", "C1")
async def a_routers_choice_is_a_route(subject: Subject) -> None:
    router = Router(ScriptedModel(["billing"]), {"billing": "Money.", "other": "The rest."})
    graph = make(
        {"router": router, "billing": add(" billed"), "other": add(" filed")},
        "START > router",
        Edge("router", "billing", "billing"),
        Edge("router", "other", DEFAULT),
    )
    assert (await subject.run(graph, "Refund")).output == "Refund billed"


@case("M5", "T3")
async def the_first_of_two_calls_writes_stands_and_the_model_is_told(subject: Subject) -> None:
    order = Backwards(2)

    async def seat(row: int) -> Event:
        await order.turn(row)
        return Event(f"row {row}", state_delta={"seat": row})

    model = _reporting(ToolCall("seat", row=0), ToolCall("seat", row=1))
    seen = await subject.run(chain({"clerk": Agent("clerk", model, tools=[seat])}), "Go")
    first, second = seen.output.split(" | ")
    assert (seen.state["seat"], first) == (0, "row 0")
    assert "'seat' was not kept" in second


@case("M5")
async def a_sequential_call_sees_the_writes_of_the_calls_before_it(subject: Subject) -> None:
    @tool(sequential=True)
    def count(context: GraphContext) -> Event:
        number = context.state.get("count", 0) + 1
        return Event(str(number), state_delta={"count": number})

    model = _reporting(*[ToolCall("count")] * 3)
    seen = await subject.run(chain({"clerk": Agent("clerk", model, tools=[count])}), "Go")
    assert (seen.output, seen.state["count"], len(model.requests)) == ("1 | 2 | 3", 3, 2)


@case("M5", "R1")
async def a_tools_route_ends_its_agent_with_that_route(subject: Subject) -> None:
    def escalate() -> Event:
        return Event("a complaint", "human")

    model = _reporting(ToolCall("escalate"))
    graph = make(
        {"clerk": Agent("clerk", model, tools=[escalate]), "human": add(" for a person")},
        "START > clerk",
        "human > END",
        Edge("clerk", "human", "human"),
        Edge("clerk", "END", DEFAULT),
    )
    output = (await subject.run(graph, "Go")).output
    assert (output, len(model.requests)) == ("a complaint for a person", 1)


@case("M1", "M5")
async def the_agent_that_was_handed_the_chat_stays_in_charge(subject: Subject) -> None:
    def reply(request: ScriptedRequest) -> Any:
        if request.agent == "desk" and request.input == "Refund":
            return ToolCall("transfer_to_agent", agent_name="billing")
        if request.agent == "billing" and request.input == "Bye":
            return ToolCall("transfer_to_agent", agent_name="desk")
        return f"{request.agent}: {request.input}"

    model = ScriptedModel(reply)
    team = Agent("desk", model, subagents=[Agent("billing", model)])
    async with subject.conversation(chain({"team": team})) as talk:
        outputs = [(await talk.run(text)).output for text in ("Refund", "A-1", "Bye", "Hi")]
    assert outputs == ["billing: Refund", "billing: A-1", "desk: Bye", "desk: Hi"]
    asked = [request.agent for request in model.requests]
    assert asked == ["desk", "billing", "billing", "billing", "desk", "desk"]


class _Till:
    """Agents that refund unless they are shown, in any form, that it has been done."""

    DONE = '{"tool": "refund", "arguments": {"order": "A-1"}, "result": "receipt 7"}'

    def __init__(self) -> None:
        self.paid: list[str] = []
        self.requests: list[ScriptedRequest] = []

    def refund(self, order: str) -> str:
        self.paid.append(order)
        return "receipt 7"

    def agent(self, name: str, then: Any = "Done", **options: Any) -> Agent:
        """`then` is its reply to the result of its own call, or an async function for that."""

        async def reply(request: ScriptedRequest) -> Any:
            self.requests.append(request)
            if request.results:
                return await then() if callable(then) else then
            is_done = "receipt 7" in self.shown or "already run 'refund'" in self.shown
            return "Done" if is_done else ToolCall("refund", order="A-1")

        return Agent(name, ScriptedModel(reply), tools=[self.refund], **options)

    def boss(self, inner: Agent) -> Agent:
        def reply(request: ScriptedRequest) -> Any:
            self.requests.append(request)
            return "Done" if "receipt 7" in self.shown else ToolCall(inner.name, input="Pay")

        return Agent("boss", ScriptedModel(reply), tools=[inner])

    @property
    def shown(self) -> str:
        return "\n".join(each.text for each in self.requests[-1].messages)


_TO_BILLING = ToolCall("transfer_to_agent", agent_name="billing")


@case("M2")
async def the_agents_of_a_team_are_shown_each_others_calls_as_text(subject: Subject) -> None:
    till = _Till()
    team = till.agent("desk", _TO_BILLING, subagents=[till.agent("billing")])
    async with subject.conversation(chain({"team": team})) as talk:
        for text in ("Refund", "Well?", "Sure?"):
            assert (await talk.run(text)).output == "Done"
            last = till.requests[-1]
            assert (last.agent, last.input, till.shown.count(till.DONE)) == ("billing", text, 1)
            assert [each for each in last.messages if each.calls or each.tool] == []
    assert till.paid == ["A-1"]


@case("M3", "M2")
async def a_teammates_calls_outlast_a_turn_that_fails_after_the_hand_off(subject: Subject) -> None:
    def reply(request: ScriptedRequest) -> Any:
        return OSError("gone") if request.input == "Refund" else "Done"

    till, model = _Till(), ScriptedModel(reply)
    team = till.agent("desk", _TO_BILLING, subagents=[Agent("billing", model)])
    async with subject.conversation(team.to_graph()) as talk:
        failure(await talk.run("Refund"), NodeError, "gone")
        await talk.run("Well?")
    asked, told, again = (each.text for each in model.requests[-1].messages)
    assert (asked, told.splitlines()[-1], again) == ("Refund", till.DONE, "Well?")


@case("M3", "E2")
async def the_error_of_an_agent_used_as_a_tool_lists_its_calls(subject: Subject) -> None:
    till = _Till()
    async with subject.conversation(
        till.boss(till.agent("clerk", OSError("gone"))).to_graph()
    ) as talk:
        for text in ("Refund", "Well?"):
            assert (await talk.run(text)).output == "Done"
            assert till.shown.count(till.DONE) == 1
    assert till.paid == ["A-1"]


@case("M3", "E4", needs="cancellation")
async def a_call_that_is_cancelled_lists_the_calls_made_inside_it(subject: Subject) -> None:
    async def check(is_nested: bool) -> None:
        till, stuck = _Till(), Gate()

        async def hang() -> None:
            stuck.open()
            await Gate().wait()

        boss = till.boss(till.agent("clerk", hang))
        graph = chain({"boss": boss}) if is_nested else boss.to_graph()
        async with subject.conversation(graph) as talk:
            running = asyncio.create_task(talk.run("Refund"))
            await stuck.wait()
            await abandon(running)
            for text in ("Well?", "Sure?"):
                assert (await talk.run(text)).output == "Done"
                (result,) = [each for each in till.requests[-1].messages if each.tool]
                assert (result.failed, result.text.splitlines()[-1]) == (True, till.DONE)
        assert till.paid == ["A-1"]

    await check(is_nested=False)
    await check(is_nested=True)


@case("M3", "M2")
async def the_next_agent_is_told_which_tools_a_failed_one_ran(subject: Subject) -> None:
    till = _Till()
    nodes = {
        "pick": lambda text: Event(route="a" if text == "Refund" else "b"),
        "a": till.agent("a", OSError("gone")),
        "b": till.agent("b"),
    }
    graph = make(nodes, "START > pick", Edge("pick", "a", "a"), Edge("pick", "b", "b"))
    async with subject.conversation(graph) as talk:
        failure(await talk.run("Refund"), NodeError, "gone")
        for text in ("Well?", "Sure?"):
            assert (await talk.run(text)).output == "Done"
    assert (till.paid, "receipt" in till.shown, "A-1" in till.shown) == (["A-1"], False, False)


@case("M3", "E2")
async def an_agent_that_stands_in_is_told_which_tools_the_failed_one_ran(subject: Subject) -> None:
    till = _Till()
    nodes = {"a": till.agent("a", OSError("gone")), "b": till.agent("b")}
    seen = await subject.run(make(nodes, "START > a", Edge("a", "b", ERROR)), "Refund")
    assert (seen.output, till.paid) == ("Done", ["A-1"])


@case("P1", "C4", "M1")
async def an_approval_inside_an_agent_used_as_a_tool_reaches_the_person(subject: Subject) -> None:
    paid: list[int] = []
    inner = _reporting(ToolCall("pay", amount=5))
    payer = Agent("payer", inner, description="Pays.", tools=[_pay(paid)])

    def reply(request: ScriptedRequest) -> Any:
        if request.results:
            return f"It {request.results[0].text}."
        (parameter,) = request.tools["payer"].parameters["properties"]
        return ToolCall.of("payer", {parameter: "Pay it"})

    outer = ScriptedModel(reply)
    async with subject.conversation(Agent("boss", outer, tools=[payer]).to_graph()) as talk:
        (pause,) = (await talk.run("Settle up")).pauses
        assert (pause.prompt, paid) == ("Allow pay(amount=5)?", [])
        seen = await talk.answer({pause.id: "yes"})
    assert (seen.output, seen.new_messages, paid) == ("It paid 5.", ["It paid 5."], [5])
    assert (len(outer.requests), len(inner.requests)) == (2, 2)


@case("P1")
async def an_approval_takes_an_edit_or_a_refusal_with_a_reason(subject: Subject) -> None:
    paid: list[int] = []
    model = _reporting(ToolCall("pay", amount=500), ToolCall("pay", amount=600))
    agent = Agent("clerk", model, tools=[_pay(paid)])
    async with subject.conversation(chain({"clerk": agent})) as talk:
        a, b = (await talk.run("Pay both")).pauses
        assert (a.choices, a.otherwise) == (["yes", "no", "edit"], "no")
        seen = await talk.answer({a.id: {"edit": {"amount": 50}}, b.id: {"no": "It is settled."}})
    edited, refused = seen.output.split(" | ")
    assert paid == [50]
    assert "paid 50" in edited
    assert "It is settled." in refused


@case("P1", "M1", needs="hosted")
async def a_chat_reply_that_is_no_choice_is_a_refusal_for_the_model(subject: Subject) -> None:
    paid: list[int] = []
    agent = Agent("clerk", _reporting(ToolCall("pay", amount=500)), tools=[_pay(paid)])
    async with subject.conversation(agent.to_graph()) as talk:
        await talk.run("Pay")
        output = (await talk.run("Yes, but only 50")).output
    assert paid == []
    assert "did not allow this call. They said: Yes, but only 50" in output
