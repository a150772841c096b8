"""An agent is an ordinary graph, so the rules give it one meaning too. Its model is scripted."""

from typing import Any

from harnest import DEFAULT, Edge, NodeError, Retry
from harnest.agent import Agent, Router, TransientModelError, tool
from harnest.testing import ScriptedModel, ScriptedRequest, ToolCall
from harnest_conformance import Subject, case
from harnest_conformance._tools import Backwards, add, chain, failure, make, write


def _reporting(*calls: ToolCall) -> ScriptedModel:
    """Makes `calls`, then says what came of them."""

    def reply(request: ScriptedRequest) -> Any:
        return " | ".join(each.text for each in request.results) or list(calls)

    return ScriptedModel(reply)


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
