"""A support conversation: order look-ups, refunds that a person approves, and a handoff.

    harnest chat examples/support_chat
    adk run examples/support_chat
    HARNEST_MODEL=openai:gpt-5 harnest chat examples/support_chat

Without HARNEST_MODEL it runs offline, on the keyword rules in offline.py. Try "Where is order
A-1001?", "I want a refund", "How long does shipping take?" and "Let me talk to a person".
"""

import os
from pathlib import Path

from harnest.agent import tool
from harnest.conversation import (
    START_NODE,
    Conversation,
    DefaultNode,
    HandoffNode,
    KnowledgeBaseNode,
    SubagentNode,
    WarmEndNode,
)

from .offline import offline_model

ORDERS = {
    "A-1001": {"item": "espresso grinder", "price": 89, "status": "delivered"},
    "A-1002": {"item": "milk jug", "price": 19, "status": "on its way"},
}


def find_order(order: str) -> dict:
    """Look up an order by its number, such as A-1001."""
    if order not in ORDERS:
        raise LookupError(f"There is no order {order}.")
    return {"order": order, **ORDERS[order]}


@tool(approval=True)
def refund(order: str) -> dict:
    """Refund an order in full, by its number."""
    return {"order": order, "refunded": find_order(order)["price"]}


support = Conversation(
    "support_chat",
    system_prompt="You are the support desk of a shop for coffee gear. Be brief and friendly.",
    model=os.environ.get("HARNEST_MODEL") or offline_model(),
)
support.add_node(DefaultNode("triage", prompt="Find out what the user needs."))
support.add_node(
    SubagentNode(
        "orders",
        prompt="Help with the user's order. Ask for its number if you do not have it.",
        tools=[find_order, refund],
    )
)
support.add_node(WarmEndNode("goodbye", prompt="Say goodbye, and offer more help.", timeout=600))
support.add_node(
    KnowledgeBaseNode(
        "policy",
        prompt="Answer the question about the shop's policy.",
        file=Path(__file__).with_name("policy.md"),
        global_=True,
        global_condition="the user asks a general question about shipping or the warranty",
    )
)
support.add_node(
    HandoffNode("human", global_=True, global_condition="the user asks to talk to a person")
)

ABOUT_AN_ORDER = "the user asks about an order or a refund"
DONE = "the user needs nothing more"
support.add_edge(START_NODE, "triage")
support.add_edge("triage", "orders", condition=ABOUT_AN_ORDER)
support.add_edge("triage", "goodbye", condition=DONE)
support.add_edge("triage", "triage")
support.add_edge("orders", "goodbye", condition=DONE)
support.add_edge("goodbye", "orders", condition=ABOUT_AN_ORDER)

graph = support.to_graph()
root_agent = graph.build("adk")
