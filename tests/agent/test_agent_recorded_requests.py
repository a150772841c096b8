"""A run's history has what each model was asked, and no more than it should."""

import json
import os
import re
from dataclasses import replace
from typing import Literal

import pytest
from common import bytes_in

from harnest import START, Attachment, ChatMessage, Edge, Graph, Join, Runner, Runs, ToolCall
from harnest.agent import Agent
from harnest.conversation import START_NODE, Conversation, DefaultNode, KnowledgeBaseNode
from harnest.document import Document
from harnest.linked import (
    AdaptiveNode,
    BatchNode,
    GraphExecutor,
    LLMNode,
    TopologyValidator,
    to_graph,
)
from harnest.testing import ScriptedModel

PHOTO = Attachment(b"\x89PNG pixels", media_type="image/png", name="mug.png")


def look_up(order: str) -> str:
    """Find an order."""
    return f"{order} is late."


def script(request):
    if request.output_schema:
        return {"reason": "It fits.", "choice": "stay"}
    if "transfer_to_agent" in request.tools and request.agent == "desk":
        return ToolCall("transfer_to_agent", agent_name="orders")
    if "look_up" in request.tools and not request.results:
        return [ToolCall("look_up", order="A-1"), ToolCall("look_up", order="A-2")]
    return "Noted."


def calls_in(steps):
    for task in (task for step in steps for task in step.tasks):
        yield from filter(None, [task.model_call])
        yield from calls_in(task.steps)


def shout(request):
    last = request.messages[-1]
    return replace(
        request, messages=[*request.messages[:-1], replace(last, text=last.text.upper())]
    )


def conversation(model):
    chat = Conversation("chat", system_prompt="Be brief.", model=model)
    chat.add_node(DefaultNode("ask", prompt="Ask what they need."))
    chat.add_node(DefaultNode("help", global_=True, global_condition="the user is lost"))
    chat.add_edge(START_NODE, "ask")
    return chat.to_graph()


def side_by_side(model):
    nodes = {name: Agent(name, model, f"You are {name}.") for name in ("left", "right")}
    edges = [edge for name in nodes for edge in (Edge(START, name), Edge(name, "both"))]
    return Graph("pair", nodes | {"both": Join()}, edges, max_concurrency=1)


GRAPHS = {
    "tools": lambda model: Agent("desk", model, "Help.", tools=[look_up]).to_graph(),
    "quiet": lambda model: Agent("desk", model, tools=[look_up], speak=False).to_graph(),
    "window": lambda model: Agent("desk", model, max_history=1).to_graph(),
    "hook": lambda model: Agent("desk", model, before_model=shout).to_graph(),
    "team": lambda model: Agent(
        "desk", model, subagents=[Agent("orders", model, tools=[look_up])]
    ).to_graph(),
    "conversation": conversation,
    "side by side": side_by_side,
}


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_history_has_each_request_as_the_model_got_it(name, is_durable, tmp_path):
    model = ScriptedModel(script)
    runner = Runner(GRAPHS[name](model), store=tmp_path if is_durable else None)
    results = [runner.run("yes", session_id="ann", attachments=[PHOTO])]
    for text in ("yes", "Where is it?", "yes"):
        if (last := results[-1]).pauses:
            results[-1] = runner.resume(last.run_id, {last.pauses[0].id: text})
        else:
            results.append(runner.run(text, session_id="ann"))

    calls = [call for each in results for call in calls_in(runner.history(each.run_id))]
    assert len(calls) == len(model.requests) >= 4
    for call, request in [*zip(calls, model.requests, strict=True)][::-1]:
        sent = request.messages
        if name == "hook" and sent[-1].attachments:  # A changed message has only its files' names.
            sent = [replace(sent[-1], text="YES\n[mug.png, image/png, 11]", attachments=())]
        assert (call.messages, call.is_exact) == (sent, True)
        assert (call.agent, call.instruction) == (request.agent, request.instruction)
        assert (call.tools, call.output_schema) == (request.tools, request.output_schema)
        assert (call.model, call.reply.role) == ("scripted", "assistant")


