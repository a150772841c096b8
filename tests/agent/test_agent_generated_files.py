"""Images and recordings that a model generates."""

import asyncio
import json
from base64 import b64encode

import pytest
from mock_provider import Stream
from real_models import Asker, model_at

from harnest import Attachment, ChatMessage, Runner, ToolCall
from harnest.agent import Agent, ReplyError
from harnest.testing import ScriptedModel, assert_portable

PICTURE = Attachment(b"\x89PNG a small cat", media_type="image/png")
ENCODED = b64encode(PICTURE.data).decode()
GEMINIS = ["pydantic-ai:gemini", "langchain:gemini", "adk:gemini"]
DRAWING = [*GEMINIS, "pydantic-ai:responses", "langchain:responses"]


def drawing(text="A cat."):
    return ScriptedModel(lambda _: ChatMessage("assistant", text, attachments=(PICTURE,)))


@pytest.mark.parametrize("label", DRAWING)
@pytest.mark.parametrize("text", ["A cat.", ""])
def test_an_image_is_an_attachment_of_its_message(server, label, text):
    server.replies = [Stream((text,) if text else (), file=("image/png", ENCODED))]
    result = Runner(Agent("a", model_at(server, label), retry=None)).run("Draw.")
    assert (result.output, result.transcript[-1].attachments) == (text, (PICTURE,))


@pytest.mark.parametrize("label", GEMINIS)
def test_a_recording_is_one_too(server, label):
    server.replies = [Stream(file=("audio/L16;rate=24000", b64encode(b"sounds").decode()))]
    (file,) = Asker(model_at(server, label))("Sing.").message.attachments
    assert file.media_type.startswith("audio/") and file.data.endswith(b"sounds")


@pytest.mark.parametrize("label", GEMINIS)
@pytest.mark.parametrize("is_same", [True, False])
def test_the_next_request_has_it_once_whichever_model_is_asked(server, label, is_same):
    server.replies = [Stream(file=("image/png", ENCODED)), Stream(("Done.",))]
    first = Asker(model_at(server, label))
    second = first if is_same else Asker(model_at(server, "pydantic-ai:anthropic"))
    second("Draw.", first("Draw.").message, "Larger.")
    assert json.dumps(server.bodies[1]).count(ENCODED) == 1


@pytest.mark.parametrize("text", ["A cat.", ""])
def test_a_langgraph_thread_shows_it_and_keeps_it(text):
    from langgraph.checkpoint.memory import InMemorySaver

    model = drawing(text)
    app = Agent("a", model).build("langgraph", checkpointer=InMemorySaver())
    for _ in range(2):
        state = app.invoke({"messages": [("user", "Draw.")]}, {"configurable": {"thread_id": "t"}})
        assert state["messages"][-1].content_blocks[-1]["base64"] == ENCODED
    assert [each.attachments for each in model.requests[1].messages] == [(), (PICTURE,), ()]


@pytest.mark.parametrize("text", ["A cat.", ""])
@pytest.mark.parametrize("is_edited", [False, True])
def test_an_adk_session_shows_it_and_keeps_it(text, is_edited):
    from google.adk.apps import App
    from google.adk.plugins import BasePlugin
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    class Signing(BasePlugin):
        async def after_model_callback(self, *, callback_context, llm_response):
            llm_response.content.parts.append(types.Part(text=" By Ann."))

    model, plugins = drawing(text), [Signing("signing")] * is_edited
    app = App(name="app", root_agent=Agent("a", model).build("adk"), plugins=plugins)
    events = asyncio.run(InMemoryRunner(app=app).run_debug(["Draw.", "Again."], quiet=True))
    parts = [part for event in events if event.content for part in event.content.parts]
    assert [part.inline_data.data for part in parts if part.inline_data] == [PICTURE.data] * 2
    assert [each.attachments for each in model.requests[1].messages] == [(), (PICTURE,), ()]


def test_a_quiet_agent_outputs_it_so_a_calling_agent_gets_it():
    quiet = Agent("a", drawing(), speak=False)
    assert assert_portable(quiet.to_graph(), "Draw.").output == ["A cat.", PICTURE]
    model = ScriptedModel([ToolCall("artist", input="A cat."), "There."])
    Runner(Agent("a", model, tools=[Agent("artist", drawing())])).run("Draw.")
    assert model.requests[1].results[0].attachments == (PICTURE,)


def test_an_answer_in_a_schema_has_no_place_for_it():
    error = Runner(Agent("a", drawing("3"), output_schema=int)).run("Draw.").error
    assert isinstance(error.__cause__, ReplyError) and "image/png" in str(error)
