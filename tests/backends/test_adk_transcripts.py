"""The transcript in an ADK session (M1-M4), beyond what the conformance cases can see."""

import asyncio
import json
from base64 import b64encode

import pytest
from adk_chat import Chat, results, text
from common import chain
from desk_graphs import (
    PHOTO,
    SCAN,
    approving,
    cancel_when,
    echo,
    half_done,
    hanging_conversation,
    shown,
)
from google.adk.agents.run_config import RunConfig
from google.adk.events._internal_metadata import public_session
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.workflow import START, Workflow
from google.genai import types

from harnest import Attachment, BackendError, NodeError, StoreError
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

in_either_app = pytest.mark.parametrize("resumable", [False, True])


def with_photo(said):
    blob = types.Blob(data=PHOTO.data, mime_type=PHOTO.media_type, display_name=PHOTO.name)
    return types.Content(role="user", parts=[types.Part(text=said), types.Part(inline_data=blob)])


def copies(chat, file):
    """In what we have written. ADK's own copy is in the content of the user's event."""
    ours = [[each.custom_metadata, each.actions.state_delta] for each in chat.session.events]
    return json.dumps(ours).count(b64encode(file.data).decode())


def restored(chat, graph, edit=lambda saved: saved):
    """From a file, as `adk run --save_session` writes and `--resume` reads it."""
    saved = edit(public_session(chat.session).model_dump_json(exclude_none=True, by_alias=True))
    twin = Chat(graph)

    async def load():
        session = await twin.sessions.create_session(app_name="app", **twin.where)
        for event in Session.model_validate_json(saved).events:
            await twin.sessions.append_event(session, event)

    asyncio.run(load())
    return twin


@in_either_app
def test_a_late_turn_stores_no_more_than_an_early_one(resumable):
    chat, sizes = Chat(echo()[0], resumable=resumable), []
    for _ in range(12):
        sizes.append(sum(len(str(each.custom_metadata)) for each in chat.say("Hello").events))
    assert sizes[-1] - sizes[1] in (0, 1)  # Its count of input tokens has grown.
    assert chat.state == {}


def test_a_rewind_takes_the_transcript_back():
    graph, model = echo()
    chat = Chat(graph)
    chat.say("one")
    chat.rewind(chat.say("two"))
    chat.say("three")
    assert shown(model) == ["one", "re one", "three"]


def test_a_limit_on_the_events_cuts_neither_the_chat_nor_a_paused_exchange():
    graph, model = approving()
    chat = Chat(graph)
    limit = RunConfig(get_session_config=GetSessionConfig(num_recent_events=1))
    for said in ("one", "yes", "two", "yes"):
        chat.say(said, run_config=limit)
    assert shown(model) == ["one", "pay", "paid", "Done", "two", "pay", "paid"]


def test_a_saved_session_file_keeps_the_chat_its_files_and_a_paused_exchange():
    graph, model = approving(SCAN)
    chat = Chat(graph)
    for message in (with_photo("one"), text("yes"), text("two")):
        chat.send(message)
    assert restored(chat, graph).say("yes").output == "Done"
    files = [each.attachments for each in model.requests[-1].messages]
    assert files == [(PHOTO,), (), (SCAN,), (), (), (), (SCAN,)]


def test_a_damaged_transcript_is_a_store_error():
    graph, _ = echo()
    chat = Chat(graph)
    chat.say("one")
    twin = restored(chat, graph, lambda saved: saved.replace(r"\"role\"", r"\"rule\""))
    with pytest.raises(StoreError, match="transcript kept in this session is damaged"):
        twin.say("two")


def test_a_renamed_graph_keeps_the_chat():
    model = ScriptedModel(lambda request: "Hi")
    chat = Chat(chain("old", a=Agent("a", model)))
    chat.say("one")
    Chat(chain("new", a=Agent("a", model)), chat.sessions).say("two")
    assert shown(model) == ["one", "Hi", "two"]


def test_a_workflow_before_ours_is_not_bypassed_in_later_turns():
    graph, model = echo()
    mask = chain("mask", mask=lambda said: said.replace("secret", "?")).build("adk")
    chat = Chat(Workflow(name="outer", edges=[(START, mask, graph.build("adk"))]))
    chat.say("a secret")
    chat.say("two")
    assert shown(model) == ["a ?", "re a ?", "two"]


def test_the_users_message_has_the_id_of_its_event():
    chat = Chat(chain(read=lambda said, context: [context.transcript[-1].id]))
    assert chat.say("one").output == [chat.session.events[0].id]


