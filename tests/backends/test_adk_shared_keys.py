"""A `user:` or `app:` key goes whole to other sessions and to clients, so it hides nothing (V6)."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from adk_chat import Chat
from common import chain
from google.adk.events._internal_metadata import public_session
from pydantic import BaseModel, Field, PlainSerializer, model_serializer

from harnest import Event, Pause, Runner, ValueTypeError
from harnest.conversation import START_NODE, Conversation, SubagentNode
from harnest.testing import ScriptedModel, ToolCall


class Login(BaseModel):
    token: str = Field(exclude=True)


class Wallet(BaseModel):
    _card: str = "hunter2"


class Account(BaseModel):
    password: Annotated[str, PlainSerializer(lambda _: "***")]


class Pin(BaseModel):
    digits: str

    @model_serializer
    def masked(self):
        return "****"


@dataclass
class Profile:
    born: date
    more: object = None


LOGIN = Login(token="hunter2")


def writing(key, value):
    return lambda said: Event(state_delta={key: value, "beside": 1} if said == "write" else {})


@pytest.mark.parametrize("key", ["user:it", "app:it"])
@pytest.mark.parametrize(
    ("value", "named"),
    [
        (LOGIN, "Login.token"),
        (Wallet(), "Wallet._card"),
        (Account(password="hunter2"), "Account.password"),
        (Pin(digits="hunter2"), "Pin"),
        (Profile(date.min, Pin(digits="hunter2")), "Profile.more"),
        ({"all": [Profile(date.min, (LOGIN,))]}, "Login.token"),
    ],
)
def test_a_value_with_hidden_parts_is_refused_and_the_step_writes_nothing(key, value, named):
    chat = Chat(chain(write=writing(key, value), done=lambda _: "Done."))
    with pytest.raises(ValueTypeError, match=f"'{key}' .* hidden parts: {named}\\. "):
        chat.say("write")
    assert (chat.say("again").output, chat.state) == ("Done.", {})
    assert "hunter2" not in public_session(chat.session).model_dump_json()


def before_a_pause():
    def ask(said):
        yield Event(state_delta={"user:it": LOGIN})
        yield Pause("Sure?")

    return chain(ask=ask)


def by_a_reducer():
    reducers = {"user:it": lambda old, new: LOGIN}
    return chain(a=writing("user:it", 1), b=writing("user:it", 2), options={"reducers": reducers})


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize(
    "make", [before_a_pause, lambda: chain(inner=before_a_pause()), by_a_reducer]
)
def test_so_it_is_however_it_is_written(make, resumable):
    chat = Chat(make(), resumable=resumable)
    with pytest.raises(ValueTypeError, match=r"'user:it' .* Login\.token"):
        chat.say("write")
    assert "hunter2" not in public_session(chat.session).model_dump_json()


def test_any_other_value_reaches_another_session_with_its_type():
    one = Chat(chain(write=writing("user:it", Profile(date.min))))
    one.say("write")
    other = Chat(chain(read=lambda _, context: context.state["user:it"]), one.sessions, "other")
    assert other.say("read").output == Profile(date.min)


def test_a_key_that_never_reaches_adks_session_may_hold_them():
    nodes = {"write": writing("user:it", LOGIN), "read": lambda _, context: len(context.state)}
    assert Chat(chain(**nodes, options={"private": ["user:it"]})).say("write").output == 2
    assert Runner(chain(**nodes), "adk").run("write").state["user:it"] == LOGIN


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_in_a_conversation_the_tool_fails_and_the_chat_goes_on(is_nested, resumable):
    def sign_in():
        return Event("In.", state_delta={"user:it": LOGIN})

    model = ScriptedModel([ToolCall("sign_in"), *["Hi."] * 5])
    flow = Conversation("c", model=model)
    flow.add_node(SubagentNode("a", tools=[sign_in]))
    flow.add_edge(START_NODE, "a")
    flow.add_edge("a", "a")
    chat = Chat(chain(c=flow.to_graph()) if is_nested else flow.to_graph(), resumable=resumable)
    chat.say("in")
    [result] = model.requests[1].results
    assert (result.failed, "Login.token" in result.text) == (True, True)
    assert "user:it" not in chat.state
    assert chat.say("hello").texts[-1] == "Hi."
    assert "hunter2" not in public_session(chat.session).model_dump_json()
