"""A LangChain agent that knows nothing of Harnest, and asks before it refunds.

    harnest chat examples/langchain_agent --backend adk
    harnest compare examples/langchain_agent --input "Refund order A-1." --answer yes

It needs the `langchain` package. Its model follows a script.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Scripted(BaseChatModel):
    """Refunds the order that the user names last, and then repeats the tool's result."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage(last.content)
        else:
            order = last.text.rpartition(" ")[2].rstrip(".")
            call = {"name": "refund", "args": {"order": order}, "id": f"call-{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


model = Scripted()
agent = create_agent(model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
