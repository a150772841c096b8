"""One agent in each framework, whose model calls a tool again and again before it answers.

The models and the tool take no time, and all are async, so no side waits for a thread.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable

import pydantic_ai
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from harnest import Runner
from harnest.agent import Agent

CALLS = 24
INSTRUCTION, QUESTION = "Count with the tool.", "How far can you count?"
ANSWER = f"To {CALLS}."

Loop = Callable[[], Awaitable[str]]


async def add_one(number: int) -> int:
    """Add one to a number."""
    return number + 1


# Each model reads the last result, so only a loop that has made every call comes to the answer.
async def _reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    count = int(messages[-1].parts[-1].content) if len(messages) > 1 else 0
    if count == CALLS:
        return ModelResponse([TextPart(ANSWER)])
    return ModelResponse([ToolCallPart("add_one", {"number": count}, f"call_{count}")])


MODEL = FunctionModel(_reply)


class _LangChainModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "counting"

    def bind_tools(self, tools: object, **options: object) -> BaseChatModel:
        return self

    def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        count = int(messages[-1].content) if messages[-1].type == "tool" else 0
        call = {"name": "add_one", "args": {"number": count}, "id": f"call_{count}"}
        reply = AIMessage(ANSWER) if count == CALLS else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        return self._generate(messages)


class _AdkModel(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        result = llm_request.contents[-1].parts[-1].function_response
        count = result.response["result"] if result else 0
        call = types.FunctionCall(name="add_one", args={"number": count})
        part = types.Part(text=ANSWER) if count == CALLS else types.Part(function_call=call)
        tokens = {"prompt_token_count": 1, "candidates_token_count": 1}  # Or ADK logs a warning.
        usage = types.GenerateContentResponseUsageMetadata(**tokens)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


def harnest() -> Loop:
    runner = Runner(Agent("counter", MODEL, INSTRUCTION, tools=[add_one], max_turns=CALLS + 1))

    async def loop() -> str:
        return (await runner.arun(QUESTION)).output

    return loop


def pydantic() -> Loop:
    agent = pydantic_ai.Agent(MODEL, instructions=INSTRUCTION, tools=[add_one])

    async def loop() -> str:
        return (await agent.run(QUESTION)).output

    return loop


def langchain() -> Loop:
    agent = create_agent(_LangChainModel(), [add_one], system_prompt=INSTRUCTION)

    async def loop() -> str:
        return (await agent.ainvoke({"messages": [("user", QUESTION)]}))["messages"][-1].content

    return loop


def adk() -> Loop:
    model = _AdkModel(model="counting")
    runner = InMemoryRunner(
        LlmAgent(name="counter", model=model, instruction=INSTRUCTION, tools=[add_one])
    )
    message = types.Content(role="user", parts=[types.Part(text=QUESTION)])

    async def loop() -> str:
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        events = runner.run_async(user_id="u", session_id=session.id, new_message=message)
        return [event async for event in events][-1].content.parts[0].text

    return loop
