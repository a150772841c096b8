"""The real model classes of pydantic-ai, LangChain and ADK, each pointed at the mock server.

A model's label is "library:protocol". LiteLLM is large, so it is here only if it is installed.
"""

import asyncio
import os
from importlib.util import find_spec

from mock_provider import KEY

from harnest import ChatMessage
from harnest._model.calls import ModelRequest
from harnest.agent._models.clients import client_for

PROTOCOLS = ["chat", "responses", "anthropic", "gemini"]
PYDANTIC_AI, LANGCHAIN, ADK = (
    [f"{library}:{protocol}" for protocol in PROTOCOLS]
    for library in ("pydantic-ai", "langchain", "adk")
)
FRAMEWORKS = [*LANGCHAIN, *ADK, *(["litellm:chat"] if find_spec("litellm") else [])]
ALL = [*PYDANTIC_AI, *FRAMEWORKS]

GPT, CLAUDE, GEMINI = "gpt-5", "claude-sonnet-4-5", "gemini-3-flash-preview"


def model_at(server, label, key=KEY):
    library, protocol = label.split(":")
    make = {"pydantic-ai": _pydantic_ai, "langchain": _langchain, "adk": _adk, "litellm": _litellm}
    return make[library](protocol, server.url, key)


def _pydantic_ai(protocol, url, key):
    if protocol != "gemini":  # The fixture `server` has set their variables.
        names = {"chat": f"openai-chat:{GPT}", "responses": GPT, "anthropic": CLAUDE}
        return names[protocol]
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel(GEMINI, provider=GoogleProvider(api_key=key, base_url=url))


def _langchain(protocol, url, key):
    if protocol == "gemini":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(model=GEMINI, api_key=key, base_url=url)
    if protocol == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=CLAUDE, api_key=key, base_url=url)
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=GPT, api_key=key, base_url=url, use_responses_api=protocol != "chat")


def _adk(protocol, url, key):
    if protocol == "gemini":
        from google.adk.models import Gemini

        return Gemini(model=GEMINI, base_url=url, client_kwargs={"api_key": key})
    if protocol == "anthropic":
        from anthropic import AsyncAnthropic
        from google.adk.models.anthropic_llm import AnthropicLlm

        return AnthropicLlm(model=CLAUDE, client=AsyncAnthropic(api_key=key, base_url=url))
    from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm

    kind = OpenAILlm if protocol == "chat" else OpenAIResponsesLlm
    return kind(model=GPT, api_key=key, base_url=url)


def _litellm(protocol, url, key):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or its import asks GitHub for prices.
    from google.adk.models.lite_llm import LiteLlm

    return LiteLlm(model="openai/gpt-4o", api_key=key, api_base=url)


class Asker:
    """Makes single requests of a model, as an agent would, and raises a reply's fault."""

    def __init__(self, model):
        self.client, self.tokens = client_for(model), []

    def __call__(self, *messages, instruction="", **fields):
        messages = [ChatMessage("user", m) if isinstance(m, str) else m for m in messages]

        async def pieces():
            request = ModelRequest("a", instruction, messages, **fields)
            return [piece async for piece in self.client.stream(request, None)]

        *self.tokens, reply = asyncio.run(pieces())
        if reply.fault:
            raise reply.fault
        return reply