@in_either_app
def test_the_users_file_is_never_copied_and_a_tools_is_stored_once(resumable):
    graph, model = approving(SCAN)
    chat = Chat(chain(inner=graph), resumable=resumable)
    for message in (with_photo("one"), text("yes"), with_photo("two"), text("yes")):
        chat.send(message)
    assert (copies(chat, PHOTO), copies(chat, SCAN)) == (0, 1)
    assert model.requests[-1].messages[-3].attachments == (PHOTO,)


def test_a_file_with_no_media_type_takes_that_of_its_name():
    chat = Chat(chain(read=lambda said, context: context.transcript[-1].attachments[0]))
    part = types.Part(file_data=types.FileData(file_uri="gs://b/terms.pdf"))
    output = chat.send(types.Content(role="user", parts=[part])).output
    assert output == Attachment(url="gs://b/terms.pdf", media_type="application/pdf")


def test_a_file_that_cannot_be_taken_is_an_error():
    part = types.Part(inline_data=types.Blob(data=b"x", mime_type="png"))
    with pytest.raises(BackendError, match="media_type is like 'image/png'"):
        Chat(echo()[0]).send(types.Content(role="user", parts=[part]))


def test_a_request_names_the_choice_that_takes_text():
    graph, model = approving()
    chat = Chat(graph)
    call = chat.say("Pay").calls[-1]
    assert call.args["payload"]["otherwise"] == "no"
    chat.send(results({call.id: "Not today"}))
    assert shown(model)[-1].endswith("They said: Not today")


@in_either_app
@pytest.mark.parametrize("depth", range(3))
def test_a_call_that_finished_beside_a_cancelled_one_stays(depth, resumable):
    graph, model = half_done(depth)
    chat = Chat(graph, resumable=resumable)

    async def read_until_paid():
        async with chat.events(text("Go")) as events:
            async for event in events:
                if event.get_function_responses():
                    break

    asyncio.run(read_until_paid())
    chat.say("Well?")
    assert shown(model)[:3] == ["Go", "pay hang", "paid"]
    assert "may or may not have acted" in shown(model)[3]
    assert shown(model)[4:] == ["Well?"]


@in_either_app
def test_adks_notice_of_a_cancellation_is_not_taken_for_a_result(resumable):
    graph, model = half_done(0)
    chat, seen = Chat(graph, resumable=resumable), []

    async def read():
        async with chat.events(text("Go")) as events:
            async for event in events:
                seen.extend(event.get_function_responses())

    asyncio.run(cancel_when(lambda: seen, read()))
    assert "aborted by client" in str(chat.session)
    chat.say("Well?")
    assert shown(model)[:3] == ["Go", "pay hang", "paid"]
    assert "may or may not have acted" in shown(model)[3]


@pytest.mark.parametrize("depth", range(2))
def test_a_failed_turn_leaves_its_calls_in_an_app_that_is_not_resumable(depth):
    model = ScriptedModel([ToolCall("pay"), OSError("gone"), "Done"])

    def pay():
        return "paid"

    graph = Agent("a", model, tools=[pay]).to_graph()
    chat = Chat(chain(inner=graph) if depth else graph)
    with pytest.raises(NodeError):
        chat.say("Go")
    chat.say("Well?")
    assert shown(model) == ["Go", "pay", "paid", "Well?"]


@in_either_app
def test_a_message_whose_first_reply_is_cancelled_is_shown_as_its_agent_got_it(resumable):
    async def reply(request):
        return "Done" if len(model.requests) > 1 else await asyncio.Event().wait()

    def has_begun():
        return model.requests and "input" in str(chat.sessions.sessions)

    model = ScriptedModel(reply)
    chat = Chat(chain(shout=str.upper, a=Agent("a", model)), resumable=resumable)
    asyncio.run(cancel_when(has_begun, chat.turn(text("one"))))
    chat.say("two")
    assert shown(model) == ["ONE", "TWO"]


@in_either_app
@pytest.mark.parametrize("depth", range(2))
def test_a_cancelled_conversation_goes_on_from_the_node_where_it_stood(depth, resumable):
    graph, model, hung = hanging_conversation(depth)
    chat = Chat(graph, resumable=resumable)
    chat.say("Hello")
    asyncio.run(cancel_when(hung.is_set, chat.turn(text("Hang"))))
    assert chat.say("Still there?").texts[-1] == "orders"
    assert shown(model)[:2] == ["Hello", "greet"]
