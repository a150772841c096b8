"""Routing: a model sorts a request, and a specialist with its own prompt and tools answers it.

    harnest run examples/routing --input "Why was I charged twice?"
    harnest run examples/routing --input "The app crashes when I log in"
    harnest run examples/routing --input "Are you hiring?"

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import os
import re

from harnest import DEFAULT, START, Edge, Graph
from harnest.agent import Agent, Router
from harnest.testing import ScriptedModel, ScriptedRequest, ToolCall


def script(request: ScriptedRequest):
    if request.agent == "billing":
        if not request.results:
            return ToolCall("last_invoice")
        return f"Your last invoice shows {request.results[0].text}."
    if request.agent == "technical":
        return "Update the app, and tell us if it happens again."
    if re.search("charge|invoice|pay", request.input, re.IGNORECASE):
        return "billing"
    return "technical" if re.search("crash|error|log in", request.input, re.IGNORECASE) else "none"


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)


def last_invoice() -> str:
    """Look up the customer's last invoice."""
    return "one charge of $12, and one hold of $12 that will be released"


graph = Graph(
    name="routing",
    nodes={
        "sort": Router(
            model,
            {"billing": "charges, invoices and payments", "technical": "faults in the product"},
        ),
        "billing": Agent("billing", model, "Explain the customer's bill.", tools=[last_invoice]),
        "technical": Agent("technical", model, "Give the one step most likely to fix the fault."),
        "person": lambda request: "A person will write back to you.",
    },
    edges=(
        Edge(START, "sort"),
        Edge("sort", "billing", route="billing"),
        Edge("sort", "technical", route="technical"),
        Edge("sort", "person", route=DEFAULT),  # When no route fits.
    ),
    input_schema=str,
)
