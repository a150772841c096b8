"""A2A and AG-UI, served by the frameworks and called with each protocol's own client."""

import json
from uuid import uuid4

import pytest
from framework_tools import CALLS, COMPLAINT, HERE, PHOTO, THANKS
from servers import free_port

pytestmark = pytest.mark.xdist_group("protocols")

EDIT = {"amount": 9}
REFUNDED = "Refunded $9 for order A-1001."
ON_ITS_WAY = "Your teapot is on its way, and due on Friday."


@pytest.fixture(scope="module")
def url(workspace):
    # Beside the help desk, which it imports.
    (workspace.agents / "server.py").write_text((HERE / "protocol_servers.py").read_text())
    card = "/.well-known/agent-card.json"
    with workspace.serve("python", "agents/server.py", port=free_port(), ready=card) as url:
        yield url


def test_a2a_asks_for_an_approval_and_takes_an_edit(workspace, url):
    def send(*parts, **ids):
        message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": parts, **ids}
        return workspace.ask("python", HERE / "a2a_client.py", url=url, message=message)

    def outcome(task):
        texts = [part["text"] for each in task["artifacts"] for part in each["parts"]]
        return task["status"]["state"], texts

    task = send({"text": COMPLAINT}, {"raw": PHOTO, "mediaType": "image/png"})
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    request = task["status"]["message"]["parts"][-1]["data"]
    call = request["args"]["originalFunctionCall"]
    assert (call["name"], call["args"]) == CALLS[-1]

    response = {"confirmed": True, "payload": EDIT}
    answer = {
        "data": {"id": request["id"], "name": request["name"], "response": response},
        "metadata": {"adk_type": "function_response"},
    }
    task = send(answer, taskId=task["id"], contextId=task["contextId"])
    assert outcome(task) == ("TASK_STATE_COMPLETED", [REFUNDED])

    task = send({"text": "And where is order A-1002?"}, contextId=task["contextId"])
    assert outcome(task) == ("TASK_STATE_COMPLETED", [ON_ITS_WAY])


class Page:
    """What a front end holds. As in AG-UI, it sends all of that with each run."""

    def __init__(self, workspace, url):
        self._workspace, self._names = workspace, {"url": url, "threadId": uuid4().hex}
        self.messages, self.state = [], {}

    def run(self, **more):
        held = {"messages": self.messages, "state": self.state}
        ran = self._workspace.ask("node", HERE / "ag_ui_client.cjs", **self._names, **held, **more)
        self.messages, self.state = ran["messages"], ran["state"]
        assert ran["events"][-1]["type"] == "RUN_FINISHED", ran["events"][-1]
        return ran["events"]

    def say(self, content):
        self.messages.append({"id": uuid4().hex, "role": "user", "content": content})
        return self.run()

    def complain(self):
        photo = {"type": "data", "value": PHOTO, "mimeType": "image/png"}
        events = self.say([{"type": "text", "text": COMPLAINT}, {"type": "image", "source": photo}])
        (interrupt,) = events[-1]["outcome"]["interrupts"]
        return interrupt

    @property
    def replies(self):
        said = [each.get("content") for each in self.messages if each["role"] == "assistant"]
        return list(filter(None, said))

    @property
    def calls(self):
        calls = [call["function"] for each in self.messages for call in each.get("toolCalls", [])]
        return [(call["name"], json.loads(call["arguments"])) for call in calls]


on_each_host = pytest.mark.parametrize(
    ("host", "edit"), [("adk", EDIT), ("langgraph", {"edit": EDIT})], ids=["adk", "langgraph"]
)


@on_each_host
def test_ag_ui_shows_the_calls_and_takes_an_edited_approval(workspace, url, host, edit):
    page = Page(workspace, f"{url}/ag-ui/{host}")
    interrupt = page.complain()
    assert (page.calls[:3], page.replies) == (CALLS, [THANKS])
    assert interrupt["message"] == "Allow refund(order='A-1001', amount=18)?"

    page.run(resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": edit}])
    assert page.replies == [THANKS, REFUNDED]

    events = page.say("And where is order A-1002?")
    tokens = [each["delta"] for each in events if each["type"] == "TEXT_MESSAGE_CONTENT"]
    assert len(tokens) > 1
    assert "".join(tokens) == ON_ITS_WAY
    assert page.replies == [THANKS, REFUNDED, ON_ITS_WAY]


@on_each_host
def test_a_page_with_stale_state_does_not_reopen_an_approval(workspace, url, host, edit):
    page = Page(workspace, f"{url}/ag-ui/{host}")
    interrupt, while_paused = page.complain(), page.state
    page.run(resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": edit}])

    page.state = while_paused  # As when the stream breaks before its last event.
    page.say("yes")
    assert [each["content"] for each in page.messages if each["role"] == "user"][1:] == ["yes"]
    assert page.state.get("state", page.state)["refunded"] == {"A-1001": 9}
    assert page.replies[-1].endswith("At most $9 can be refunded for order A-1001.")
