"""The control: the help desk's refund, written with ADK's own agents."""

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool
from google.genai import types


def find_order(order: str) -> dict:
    """Look up an order."""
    return {"item": "mug", "price": 18, "status": "delivered"}


def refund(order: str, amount: int) -> str:
    """Pay back this many dollars for an order."""
    return f"Refunded ${amount} for order {order}."


def call(name, **args):
    return types.Part.from_function_call(name=name, args=args)


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        result = llm_request.contents[-1].parts[-1].function_response
        if self.model == "front_desk":
            parts = [call("transfer_to_agent", agent_name="returns")]
        elif not result:
            parts = [call("find_order", order="A-1001")]
        elif result.name == "find_order":
            thanks = types.Part(text="Thank you for the photo of your mug.")
            parts = [thanks, call("refund", order="A-1001", amount=18)]
        else:
            parts = [types.Part(text=result.response.get("result", "I could not refund that."))]
        yield LlmResponse(content=types.Content(role="model", parts=parts))


returns = LlmAgent(
    name="returns",
    model=Scripted(model="returns"),
    tools=[find_order, FunctionTool(refund, require_confirmation=True)],
)
root_agent = LlmAgent(name="front_desk", model=Scripted(model="front_desk"), sub_agents=[returns])
