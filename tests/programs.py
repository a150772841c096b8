"""The source of frameworks' own programs, for the tests of the tooling. None imports Harnest."""

COUNTER = """
import operator, os
from typing import Annotated, TypedDict
from langgraph.graph import StateGraph
from langgraph.types import interrupt

class State(TypedDict):
    log: Annotated[list, operator.add]

def line(*names, **nodes):
    nodes = {name: lambda state, name=name: {"log": [name]} for name in names} | nodes
    builder = StateGraph(State).add_sequence(list(nodes.items()))
    return builder.set_entry_point(next(iter(nodes)))
"""

NOT_PORTABLE = f"""{COUNTER}
from langgraph.cache.memory import InMemoryCache
from langgraph.types import CachePolicy

builder = line("first")
for name in ("look up", "rank"):
    builder.add_node(name, lambda state: None, cache_policy=CachePolicy()).add_edge("first", name)
graph = builder.compile(cache=InMemoryCache())
graph.step_timeout = 5
"""

DEFERRED = f"""{COUNTER}
builder = line("look up", **{{"in-depth": line("step 1").compile()}})
builder.add_node("sum up", lambda state: {{"log": [interrupt("Done?")]}}, defer=True)
graph = builder.add_edge("look up", "sum up").compile(name="research")
"""

CASHIER = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

class Model(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage(f"Result: {last.text.splitlines()[-1]}")
        elif last.text.startswith("Pay"):
            each = [{"to": "Sam", "amount": int(word)} for word in last.text.split()[1:]]
            calls = [{"name": "pay", "args": args, "id": f"c{args['amount']}"} for args in each]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage(f"Message {len(messages)} was {last.text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])

def pay(to: str, amount: int) -> str:
    "Pay someone."
    return f"paid {to} {amount}"

def cashier(**options):
    asking = HumanInTheLoopMiddleware({"pay": True}, **options)
    return create_agent(Model(), [pay], middleware=[asking], name="cashier")

agent = cashier()
"""

ECHO_MODEL = """
import os
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

class Echo(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        part = types.Part(text=f"{self.model} heard {llm_request.contents[0].parts[0].text}")
        yield LlmResponse(content=types.Content(role="model", parts=[part]))

def echo(name, **options):
    return LlmAgent(name=name, model=Echo(model=name), instruction="Repeat.", **options)
"""