def test_a_record_does_not_grow_with_the_chat(tmp_path):
    instruction = "Follow the handbook. " * 100
    agent = Agent("desk", ScriptedModel(script), instruction, tools=[look_up])
    runner = Runner(agent.to_graph(), store=tmp_path)
    for turn in range(12):
        runner.run(f"Question {turn}", session_id="ann", run_id=f"turn-{turn}")

    records = (each for each in bytes_in(tmp_path).decode().splitlines() if '"requests":' in each)
    sizes = [len(each.partition('"requests":')[2].partition(',"attempts"')[0]) for each in records]
    assert len(sizes) == 24 and max(sizes) < 300
    assert bytes_in(tmp_path).decode().count(instruction.strip()) == 1


def test_a_failed_call_keeps_its_request_and_a_hook_that_answers_sends_none():
    failing = Runner(Agent("desk", ScriptedModel([ValueError("No.")]), "Help.").to_graph())
    (call,) = calls_in(failing.history(failing.run("Hi").run_id))
    assert (call.instruction, call.messages[0].text, call.reply) == ("Help.", "Hi", None)

    guarded = Runner(Agent("desk", ScriptedModel([]), before_model=lambda _: "No.").to_graph())
    (call,) = calls_in(guarded.history(guarded.run("Hi").run_id))
    assert (call.messages, call.reply.text) == ([], "No.") and "hook answered" in call.withheld


def test_what_hooks_remove_and_what_settings_hold_is_not_stored(tmp_path):
    agent = Agent(
        "desk",
        ScriptedModel(["The code is swordfish."]),
        "The password is hunter2.",
        settings={"temperature": 0.5, "extra_headers": {"Authorization": "Bearer sesame"}},
        before_model=lambda request: replace(request, instruction="Help."),
        after_model=lambda reply: "I cannot say.",
    )
    runner = Runner(agent.to_graph(), store=tmp_path)
    (call,) = calls_in(runner.history(runner.run("Hi").run_id))
    assert (call.settings, call.reply.text) == ({"temperature": 0.5}, "I cannot say.")
    assert not [
        each for each in ("hunter2", "swordfish", "sesame") if each in bytes_in(tmp_path).decode()
    ]


def test_a_request_that_could_quote_a_temp_value_is_not_stored(tmp_path):
    def log_in(tool_context) -> str:
        """Log in."""
        tool_context.state["temp:token"] = "sesame"
        return "Done."

    function_tool = pytest.importorskip("google.adk.tools").FunctionTool
    model = ScriptedModel([ToolCall("log_in"), "You are in."])
    agent = Agent(
        "desk", model, "Token: {{ state.get('temp:token') }}", tools=[function_tool(log_in)]
    )
    runner = Runner(agent.to_graph(), store=tmp_path)
    before, after = calls_in(runner.history(runner.run("Hi").run_id))
    assert model.requests[1].instruction == "Token: sesame"
    assert before.withheld is None and "temp:" in after.withheld
    assert "sesame" not in bytes_in(tmp_path).decode()


def _raw(context):
    return context.transcript[0].text


READERS = {
    "instruction": {"instruction": lambda context: f"They first said: {_raw(context)}"},
    "part of it": {"instruction": lambda context: f"They know {_raw(context)[-5:-1]}"},
    "outer context": {"instruction": lambda context: _raw(context.parent or context)},
    "hook": {"before_model": lambda request, context: replace(request, instruction=_raw(context))},
    "new message": {"history": lambda context: [{"role": "user", "text": f"> {_raw(context)}"}]},
    "same message": {"history": lambda context: [{"role": "user", "text": _raw(context)}]},
}


@pytest.mark.parametrize("reader", READERS)
def test_a_prune_reaches_the_requests_of_later_turns(reader, tmp_path):
    model = ScriptedModel(script)
    nodes = {
        "redact": lambda text: text.replace("4821", "[number]"),
        "desk": Agent("desk", model, **READERS[reader]),
    }
    graph = Graph("chat", nodes, [Edge(START, "redact"), Edge("redact", "desk")])
    runner = Runner(graph, store=tmp_path)
    runner.run("My PIN is 4821.", session_id="ann")
    last = runner.run("Thanks.", session_id="ann")
    assert "4821" in repr(model.requests[1])

    Runs(tmp_path).prune()
    (call,) = calls_in(runner.history(last.run_id))
    assert not re.search(
        r"(?<![\w.])4821\b", bytes_in(tmp_path).decode() + repr([call, call.messages])
    )
    assert "pruned" in call.withheld
    assert reader != "same message" or not call.is_exact


