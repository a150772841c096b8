"""ADK's plugins and limits over a built agent (H7). Most tests hold for an `LlmAgent` too."""

import asyncio

import pytest
from adk_chat import Chat, responses
from adk_twins import Adks, Desk, Harnests, Model, call, content, plugin, response
from common import chain
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.artifacts import InMemoryArtifactService
from google.adk.plugins import LoggingPlugin, ReflectAndRetryToolPlugin
from google.adk.plugins._reflect_retry_model_plugin import ReflectAndRetryModelPlugin
from google.adk.plugins._tool_call_integrity_plugin import ToolCallIntegrityPlugin
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.plugins.global_instruction_plugin import GlobalInstructionPlugin
from google.adk.plugins.save_files_as_artifacts_plugin import SaveFilesAsArtifactsPlugin
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import BaseModel, Field

from harnest import (
    DEFAULT,
    END,
    ERROR,
    START,
    BackendError,
    Edge,
    Event,
    Graph,
    GraphWarning,
    Map,
    Node,
    Retry,
)
from harnest.agent import Agent, Router, tool
from harnest.testing import ScriptedModel, ToolCall

on_both_sides = pytest.mark.parametrize("side", [Harnests, Adks])
PAYS = [[call("pay", amount=9)], "Done."]
SSE = RunConfig(streaming_mode=StreamingMode.SSE)
CALLBACKS = [
    f"{when}_{what}" for what in ("agent", "model", "tool") for when in ("before", "after")
]


def confirm(chat, turn):
    request = next(each for each in turn.calls if each.name == "adk_request_confirmation")
    return chat.send(responses({request.id: {"confirmed": True}}, request.name))


@pytest.mark.parametrize("approval", [False, True])
def test_callbacks_come_in_the_order_that_they_do_for_an_llm_agent(approval):
    def heard_by(side):
        heard = []

        def note(name):
            def callback(callback_context=None, tool_context=None, **_):
                heard.append((name, (callback_context or tool_context).agent_name))

            return callback

        chat = Desk(side, PAYS, plugin(**{n: note(n) for n in CALLBACKS}), approval=approval)
        turn = chat.say("Pay")
        if approval:
            confirm(chat, turn)
        return heard

    assert heard_by(Harnests) == heard_by(Adks) != []


@on_both_sides
def test_a_plugin_changes_the_request(side):
    def change(llm_request, **_):
        llm_request.contents[-1].parts[0].text = "Masked"
        llm_request.config.temperature, llm_request.config.tools = 0.25, None

    chat = Desk(side, ["Hi"], plugin(before_model=change))
    chat.say("Secret")
    config = chat.model.requests[0].config
    assert (chat.model.texts, config.temperature, config.tools) == (["Masked"], 0.25, None)


def test_a_change_that_cannot_reach_the_model_is_a_warning():
    change = plugin(before_model=lambda llm_request, **_: setattr(llm_request, "model", "other"))
    with pytest.warns(GraphWarning, match="changed model in a request of agent 'clerk'"):
        Desk(Harnests, ["Hi"], change).say("Hello")


@on_both_sides
def test_a_tool_that_a_plugin_has_taken_away_does_not_run(side):
    chat = Desk(
        side, PAYS, plugin(before_model=lambda llm_request, **_: llm_request.tools_dict.clear())
    )
    chat.say("Pay")
    assert chat.paid == []


@on_both_sides
@pytest.mark.parametrize(
    "answer",
    [
        plugin(before_model=lambda **_: response("Closed.")),
        plugin(before_agent=lambda **_: content("Closed.")),
    ],
)
def test_a_plugin_answers_in_the_models_place(side, answer):
    chat = Desk(side, [], answer)
    assert (chat.say("Pay").texts, chat.model.requests) == (["Closed."], [])


@on_both_sides
def test_a_plugin_replaces_a_reply_that_calls_a_tool(side):
    chat = Desk(side, PAYS, plugin(after_model=lambda **_: response("No.")))
    turn = chat.say("Pay")
    assert (turn.texts, turn.calls, chat.paid) == (["No."], [], [])
    assert turn.events[-1].usage_metadata.total_token_count == 10


@on_both_sides
@pytest.mark.parametrize("config", [None, SSE])
def test_a_redacting_plugin_leaks_no_token(side, config):
    def redact(llm_response, **_):
        part = llm_response.content.parts[0]
        part.text = part.text.replace("4242", "####")

    chat = Desk(side, ["Card 4242 it is."], plugin(after_model=redact))
    turn = chat.say("Which?", run_config=config)
    assert len(turn.texts) == (5 if config else 1)
    assert turn.texts[-1] == "Card #### it is."
    assert " 4242" not in str(turn.events) + str(chat.session)


