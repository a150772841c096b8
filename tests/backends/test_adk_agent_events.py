"""What ADK's clients and its evaluator see of a built agent, beside an `LlmAgent` (H4, H8)."""

import json
from typing import Any

import pytest
from adk_chat import Chat
from adk_twins import Adks, Desk, Harnests, Model, call
from common import chain
from desk_graphs import PHOTO, SCAN
from google.adk.agents import LlmAgent
from google.adk.artifacts import InMemoryArtifactService
from google.adk.evaluation.eval_case import get_all_tool_calls
from google.adk.evaluation.evaluation_generator import EvaluationGenerator
from google.adk.memory import InMemoryMemoryService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import ToolContext
from google.adk.workflow import START, Workflow
from google.genai import types

from harnest import Event, Node, Retry, Runner
from harnest.agent import Agent
from harnest.interop.adk import to_part
from harnest.testing import ScriptedModel, ToolCall

on_both_sides = pytest.mark.parametrize("side", [Harnests, Adks])


def transcript(events):
    """Each part of each whole event, with its author and role. A call's id is its number."""
    ids, lines = {}, []
    for event in events:
        for part in event.content.parts if event.content and not event.partial else ():
            said = part.text
            if made := part.function_call:
                said = ids.setdefault(made.id, len(ids)), made.name, made.args
            elif result := part.function_response:
                said = ids[result.id], result.name, result.response
            lines.append((event.author, event.content.role, said, event.is_final_response()))
    return lines


def tokens_used(events):
    return [each.usage_metadata.total_token_count for each in events if each.usage_metadata]


def evaluated(events):
    """The trajectory and the final answer that `adk eval` reads."""
    [invocation] = EvaluationGenerator.convert_events_to_eval_invocations(events)
    calls = get_all_tool_calls(invocation.intermediate_data)
    return [each.name for each in calls], invocation.final_response.parts[0].text


@pytest.mark.parametrize("resumable", [False, True])
def test_calls_results_and_usage_are_those_of_an_llm_agent(resumable):
    replies = [[types.Part(text="On it."), call("pay", amount=1), call("pay", amount=2)], "Done."]
    ours, theirs = (
        Desk(side, replies, resumable=resumable).say("Pay").events for side in (Harnests, Adks)
    )
    assert transcript(ours) == transcript(theirs)
    assert tokens_used(ours) == tokens_used(theirs) == [10, 10]
    assert [event.is_final_response() for event in ours].index(True) == len(ours) - 1
    assert evaluated(ours) == evaluated(theirs) == (["pay", "pay"], "Done.")


def test_a_failed_call_has_its_response_before_the_next_reply_streams():
    turn = Desk(Harnests, [[call("pay", amount=-1)], "Sorry."]).say("Pay")
    parts = [event.content.parts[0] for event in turn.events if event.content]
    assert parts[1].function_response.response == {"error": "ValueError: negative"}
    assert [part.text for part in parts[2:]] == ["Sorry.", "Sorry."]


def test_no_argument_or_result_makes_a_stored_session_unreadable(tmp_path):
    deep = json.loads("[" * 110 + "]" * 110)
    values = [{"deep": [[deep]]}, "\ud800", float("inf"), b"\xff", None]

    def repeat(index: int, value: Any):
        return values[index]

    calls = [ToolCall("repeat", index=n, value=values[n % 2]) for n in range(len(values))]
    agent = Agent("a", ScriptedModel([calls, "Done.", "Bye."]), tools=[repeat])
    chat = Chat(agent, SqliteSessionService(str(tmp_path / "sessions.db")))
    results = [each for event in chat.say("Go").events for each in event.get_function_responses()]
    assert {"result": None} in [each.response for each in results]
    assert chat.say("More").output == "Bye."


def test_an_agents_own_steps_leave_no_events_beside_its_calls():
    events = Desk(Harnests, [[call("pay", amount=1)], "Done."]).say("Pay").events
    whole = [(bool(event.content), event.output) for event in events if not event.partial]
    assert whole == [(False, None), (True, None), (True, None), (True, "Done.")]


def test_no_two_calls_of_a_session_have_one_id():
    model = ScriptedModel(lambda request: "Done." if request.results else ToolCall("work"))

    def work():
        return "ok"

    chat = Chat(Agent("a", model, tools=[work], history="turn"))
    [one], [two] = chat.say("One").calls, chat.say("Two").calls
    assert one.id != two.id == model.requests[-1].results[0].call_id


@on_both_sides
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_hand_off(side, is_inside):
    billing = side.agent("billing", Model(replies=["Billing.", "Still billing."]))
    triage = Model(replies=[[call("transfer_to_agent", agent_name="billing")]])
    root = side.agent("triage", triage, subagents=[billing])
    if is_inside and side is Harnests:
        root = Workflow(name="outer", edges=[(START, root.build("adk"))])
    chat = Chat(root)
    events = chat.say("Hi").events
    [transfer] = [event for event in events if event.actions.transfer_to_agent]
    assert (transfer.author, transfer.actions.transfer_to_agent) == ("triage", "billing")
    assert evaluated(events) == (["transfer_to_agent"], "Billing.")
    assert transcript(chat.say("More").events) == [("billing", "model", "Still billing.", True)]