def test_a_prune_leaves_a_request_that_was_made_without_the_transcript(tmp_path):
    nodes = {"redact": lambda text: "Hello.", "desk": Agent("desk", ScriptedModel(script), "Help.")}
    runner = Runner(
        Graph("chat", nodes, [Edge(START, "redact"), Edge("redact", "desk")]), store=tmp_path
    )
    runner.run("Help", session_id="ann")
    last = runner.run("Thanks.", session_id="ann")
    Runs(tmp_path).prune()
    (call,) = calls_in(runner.history(last.run_id))
    assert (call.instruction, call.withheld, call.is_exact) == ("Help.", None, True)


def _with_key(request, context):
    request.messages.append(ChatMessage("user", f"The key is {context.deps['key']}"))
    return request


@pytest.mark.parametrize(
    "options",
    [
        {"instruction": lambda context: f"The key is {context.deps['key']}"},
        {"instruction": lambda context: context.parent.deps["key"]},
        {"history": lambda context: [{"role": "user", "text": context.deps["key"]}]},
        {"before_model": _with_key},
    ],
)
def test_what_a_request_takes_from_deps_is_not_stored(options, tmp_path):
    model = ScriptedModel(["Noted."])
    inner = Graph(
        "team", {"desk": Agent("desk", model, tools=[look_up], **options)}, [Edge(START, "desk")]
    )
    runner = Runner(Graph("top", {"team": inner}, [Edge(START, "team")]), store=tmp_path)
    (call,) = calls_in(runner.history(runner.run("Hi", deps={"key": "sesame"}).run_id))
    assert "sesame" in repr(model.requests) and "sesame" not in bytes_in(tmp_path).decode()
    assert "deps" in call.withheld and [*call.tools] == ["look_up"]
    assert len(call.messages) == len(model.requests[0].messages)


def _with_token(request):
    call = ToolCall("look_up", order=os.environ["SHOP_DOOR"])
    result = ChatMessage("tool", f"{os.environ['SHOP_DOOR']} fits", tool="look_up")
    request.messages[:0] = [ChatMessage("assistant", calls=(call,)), result]
    return request


def _described(text):
    def open_door(code: Literal[text] = text) -> str: ...

    open_door.__doc__ = f"Use {text}."
    return open_door


