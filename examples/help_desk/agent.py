"""A shop's help desk: agents hand the chat to one another, and a person approves each refund.

    harnest run examples/help_desk --session sam --attach examples/help_desk/mug.png \\
        --input "The mug of order A-1001 came broken"
    harnest runs resume --answer '{"edit": {"amount": 9}}'
    harnest run examples/help_desk --session sam --input "And where is order A-1002?"

On a terminal, the first command asks for the answer itself. Try yes, no, or a reason to refuse.
Ask for "$500 for my broken A-1001", with the photo, and the guard refuses before anyone is asked.

With the frameworks' own tools, from this folder:

    adk web .
    adk eval . desk
    langgraph dev

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import os
from dataclasses import dataclass
from functools import cache

from harnest import Event, GraphContext, ToolCall
from harnest.agent import Agent, tool
from harnest.testing import ScriptedModel

from .offline import script


@dataclass(frozen=True)
class Order:
    item: str
    price: int
    status: str


ORDERS = {
    "A-1001": Order("mug", price=18, status="delivered"),
    "A-1002": Order("teapot", price=45, status="on its way, and due on Friday"),
}


def find_order(order: str) -> Order:
    """Look up an order by its number, such as A-1234."""
    return ORDERS[order]


@tool(approval=True)
def refund(order: str, amount: int, context: GraphContext) -> Event:
    """Pay back this many dollars for an order."""
    # A real payment call would pass `context.key`, which is the same if a crash repeats the task.
    refunded = {**context.state.get("refunded", {})}
    refunded[order] = refunded.get(order, 0) + amount
    return Event(f"Refunded ${amount} for order {order}.", state_delta={"refunded": refunded})


def limit_refunds(call: ToolCall, context: GraphContext) -> None:
    """Runs before anyone is asked to approve a call, and again on the arguments of an edit."""
    if call.name == "refund":
        order, amount = call.arguments["order"], call.arguments["amount"]
        left = ORDERS[order].price - context.state.get("refunded", {}).get(order, 0)
        if not 0 < amount <= left:
            raise PermissionError(f"At most ${left} can be refunded for order {order}.")


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)

returns = Agent(
    "returns",
    model,
    "Refund goods that came damaged, once you have seen the damage in a photo.",
    description="Damaged goods and refunds.",
    tools=[find_order, refund],
)
shipping = Agent(
    "shipping",
    model,
    "Tell the customer where an order is.",
    description="Where an order is, and when it will arrive.",
    tools=[find_order],
)

# Whoever is handed the chat keeps it for the session's next turns. The hook guards all three.
front_desk = Agent(
    "front_desk",
    model,
    "Greet the customer, and hand the chat to the colleague who can help.",
    description="Greetings, and anything else.",
    subagents=[returns, shipping],
    before_tool=limit_refunds,
    input_schema=str,
)

graph = front_desk.to_graph()


@cache
def __getattr__(name: str) -> object:
    """ADK asks for `root_agent`. It is built on demand, so that nothing else has to load ADK."""
    if name == "root_agent":
        return graph.build("adk")
    raise AttributeError(name)
