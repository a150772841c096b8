"""An agent's input, instruction, reply and structured output."""

import enum
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest
from agent_graphs import BACKENDS, failure, shown
from common import chain
from pydantic import BaseModel, ConfigDict

from harnest import (
    DEFAULT,
    END,
    ERROR,
    START,
    Edge,
    Graph,
    GraphError,
    Message,
    Retry,
    Runner,
    SchemaError,
    TaskFinished,
)
from harnest.agent import Agent, ModelError, ReplyError, Router, TransientModelError
from harnest.testing import ScriptedModel, ToolCall, assert_portable


class Verdict(BaseModel):
    model_config = ConfigDict(strict=True)
    score: int
    due: date | None = None


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"


def answer(replies, value="go", **options):
    model = ScriptedModel(replies)
    return Runner(chain(ask=Agent("asker", model, **options))).run(value), model


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_reply_streams_and_is_the_output_a_message_and_state(backend):
    agent = Agent("greeter", ScriptedModel(["Hello there, Zoë"]), "Be kind.", output_key="said")
    *events, last = Runner(chain(greet=agent), backend).stream("hi you")
    messages = [event for event in events if isinstance(event, Message)]
    assert [(each.text, each.partial) for each in messages] == [
        ("Hello", True),
        (" there,", True),
        (" Zoë", True),
        ("Hello there, Zoë", False),
    ]
    assert len({each.id for each in messages}) == 1
    result = last.result
    assert [result.output] == result.messages == [result.state["said"]] == ["Hello there, Zoë"]
    assert set(result.state) == {"said"}
    usage = {event.node: event.usage for event in events if isinstance(event, TaskFinished)}
    assert usage["greet/model"] == result.usage == {"input_tokens": 4, "output_tokens": 3}


def test_a_silent_agent_sends_no_token_and_no_message():
    *events, last = Runner(chain(a=Agent("a", ScriptedModel(["x y"]), speak=False))).stream("hi")
    assert last.result.output == "x y"
    assert [event for event in events if isinstance(event, Message)] == []


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("größe {{ 1 }}", ["größe {{ 1 }}"]),
        ({"total": Decimal("1.50"), "tags": {"b", "a"}}, ['{"total": "1.50", "tags": ["a", "b"]}']),
        (Verdict(score=1, due=date(2030, 1, 2)), ['{"score": 1, "due": "2030-01-02"}']),
        ({(1, 2): b"\xff"}, ['{"[1, 2]": "_w=="}']),
        ("lone \ud800", ["lone ?"]),
        (0, ["0"]),
        (None, []),
        (" ", []),
    ],
)
def test_the_input_is_json_unless_it_is_text(value, sent):
    _, model = answer(["ok"], value)
    assert shown(model.requests[0]) == [("user", text) for text in sent]


def test_the_input_schema_is_checked_before_the_model_is_asked():
    result, model = answer(["ok"], {"score": "high"}, input_schema=Verdict)
    assert isinstance(result.error, SchemaError)
    assert model.requests == []


def test_a_template_sees_state_and_the_enclosing_graph():
    model = ScriptedModel(["ok"])
    agent = Agent("a", model, "{{ tone }}/{{ state['a b'] }}/{{ input }}/{{ outputs.shout }}")
    Runner(chain(shout=str.upper, a=agent)).run("hi", state={"tone": "{{ 7*7 }}", "a b": [1]})
    assert model.requests[0].instruction == "{{ 7*7 }}/[1]/hi/HI"


def test_a_misspelt_state_key_names_the_node_and_the_nearest_key():
    agent = Agent("a", ScriptedModel([]), "Be\n{{ tonee }}")
    error = Runner(chain(a=agent)).run("hi", state={"tone": "dry"}).error
    assert error.node == "a/model"
    assert "line 2 of the template: 'tonee' is undefined. Did you mean 'tone'?" in str(error)


