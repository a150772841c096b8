"""An expense claim that a model reads and a manager approves. server.py puts it behind HTTP.

    harnest run examples/approval_server --input "Train to Leeds, 180"

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import os
import re

from pydantic import BaseModel, Field

from harnest import END, START, Edge, Event, Graph, GraphContext, Pause
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ScriptedRequest

NEEDS_APPROVAL_FROM = 100


class Claim(BaseModel):
    purpose: str
    amount: int = Field(ge=0)


class Refusal(BaseModel):
    reason: str = Field(min_length=1)


def script(request: ScriptedRequest):
    amounts = re.findall(r"\d{1,9}", request.input) or ["0"]
    return Claim(purpose=request.input.split(",")[0], amount=int(amounts[-1]))


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)


def approve(claim: Claim):
    if claim.amount < NEEDS_APPROVAL_FROM:
        return Event(route="yes")
    return Pause(f"Pay {claim.amount} for {claim.purpose}?", choices={"yes": None, "no": Refusal})


def transfer(amount: int, idempotency_key: str) -> None:
    """Your bank's API goes here."""


def pay(claim: Claim, context: GraphContext):
    # If a crash makes this task run again, the key is the same, and the bank pays once.
    transfer(claim.amount, idempotency_key=context.key)
    return f"Paid {claim.amount}."


graph = Graph(
    name="claims",
    nodes={
        "read": Agent("read", model, "Read this expense claim.", output_schema=Claim),
        "approve": approve,
        "pay": pay,
        "refuse": lambda refusal: f"Refused: {refusal.reason}",
    },
    edges=(
        Edge(START, "read"),
        Edge("read", "approve"),
        Edge("approve", "pay", route="yes"),
        Edge("approve", "refuse", route="no"),
        Edge("pay", END),
        Edge("refuse", END),
    ),
    input_schema=str,
)
