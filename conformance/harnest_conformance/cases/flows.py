"""M6: an agent whose requests and results are those of a framework's flow."""

from typing import Any

from harnest import ChatMessage, GraphContext, NodeError, Pause, ToolCall
from harnest.agent import ModelRequest, flows
from harnest.backend import calls
from harnest_conformance import Subject, case
from harnest_conformance._tools import chain, failure


class _Dividing:
    """Has its tool divide by the user's number, and answers with all that it has noted."""

    async def take_turn(self, value: Any, task: flows.ModelTask) -> list[Any]:
        if isinstance(value, list):
            noted = [each.native for each in flows.records(task.context) if each.native]
            answer = ChatMessage("assistant", f"It is {value[0]}.", author="agent")
            return [flows.note("answered", answer), task.end(noted)]

        async def send(request: ModelRequest) -> flows.Reply:
            made = ToolCall("divide", by=int(request.input))
            return flows.Reply(ChatMessage("assistant", calls=(made,), author="agent"))

        reply = await task.ask(ModelRequest("agent", "", [ChatMessage("user", value)]), "m", send)
        spec = calls.ToolSpec("divide", "", {"type": "object", "properties": {}})
        return [flows.note(("asked", value), reply), task.call([(reply.calls[0], spec, None)])]

    async def call_tool(
        self, call: Any, context: GraphContext
    ) -> tuple[list[Any], flows.ToolResult]:
        output = 6 // call["arguments"]["by"]
        return [], flows.ToolResult(output=output, native="ran", is_final=True, is_quiet=False)

    def question(self, call: Any) -> Pause | None:
        return None


def _agent() -> flows.FlowAgent:
    return flows.FlowAgent("agent", "", _Dividing(), {}, speaks=True)


@case("M6", "M1")
async def what_a_flow_notes_lasts_from_turn_to_turn_and_is_not_said(subject: Subject) -> None:
    async with subject.conversation(chain({"agent": _agent()})) as talk:
        await talk.run("2")
        seen = await talk.run("3")
    assert seen.output == [("asked", "2"), "ran", "answered", ("asked", "3"), "ran"]
    assert seen.messages == ["It is 2."]


@case("M6", "E3")
async def the_failure_of_a_flows_tool_is_the_agents(subject: Subject) -> None:
    error = failure(await subject.run(chain({"agent": _agent()}), "0"), NodeError, "ZeroDivision")
    assert error.node == "agent/tools[0]/run"
