"""The hosts' guards over an imported agent's calls."""

import threading

import pytest
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.genai import types
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_agents import AdkChat, Shop, lines, shown
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListLLM
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph_programs import builder

from harnest import HarnestError, UnsupportedError, import_graph

every_agent = pytest.mark.parametrize(
    ("kind", "is_async"), [(kind, is_async) for kind in Shop.KINDS for is_async in (False, True)]
)


def plugin(**callbacks):
    def method(function):
        async def callback(self, **given):
            return function(**given)

        return callback

    methods = {f"{name}_callback": method(function) for name, function in callbacks.items()}
    return type("Guard", (BasePlugin,), methods)("guard")


def saying(text):
    return LlmResponse(content=types.Content(role="model", parts=[types.Part(text=text)]))


@every_agent
def test_plugins_see_each_call_once(kind, is_async):
    seen = []
    watching = plugin(
        before_model=lambda llm_request, **_: seen.append([*llm_request.tools_dict]),
        after_model=lambda llm_response, **_: seen.append(
            llm_response.usage_metadata.prompt_token_count
        ),
        before_tool=lambda tool, tool_args, **_: seen.append((tool.name, tool_args)),
        after_tool=lambda result, **_: seen.append(result),
    )
    AdkChat(getattr(Shop(is_async=is_async), kind)(), watching).send("refund A1")
    assert seen == [["refund"], 3, ("refund", {"order": "A1"}), "Refunded A1.", ["refund"], 3]


def test_the_program_is_one_agent_to_plugins():
    seen = []

    def gate(agent, callback_context):
        seen.append(agent.name)
        return saying("Closed.").content if len(seen) == 1 else None

    shop = Shop()
    guard = plugin(before_agent=gate, after_agent=lambda **_: seen.append("after"))
    chat = AdkChat(shop.create_agent(), guard)
    assert shown(chat.send("refund A1")) == ["Closed."]
    assert shown(chat.send("hi")) == ["Done: hi"]
    assert (seen, shop.model.requests) == (["shop", "shop", "after"], [["Closed.", "hi"]])


@every_agent
def test_max_llm_calls(kind, is_async):
    shop = Shop(is_async=is_async)
    with pytest.raises(LlmCallsLimitExceededError):
        AdkChat(getattr(shop, kind)()).send("refund A1", max_llm_calls=1)
    assert len(shop.model.requests) == 1


def test_no_middleware_can_catch_a_limit():
    shop = Shop()
    chat = AdkChat(shop.create_agent(ModelRetryMiddleware(initial_delay=0)))
    with pytest.raises(LlmCallsLimitExceededError):
        chat.send("refund A1", max_llm_calls=1)
    assert len(shop.model.requests) == 1


@every_agent
def test_a_plugin_answers_for_the_model(kind, is_async):
    shop = Shop(is_async=is_async)
    chat = AdkChat(getattr(shop, kind)(), plugin(before_model=lambda **_: saying("Closed.")))
    assert (shown(chat.send("refund A1")), shop.model.requests) == (["Closed."], [])
    assert shown(chat.send("please")) == ["Closed."]


@every_agent
def test_a_changed_request_is_sent_as_changed_or_not_at_all(kind, is_async):
    def redact(llm_request, **_):
        llm_request.contents[0].parts[0].text = "[hidden]"
        llm_request.config.system_instruction = "Be kind."

    shop = Shop(is_async=is_async)
    chat = AdkChat(getattr(shop, kind)(), plugin(before_model=redact))
    if kind == "by_hand":
        with pytest.raises(UnsupportedError, match="changed a request"):
            chat.send("secret")
    else:
        assert shown(chat.send("secret", max_llm_calls=1)) == ["Done: [hidden]"]
    assert shop.model.requests == ([] if kind == "by_hand" else [["Be kind.", "[hidden]"]])


def test_a_tool_that_a_plugin_takes_away_is_neither_offered_nor_run():
    def take_away(llm_request, **_):
        llm_request.config.tools, llm_request.tools_dict = None, {}

    shop = Shop()
    AdkChat(shop.create_agent(), plugin(before_model=take_away)).send("refund A1")
    assert (shop.model.offered, shop.refunded) == ([[], []], [])


@every_agent
def test_a_plugin_changes_the_reply(kind, is_async):
    shop = Shop(is_async=is_async)
    events = AdkChat(getattr(shop, kind)(), plugin(after_model=lambda **_: saying("No."))).send(
        "refund A1"
    )
    assert (shown(events), shop.refunded) == (["No."], [])
    assert lines(events[-1].output["messages"]) == ["refund A1", "No."]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_plugin_answers_for_a_model_that_fails(is_async):
    agent = Shop(lambda _: 1 / 0, is_async).create_agent()
    chat = AdkChat(agent, plugin(on_model_error=lambda **_: saying("Sorry.")))
    assert shown(chat.send("hi")) == ["Sorry."]


