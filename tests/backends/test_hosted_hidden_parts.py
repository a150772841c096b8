"""V6 under the frameworks' own runners. `test_support_desk.py` asks ADK's server itself."""

import asyncio

import pytest
from adk_chat import Chat
from common import chain
from google.adk.agents.run_config import RunConfig
from google.adk.events._internal_metadata import public_session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from langgraph.types import Command
from langgraph_thread import Thread
from pydantic import BaseModel, Field

from harnest import Event, Map, Pause, UnreadableValueError

SECRET = "hunter2"


class User(BaseModel):
    name: str
    token: str = Field(exclude=True)
    _card: str = ""


def login(_):
    user = User(name="ada", token=SECRET)
    user._card = SECRET
    return Event([user], state_delta={"user": user})


def check(_, context):
    user = context.state["user"]
    return [user.name, user.token == user._card == SECRET]


ASKING = chain(
    login=login, each=Map(chain(ask=lambda user: Pause(user, choices=["go"]))), check=check
)
REMEMBERING = chain(turn=lambda text, context: login(0) if text == "in" else check(0, context))


@pytest.fixture
def sessions(tmp_path):
    return SqliteSessionService(str(tmp_path / "sessions.db"))


@pytest.mark.parametrize("resumable", [False, True])
def test_adk_serves_no_hidden_part_and_resumes_with_them(sessions, resumable):
    chat = Chat(ASKING, sessions, resumable=resumable)
    (call,) = chat.say("hi").calls
    assert call.args["message"] == '{"name": "ada"}'
    outputs = [event.output for event in chat.answer({call.id: "go"}).events if event.output]
    assert outputs[-1] == ["ada", True]
    assert SECRET not in public_session(chat.session).model_dump_json()


def test_adk_writes_no_hidden_part_that_no_resume_needs():
    turn = Chat(chain(login=lambda _: login(0).output, name=lambda users: users)).say("hi")
    assert [{"name": "ada"}] in [event.output for event in turn.events]
    assert SECRET not in "".join(event.model_dump_json() for event in turn.events)


def test_hidden_parts_are_found_beyond_the_events_that_a_turn_loads(sessions):
    chat = Chat(REMEMBERING, sessions)
    chat.say("in")
    recent = RunConfig(get_session_config=GetSessionConfig(num_recent_events=1))
    assert chat.say("check", run_config=recent).output == ["ada", True]


def test_a_clients_edit_keeps_the_hidden_parts_and_another_session_lacks_them(sessions):
    chat = Chat(REMEMBERING, sessions)
    chat.say("in")
    held = chat.state["user"]
    held["value"]["name"] = "bob"
    assert chat.say("check", state_delta={"user": held}).output == ["bob", True]
    with pytest.raises(UnreadableValueError, match="hidden parts of a User are missing"):
        Chat(REMEMBERING, sessions, "other").say("check", state_delta={"user": held})


def test_a_langgraph_interrupt_has_no_hidden_part():
    thread = Thread(ASKING)
    (pause,) = thread.run("hi")["__interrupt__"]
    assert pause.value["prompt"]["value"] == {"name": "ada"}
    assert SECRET not in repr(pause)
    assert thread.answer("go")["value"] == ["ada", True]


def test_langgraphs_events_and_streams_hold_no_hidden_part():
    def shown(found):
        return repr(found).replace(repr(login(0).output[0]), "")  # The objects themselves are.

    async def main():
        thread = Thread(ASKING)
        events = thread.built.astream_events({"value": "hi"}, thread.config)
        seen = [event async for event in events]
        modes = ["values", "updates", "tasks", "checkpoints", "debug"]
        given = Command(resume="go")
        chunks = thread.built.astream(given, thread.config, stream_mode=modes, subgraphs=True)
        return seen + [chunk async for chunk in chunks]

    everything = shown(asyncio.run(main()))
    assert "['ada', True]" in everything
    assert SECRET not in everything