def test_an_instruction_function_may_be_async_and_must_give_text():
    async def instruct(context):
        return context.deps

    model = ScriptedModel(["ok"])
    runner = Runner(chain(a=Agent("a", model, instruct, settings={"temperature": 0})))
    runner.run("hi", deps="Be {{ brief }}.")
    assert model.requests[0].instruction == "Be {{ brief }}."
    assert model.requests[0].settings == {"temperature": 0}
    assert "must return text, not 3" in str(runner.run("hi", deps=3).error)


@pytest.mark.parametrize(
    ("schema", "reply", "output"),
    [
        (Verdict, {"score": 1, "due": "2030-01-02"}, Verdict(score=1, due=date(2030, 1, 2))),
        (
            Verdict,
            ToolCall("final_answer", score=2, due="2030-01-02"),
            Verdict(score=2, due=date(2030, 1, 2)),
        ),
        (Verdict, 'Here:\n```json\n{"score": 3}\n```\nDone.', Verdict(score=3)),
        (list[Verdict], {"value": [{"score": 1}]}, [Verdict(score=1)]),
        (
            list[Verdict],
            [{"score": 1, "due": "2030-01-02"}],
            [Verdict(score=1, due=date(2030, 1, 2))],
        ),
        (list[int], [], []),
        (Mood, "sad", Mood.SAD),
        (bool, ToolCall("final_answer", value=False), False),
        (int | None, {"value": None}, None),
        (str, "42", "42"),
        ({"type": "object", "required": ["value"]}, {"value": "```"}, {"value": "```"}),
        ({"type": "array", "items": {"$ref": "#"}}, "[[], [[]]]", [[], [[]]]),
        ({"enum": ["1", "2"]}, "2", "2"),
    ],
)
def test_structured_output(schema, reply, output):
    result, model = answer([reply], output_schema=schema, output_key="out")
    assert result.output == result.state["out"] == output
    assert type(result.output) is type(output)
    assert result.messages == []
    assert model.requests[0].output_schema["type"] == "object"


def test_a_boxed_schema_means_what_the_bare_one_did():
    import jsonschema_rs

    schema = {"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/n"}]}}
    _, model = answer([[1]], output_schema=schema | {"$defs": {"n": {"type": "integer"}}})
    validator = jsonschema_rs.Draft202012Validator(model.requests[0].output_schema)
    assert validator.is_valid({"value": [1, [2]]})
    assert not validator.is_valid({"value": [1, ["x"]]})


def test_an_answer_that_does_not_fit_goes_back_with_the_reason():
    model = ScriptedModel([{"score": "x"}, ToolCall("final_answer"), {"score": 5}])
    result = assert_portable(Agent("judge", model, output_schema=Verdict), "go")
    assert result.output == Verdict(score=5)
    assert "score: Input should be a valid integer" in model.requests[1].input
    (complaint,) = model.requests[2].results
    assert complaint.failed
    assert "score: Field required" in complaint.text


@pytest.mark.parametrize(
    ("options", "calls"), [({}, 3), ({"max_repairs": 0}, 1), ({"max_turns": 2}, 2)]
)
def test_repairs_are_bounded(options, calls):
    result, model = answer(lambda request: "prose", output_schema=Verdict, **options)
    assert isinstance(failure(result), ReplyError)
    assert len(model.requests) == result.usage["output_tokens"] == calls
    assert result.state == {}


def test_only_transient_errors_and_empty_replies_are_tried_again():
    result, _ = answer([TransientModelError("busy"), " ", "ok"], retry=Retry(3, delay=0))
    assert result.messages == ["ok"]
    for lasting in (ModelError("no"), KeyError("bug")):
        result, model = answer([lasting, "ok"], retry=Retry(3, delay=0))
        assert (failure(result), len(model.requests)) == (lasting, 1)