@on_both_sides
@pytest.mark.filterwarnings("ignore:The `plugins` argument")  # `AgentTool` passes it.
def test_an_agent_that_is_a_tool_is_one_call(side):
    def search() -> str:
        return "found"

    helper = side.agent("helper", Model(replies=[[call("search")], "Found."]), [search])
    asking = call("helper", **{"input" if side is Harnests else "request": "Look"})
    boss = side.agent("boss", Model(replies=[[asking], "Done."]), [side.as_tool(helper)])
    events = Chat(boss).say("Go").events
    assert evaluated(events) == (["helper"], "Done.")
    assert transcript(events)[1] == ("boss", "user", (0, "helper", {"result": "Found."}), False)
    assert len(tokens_used(events)) == (4 if side is Harnests else 2)


def test_replies_that_nobody_is_shown_have_their_usage():
    model = Model(replies=["no number", [call("final_answer", count=3)]])
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    events = Chat(Agent("a", model, output_schema=schema)).say("Count").events
    assert (tokens_used(events), evaluated(events)) == ([10, 10], ([], '{"count":3}'))


@pytest.mark.parametrize(
    ("nodes", "texts"),
    [
        ({"a": lambda _: Event(message="Wait."), "b": lambda _: "Answer"}, ["Wait.", "Answer"]),
        ({"a": lambda _: Event("Answer", message="Wait.")}, ["Wait.", "Answer"]),
        ({"a": lambda _: Event("Answer", message="Answer")}, ["Answer"]),
        ({"a": Agent("a", ScriptedModel(lambda _: "Answer")), "log": lambda x: x}, ["Answer"]),
    ],
)
def test_the_answer_is_in_the_chat_once(nodes, texts):
    turn = Chat(chain(**nodes)).say("Hi")
    assert [said for _, _, said, _ in transcript(turn.events)] == texts
    assert (evaluated(turn.events)[1], turn.output) == ("Answer", "Answer")


def test_the_tokens_of_a_failed_attempt_are_withdrawn():
    async def talk(value, context):
        yield Event(message=f"Try {context.attempt}", partial=True)
        yield Event(message=f"Try {context.attempt // (context.attempt - 1)}")

    events = Chat(chain(talk=Node(talk, retry=Retry(2, delay=0)))).say("Hi").events
    broken, withdrawal, token, whole = (e for e in events if e.content or e.partial)
    assert withdrawal.interrupted
    assert broken.id == withdrawal.id != token.id == whole.id


def test_a_turn_of_a_chat_stores_three_events_and_each_text_once():
    chat = Chat(chain(a=Agent("a", ScriptedModel(["The reply"]))))
    assert chat.say("The question").output == "The reply"
    stored = chat.session.model_dump_json()
    assert len(chat.session.events) == 3
    assert (stored.count("The question"), stored.count("The reply")) == (1, 1)
    assert chat.session.events[-1].node_info.path == "flow@1/a@1/model@1"


def test_resuming_a_turn_that_an_agent_has_ended_runs_nothing(tmp_path):
    model = ScriptedModel(["Done."])
    sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
    chat = Chat(chain(a=Agent("a", model)), sessions, resumable=True)
    chat.say("Go")
    assert (chat.recover().texts, len(model.requests)) == ([], 1)


def test_a_file_in_a_result_is_a_part_of_its_response():
    def scan():
        return ["A scan", SCAN]

    turn = Chat(Agent("a", ScriptedModel([ToolCall("scan"), "Done."]), tools=[scan])).say("Go")
    [result] = [each for event in turn.events for each in event.get_function_responses()]
    assert (result.response, result.parts[0].inline_data.data) == ({"result": "A scan"}, SCAN.data)


@pytest.mark.parametrize(
    ("before", "files"), [(str, [PHOTO.data]), (str.upper, []), (lambda _: [SCAN], [SCAN.data])]
)
def test_files_reach_an_llm_agent_as_a_node(before, files):
    model = Model(replies=["Seen."])
    message = types.Content(role="user", parts=[types.Part(text="Look"), to_part(PHOTO)])
    Chat(chain(before=before, look=LlmAgent(name="look", model=model))).send(message)
    parts = [part for each in model.requests[0].contents for part in each.parts]
    assert [part.inline_data.data for part in parts if part.inline_data] == files


def test_a_node_has_adks_context_and_the_sessions_ids():
    async def save(said, context):
        if context.host:
            await context.host.save_artifact("note", types.Part(text=said))
        return [context.session_id, context.user_id, bool(context.host)]

    turn = Chat(chain(save=save), artifact_service=InMemoryArtifactService()).say("Hi")
    assert turn.output == ["s", "u", True]
    assert {"note": 0} in [event.actions.artifact_delta for event in turn.events]
    assert Runner(chain(save=save), "adk").run("Hi").output[-1] is False


@on_both_sides
def test_a_tool_context_has_the_runners_artifacts_and_memory(side):
    async def keep(tool_context: ToolContext) -> list:
        await tool_context.save_artifact("note", types.Part(text="kept"))
        found = await tool_context.search_memory("anything")
        note = await tool_context.load_artifact("note")
        return [note.text, len(found.memories), tool_context.user_id]

    model = Model(replies=[[call("keep")], "Done."])
    services = {
        "artifact_service": InMemoryArtifactService(),
        "memory_service": InMemoryMemoryService(),
    }
    events = Chat(side.agent("a", model, [keep]), **services).say("Go").events
    assert transcript(events)[1][2] == (0, "keep", {"result": ["kept", 0, "u"]})
    assert {"note": 0} in [event.actions.artifact_delta for event in events]
