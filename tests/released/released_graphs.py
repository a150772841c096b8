"""The graphs whose runs are kept in `format_1/`.

Stored values name this module and its classes, and stored runs have these graphs' shapes, so
neither may change. Nodes report what they receive through the lists that they are given, since a
framework's output need not hold the whole of a value.
"""

import operator
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, Flag
from typing import Generic, NamedTuple, TypeVar

from common import chain
from pydantic import BaseModel, Field, PrivateAttr

from harnest import END, START, Edge, Event, Graph, Join, Map, Pause
from harnest.agent import Agent, ModelError, tool
from harnest.conversation import END_NODE, START_NODE, Conversation, DefaultNode
from harnest.testing import ScriptedModel, ToolCall

T = TypeVar("T")

# Long enough to be stored apart, among the values that a session's runs share.
LETTER = "Please read this: " + " ".join(f"§{n}" for n in range(260))


class Account(BaseModel):
    holder: str = Field(alias="accountHolder")
    token: str = Field(default="", exclude=True)
    _visits: int = PrivateAttr(default=0)


class Item(BaseModel):
    name: str
    price: Decimal


class Page(BaseModel, Generic[T]):
    items: list[T]


ItemPage = Page[Item]


@dataclass(frozen=True)
class Address:
    city: str
    lines: tuple[str, ...]


class Point(NamedTuple):
    x: int
    y: float


class Tier(Enum):
    BASIC = 1
    GOLD = 2


class Access(Flag):
    READ = 1
    WRITE = 2
    ADMIN = 4


def customer():
    """One value of each kind of user-defined class."""
    account = Account(accountHolder="Ada", token="excluded-token")
    account._visits = 3
    return {
        "account": account,
        "page": ItemPage(items=[Item(name="desk", price="250.00"), Item(name="ink", price="5")]),
        "address": Address("Zürich", ("Main St 1",)),
        "point": Point(1, 2.5),
        "tier": Tier.GOLD,
        "access": Access.READ | Access.WRITE,
    }


def profile(reports):
    """Writes the customer to state in a session's first turn, and reports it in later ones."""

    def recall(text, context):
        if "customer" not in context.state:
            return Event("Saved.", state_delta={"customer": customer()})
        reports.append(context.state["customer"])
        return "Recalled."

    return chain("profile", recall=recall)


def order(calls, reports):
    """Pauses in the top graph, and in each item of a `Map` of a nested graph."""

    def load(text):
        calls.append("load")
        return Event(customer(), state_delta={"customer": customer(), "log": ["loaded"]})

    def sign(value):
        calls.append("sign")
        return Pause("Sign it?", choices=["yes"])

    def review(item):
        calls.append("review")
        yield Event(state_delta={"log": [f"reviewed {item.name}"]})
        yield Pause(item, schema=Decimal)

    def charge(price, context):
        calls.append("charge")
        return context.input, price, context.key

    def report(both, context):
        found = {
            "value": both["sign"],
            "state": context.state["customer"],
            "output": context.outputs["load"],
            "log": context.state["log"],
            "charges": both["lines"],
            "key": context.key,
        }
        reports.append(found)
        return "Ordered."

    lines = chain(
        "lines",
        split=lambda value: value["page"].items,
        each=Map(chain("line", review=review, charge=charge)),
    )
    nodes = {"load": load, "sign": sign, "lines": lines, "both": Join(), "report": report}
    edges = [
        *(Edge(START, "load"), Edge("load", "sign"), Edge("load", "lines")),
        *(Edge("sign", "both", "yes"), Edge("lines", "both")),
        *(Edge("both", "report"), Edge("report", END)),
    ]
    return Graph("order", nodes, edges, reducers={"log": operator.add})


def desk_model():
    def reply(request):
        if request.results:
            return f"It is {request.results[0].text}."
        replies = {
            "Hello.": "Hello, Ada.",
            "Where is A-1?": ToolCall("track", order="A-1"),
            "Refund A-1.": ["One moment.", ToolCall("refund", order="A-1")],
            "Are you there?": ModelError("The model is down."),
            LETTER: "I have read it.",
            "Thanks.": "You are welcome.",
        }
        return replies[request.input]

    return ScriptedModel(reply)


def desk(model, refunds):
    """An agent with history. `refunds` gets the order and the key of each approved call."""

    def track(order: str):
        return "in transit"

    @tool(approval=True)
    def refund(order: str, context):
        refunds.append((order, context.key))
        return "refunded"

    return chain("desk", clerk=Agent("clerk", model, "Help.", tools=[track, refund]))


def support(model):
    conversation = Conversation("support", system_prompt="You work for a shop.", model=model)
    conversation.add_node(DefaultNode("greet", prompt="Greet the user."))
    conversation.add_node(DefaultNode("orders", prompt="Help with the order."))
    conversation.add_edge(START_NODE, "greet")
    conversation.add_edge("greet", "orders")
    conversation.add_edge("orders", END_NODE, condition="the user says goodbye")
    return conversation.to_graph()


def support_model():
    def reply(request):
        if request.agent.endswith("_choose"):
            return {"reason": "They need more help.", "choice": "stay"}
        replies = {"Hello.": "Hello, Ada.", LETTER: "Which order?", "A-1": "It is late."}
        return replies[request.input]

    return ScriptedModel(reply)
