"""A refund that waits for a person: pause it on one backend, and finish it on another.

    harnest run examples/refund --backend langgraph --input "Please refund order 1042"
    harnest runs resume --backend adk --answer yes

On a terminal, the first command asks for the answer itself. Press Ctrl-D to leave the run paused.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from harnest import END, START, Edge, Event, Graph, GraphContext, Node, Pause, Retry

ORDERS = {"1042": Decimal("249.00"), "1043": Decimal("12.50")}
NEEDS_APPROVAL_FROM = Decimal(50)


@dataclass(frozen=True)
class Order:
    number: str
    total: Decimal


class Amount(BaseModel):
    amount: Annotated[Decimal, Field(gt=0)]


def look_up(request: str):
    number = next((n for n in re.findall(r"\d+", request) if n in ORDERS), None)
    if number is None:
        return Event(output="Which order is this about?", route="unknown")
    order = Order(number, ORDERS[number])
    return Event(
        output=Amount(amount=order.total),
        route="large" if order.total >= NEEDS_APPROVAL_FROM else "small",
        message=f"Order {order.number} came to {order.total}.",
        state_delta={"order": order},
    )


def approve(refund: Amount):
    # The node is finished once it has asked: this message is never sent twice.
    yield Event(message="A supervisor has been asked.")
    yield Pause(f"Refund {refund.amount}?", choices={"yes": None, "no": None, "part": Amount})


def pay(refund: Amount, context: GraphContext):
    # A real payment call would pass `context.key`, which is the same if a crash repeats the task.
    order = context.state["order"]
    return f"Refunded {min(refund.amount, order.total)} for order {order.number}."


graph = Graph(
    name="refund",
    nodes={
        "look_up": look_up,
        "approve": approve,
        "pay": Node(pay, retry=Retry(3, on=ConnectionError), timeout=30),
        "decline": lambda refund: "Sorry, this order cannot be refunded.",
    },
    edges=(
        Edge(START, "look_up"),
        Edge("look_up", END, route="unknown"),
        Edge("look_up", "pay", route="small"),
        Edge("look_up", "approve", route="large"),
        Edge("approve", "pay", route=("yes", "part")),
        Edge("approve", "decline", route="no"),
        Edge("pay", END),
        Edge("decline", END),
    ),
    input_schema=str,
)
