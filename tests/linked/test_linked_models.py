"""What an `LLMNode` sends, and what it makes of the reply."""

import copy
from datetime import date

import pytest
from linked_tools import Login, Shouting, column, logs_of
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models.function import FunctionModel

from harnest import START, Edge, Graph, GraphError, Runner
from harnest.agent import Agent
from harnest.linked import GraphExecutor, LLMNode, ReduceNode, to_graph
from harnest.testing import ScriptedModel, assert_portable

STATE = {"n": 1234.5, "who": "{n}", "row": {"days": [date(2030, 1, 2)]}}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{who}} {who} {{other}}", "{n} {n} {other}"),
        ("{{{{who}}}} {{{who}}}", "{who} {{n}}"),
        ('{{{{"a": {n}}}}} {{"a": {{n}}}}', '{"a": 1234.5} {"a": 1234.5}'),
        ("{n:,.2f} {who!r} {row[days][0].year}", "1,234.50 '{n}' 2030"),
        *((text, text) for text in ["{n.__class__} {n: number} {n:} {other.x}", '{"a": {"b": 1}}']),
    ],
)
def test_a_prompts_placeholders(template, expected):
    (log,) = logs_of(LLMNode(model := ScriptedModel(["Ok."]), template, "out"), STATE)
    assert model.requests[0].input == log["prompt"] == expected


def test_a_prompt_shows_no_excluded_field():
    start = LLMNode(ScriptedModel(["Ok."]), "{a} {a!r} {a[0]}", "out", system_instruction="{a}")
    (log,) = logs_of(start, {"a": [Login(password="hunter2")]})
    assert (log["prompt"], log["system_instruction"]) == ("[{}] [{}] {}", "[{}]")


def test_a_part_that_a_value_lacks_is_named():
    (log,) = logs_of(LLMNode(ScriptedModel([]), "{row[weeks]}", "out"), STATE)
    assert "{row[weeks]} in the prompt cannot be filled (KeyError: 'weeks')" in log["error"]


def test_a_generation_config_becomes_settings():
    config = {"max_completion_tokens": 9, "stop": "END", "temperature": 1, "seed": None}
    model = ScriptedModel(["Ok."])
    logs_of(LLMNode(model, "Hi", "out", generation_config=config, settings={"temperature": 0}))
    expected = {"max_tokens": 9, "stop_sequences": ["END"], "temperature": 0}
    assert model.requests[0].settings == expected


def test_an_option_that_is_lacking_is_refused_by_name():
    with pytest.raises(GraphError, match=r"no key 'temprature'\. Did you mean 'temperature'"):
        LLMNode("test", "Hi", "out", generation_config={"temprature": 0})
    with pytest.raises(TypeError, match="'fallbacks'"):
        ReduceNode("test", "Hi", ["a"], "out", fallbacks=["other"])


@pytest.mark.parametrize("kind", [LLMNode, Shouting])
@pytest.mark.parametrize(("stream", "printed"), [(True, "A B\n"), (False, "")])
def test_a_streamed_reply_is_printed_as_it_comes(kind, stream, printed, capsys):
    start = kind(ScriptedModel(lambda _: "A B"), "Hi", "out", stream=stream)
    (log,) = logs_of(start)
    assert (log["state_after"], capsys.readouterr().out) == ({"out": "A B"}, printed)
    tokens = [e.text for e in Runner(start).stream() if e.kind == "message" and e.partial]
    assert tokens == ["A", " B"] * stream


def test_the_tokens_of_other_nodes_are_not_printed(capsys):
    graph = Graph("g", {"it": Agent("it", ScriptedModel(["Hello."]))}, [Edge(START, "it")])
    assert logs_of(graph, input="Hi")[-1]["output"] == "Hello."
    assert not capsys.readouterr().out


@pytest.mark.parametrize("kind", [LLMNode, Shouting])
@pytest.mark.parametrize(
    "parts",
    [
        [TextPart("<think>\nHm.</think>\n4")],
        [TextPart("Hm.</think>4")],
        [TextPart("4 <think>Hm.")],
        [ThinkingPart("Hm."), TextPart("4")],
    ],
)
def test_reasoning_goes_in_the_log_and_not_in_the_state(kind, parts):
    model = FunctionModel(lambda *_: ModelResponse(parts), model_name="thinker")
    (log,) = logs_of(kind(model, "2 + 2?", "out", system_instruction="Add."))
    assert (log["state_after"], log["system_instruction"]) == ({"out": "4"}, "Add.")
    assert [log["run_metadata"][key] for key in ("reasoning_content", "model")] == [
        "Hm.",
        "thinker",
    ]


@pytest.mark.parametrize("kind", [LLMNode, Shouting])
def test_a_token_budget_is_spent_and_can_be_topped_up(kind):
    model, executor = ScriptedModel(lambda _: "A B"), GraphExecutor()
    start = kind(model, "Hi", "a", kind(model, "Hi", "b", kind(model, "Hi", "c")))
    logs = list(executor.run_step_by_step(start, {"token_budget": 4}, run_id="r"))
    assert [log["state_after"]["token_budget"] for log in logs] == [1, -2, -2]
    assert "the token_budget is spent: it stands at -2" in logs[-1]["error"]
    assert len(model.requests) == 2

    (log,) = executor.resume_step_by_step(start, "r", state={"token_budget": 10})
    assert (log["state_after"]["token_budget"], log["state_after"]["c"]) == (7, "A B")


def test_a_reduce_node_deletes_what_it_has_summed_up():
    start = ReduceNode(ScriptedModel(lambda request: request.input), "{a}{b}", ["a", "b"], "b")
    state = {"a": 1, "b": 2, "token_budget": 5}
    assert assert_portable(start, state=state).output == {"b": "12", "token_budget": 3}
    logs = logs_of(start, {"a": 1, "b": 2, "last_error": "bad"})
    assert column(logs, "state_after") == [{"a": 1, "b": "12", "last_error": "bad"}]


def test_a_copy_of_a_node_asks_with_its_own_prompt():
    model = ScriptedModel(lambda request: request.input)
    node = LLMNode(model, "First.", "said")
    other = copy.copy(node)
    other.prompt_template = "Second."
    assert [Runner(to_graph(each)).run().state["said"] for each in (other, node)] == [
        *("Second.", "First.")
    ]
