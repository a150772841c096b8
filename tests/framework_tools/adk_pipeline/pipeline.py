"""An ADK pipeline that knows nothing of Harnest."""

import time

from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types


class Offline(BaseLlm):
    """Calls its tool if it has one, and then says its instruction and how much it was sent."""

    model: str = "offline"

    async def generate_content_async(self, llm_request, stream=False):
        first_line = llm_request.config.system_instruction.splitlines()[0]
        part = types.Part(text=f"{first_line} ({len(llm_request.contents)})")
        if llm_request.tools_dict and not llm_request.contents[-1].parts[0].function_response:
            part = types.Part.from_function_call(name="look_up", args={"topic": "ants"})
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def look_up(topic: str, tool_context):
    time.sleep(0.001)  # The server refuses a call that blocks its event loop.
    tool_context.state["topic"] = topic
    return "They dig."


writer = LlmAgent(
    name="writer", model=Offline(), instruction="On {topic?}.", tools=[look_up], output_key="draft"
)
editor = LlmAgent(name="editor", model=Offline(), instruction="Edited: {draft}")
root_agent = SequentialAgent(name="pipeline", sub_agents=[writer, editor])
