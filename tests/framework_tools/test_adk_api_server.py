"""`adk api_server`, as a client of its stream of events sees it."""

import json

import pytest
from framework_tools import CALLS, COMPLAINT, PHOTO, THANKS, http_client
from servers import free_port

pytestmark = pytest.mark.xdist_group("adk_api_server")

ATTACHED = {"inlineData": {"mimeType": "image/png", "data": PHOTO}}


@pytest.fixture(scope="module")
def client(workspace):
    server = workspace.serve(
        "adk", "api_server", "--no-reload", "agents", port=free_port(), ready="/list-apps"
    )
    with server as url, http_client(url) as client:
        yield client


class Chat:
    def __init__(self, client, app="help_desk"):
        self._client = client
        id = client.post(f"/apps/{app}/users/sam/sessions").json()["id"]
        self._path = f"/apps/{app}/users/sam/sessions/{id}"
        self._names = {"appName": app, "userId": "sam", "sessionId": id}

    def send(self, *parts):
        body = self._names | {"newMessage": {"role": "user", "parts": parts}, "streaming": True}
        with self._client.stream("POST", "/run_sse", json=body) as reply:
            lines = [line for line in reply.raise_for_status().iter_lines() if line]
        events = [json.loads(line.removeprefix("data: ")) for line in lines]
        assert [event for event in events if "error" in event or "errorCode" in event] == []
        return events

    def complain(self, text=COMPLAINT):
        return self.send({"text": text}, ATTACHED)

    def confirm(self, events, **response):
        request = parts_of(events, "functionCall")[-1]
        answer = {"id": request["id"], "name": request["name"], "response": response}
        return self.send({"functionResponse": answer})

    @property
    def session(self):
        return self._client.get(self._path).json()


def parts_of(events, kind, partial=False):
    return [
        part[kind]
        for event in events
        if event.get("partial", False) == partial
        for part in event.get("content", {}).get("parts", [])
        if kind in part
    ]


def outline(events):
    """Who said and called what, without the ids."""
    return [
        (event["author"], kind, part if kind == "text" else part["name"])
        for event in events
        for kind in ("text", "functionCall", "functionResponse")
        for part in parts_of([event], kind)
    ]


def test_a_reply_comes_in_tokens_and_then_whole(client):
    events = Chat(client).send({"text": "Where is order A-1002?"})
    reply, tokens = "Your teapot is on its way, and due on Friday.", parts_of(events, "text", True)
    assert len(tokens) > 1
    assert ["".join(tokens)] == parts_of(events, "text") == [reply]


def test_a_refund_is_told_as_adks_own_agents_tell_it(client):
    def told(app):
        chat = Chat(client, app)
        asked = chat.complain()
        *calls, request = parts_of(asked, "functionCall")
        assert [(call["name"], call["args"]) for call in calls] == CALLS
        assert request["args"]["originalFunctionCall"] == calls[-1]
        return outline(asked), outline(chat.confirm(asked, confirmed=True))

    (asked, approved), (own_asked, own_approved) = told("help_desk"), told("own_desk")
    # ADK's own agent also answers the waiting call, with an error that asks for confirmation.
    assert [*asked, ("returns", "functionResponse", "refund")] == own_asked
    assert approved == own_approved
    assert ("returns", "text", THANKS) in asked
    assert approved[-1] == ("returns", "text", "Refunded $18 for order A-1001.")


def test_an_edited_approval_pays_the_new_amount_and_the_chat_goes_on(client):
    chat = Chat(client)
    events = chat.confirm(chat.complain(), confirmed=True, payload={"amount": 9})
    assert parts_of(events, "text") == ["Refunded $9 for order A-1001."]
    assert chat.session["state"]["refunded"] == {"A-1001": 9}

    # The photo is still in the chat, and the guard reads what was paid.
    events = chat.send({"text": "Refund $10 more"})
    assert parts_of(events, "text")[-1].endswith("At most $9 can be refunded for order A-1001.")


@pytest.mark.parametrize(
    "response",
    [{"confirmed": False}, {"confirmed": True, "payload": {"amount": 500}}],
    ids=["refused", "edited beyond the guard"],
)
def test_nothing_is_paid(client, response):
    chat = Chat(client)
    events = chat.confirm(chat.complain(), **response)
    assert parts_of(events, "text")[-1].startswith("I could not refund that.")
    assert "refunded" not in chat.session["state"]