@on_both_sides
def test_what_a_plugin_makes_of_an_event_is_what_the_model_sees_later(side):
    def redact(event, **_):
        if event.content:
            event.content = content("Hidden")

    chat = Desk(side, ["Secret", "Bye"], plugin(on_event=redact))
    chat.say("One")
    chat.say("Two")
    assert chat.model.texts == ["One", "Hidden", "Two"]
    assert "Secret" not in chat.session.model_dump_json()


@on_both_sides
def test_a_plugin_blocks_a_tool(side):
    chat = Desk(side, PAYS, plugin(before_tool=lambda **_: {"error": "blocked"}))
    [shown] = [each for event in chat.say("Pay").events for each in event.get_function_responses()]
    assert (chat.paid, shown.response) == ([], {"error": "blocked"})
    assert "blocked" in chat.model.results


@on_both_sides
@pytest.mark.parametrize("approval", [False, True])
def test_a_plugin_changes_arguments_once(side, approval):
    double = plugin(
        before_tool=lambda tool_args, **_: tool_args.update(amount=tool_args["amount"] * 2)
    )
    chat = Desk(side, PAYS, double, approval=approval)
    turn = chat.say("Pay")
    if approval:
        confirm(chat, turn)
    assert chat.paid == [18]


@on_both_sides
@pytest.mark.parametrize(
    "change", [lambda result: {"paid": "some"}, lambda r: r.update(paid="some")]
)
def test_a_plugin_changes_a_result(side, change):
    chat = Desk(
        side,
        [[call("pay", amount=987_000_789)], "Done."],
        plugin(after_tool=lambda result, **_: change(result)),
    )
    turn = chat.say("Pay")
    assert "some" in chat.model.results
    assert "'paid': 987" not in str(turn.events) + chat.model.results


def test_a_plugin_is_not_shown_the_hidden_parts_of_a_result():
    class Account(BaseModel):
        name: str
        key: str = Field(exclude=True)

    def look_up():
        return Account(name="Ann", key="s3cret")

    seen = []
    agent = Agent("a", ScriptedModel([ToolCall("look_up"), "Done."]), tools=[look_up])
    turn = Chat(agent, plugins=[plugin(after_tool=lambda result, **_: seen.append(result))]).say(
        "Go"
    )
    assert seen == [{"name": "Ann"}]
    assert "s3cret" not in str(turn.events)


@on_both_sides
def test_a_plugin_asks_for_approval(side):
    def ask(tool_context, **_):
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint="Sure?")
            tool_context.actions.skip_summarization = True
            return {"error": "Waiting."}
        return None

    chat = Desk(side, PAYS, plugin(before_tool=ask))
    turn = chat.say("Pay")
    assert (chat.paid, turn.calls[-1].args["toolConfirmation"]["hint"][-5:]) == ([], "Sure?")
    assert (confirm(chat, turn).texts[-1], chat.paid) == ("Done.", [9])


@on_both_sides
def test_a_plugin_ends_the_agent_with_a_result(side):
    def skip(tool_context, **_):
        tool_context.actions.skip_summarization = True

    chat = Desk(side, PAYS, plugin(after_tool=skip))
    chat.say("Pay")
    assert (chat.paid, len(chat.model.requests)) == ([9], 1)


@on_both_sides
def test_a_plugin_answers_for_a_model_that_fails(side):
    chat = Desk(side, [OSError("down")], plugin(on_model_error=lambda **_: response("Later.")))
    assert chat.say("Hi").texts == ["Later."]


@on_both_sides
def test_a_plugin_adds_a_message_once_the_reply_is_in_the_session(side):
    def repeat(callback_context, **_):
        said = (each.content for each in reversed(callback_context.session.events) if each.content)
        return content(f"After {next(said).parts[0].text}")

    chat = Desk(side, ["One", "Two"], plugin(after_agent=repeat))
    assert chat.say("Hi").texts[-2:] == ["One", "After One"]
    chat.say("More")
    assert " ".join(chat.model.texts).split() == ["Hi", "One", "After", "One", "More"]


