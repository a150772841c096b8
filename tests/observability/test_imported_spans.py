"""The spans of the calls that an imported agent makes."""

import pytest
from langchain_agents import AdkChat, Shop

from harnest import import_graph


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("place", ["native", "temporal", "adk's runner", "langgraph's runner"])
def test_each_call_has_one_span_inside_its_task(traces, runner_on, monkeypatch, place, is_async):
    monkeypatch.setenv("HARNEST_TRACE_CONTENT", "1")
    agent = Shop(is_async=is_async).create_agent()
    if place == "adk's runner":
        AdkChat(agent).send("refund A1")
    elif place == "langgraph's runner":
        import_graph(agent).build("langgraph").invoke({"messages": ["refund A1"]})
    else:
        runner_on(place, import_graph(agent)).run("refund A1")
    chats, tool = traces.all("chat Scripted"), traces.one("execute_tool refund")
    assert [it.attributes["gen_ai.usage.input_tokens"] for it in chats] == [3, 3]
    assert all("task model" in traces.path_to(it) for it in chats)
    assert "task tools" in traces.path_to(tool)
    assert tool.attributes["gen_ai.tool.call.arguments"] == '{"order": "A1"}'
    assert tool.attributes["gen_ai.tool.call.result"] == "Refunded A1."


def test_a_call_that_fails(traces, runner_on):
    runner_on("native", import_graph(Shop(lambda _: 1 / 0).create_agent())).run("hi")
    assert traces.one("chat Scripted").attributes["error.type"] == "ZeroDivisionError"
