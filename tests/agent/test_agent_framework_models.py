"""LangChain's and ADK's own model classes as an agent's model, against the mock server."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
import traceback
from contextlib import closing

import pytest
from common import chain
from mock_provider import OVERLOADED, UNAVAILABLE, Refusal, Stream
from pydantic import BaseModel
from real_models import FRAMEWORKS, LANGCHAIN, Asker, model_at

from harnest import Attachment, ChatMessage, GraphError, Message, Runner, ToolCall
from harnest._model.calls import ToolSpec
from harnest.agent import Agent, ContextOverflowError, ModelError, TransientModelError, tool
from harnest.testing import assert_portable

HELLO = Stream(("Hel", "lo"))
SECRET = "only-in-the-object"
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
DOUBLE = {"double": ToolSpec("double", "Double a number.", NUMBER)}


class Score(BaseModel):
    points: int


@pytest.fixture(params=FRAMEWORKS)
def label(request):
    return request.param


@pytest.fixture
def ask(server, label):
    return Asker(model_at(server, label, SECRET))


def fault_of(ask, *messages, **fields):
    with pytest.raises(ModelError) as caught:
        ask(*messages or ["hi"], **fields)
    return caught.value


def test_a_reply_streams_with_its_usage_and_settings_pass_through(server, ask):
    server.replies = [HELLO]
    reply = ask("hi", instruction="Be brief.", settings={"max_tokens": 321})
    assert (ask.tokens, reply.message) == (["Hel", "lo"], ChatMessage("assistant", "Hello"))
    assert (reply.usage, reply.message.native) == ({"input_tokens": 7, "output_tokens": 2}, None)
    ask("hi")
    first, second = map(json.dumps, server.bodies)
    assert ("Be brief." in first, ": 321" in first, ": 321" in second) == (True, True, False)
    wrong = fault_of(ask, settings={"temprature": 0})
    assert "has no setting 'temprature'. Did you mean 'temperature'?" in str(wrong)


def test_each_failure_is_one_request_and_the_right_error(server, ask):
    overflow = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
    for reply, kind in [
        (Refusal(429, {"Retry-After": "1.5"}), TransientModelError),
        (Refusal(503), TransientModelError),
        (Stream(("Half",), ending="closed"), TransientModelError),
        (Stream(("Half",), ending="dropped"), TransientModelError),
        (Stream(("Half",), ending="error"), TransientModelError),
        (Stream(("Half",), ending="length"), ModelError),
        (Refusal(429, message="insufficient_quota", code="insufficient_quota"), ModelError),
        (Refusal(400, message=overflow), ContextOverflowError),
        (Refusal(401, message=f"Incorrect key: {SECRET}"), ModelError),
    ]:
        server.bodies, server.replies = [], [reply]
        error = fault_of(ask)
        assert (type(error), len(server.bodies)) == (kind, 1), (reply, error)
        if isinstance(reply, Refusal):
            assert error.status == reply.status
            assert getattr(error, "retry_after", None) == (1.5 if reply.headers else None)
    assert ("Incorrect key: ***" in str(error), error.__context__) == (True, None)
    assert SECRET not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize(
    "label, reason, words",
    [
        ("langchain:chat", "content_filter", "content filter"),
        ("langchain:chat", "abort", "cut short"),
        ("langchain:anthropic", "refusal", "content filter"),
        ("langchain:anthropic", "pause_turn", "cut short"),
        ("langchain:anthropic", "model_context_window_exceeded", "filled its context window"),
        ("langchain:gemini", "SAFETY", "content filter"),
        ("adk:gemini", "SAFETY", "content filter"),
        ("adk:gemini", "MALFORMED_FUNCTION_CALL", "cut short"),
    ],
)
def test_a_finish_reason_says_why_a_reply_is_not_used(server, ask, reason, words):
    server.replies = [Stream(("The dose is 1",), reason=reason)]
    assert words in str(fault_of(ask))


def test_a_call_its_result_and_reasoning_go_back(server, ask, label):
    server.replies = [Stream(call=("double", '{"n": 21}'), signature="c2lnbmVk")]
    chat = ["hi"]
    for _ in range(3):  # The server gives each call the same id.
        said = ask(*chat, tools=DOUBLE).message
        assert said.calls == (ToolCall("double", n=21),)
        assert json.loads(json.dumps(said.native)) == said.native
        chat += [said, ChatMessage("tool", "twice is 42", tool="double", call_id=said.calls[0].id)]
    last = json.dumps(server.bodies[-1])
    assert ("Double a number." in last, last.count("twice is 42")) == (True, 2)
    # The chat protocol has no signatures, and ADK's class for the other leaves them out.
    assert last.count("c2lnbmVk") == (0 if label.endswith(("chat", "adk:responses")) else 2)
    assert last.count('"call_1"') == (0 if label.endswith("gemini") else 2)


@pytest.mark.parametrize("label", ["langchain:chat", "langchain:anthropic"])
def test_arguments_that_are_cut_short_are_not_completed_by_guesswork(server, ask):
    server.replies = [Stream(call=("double", '{"n": 21'))]
    assert ask("hi", tools=DOUBLE).message.calls[0].unparsed == '{"n": 21'


def test_structured_output_is_a_tool_that_all_but_claude_must_call(server, ask, label):
    server.replies = [Stream(call=("final_answer", '{"n": 3}'))]
    assert ask("hi", output_schema=NUMBER).message.calls == (ToolCall("final_answer", n=3),)
    (body,) = server.bodies
    is_forced = body.get("tool_choice") == "required" or '"mode": "ANY"' in json.dumps(body)
    assert is_forced != label.endswith("anthropic")


@pytest.mark.parametrize("label", ["langchain:anthropic", "adk:gemini"])
def test_every_backend_runs_it_and_gets_its_structured_answer(server, label):
    @tool
    def double(n: int):
        return 2 * n

    def reply(body):
        if "42" in json.dumps(body):
            return Stream(call=("final_answer", '{"points": 42}'))
        return Stream(call=("double", '{"n": 21}'), signature="c2lnbmVk")

    server.replies = [reply]
    agent = Agent("a", model_at(server, label), tools=[double], output_schema=Score)
    assert assert_portable(agent, "hi").output == Score(points=42)


def test_a_langgraph_host_gets_no_tokens_of_an_agent_that_does_not_speak(server):
    from langchain_core.runnables import RunnableLambda

    server.replies = [HELLO]
    asking = Runner(Agent("a", model_at(server, "langchain:chat"), speak=False))

    async def node(text):
        return (await asking.arun(text)).output

    async def events():
        return [each async for each in RunnableLambda(node).astream_events("hi")]

    seen = asyncio.run(events())
    assert seen[-1]["data"]["output"] == "Hello"
    assert [each for each in seen if each["event"].startswith("on_chat_model")] == []


@pytest.mark.parametrize("label", LANGCHAIN)
def test_its_owner_may_use_it_on_a_loop_of_their_own_in_between(server, label):
    server.replies = [HELLO]
    model = model_at(server, label)
    ask = Asker(model)

    async def in_turns():
        for _ in range(2):
            assert "".join([each.text async for each in model.astream("hi")]) == "Hello"
            assert (await asyncio.to_thread(ask, "hi")).message.text == "Hello"

    asyncio.run(in_turns())
    assert len(server.bodies) == 4


@pytest.mark.parametrize("label", ["langchain:chat", "langchain:anthropic", "adk:gemini"])
def test_cancelling_hangs_up_on_the_server(server, label):
    server.replies = [Stream(("Hel",), ending="stalled")]
    with closing(Runner(chain(a=Agent("a", model_at(server, label)))).stream("hi")) as events:
        assert next(event.text for event in events if isinstance(event, Message)) == "Hel"
    assert server.all_connections_close()


@pytest.mark.parametrize("label", ["langchain:chat", "langchain:gemini", "adk:responses"])
def test_a_stalled_stream_is_timed_out(server, ask):
    server.replies = [Stream(("Hel",), ending="stalled")]
    assert type(fault_of(ask, settings={"request_timeout": 0.05})) is TransientModelError


def test_the_users_object_is_left_as_it_was_and_our_connections_close(server):
    server.replies = [HELLO]
    model = model_at(server, "langchain:chat")
    Asker(model)("hi", settings={"max_tokens": 5})
    gc.collect()
    assert server.all_connections_close()
    sdk = model.root_async_client
    assert (model.max_tokens, sdk.max_retries, sdk.is_closed()) == (None, 2, False)


def test_azures_subclass_shares_no_connection_with_its_owner_either(server):
    from langchain_openai import AzureChatOpenAI

    server.replies = [HELLO]
    model = AzureChatOpenAI(
        azure_endpoint=server.url, azure_deployment="mine", api_version="v", api_key=SECRET
    )
    assert Asker(model)("hi").message.text == "Hello"
    assert server.paths == ["/openai/deployments/mine/chat/completions?api-version=v"]
    gc.collect()
    assert server.all_connections_close()


def test_what_bind_and_with_config_gave_is_kept(server):
    from langchain_core.callbacks import UsageMetadataCallbackHandler

    server.replies, counter = [HELLO], UsageMetadataCallbackHandler()
    model = model_at(server, "langchain:chat").bind(seed=5).with_config(callbacks=[counter])
    Asker(model)("hi", tools=DOUBLE)
    assert (server.bodies[0]["seed"], counter.usage_metadata["m"]["total_tokens"]) == (5, 9)


@pytest.mark.parametrize("label", LANGCHAIN)
@pytest.mark.parametrize("streams", [True, False])
def test_a_langchain_callback_gets_the_masked_error(server, label, streams):
    from langchain_core.callbacks import BaseCallbackHandler

    class Recorder(BaseCallbackHandler):
        def on_llm_error(self, error, **details):
            seen.append(f"{traceback.format_exception(error)} {error.__context__} {details}")

    seen, server.replies = [], [Refusal(401, message=f"Incorrect key: {SECRET}")]
    model = model_at(server, label, SECRET)
    model.callbacks, model.disable_streaming = [Recorder()], not streams
    assert fault_of(Asker(model), tools=DOUBLE).status == 401
    assert [("Incorrect key: ***" in each, SECRET in each) for each in seen] == [(True, False)]


@pytest.mark.parametrize("ending", ["refused", "error"])
def test_no_framework_logs_an_unmasked_error(server, ask, caplog, monkeypatch, ending):
    monkeypatch.setitem(OVERLOADED["error"], "message", SECRET)
    monkeypatch.setitem(UNAVAILABLE["error"], "message", SECRET)
    refusal = Refusal(401, message=f"Incorrect key: {SECRET}")
    server.replies = [refusal if ending == "refused" else Stream(ending=ending)]
    with caplog.at_level("INFO"):
        assert SECRET not in f"{fault_of(ask)} {caplog.text}"


def test_a_runnable_that_is_more_than_a_chat_model_is_refused(server):
    model = model_at(server, "langchain:chat")
    for wrapped, words in [
        (model.with_retry(), "RunnableRetry, not a chat model"),
        (model.with_structured_output(Score), "RunnableSequence, not a chat model"),
        (model.bind_tools([Score]), "has tools bound to it"),
    ]:
        with pytest.raises(GraphError, match=words):
            Agent("a", wrapped)


def test_a_users_own_chat_model_that_neither_streams_nor_calls_tools():
    from langchain_core.language_models import SimpleChatModel

    class Echo(SimpleChatModel):
        _llm_type = property(lambda self: "echo")

        def _call(self, messages, *_, **__):
            return messages[0].text

    ask = Asker(Echo())
    assert ask("hi").message.text == "hi"
    assert json.dumps(NUMBER) in ask("hi", output_schema=NUMBER).message.text
    assert "cannot call tools" in str(fault_of(ask, tools=DOUBLE))


def test_a_model_that_streams_in_a_thread_stops_at_its_next_chunk():
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    stopped = threading.Event()

    class Endless(GenericFakeChatModel):
        def _stream(self, *_, **__):
            try:
                while not stopped.wait(0.01):
                    yield ChatGenerationChunk(message=AIMessageChunk("more "))
            finally:
                stopped.set()

    fault_of(Asker(Endless(messages=iter(()))), settings={"timeout": 0.2})
    assert stopped.wait(30)


def test_a_users_own_adk_model():
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai.types import ModelContent

    class Told(BaseLlm):
        response: LlmResponse

        async def generate_content_async(self, llm_request, stream=False):
            yield self.response

    def told(**fields):
        return Asker(Told(model="mine", response=LlmResponse(**fields)))

    ask = told(content=ModelContent("Hello"))
    assert ask("hi").message.text == "Hello"
    link = Attachment(url="http://127.0.0.1/a.png", media_type="image/png")
    assert "by its url" in str(fault_of(ask, ChatMessage("user", attachments=(link,))))
    for fields, kind in [
        ({"content": ModelContent("Hel"), "partial": True}, TransientModelError),
        ({"error_code": "503"}, TransientModelError),
        ({"error_code": "DENIED", "error_message": "No."}, ModelError),
        ({"error_code": "400", "error_message": "prompt is too long"}, ContextOverflowError),
    ]:
        assert type(fault_of(told(**fields))) is kind, fields


def test_only_the_framework_whose_object_is_given_is_imported():
    program = """
import sys
from harnest import Runner
from harnest.agent import Agent
loaded = lambda: {"langchain_core", "google.adk", "google.genai", "pydantic_ai"} & {*sys.modules}
Agent("a", "gemini-2.5-flash")
assert not loaded(), loaded()
from langchain_core.language_models import FakeListChatModel
assert Runner(Agent("a", FakeListChatModel(responses=["Hi"]))).run("hi").output == "Hi"
assert loaded() == {"langchain_core"}, loaded()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
