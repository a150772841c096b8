"""Agents and graphs as tools, and agents that hand a chat to one another."""

import asyncio

import pytest
from agent_graphs import shown
from common import chain
from pydantic import BaseModel

from harnest import START, Edge, Event, Graph, GraphError, Pause, Runner
from harnest.agent import Agent, ModelError, TurnLimitError, tool
from harnest.testing import ScriptedModel, ToolCall, assert_portable


def reporting(*calls):
    def reply(request):
        return " | ".join(each.text for each in request.results) if request.results else [*calls]

    return ScriptedModel(reply)


class Trip(BaseModel):
    city: str
    days: int = 1


def test_agents_as_tools_run_apart_and_quietly_and_their_usage_counts():
    inner = ScriptedModel(lambda request: f"on {request.input}")
    researcher = Agent("researcher", inner, description="Finds facts.", output_key="fact")
    outer = reporting(ToolCall("researcher", input="ants"), ToolCall("researcher", input="bees"))
    boss = Agent("boss", outer, tools=[researcher])
    result = assert_portable(boss, "Go.")
    assert result.output.startswith("on ants | on bees") and result.messages == [result.output]
    assert result.usage["output_tokens"] == 2 + 2 * 2 + len(result.output.split())
    spec = outer.requests[0].tools["researcher"]
    assert (spec.description, list(spec.parameters["properties"])) == ("Finds facts.", ["input"])

    runner = Runner(boss)
    for _ in range(2):
        runner.run("Go.", session_id="s")
    assert {len(each.messages) for each in inner.requests} == {1}


@pytest.mark.parametrize(
    ("schema", "arguments", "told"),
    [
        (Trip, {"city": "Oslo"}, "Trip(city='Oslo', days=1)"),
        (Trip, {"days": "many"}, "BadCall: The arguments do not fit: city: Field required"),
        (int, {"value": 3}, "3"),
        (None, {"input": "hi"}, "'hi'"),
        (None, {"text": "hi"}, "BadCall: The arguments do not fit: it takes one argument, 'input'"),
    ],
)
def test_a_graph_takes_its_parameters_from_its_input_schema(schema, arguments, told):
    plan = chain("run", options={"input_schema": schema}, show=lambda value: repr(value))
    agent = Agent("a", reporting(ToolCall("run", **arguments)), tools=[plan])
    assert Runner(agent).run("Go.").output.startswith(told)


def test_a_graph_that_fails_or_is_too_slow_is_an_error_for_the_model():
    async def wait(_):
        await asyncio.sleep(60)

    tools = [chain("bad", divide=lambda _: 1 / 0), tool(chain("slow", wait=wait), timeout=0.05)]
    model = reporting(ToolCall("bad", input=""), ToolCall("slow", input=""))
    told = Runner(Agent("a", model, tools=tools)).run("Go.").output
    assert told.startswith("ZeroDivisionError: division by zero | TimeoutError")


def test_approvals_inside_a_tool_reach_the_person_and_nothing_repeats_after_a_restart(tmp_path):
    done = []

    def runner():
        look = tool(lambda: done.append("look"), name="look")
        pay = tool(lambda: done.append("pay") or "paid", name="pay", approval=True)
        clerk = Agent("clerk", reporting(ToolCall("look"), ToolCall("pay")), tools=[look, pay])
        guarded = tool(clerk, name="ask-clerk", approval=True)
        seen = lambda call, result: f"{call.arguments['input']}: {result}"  # noqa: E731
        model = reporting(ToolCall("ask-clerk", input="500"))
        return Runner(Agent("boss", model, tools=[guarded], after_tool=seen), store=tmp_path)

    result, asked = runner().run("Go."), []
    for answer in ({"edit": {"input": "50"}}, "yes"):
        asked.append((result.pauses[0].node, result.pauses[0].prompt))
        result = runner().resume(result.run_id, {result.pauses[0].id: answer})
    assert asked == [
        ("tools[0]/check", "Allow ask-clerk(input='500')?"),
        ("tools[0]/ask_clerk/tools[1]/check", "Allow pay()?"),
    ]
    assert result.output.endswith("50: null | paid") and done == ["look", "pay"]


def test_a_question_inside_a_tool_begins_no_new_turn():
    model = reporting(ToolCall("form", input="x"))
    runner = Runner(Agent("a", model, tools=[chain("form", ask=lambda _: Pause("Name?"))]))
    for _ in range(2):
        paused = runner.run("Go.", session_id="s")
        assert runner.resume(paused.run_id, {paused.pauses[0].id: "Ann"}).output == "Ann"
    turn = [("user", "Go."), ("assistant", ""), ("tool", "Ann"), ("assistant", "Ann")]
    assert shown(model.requests[-1]) == [*turn, *turn[:3]]


# Hand-offs.


def obey(request):
    """Hands over to the agents that the user names, one after another, and then answers."""
    if "boom" in request.input:
        return ModelError("down")
    route = request.input.split()
    later = route[route.index(request.agent) + 1 :] if request.agent in route else route
    target = next((word for word in later if word.islower()), None)
    if target and "handed it back" not in request.instruction and not request.results:
        return ToolCall("transfer_to_agent", agent_name=target)
    return f"{request.agent} here"


def team(model, **options):
    refunds = Agent("refunds", model)
    billing = Agent("billing", model, description="Bills.", subagents=[refunds])
    return Agent("triage", model, subagents=[billing, Agent("seats", model)], **options)


