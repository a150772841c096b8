"""What the commands and `assert_portable` do with a program once it is imported."""

import json
import re

import pytest
from programs import CASHIER, COUNTER, DEFERRED, NOT_PORTABLE

from harnest import START, Edge, Graph, import_graph
from harnest.backend import load_backend
from harnest.testing import assert_portable

TWO = ("-b", "native", "-b", "langgraph")


def defined(source, name="graph"):
    scope = {"__name__": __name__}
    exec(source, scope)
    return scope[name]


def test_check_lists_all_that_is_not_portable(cli, put):
    outcome = cli("check", put("flow.py", NOT_PORTABLE))
    assert outcome.code == 1
    whole, first, second, total = outcome.out.splitlines()
    assert whole.startswith("problem: Not portable: It has a step_timeout")
    assert first.startswith("problem: Node 'look up' is not portable: It has a cache policy")
    assert second.startswith("problem: Node 'rank' is not portable")
    assert total == "flow.py: 3 problems, 0 warnings."

    report = cli("check", "flow.py", "--json").json
    assert [each["node"] for each in report["not_portable"]] == [None, "look up", "rank"]
    assert report["problems"][1].endswith(report["not_portable"][1]["reason"])
    refused = cli("run", "flow.py", "--json")
    assert (refused.code, refused.json["error"]["not_portable"]) == (2, report["not_portable"])
    with pytest.raises(AssertionError, match=r"(?s)'look up'.*'rank'"):
        assert_portable(defined(NOT_PORTABLE))


def test_a_portable_program_passes_the_check(cli, put):
    outcome = cli("check", put("flow.py", DEFERRED), "--strict", *TWO)
    assert outcome.out == "research: 0 problems, 0 warnings. Lowered to native, langgraph.\n"


def test_a_drawing_has_the_originals_names_and_says_what_waits(cli, put):
    labels = re.findall(r'\["(.*?)"\]', cli("draw", put("flow.py", DEFERRED)).out)
    assert {"look up", "in-depth", "step 1", "sum up (waits for other edges)"} <= set(labels)


def test_a_route_to_a_node_is_drawn_with_that_nodes_name(cli, put):
    source = "graph = line('go on', 'a').add_conditional_edges('a', lambda state: 0, ['go on'])"
    assert '-->|"go on"|' in cli("draw", put("flow.py", COUNTER + source)).out


def test_the_original_is_the_first_column_and_one_backend_is_enough(cli, put):
    put("flow.py", DEFERRED)
    arguments = "compare", "flow.py", "-i", '{"log": []}', "-b", "native"
    paused = cli(*arguments)
    assert paused.out.split()[:2] == ["original", "native"]
    assert "The original and 1 backend agree (native) up to the pause." in paused.out
    results = cli(*arguments, "--answer", "yes", "--json").json["results"]
    assert list(results) == ["original", "native"]
    assert results["original"]["output"] == results["native"]["output"]
    assert results["original"]["output"]["log"][-1] == "yes"


@pytest.mark.parametrize(
    ("node", "place"),
    [
        ("{'log': [1 / next(calls)]}", "status"),
        ("{'log': [next(calls)]}", r"output\['log'\]\[0\]"),
        ("interrupt(next(calls))", r"prompts\[0\]"),
    ],
)
@pytest.mark.parametrize("given", [lambda program: program, import_graph], ids=["own", "imported"])
def test_backends_that_agree_are_still_held_to_the_original(given, node, place):
    program = defined(f"{COUNTER}calls = iter([1, 1, 0])\ngraph = line(a=lambda state: {node})")
    with pytest.raises(AssertionError, match=f"differs from the original in {place}: original has"):
        assert_portable(given(program), {"log": []}, backends=["native", "langgraph"])


def test_state_that_is_no_output_is_held_to_the_original_too():
    source = f"""{COUNTER}
class Both(State):
    hidden: int
calls = iter([1, 0])
graph = StateGraph(Both, output_schema=State).set_entry_point("a")
graph.add_node("a", lambda state: {{"hidden": next(calls)}})
"""
    with pytest.raises(
        AssertionError, match=r"state\['hidden'\]: original has 0, but native has 1"
    ):
        assert_portable(defined(source), {"log": []}, backends=["native"])


