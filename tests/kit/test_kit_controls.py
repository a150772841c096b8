"""The hosted subjects observe their frameworks, and not Harnest.

Here each framework's own agent stands in for Harnest's, with the same script and tools, and the
same cases must pass through the same subjects.
"""

import asyncio
from dataclasses import dataclass

import pytest
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from harnest import GraphContext
from harnest.testing import ScriptedModel, ScriptedRequest
from harnest_adk import conformance as on_adk
from harnest_conformance import _desk, trials
from harnest_langgraph import conformance as on_langgraph


async def ask(script, messages):
    *_, reply = [
        each async for each in script.stream(ScriptedRequest("desk", "", messages), GraphContext())
    ]
    return reply.message, reply.usage


class AdkModel(BaseLlm):
    script: ScriptedModel

    async def generate_content_async(self, llm_request, stream=False):
        sent = []
        for content in llm_request.contents:
            event = on_adk.Event(author=content.role, content=content)
            sent += on_adk._messages(event)
        reply, usage = await ask(self.script, sent)
        parts = [types.Part.from_function_call(name=c.name, args=c.arguments) for c in reply.calls]
        yield LlmResponse(
            content=types.Content(role="model", parts=parts or [types.Part(text=reply.text)]),
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=usage["input_tokens"],
                candidates_token_count=usage["output_tokens"],
            ),
        )


class LangChainModel(BaseChatModel):
    script: ScriptedModel
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply, usage = asyncio.run(ask(self.script, [*map(on_langgraph._chat_message, messages)]))
        message = AIMessage(
            reply.text,
            tool_calls=[{"name": c.name, "args": c.arguments, "id": c.id} for c in reply.calls],
            usage_metadata={**usage, "total_tokens": sum(usage.values())},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


@dataclass
class OwnAgent:
    """In a graph's place."""

    script: ScriptedModel
    tools: list

    def build(self, backend, **options):
        if backend == "adk":
            model = AdkModel(model="scripted", script=self.script)
            return LlmAgent(name="desk", model=model, tools=self.tools)
        return create_agent(LangChainModel(script=self.script), self.tools, name="desk", **options)


def own_agent(script, *tools):
    return OwnAgent(script, [getattr(each, "function", each) for each in tools])


def alone():
    desk = _desk.Desk()
    yield desk, desk.graph


CASES = [
    "each_model_call_and_tool_call_is_shown_once",
    "each_model_call_is_shown_with_its_usage",
    "each_result_of_parallel_calls_is_shown_under_its_own_call",
    "a_guard_sees_each_model_call_and_tool_call_once",
    "a_guard_sees_the_error_of_a_model_or_a_tool",
    "a_guard_that_raises_stops_a_model_call",
    "a_guard_that_raises_stops_a_tool_call",
    "a_guard_changes_a_request_and_a_reply",
    "a_guard_changes_a_tools_arguments_and_its_result",
    "a_guard_answers_in_place_of_a_model_or_a_tool",
    "a_guard_answers_in_place_of_an_error",
    "the_frameworks_limit_stops_an_agent_that_never_ends",
    "the_chat_has_each_turn_with_its_calls_once",
    "messages_given_to_the_framework_are_what_an_agent_sees",
    "an_edited_message_is_what_an_agent_sees",
    "a_deleted_message_is_never_sent_again",
    "a_rewind_takes_a_turn_out_of_what_an_agent_sees",
]
TRIALS = trials("adk", "langgraph", cases=CASES)


@pytest.mark.parametrize("trial", [t for t in TRIALS if not t.case.gap(t.subject)], ids=str)
def test_the_frameworks_own_agent_passes(trial, monkeypatch):
    names = trial.case.check.__globals__
    monkeypatch.setattr(_desk, "agent_graph", own_agent)
    monkeypatch.setitem(names, "agent_graph", own_agent)
    monkeypatch.setitem(names, "at_any_depth", alone)
    run = on_langgraph._Thread.run  # `create_agent` takes only messages.
    monkeypatch.setattr(
        on_langgraph._Thread, "run", lambda *given, **more: run(*given, **{"earlier": (), **more})
    )
    trial.case.run(trial.subject)
