"""One agent written twice, as Harnest's and as ADK's own, over the same scripted model of ADK's."""

import re

import pytest
from adk_chat import Chat, responses
from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from harnest.agent import Agent, tool


def call(name, /, **arguments):
    return types.Part(function_call=types.FunctionCall(name=name, args=arguments))


def content(said):
    return types.Content(role="model", parts=[types.Part(text=said)])


def response(said):
    return LlmResponse(content=content(said))


class Model(BaseLlm):
    """Each reply is text, a list of parts, or an exception."""

    model: str = "scripted"
    replies: list
    requests: list = []  # noqa: RUF012 (pydantic copies it)

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append(llm_request.model_copy(update={"contents": [*llm_request.contents]}))
        if isinstance(reply := self.replies[len(self.requests) - 1], Exception):
            raise reply
        for token in re.findall(r"\s*\S+", reply) if stream and isinstance(reply, str) else ():
            yield LlmResponse(content=content(token), partial=True)
        parts = [types.Part(text=reply)] if isinstance(reply, str) else reply
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=7, candidates_token_count=3, total_token_count=10
        )
        whole = types.Content(role="model", parts=[part.model_copy(deep=True) for part in parts])
        yield LlmResponse(content=whole, usage_metadata=usage)

    @property
    def texts(self):
        """Those of the latest request."""
        return [p.text for each in self.requests[-1].contents for p in each.parts if p.text]

    @property
    def results(self):
        """The function responses of the latest request, as text."""
        parts = (part for each in self.requests[-1].contents for part in each.parts)
        return str([part.function_response.response for part in parts if part.function_response])


class Harnests:
    @staticmethod
    def agent(name, model, tools=(), subagents=(), instruction="Help."):
        return Agent(name, model, instruction, tools=tools, subagents=subagents, retry=None)

    as_tool = staticmethod(tool)

    @staticmethod
    def with_approval(function):
        return tool(function, approval=True)


class Adks:
    @staticmethod
    def agent(name, model, tools=(), subagents=(), instruction="Help."):
        parts = {"tools": [*tools], "sub_agents": [*subagents], "instruction": instruction}
        return LlmAgent(name=name, model=model, **parts)

    as_tool = AgentTool

    @staticmethod
    def with_approval(function):
        return FunctionTool(function, require_confirmation=True)


def plugin(**callbacks):
    """Each is a plain function of the callback's arguments, named without `_callback`."""

    def method(function):
        async def callback(self, **arguments):
            return function(**arguments)

        return callback

    methods = {f"{name}_callback": method(function) for name, function in callbacks.items()}
    return type("Plugin", (BasePlugin,), methods)("plugin")


class Desk(Chat):
    """A chat with a clerk who can pay."""

    def __init__(self, side, replies, *plugins, approval=False, **options):
        self.model, self.paid = Model(replies=replies), []

        def pay(amount: int) -> dict:
            if amount < 0:
                raise ValueError("negative")
            self.paid.append(amount)
            return {"paid": amount}

        tools = [side.with_approval(pay) if approval else pay]
        super().__init__(side.agent("clerk", self.model, tools), plugins=plugins, **options)


on_both_sides = pytest.mark.parametrize("side", [Harnests, Adks])
PAYS = [[call("pay", amount=9)], "Done."]
CALLBACKS = [
    f"{when}_{what}" for what in ("agent", "model", "tool") for when in ("before", "after")
]


def confirm(chat, turn):
    request = next(each for each in turn.calls if each.name == "adk_request_confirmation")
    return chat.send(responses({request.id: {"confirmed": True}}, request.name))
