"""`langgraph dev`, through its SDK's client."""

import shutil
from contextlib import contextmanager

import pytest
from framework_tools import CALLS, COMPLAINT, HERE, PHOTO, THANKS, http_client
from langgraph_sdk.client import SyncLangGraphClient
from servers import free_port

pytestmark = pytest.mark.xdist_group("langgraph_dev")

ATTACHED = {"type": "image", "mime_type": "image/png", "base64": PHOTO}


@contextmanager
def serving(workspace, folder):
    command = "langgraph", "dev", "--no-browser", "--no-reload"
    server = workspace.serve(*command, cwd=folder, port=free_port(), ready="/ok")
    with server as url, http_client(url) as http:
        yield SyncLangGraphClient(http)


@pytest.fixture(scope="module")
def client(workspace):
    with serving(workspace, workspace.desk) as client:
        yield client


class Thread:
    def __init__(self, client, graph="help_desk"):
        self._client, self._graph = client, graph
        self.id = client.threads.create()["thread_id"]

    def stream(self, **options):
        parts = list(self._client.runs.stream(self.id, self._graph, **options))
        assert [part.data for part in parts if part.event == "error"] == []
        return parts

    def say(self, content, **options):
        return self.stream(input={"messages": [{"role": "user", "content": content}]}, **options)

    def complain(self, **options):
        return self.say([{"type": "text", "text": COMPLAINT}, ATTACHED], **options)

    def answer(self, answer, **options):
        self.stream(command={"resume": answer}, **options)

    @property
    def snapshot(self):
        return self._client.threads.get_state(self.id)

    @property
    def messages(self):
        return self.snapshot["values"]["messages"]

    @property
    def reply(self):
        return self.messages[-1]["content"]

    @property
    def refunded(self):
        return self.snapshot["values"]["state"].get("refunded")


@pytest.fixture
def thread(client):
    return Thread(client)


def calls_in(messages):
    return [(c["name"], c["args"]) for each in messages for c in each.get("tool_calls", [])]


def test_a_new_project_is_served_as_it_is(workspace):
    clone = workspace.init("shop").rename(workspace.agents / "shop-main")
    with serving(workspace, clone) as client:
        thread = Thread(client, "shop")
        thread.say("Hi")
        assert thread.reply.startswith("Hello!")
        thread.say("Where is order 1042?")
        assert calls_in(thread.messages) == [("order_status", {"number": "1042"})]
        assert thread.reply == "That order is on its way."


def test_the_server_describes_the_graph_as_a_chat(client):
    (assistant,) = client.assistants.search()
    drawing = client.assistants.get_graph(assistant["assistant_id"], xray=True)
    assert any("front_desk" in node["id"] for node in drawing["nodes"])
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    assert "messages" in schemas["input_schema"]["properties"]
    assert "messages" in schemas["state_schema"]["properties"]


def test_tokens_calls_and_results_are_streamed(thread):
    parts = thread.say("Where is order A-1002?", stream_mode="messages-tuple")
    streamed = [part.data[0] for part in parts if part.event == "messages"]
    assert [name for name, _ in calls_in(streamed)] == ["transfer_to_agent", "find_order"]
    results = [each["name"] for each in streamed if each["type"] == "tool"]
    assert results == ["transfer_to_agent", "find_order"]

    tokens = [each["content"] for each in streamed if each["id"] == thread.messages[-1]["id"]]
    assert len(tokens) > 1
    assert "".join(tokens) == thread.reply == "Your teapot is on its way, and due on Friday."


def test_an_edited_approval_pays_the_new_amount(thread):
    thread.complain()
    (pause,) = thread.snapshot["interrupts"]
    assert (calls_in(thread.messages), thread.reply) == (CALLS, THANKS)

    thread.answer({pause["id"]: {"edit": {"amount": 9}}})
    assert (thread.reply, thread.refunded) == ("Refunded $9 for order A-1001.", {"A-1001": 9})
    assert [each["type"] for each in thread.messages] == ["human", *["ai", "tool"] * 3, "ai"]
    assert (thread.messages[1]["name"], thread.messages[-1]["name"]) == ("front_desk", "returns")


def test_the_guard_sees_an_edit_of_the_state_at_a_pause(client, thread):
    thread.complain()
    client.threads.update_state(thread.id, {"state": {"refunded": {"A-1001": 15}}})
    thread.answer({"edit": {"amount": 9}})
    assert thread.reply == "I could not refund that. At most $3 can be refunded for order A-1001."
    assert thread.refunded == {"A-1001": 15}


def test_time_travel_forgets_the_later_turns(client, thread):
    thread.say("Hello")
    greeted = thread.snapshot["checkpoint"]
    thread.complain()
    thread.answer("yes")
    assert thread.refunded == {"A-1001": 18}

    thread.say(COMPLAINT, checkpoint=greeted)
    assert thread.reply.endswith("Could you send a photo of the damage?")
    assert (calls_in(thread.messages), thread.refunded) == (CALLS[:1], None)


def test_time_travel_to_a_pause_takes_another_answer(thread):
    thread.complain()
    paused = thread.snapshot["checkpoint"]
    thread.answer("no")
    assert thread.refunded is None

    thread.stream(checkpoint=paused)
    thread.answer({"edit": {"amount": 5}})
    assert (thread.reply, thread.refunded) == ("Refunded $5 for order A-1001.", {"A-1001": 5})


def test_a_question_that_is_edited_in_the_past_is_answered_again(client, thread):
    thread.say("Where is order A-1002?")
    history = client.threads.get_history(thread.id, limit=100)
    *_, asked = (each for each in history if each["values"].get("messages"))
    edited = asked["values"]["messages"][0] | {"content": "Where is order A-1001?"}
    fork = client.threads.update_state(
        thread.id, {"messages": [edited]}, checkpoint=asked["checkpoint"]
    )
    thread.stream(checkpoint=fork["checkpoint"])
    assert thread.reply == "Your mug is delivered."
    assert calls_in(thread.messages)[1:] == [("find_order", {"order": "A-1001"})]


def test_an_unchanged_adk_pipeline_answers(workspace):
    folder = shutil.copytree(HERE / "adk_pipeline", workspace.folder / "adk_pipeline")
    with serving(workspace, folder) as client:
        thread = Thread(client, "pipeline")
        thread.say("Write about ants.")
        assert thread.reply == "Edited: On ants. (3) (4)"
        assert calls_in(thread.messages) == [("look_up", {"topic": "ants"})]
        thread.say("Again.")
        assert thread.reply == "Edited: On ants. (8) (9)"