def test_an_agent_gives_no_route_and_its_failure_can_be_caught():
    def script(request):
        return ModelError("down") if request.input == "fail" else "tools"

    graph = Graph(
        "g",
        {"a": Agent("a", ScriptedModel(script)), "sorry": lambda failure: failure.type, "no": str},
        [
            Edge(START, "a"),
            Edge("a", "no", route=("tools", "repair")),
            Edge("a", END, route=DEFAULT),
            Edge("a", "sorry", route=ERROR),
            Edge("sorry", END),
        ],
    )
    assert assert_portable(graph, "hi").outputs == {"a": "tools"}
    assert assert_portable(graph, "fail").output == "ModelError"


def test_every_problem_of_an_agent_is_listed_at_once():
    with pytest.raises(GraphError) as caught:
        Agent("a", 3, "{{ x", tools=str, history="sesion", max_turns=0, output_schema="Verdict")
    text = str(caught.value)
    assert len(caught.value.problems) == 6
    for part in ("Did you mean 'session'?", "line 1 of the template", "tools must be a list"):
        assert part in text


class Desk(enum.Enum):
    REFUND = "refund"


@pytest.mark.parametrize(
    ("reply", "taken"),
    [("refund", "money"), ({"value": "2"}, "second"), ("none", "named"), ("none_", "other")],
)
def test_a_router_picks_a_route_or_none_and_passes_its_value_on(reply, taken):
    model = ScriptedModel(["invented", reply])
    routes = {Desk.REFUND: "wants {{ money }} back", 2: "asks again", "none": "says nothing"}
    router = Router(model, routes, "About {{ outputs.first.text }}.")
    ends = {"money": "refund", "second": 2, "named": "none", "other": DEFAULT}
    graph = Graph(
        "g",
        {"first": lambda text: {"text": text}, "pick": router, **dict.fromkeys(ends, dict)},
        [
            Edge(START, "first"),
            Edge("first", "pick"),
            *(Edge("pick", node, route) for node, route in ends.items()),
        ],
    )
    result = assert_portable(graph, "hi")
    assert result.outputs == dict.fromkeys(["first", "pick", taken], {"text": "hi"})  # noqa: RUF024
    assert (result.state, result.messages) == ({}, [])
    request = model.requests[0]
    assert request.instruction.startswith("About hi.")
    assert "- refund: wants {{ money }} back" in request.instruction
    assert request.output_schema["properties"]["value"]["enum"] == ["refund", "2", "none", "none_"]


@pytest.mark.parametrize("routes", [{}, ["a"], {"a": ""}, {1: "x", "1": "y"}, {DEFAULT: "else"}])
def test_a_router_refuses_bad_routes(routes):
    with pytest.raises(GraphError, match="Router 'router'"):
        Router(ScriptedModel([]), routes)


def test_a_routers_bad_option_is_said_to_be_the_routers():
    with pytest.raises(GraphError, match=r"^Router 'router': .*history"):
        Router(ScriptedModel([]), {"a": "always"}, history="everything")


def test_a_named_agent_builds_with_no_key_and_scripts_need_no_model_client(tmp_path):
    (tmp_path / "subagents").mkdir()
    (tmp_path / "subagents/responder.py").write_text(
        "from harnest.agent import Agent\nresponder = Agent('responder', 'openai:gpt-5')"
    )
    (tmp_path / "flow.py").write_text(
        """
import sys
sys.modules["pydantic_ai"] = None
from harnest import *
from harnest.agent import Agent
from harnest.testing import ScriptedModel

flow = Graph(name="support_flow", nodes={"respond": "responder"}, edges=(Edge(START, "respond"),))
print(type(flow.build()).__name__)
print(Agent("a", ScriptedModel(["scripted"])).build("native").run("hi").output)
print(repr(Runner(flow).run("hi").error))
"""
    )
    lines = subprocess.check_output([sys.executable, tmp_path / "flow.py"], text=True).splitlines()
    assert "Workflow" in lines[0]
    assert lines[1] == "scripted"
    assert lines[2].startswith("MissingExtraError")
    assert "pip install" in lines[2]
