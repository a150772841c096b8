"""A support desk that answers a customer's message. It needs no model, key or network.

    triage ─ refund ─┬─ find_order ─ check_window ─┬─ facts ─ draft ─ review ─ approved ─ send
       │             └─ find_policy ───────────────┘    │       └─ revise ─┘
       ├─ question ─ search_help ───────────────────────┘
       └─ anything else ─ hand_over

    harnest run examples/support_desk --input "I want a refund for order A-1001"

Also try "How long does shipping take?" and "Hello".
"""

import operator
import re
from dataclasses import dataclass

from harnest import DEFAULT, END, START, Edge, Event, Graph, GraphContext, Join


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    price: int
    days_since_delivery: int


ORDERS = {
    "A-1001": Order("A-1001", "espresso grinder", price=89, days_since_delivery=6),
    "A-1002": Order("A-1002", "gooseneck kettle", price=45, days_since_delivery=74),
}
REFUND_DAYS = 30
HELP = {
    "shipping": "Shipping takes two to four working days.",
    "warranty": "Everything we sell has a warranty of two years.",
    "invoice": "Your invoices are under Account, then Orders.",
}
GREETING = "Thank you for writing to us."


def triage(message: str) -> Event:
    words = set(re.findall(r"\w+", message.lower()))
    if words & {"refund", "return", "broken"}:
        topic = "refund"
    elif words & HELP.keys():
        topic = "question"
    else:
        topic = "other"
    return Event(route=topic, state_delta={"topic": topic})


def find_order(message: str) -> Order | None:
    number = re.search(r"\bA-\d+", message.upper())
    return ORDERS.get(number[0]) if number else None


def check_window(order: Order | None) -> Event:
    if order is None:
        return Event("Please send us your order number, which looks like A-1234.")
    if order.days_since_delivery > REFUND_DAYS:
        days = order.days_since_delivery
        return Event(f"Your {order.item} arrived {days} days ago, so we cannot refund it.")
    return Event(
        f"We will refund ${order.price} for your {order.item}.",
        message=f"Found order {order.id}.",
        state_delta={"refund": {"order": order.id, "amount": order.price}},
    )


def find_policy(message: str) -> str:
    return f"Refunds are open for {REFUND_DAYS} days after delivery."


def search_help(message: str) -> str:
    return " ".join(text for word, text in HELP.items() if word in message.lower())


def draft(_: object, context: GraphContext) -> str:
    """Writes from the facts, and from whatever the reviewer has asked for so far."""
    sentences = list(context.outputs["facts"].values())
    if "greet the customer" in context.state.get("notes", []):
        sentences.insert(0, GREETING)
    return " ".join(sentences)


def review(reply: str) -> Event:
    if reply.startswith(GREETING):
        return Event(route="approved")
    return Event(route="revise", state_delta={"notes": ["greet the customer"]})


def send(reply: str) -> Event:
    return Event(message=reply)


def hand_over(message: str) -> Event:
    reply = "A colleague will write to you today."
    return Event(reply, message=reply)


graph = Graph(
    name="support_desk",
    description="Answers refund requests and common questions.",
    nodes={
        "triage": triage,
        "find_order": find_order,
        "check_window": check_window,
        "find_policy": find_policy,
        "search_help": search_help,
        "facts": Join(),
        "draft": draft,
        "review": review,
        "send": send,
        "hand_over": hand_over,
    },
    edges=(
        Edge(START, "triage"),
        # A refund takes two branches at once, one longer than the other.
        Edge("triage", "find_order", route="refund"),
        Edge("triage", "find_policy", route="refund"),
        Edge("triage", "search_help", route="question"),
        Edge("triage", "hand_over", route=DEFAULT),
        Edge("find_order", "check_window"),
        # The join waits for the branches that were taken, and for no others.
        Edge("check_window", "facts"),
        Edge("find_policy", "facts"),
        Edge("search_help", "facts"),
        Edge("facts", "draft"),
        Edge("draft", "review"),
        Edge("review", "draft", route="revise"),
        Edge("review", "send", route="approved"),
        Edge("send", END),
        Edge("hand_over", END),
    ),
    reducers={"notes": operator.add},
    private=("notes",),  # The next message in the session starts with none.
    input_schema=str,
)

root_agent = graph.build("adk")