@pytest.mark.parametrize(
    "options",
    [
        lambda secret: {"instruction": f"The code is {secret}."},
        lambda secret: {"instruction": lambda context: os.environ["SHOP_DOOR"]},
        lambda secret: {"history": lambda context: [{"role": "user", "text": secret}]},
        lambda secret: {"before_model": _with_token},
        lambda secret: {"tools": [_described(secret)]},
    ],
)
def test_an_environment_variable_is_stored_by_its_name(options, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PART", "open sesame")
    monkeypatch.setenv("SHOP_DOOR", secret := "open sesame, please")
    monkeypatch.setenv("SHOP_ROLE", "assistant")
    model = ScriptedModel(["Noted."])
    runner = Runner(Agent("desk", model, **options(secret)), store=tmp_path)
    (call,) = calls_in(runner.history(runner.run("Hi").run_id))
    assert secret in repr(model.requests)
    assert not re.search("sesame|please", bytes_in(tmp_path).decode())
    assert "${SHOP_DOOR}" in repr([call, call.messages]) and "environment" in call.withheld
    assert [each.role for each in call.messages] == [e.role for e in model.requests[0].messages]


@pytest.mark.parametrize(
    ("value", "instruction", "recorded"),
    [
        ('open "sesame"', json.dumps({"code": 'open "sesame"'}), '{"code": "${SHOP_DOOR}"}'),
        (
            "open sesame/",
            "https://shop.test/?q=open+sesame%2F",
            "https://shop.test/?q=${SHOP_DOOR}",
        ),
        ("first line\r\nlast line", "first line\r\nlast line", "${SHOP_DOOR}\n${SHOP_DOOR}"),
        ("production", "No reproduction in production.", "No reproduction in ${SHOP_DOOR}."),
        ("SHOP_DOOR", "Say SHOP_DOOR.", "Say ${SHOP_DOOR}."),
        ("sesame", "Say sesame.", "Say sesame."),
    ],
)
def test_how_a_variables_value_is_recognised(value, instruction, recorded, monkeypatch):
    monkeypatch.setenv("SHOP_DOOR", value)
    runner = Runner(Agent("desk", ScriptedModel(["Noted."]), instruction))
    (call,) = calls_in(runner.history(runner.run("Hi").run_id))
    assert call.instruction == recorded


def test_a_request_is_stored_whole_if_deps_had_no_part_in_its_texts():
    def check_budget(request, context):
        assert context.deps["budget"]

    agent = Agent(
        "desk",
        ScriptedModel(script),
        "Help.",
        tools=[look_up],
        before_model=check_budget,
        history=lambda context: [],
    )
    runner = Runner(agent.to_graph())
    calls = calls_in(runner.history(runner.run("Hi", deps={"budget": 1}).run_id))
    assert [(call.instruction, call.withheld) for call in calls] == [("Help.", None)] * 2


def _in_a_linked_node(model, text):
    return to_graph(LLMNode(model, f"Use {text}.", "gist", system_instruction=f"It is {text}."))


def _in_a_design_request(model, text):
    return to_graph(AdaptiveNode(model, text, TopologyValidator([]), system_instruction=text))


def _in_a_knowledge_base(model, text):
    chat = Conversation("shop", model=model).add_node(KnowledgeBaseNode("kb", text=f"Use {text}."))
    return chat.add_edge(START_NODE, "kb").to_graph()


@pytest.mark.parametrize(
    "make",
    [
        lambda model, text: Agent("desk", model, f"Use {text}.").to_graph(),
        *(_in_a_linked_node, _in_a_design_request, _in_a_knowledge_base),
    ],
)
@pytest.mark.parametrize(
    ("secret", "shown"), [("open sesame", "${SHOP_DOOR}"), ("sk-sesame4eC39HqLyjWDarjt", "***")]
)
def test_a_secret_in_an_authors_text_is_in_no_store_or_event(
    make, secret, shown, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOP_DOOR", "open sesame")
    graph = make(model := ScriptedModel(lambda request: "Noted."), secret)
    runner = Runner(graph, store=tmp_path)
    events = [*runner.stream("Hi", run_id="r")]
    (call,) = calls_in(runner.history("r"))
    assert secret in model.requests[0].instruction and shown in call.instruction
    assert "sesame" not in bytes_in(tmp_path).decode() + repr(events)


def test_ids_and_long_words_in_an_instruction_are_recorded_as_they_are(tmp_path):
    text = "Call getCustomerOrderHistory: eb095278-f28d-448d-87fb-7b75c171a6aa, gpt-4o-mini-2024."
    runner = Runner(Agent("desk", ScriptedModel(["Noted."]), text), store=tmp_path)
    (call,) = calls_in(runner.history(runner.run("Hi").run_id))
    assert (call.instruction, call.withheld) == (text, None)


def test_every_front_end_records_its_requests_in_a_run_that_has_deps():
    def ask(key):
        return LLMNode(ScriptedModel(script), "Hi", key, system_instruction="Help.")

    chat = Conversation("desk", "Help.", ScriptedModel(script)).add_node(DefaultNode("talk"))
    nodes = [{"id": "in", "kind": "begin"}, {"id": "ask", "kind": "agent", "agent_id": "desk"}]
    document = {
        "nodes": [*nodes, {"id": "out", "kind": "end"}],
        "edges": [{"from_node": "in", "to_node": "ask"}, {"from_node": "ask", "to_node": "out"}],
        "agents": {"desk": {"instruction": "Help.", "script": "Noted."}},
    }
    batch, runs = BatchNode([ask("a"), ask("b")]), []
    for graph in (batch, chat.add_edge(START_NODE, "talk"), Document.from_data(document)):
        runner = Runner(graph)
        runs.append(runner.history(runner.run("Hi", deps={"key": 1}).run_id))
    list((executor := GraphExecutor()).run_step_by_step(batch, run_id="r", deps={"key": 1}))
    for steps in (*runs, executor.runs.history("r")):
        assert {(each.instruction[:5], each.withheld) for each in calls_in(steps)} == {
            ("Help.", None)
        }
