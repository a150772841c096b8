"""LangChain agents with a scripted model, and a session on each host."""

import asyncio
import json
import warnings

from google.adk.agents.run_config import RunConfig
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.genai import types
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from pydantic import Field

from harnest import import_graph

USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}


def clerk(messages):
    """Calls `refund` for each order that the user names, and then repeats the last message."""
    last = messages[-1]
    orders = last.text.split()[1:] if last.text.startswith("refund ") else []
    calls = [{"name": "refund", "args": {"order": it}, "id": f"call-{it}"} for it in orders]
    return AIMessage("" if calls else f"Done: {last.text}", tool_calls=calls)


class Scripted(BaseChatModel):
    script: object = clerk
    requests: list = Field(default_factory=list)
    offered: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self.bind(tools=[*map(convert_to_openai_tool, tools)])

    def _reply(self, messages, tools=(), **_):
        self.requests.append(lines(messages))
        self.offered.append([each["function"]["name"] for each in tools])
        reply = self.script(messages)
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        return reply.model_copy(update={"usage_metadata": USAGE})

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, **options))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._reply(messages, **options)
        for at in range(0, len(reply.text), 6):
            yield ChatGenerationChunk(message=AIMessageChunk(reply.text[at : at + 6]))
        calls = [
            {"name": it["name"], "args": json.dumps(it["args"]), "id": it["id"], "index": index}
            for index, it in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk("", tool_call_chunks=calls, usage_metadata=USAGE)
        yield ChatGenerationChunk(message=last)


def lines(messages):
    """Each of LangChain's messages or Harnest's, as its text or the tools that it calls."""
    calls = (getattr(it, "tool_calls", None) or getattr(it, "calls", ()) for it in messages)
    return [
        str(it.text) or " ".join(f"{c['name'] if type(c) is dict else c.name}()" for c in made)
        for it, made in zip(messages, calls, strict=True)
    ]


class Shop:
    """One model and one tool, in each of the three ways to write an agent."""

    KINDS = ("create_agent", "create_react_agent", "by_hand")

    def __init__(self, script=clerk, is_async=False):
        self.model, self.refunded, self._is_async = Scripted(script=script), [], is_async

        def refund(order: str) -> str:
            self.refunded.append(order)
            return f"Refunded {order}."

        async def arefund(order: str) -> str:
            return refund(order)

        self.tool = tool("refund", description="Refund it.")(arefund if is_async else refund)

    def create_agent(self, *middleware, **options):
        return create_agent(self.model, [self.tool], middleware=middleware, name="shop", **options)

    def asking(self, allowed=True, **options):
        return self.create_agent(HumanInTheLoopMiddleware({"refund": allowed}, **options))

    def create_react_agent(self, **options):
        with warnings.catch_warnings(action="ignore"):  # It is deprecated.
            return create_react_agent(self.model, [self.tool], name="shop", **options)

    def by_hand(self):
        model = self.model.bind_tools([self.tool])

        def think(state):
            return {"messages": [model.invoke(state["messages"])]}

        async def athink(state):
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState)
        graph.add_node("think", athink if self._is_async else think)
        graph.add_node("tools", ToolNode([self.tool]))
        graph.add_edge(START, "think").add_edge("tools", "think")
        return graph.add_conditional_edges("think", tools_condition).compile(name="shop")


class AdkChat:
    """A session under ADK's own runner."""

    def __init__(self, program, *plugins):
        graph = program if hasattr(program, "build") else import_graph(program)
        app = App(name="app", root_agent=graph.build("adk"), plugins=[*plugins])
        self.runner = InMemoryRunner(app=app)
        self._ids = {"user_id": "ann", "session_id": "one"}
        asyncio.run(self.runner.session_service.create_session(app_name="app", **self._ids))

    def send(self, *parts, leaves_at_reply=False, **config):
        parts = [types.Part(text=it) if isinstance(it, str) else it for it in parts]
        message = types.Content(role="user", parts=parts)

        async def turn():
            events = []
            options = {"new_message": message, "run_config": RunConfig(**config), **self._ids}
            async for event in (stream := self.runner.run_async(**options)):
                events.append(event)
                if leaves_at_reply and event.is_final_response():
                    await stream.aclose()
                    break
            return events

        return asyncio.run(turn())

    def confirm(self, events, **response):
        [request] = events[-1].get_function_calls()
        assert request.name == "adk_request_confirmation"
        answer = types.FunctionResponse(id=request.id, name=request.name, response=response)
        return self.send(types.Part(function_response=answer))


def shown(events):
    """The texts, calls and results in ADK's whole events."""
    whole = (it.content for it in events if it.content and not it.partial)
    return [
        part.text
        or (part.function_call and (part.function_call.name, part.function_call.args))
        or part.function_response.response
        for content in whole
        for part in content.parts
    ]