def test_a_failure_on_every_side_is_reported_with_the_originals_error(cli, put):
    put("flow.py", COUNTER + "graph = line(a=lambda state: 1 / 0)")
    outcome = cli("compare", "flow.py", "-i", '{"log": []}', "-b", "native", "--json")
    assert (outcome.code, outcome.json["agree"]) == (1, True)
    assert outcome.json["results"]["original"]["error"]["type"] == "ZeroDivisionError"


def test_the_original_gets_the_deps_and_the_state():
    program = defined(COUNTER + "graph = line(a=lambda s, runtime: {'log': [runtime.context]})")
    result = assert_portable(program, {"log": [2]}, state={"log": [1]}, deps=3, backends=["native"])
    assert result.output == {"log": [1, 2, 3]}


def test_ids_of_messages_are_no_difference_even_in_a_nested_program(monkeypatch):
    agent = import_graph(defined(CASHIER, "agent"))
    outer = Graph("outer", {"agent": agent}, [Edge(START, "agent")])
    for graph in (agent, outer):
        result = assert_portable(graph, "Pay 5", answers=["yes"], backends=["native", "langgraph"])
        assert result.output["messages"][-1].text == "Result: paid Sam 5"
    monkeypatch.setattr(load_backend("langgraph").importer, "comparable", lambda value: value)
    with pytest.raises(AssertionError, match=r"\['id'\]"):
        assert_portable(outer, "Hi", backends=["native", "langgraph"])


def test_run_takes_text_and_prints_the_reply(cli, put):
    assert cli("run", put("till.py", CASHIER), "-i", "Hi").out == "Message 1 was Hi\n"
    assert len(cli("run", "till.py", "-i", "Hi", "--json").json["output"]["messages"]) == 2


def test_run_also_prints_what_is_beside_the_chat(cli, put):
    source = """
from langgraph.graph import MessagesState, StateGraph
class State(MessagesState):
    mood: str
graph = StateGraph(State).set_entry_point("a")
graph.add_node("a", lambda state: {"messages": [("ai", "Hello")], "mood": "fine"})
"""
    reply, rest = cli("run", put("flow.py", source), "-i", "Hi").out.split("\n", 1)
    assert (reply, json.loads(rest)) == ("Hello", {"mood": "fine"})


def test_a_structured_response_is_the_reply(cli, put):
    source = """
from dataclasses import make_dataclass
from langchain.agents.structured_output import ToolStrategy
form = ToolStrategy(make_dataclass("pay", [("to", str), ("amount", int)]))
agent = create_agent(Model(), response_format=form)
"""
    reply = '{"to": "Sam", "amount": 5}\n'
    assert cli("run", put("till.py", CASHIER + source), "-i", "Pay 5").out == reply
    assert cli("chat", "till.py", stdin=b"Pay 5\n").out == reply


def test_a_chat_remembers_and_takes_an_approval(cli, put):
    outcome = cli("chat", put("till.py", CASHIER), stdin=b"Hi\nPay 5\nYes\nBye\n")
    assert outcome.out == "Message 1 was Hi\nResult: paid Sam 5\nMessage 7 was Bye\n"
    assert "asks: Allow pay(to='Sam', amount=5)?" in outcome.err
    assert "Choices: yes, no, " in outcome.err


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("yes", "paid Sam 5"),
        ("no", "The tool was not executed."),
        ("Too much.", "with reason: Too much."),
        ('{"edit": {"amount": 2}}', "paid Sam 2"),
        ('{"type": "respond", "message": "Cash."}', "Result: Cash."),
    ],
)
def test_an_approval_takes_the_usual_answers_and_langchains_own(cli, put, mode, line, reply):
    put("till.py", f"{CASHIER}agent = cashier(interrupt_mode={mode!r})")
    if mode == "batched" and "respond" in line:
        line = f'{{"decisions": [{line}]}}'
    assert reply in cli("chat", "till.py", stdin=f"Pay 5\n{line}\n".encode()).out


@pytest.mark.parametrize("slip", ["maybe", '{"edit": {"amount": 1}}'])
def test_a_slip_leaves_an_approval_open_and_one_answer_serves_all_its_calls(cli, put, slip):
    paused = cli("run", put("till.py", CASHIER), "-i", "Pay 5 6")
    assert paused.code == 3
    assert re.findall(r"--answer \S+=(\w+)$", paused.err, re.MULTILINE) == ["yes", "no"]
    assert cli("runs", "resume", "--answer", slip).code == 2
    assert cli("runs", "resume", "--answer", "yes").out == "Result: paid Sam 6\n"
