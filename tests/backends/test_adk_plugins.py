"""What a plugin's callbacks see and change (H7). Most tests hold for an `LlmAgent` too."""

import pytest
from adk_chat import Chat
from adk_twins import (
    CALLBACKS,
    PAYS,
    Adks,
    Desk,
    Harnests,
    call,
    confirm,
    content,
    on_both_sides,
    plugin,
    response,
)
from common import chain
from google.adk.agents.run_config import RunConfig, StreamingMode
from pydantic import BaseModel, Field

from harnest import (
    Event,
    GraphWarning,
    Map,
)
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

SSE = RunConfig(streaming_mode=StreamingMode.SSE)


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