@every_agent
@pytest.mark.parametrize(
    ("guard", "refunded", "result"),
    [
        ({"before_tool": lambda **_: {"error": "No."}}, [], '{"error": "No."}'),
        ({"before_tool": lambda tool_args, **_: tool_args.update(order="B")}, ["B"], "Refunded B."),
        ({"after_tool": lambda **_: {"ok": True}}, ["A1"], '{"ok": true}'),
    ],
)
def test_a_plugin_stops_or_changes_a_tool_call(kind, is_async, guard, refunded, result):
    shop = Shop(is_async=is_async)
    events = AdkChat(getattr(shop, kind)(), plugin(**guard)).send("refund A1")
    assert (shop.refunded, shown(events)[2:]) == (refunded, [f"Done: {result}"])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("confirmed", [False, True])
def test_a_plugin_asks_for_confirmation(is_async, confirmed):
    def ask(tool_context, **_):
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint="Sure?")

    shop = Shop(is_async=is_async)
    chat = AdkChat(shop.by_hand(), plugin(before_tool=ask))
    events = chat.send("refund A1")
    assert shop.refunded == []
    assert shown(chat.confirm(events, confirmed=confirmed))[-1].startswith("Done: ")
    assert shop.refunded == ["A1"] * confirmed


def test_a_tool_that_a_node_calls_itself_is_shown_and_can_be_stopped():
    shop = Shop()

    def pay(state):
        shop.tool.invoke({"order": "A1"})

    graph = builder("START pay", schema=MessagesState, pay=pay)
    assert shown(AdkChat(graph).send("go"))[:2] == [
        ("refund", {"order": "A1"}),
        {"result": "Refunded A1."},
    ]
    with pytest.raises(UnsupportedError, match="'refund' with no ToolNode"):
        AdkChat(graph, plugin(before_tool=lambda **_: {"error": "No."})).send("go")
    assert shop.refunded == ["A1"]


def test_an_argument_that_is_no_data_shows_as_its_type():
    @tool
    def hold(lock: object):
        """Take any object."""
        return lock

    def work(state):
        hold.invoke({"lock": threading.Lock()})

    events = AdkChat(builder("START work", schema=MessagesState, work=work)).send("go")
    assert shown(events)[:2] == [("hold", {"lock": "<lock>"}), {"result": "<lock>"}]


def test_a_blocking_call_in_an_async_node_is_guarded_too():
    shop = Shop()

    async def think(state):
        return {"messages": [shop.model.invoke("one"), shop.model.invoke("two")]}

    chat = AdkChat(builder("START think", schema=MessagesState, think=think))
    assert shown(chat.send("go")) == ["Done: one", "Done: two"]
    with pytest.raises(LlmCallsLimitExceededError):
        chat.send("go", max_llm_calls=1)


def test_a_model_of_plain_text_is_guarded_too():
    def think(state):
        return {"messages": [("ai", FakeListLLM(responses=["secret"]).invoke("go"))]}

    graph = builder("START think", schema=MessagesState, think=think)
    assert shown(AdkChat(graph, plugin(after_model=lambda **_: saying("No."))).send("go")) == [
        "No."
    ]


class Recorder(BaseCallbackHandler):
    raise_error = True

    def __init__(self, refuses_tools=False):
        self.seen, self._refuses_tools = [], refuses_tools

    def on_llm_end(self, response, **_):
        self.seen.append(response.generations[0][0].message.usage_metadata["input_tokens"])

    def on_tool_start(self, serialized, input_str, *, inputs, **_):
        if self._refuses_tools:
            raise PermissionError("No tools.")
        self.seen.append((serialized["name"], inputs))

    def on_tool_end(self, output, **_):
        self.seen.append(output.text)


@every_agent
def test_langgraphs_callbacks_see_each_call_once_and_can_stop_it(kind, is_async):
    shop, callers, programs = Shop(is_async=is_async), Recorder(), Recorder()
    program = getattr(shop, kind)().with_config(callbacks=[programs])
    graph = import_graph(program).build("langgraph")
    graph.invoke({"messages": ["refund A1"]}, {"callbacks": [callers]})
    assert callers.seen == programs.seen == [3, ("refund", {"order": "A1"}), "Refunded A1.", 3]
    with pytest.raises(HarnestError, match="No tools"):
        graph.invoke({"messages": ["refund B2"]}, {"callbacks": [Recorder(refuses_tools=True)]})
    assert shop.refunded == ["A1"]