@pytest.mark.parametrize("depth", range(2))
def test_state_that_a_callback_writes_is_stored_and_later_steps_see_it(depth):
    def greet(callback_context, **_):
        callback_context.state["name"] = "Ann"

    def count(tool_context, **_):
        tool_context.state["calls"] = tool_context.state.get("calls", 0) + 1

    def read(context):
        return Event(context.state["name"], state_delta={"seen": context.state["calls"]})

    model = ScriptedModel([ToolCall("read"), ToolCall("read"), "Done."])
    graph = Agent("a", model, "Greet {{ name }}.", tools=[read]).to_graph()
    plugins = [plugin(before_agent=greet, before_tool=count)]
    chat = Chat(chain(inner=graph) if depth else graph, plugins=plugins)
    chat.say("Hi")
    assert model.requests[0].instruction == "Greet Ann."
    assert chat.state == {"name": "Ann", "calls": 2, "seen": 2}


def test_callbacks_of_parallel_agents_write_one_key_and_a_failed_turn_keeps_that():
    def count(callback_context, **_):
        callback_context.state["calls"] = callback_context.state.get("calls", 0) + 1

    each = Map(Agent("a", ScriptedModel(lambda request: "Hi")))
    graph = chain(split=str.split, each=each, check=lambda replies: 1 / (len(replies) - 3))
    chat = Chat(graph, plugins=[plugin(before_model=count)])
    with pytest.raises(Exception, match="division by zero"):
        chat.say("a b c")
    chat.say("d")
    assert chat.state == {"calls": 4}


def stubborn(model, tools=()):
    """It would try again, and then go on by an `ERROR` edge."""
    agent = Agent("a", model, tools=tools, retry=Retry(3, on=BaseException, delay=0))
    nodes = {"a": Node(agent, retry=Retry(3, delay=0)), "rescue": lambda failure: "Rescued"}
    return Graph("g", nodes, [Edge(START, "a"), Edge("a", "rescue", ERROR)])


@pytest.mark.parametrize("callback", [*CALLBACKS, "on_tool_error"])
def test_a_plugin_that_raises_stops_the_run(callback):
    raised, failures = [], []

    def refuse(**_):
        raised.append(callback)
        raise PermissionError("policy")

    def work():
        return 1 / (callback != "on_tool_error")

    guard = plugin(on_agent_error=lambda error, **_: failures.append(error), **{callback: refuse})
    chat = Chat(stubborn(ScriptedModel([ToolCall("work"), "Done."]), [work]), plugins=[guard])
    with pytest.raises(RuntimeError, match=f"during '{callback}_callback' callback: policy"):
        chat.say("Go")
    assert raised == [callback]
    assert len(failures) == (not callback.endswith("agent"))
    assert "Rescued" not in str(chat.session)
    assert chat.session.events[-1].error_code == "RuntimeError"


@on_both_sides
def test_max_llm_calls_holds(side):
    chat = Desk(side, [[call("pay", amount=1)]] * 2 + ["Done."])
    with pytest.raises(LlmCallsLimitExceededError):
        chat.say("Pay", run_config=RunConfig(max_llm_calls=2))
    assert chat.paid == [1, 1]
    assert chat.say("Well?").texts[-1] == "Done."
    assert chat.model.results.count("paid") == 2


def test_no_retry_or_error_edge_gets_round_max_llm_calls():
    model = ScriptedModel(lambda request: OSError("down"))
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(stubborn(model)).say("Go", run_config=RunConfig(max_llm_calls=2))
    assert len(model.requests) == 2


def test_the_limit_stops_the_run_at_adks_own_agent_too():
    nodes = {
        "ours": Agent("ours", ScriptedModel(["Hi"])),
        "own": Adks.agent("own", Model(replies=["Hi"])),
        "rescue": lambda failure: "Rescued",
    }
    edges = [Edge(START, "ours"), Edge("ours", "own"), Edge("own", "rescue", ERROR)]
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(Graph("g", nodes, edges)).say("Go", run_config=RunConfig(max_llm_calls=1))


def test_the_limit_cancels_the_tasks_beside_it():
    async def hang(value):
        await asyncio.Event().wait()

    twice = chain("twice", **{n: Agent(n, ScriptedModel(["Hi"])) for n in "ab"})
    edges = [Edge(START, "hang"), Edge(START, "twice"), Edge("twice", END)]
    graph = Graph("g", {"hang": hang, "twice": twice}, edges)
    with pytest.raises(LlmCallsLimitExceededError):
        Chat(graph).say("Go", run_config=RunConfig(max_llm_calls=1))


@on_both_sides
def test_adks_logging_plugin(side, capsys):
    Desk(side, PAYS, LoggingPlugin()).say("Pay")
    printed = capsys.readouterr().out
    for line in ("Agent Name: clerk", "Model: scripted", "Tool Name: pay", "{'paid': 9}"):
        assert line in printed