def test_a_hand_off_takes_no_extra_model_call_and_passes_the_users_message():
    model = ScriptedModel(obey)
    assert assert_portable(team(model), "To billing").output == "billing here"
    first, second = model.requests[-2:]
    assert [(each.agent, shown(each)) for each in (first, second)] == [
        ("triage", [("user", "To billing")]),
        ("billing", [("user", "To billing")]),
    ]
    assert "- billing: Bills.\n- seats" in first.tools["transfer_to_agent"].description
    targets = second.tools["transfer_to_agent"].parameters["properties"]["agent_name"]["enum"]
    assert targets == ["refunds", "triage", "seats"]


def test_the_agent_in_charge_stays_so_through_restarts_and_failures(tmp_path):
    def turn(text, **options):
        model = ScriptedModel(obey)
        result = Runner(chain(desk=team(model)), store=tmp_path).run(
            text, session_id="s", **options
        )
        return [each.agent for each in model.requests] if not result.error else "failed"

    assert turn("To billing refunds") == ["triage", "billing", "refunds"]
    assert turn("More") == ["refunds"]
    assert turn("Ka-boom") == "failed"
    assert turn("To billing seats") == ["refunds", "billing", "seats"]
    assert turn("Back triage") == ["seats", "triage"]
    assert turn("To seats") == ["triage", "seats"]
    assert turn("Afresh", transcript=[]) == ["triage"]


def test_an_agent_is_told_when_the_chat_comes_back_to_it():
    def reply(request):
        if "billing has handed it back" in request.instruction:
            return "Me, then."
        return ToolCall(
            "transfer_to_agent", agent_name={"triage": "billing"}.get(request.agent, "triage")
        )

    assert Runner(team(ScriptedModel(reply))).run("Hi").output == "Me, then."


def test_a_chain_of_hand_offs_is_bounded():
    other = {"triage": "seats", "seats": "triage"}
    model = ScriptedModel(
        lambda request: ToolCall("transfer_to_agent", agent_name=other[request.agent])
    )
    error = Runner(team(model, max_handoffs=3)).run("Hi").error
    assert isinstance(error.__cause__, TurnLimitError) and "max_handoffs" in str(error)
    assert len(model.requests) == 4


def test_a_hand_off_to_an_agent_out_of_reach_is_an_error_for_the_model():
    model = ScriptedModel(obey)
    assert Runner(team(model)).run("To refunds").output == "triage here"
    assert "The agents are: 'billing', 'seats'" in model.requests[-1].results[0].text


def test_an_agents_hooks_guard_its_subagents_too():
    guarded = []
    runner = Runner(team(ScriptedModel(obey), before_model=lambda r: guarded.append(r.agent)))
    for text in ("To billing refunds", "More"):
        runner.run(text, session_id="s")
    assert guarded == ["triage", "billing", "refunds", "refunds"]


def test_a_subagents_functions_see_the_graph_around_the_team_and_its_route_leaves_it():
    def leave(context):
        return Event(context.outputs["load"], route="human")

    def reply(request):
        if request.agent == "triage":
            return ToolCall("transfer_to_agent", agent_name="clerk")
        assert request.instruction == "Order 7."
        return ToolCall("leave")

    model = ScriptedModel(reply)
    clerk = Agent("clerk", model, "Order {{ outputs.load }}.", tools=[leave])
    nodes = {"load": lambda _: 7, "desk": Agent("triage", model, subagents=[clerk]), "human": str}
    edges = [Edge(START, "load"), Edge("load", "desk"), Edge("desk", "human", "human")]
    assert Runner(Graph("g", nodes, edges)).run("Hi").outputs["human"] == "7"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (lambda m: {"subagents": ["billing"]}, "subagents must be a list of Agent"),
        (lambda m: {"subagents": [Agent("a", m)]}, "two of its agents are named 'a'"),
        (
            lambda m: {
                "subagents": [Agent("b", m)],
                "tools": [tool(lambda: 1, name="transfer_to_agent")],
            },
            "Two tools are named",
        ),
    ],
)
def test_a_team_that_cannot_work_is_refused_at_once(options, reason):
    model = ScriptedModel([])
    with pytest.raises(GraphError, match=reason):
        Agent("a", model, **options(model))


def test_a_tool_that_fails_lists_the_calls_that_it_had_finished():
    model = ScriptedModel([ToolCall("refund"), ModelError("down")])
    clerk = Agent("clerk", model, tools=[tool(lambda: "refunded", name="refund")])
    told = Runner(Agent("boss", reporting(ToolCall("clerk", input="A")), tools=[clerk])).run("Go.")
    assert told.output.startswith("ModelError: down\n")
    assert told.output.endswith('it:\n{"tool": "refund", "arguments": {}, "result": "refunded"}')


def test_a_team_that_is_a_tool_begins_with_its_first_agent_each_time():
    outer = ScriptedModel(
        lambda r: r.results[0].text if r.results else ToolCall("triage", input=r.input)
    )
    runner = Runner(Agent("boss", outer, tools=[team(ScriptedModel(obey))]))
    said = [runner.run(text, session_id="s").output for text in ("To billing", "Hi")]
    assert said == ["billing here", "triage here"]


def test_a_subagent_that_is_used_as_a_tool_does_not_take_over():
    inner = ScriptedModel([ToolCall("look"), "Found."])
    expert = Agent("expert", inner, tools=[tool(lambda: 1, name="look")])
    model = ScriptedModel([ToolCall("expert", input="?"), ModelError("down"), "Me again."])
    runner = Runner(Agent("desk", model, tools=[expert], subagents=[expert]))
    assert runner.run("Hi", session_id="s").error
    assert runner.run("Hi", session_id="s").output == "Me again."


def test_an_agent_cannot_have_its_namesake_as_a_tool():
    model = ScriptedModel([])
    with pytest.raises(GraphError, match="has the same name"):
        Agent("a", model, tools=[chain("flow", inner=Agent("a", model))])