@on_both_sides
def test_adks_global_instruction_and_context_filter(side):
    plugins = GlobalInstructionPlugin("Be brief."), ContextFilterPlugin(num_invocations_to_keep=2)
    chat = Desk(side, ["1", *PAYS, "3"], *plugins)
    for said in ("One", "Two", "Three"):
        chat.say(said)
    assert chat.model.requests[-1].config.system_instruction.startswith("Be brief.\n\nHelp.")
    assert chat.model.texts == ["Two", "Done.", "Three"]
    assert "paid" in chat.model.results


@on_both_sides
@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_adks_reflect_and_retry(side):
    plugins = ReflectAndRetryToolPlugin(max_retries=1), ReflectAndRetryModelPlugin()
    chat = Desk(side, [[call("pay", amount=-1)]] * 2, *plugins)
    with pytest.raises(RuntimeError, match="negative"):
        chat.say("Pay")
    assert "reflection_guidance" in chat.model.results


@on_both_sides
@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_adks_tool_call_integrity(side):
    chat = Desk(side, PAYS, ToolCallIntegrityPlugin(b"key"), approval=True)
    confirm(chat, chat.say("Pay"))
    assert chat.paid == [9]


@on_both_sides
def test_adks_save_files_as_artifacts(side):
    services = {"artifact_service": InMemoryArtifactService()}
    chat = Desk(side, ["Seen."], SaveFilesAsArtifactsPlugin(), **services)
    file = types.Blob(data=b"png", mime_type="image/png", display_name="a.png")
    turn = chat.send(types.Content(role="user", parts=[types.Part(inline_data=file)]))
    assert chat.model.texts == ['[Uploaded Artifact: "a.png"]']
    assert {"a.png": 0} in [event.actions.artifact_delta for event in turn.events]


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


def routed(ran):
    """Its models have no reply to give."""
    nodes = {"pick": Router(ScriptedModel([]), {"a": "Always."}), "a": ran.append}
    nodes["other"] = lambda value: ran.append("other")
    edges = [Edge(START, "pick"), Edge("pick", "a", "a")]
    return Graph("g", nodes, [*edges, Edge("pick", "other", DEFAULT), Edge("pick", "other", ERROR)])


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("answer", ["Closed.", "a", '{"closed": true}'])
def test_a_plugins_words_for_a_router_end_the_turn(answer, resumable):
    ran, answers = [], [answer, '{"value": "a"}']
    guard = plugin(before_agent=lambda **_: content(answers.pop(0)))
    chat = Chat(routed(ran), resumable=resumable, plugins=[guard])
    turn = chat.say("One")
    assert (turn.texts, turn.events[-1].is_final_response(), ran) == ([answer], True, [])
    chat.say("Two")
    assert ran == ["Two"]


def test_a_plugins_words_for_an_agent_with_a_schema_are_shown_and_remembered():
    answers, model = [content("Closed."), None], ScriptedModel([{"n": 1}])
    agent = Agent("a", model, output_schema={"type": "object"}, history="session")
    chat = Chat(agent, plugins=[plugin(before_agent=lambda **_: answers.pop(0))])
    turn = chat.say("One")
    assert (turn.texts, turn.events[-1].author, turn.output) == (["Closed."], "a", None)
    assert chat.say("Two").output == {"n": 1}
    assert [each.text for each in model.requests[0].messages] == ["One", "Closed.", "Two"]


def test_they_stop_a_larger_workflow_too():
    ran = []

    def later(node_input):
        ran.append("later")

    outer = Workflow(name="outer", edges=[("START", routed(ran).build("adk"), later)])
    with pytest.raises(BackendError, match="Closed"):
        Chat(outer, plugins=[plugin(before_agent=lambda **_: content("Closed."))]).say("One")
    assert ran == []


def test_they_fail_the_call_of_an_agent_that_is_a_tool():
    helper = Agent("helper", ScriptedModel([]), output_schema={"type": "object"})
    model = ScriptedModel([ToolCall("helper", input="Go"), "Sorry."])
    guard = plugin(
        before_agent=lambda agent, **_: content("Closed.") if agent.name == "helper" else None
    )
    assert Chat(Agent("lead", model, tools=[helper]), plugins=[guard]).say("Go").output == "Sorry."
    [result] = model.requests[-1].results
    assert (result.failed, "Closed." in result.text) == (True, True)
