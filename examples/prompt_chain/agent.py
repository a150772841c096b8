"""A prompt chain with a gate: outline, check the outline in code, write, then translate.

    harnest run examples/prompt_chain --input "brewing coffee" --state '{"language": "French"}'
    harnest run examples/prompt_chain --input "coffee"      # Too thin: it stops at the gate.

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import os

from pydantic import BaseModel

from harnest import END, START, Edge, Event, Graph
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ScriptedRequest

MIN_POINTS = 3


class Outline(BaseModel):
    points: list[str]


def script(request: ScriptedRequest):
    if request.agent == "outliner":
        angles = ["Why", "How", "When"] if " " in request.input else ["Why"]
        return Outline(points=[f"{angle}: {request.input}." for angle in angles])
    if request.agent == "writer":
        return " ".join(Outline.model_validate_json(request.input).points)
    return f"[{request.instruction.split()[-1].rstrip('.')}] {request.input}"


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)

outliner = Agent(
    "outliner",
    model,
    "Outline a short article on the user's topic, in three to five points.",
    output_schema=Outline,
    history="turn",
)
writer = Agent(
    "writer", model, "Write one paragraph from this outline.", history="turn", speak=False
)
translator = Agent(
    "translator", model, "Put this text into {{ language | default('German') }}.", history="turn"
)


def gate(outline: Outline):
    """Plain code between two prompts, so that a poor outline costs no further calls."""
    if len(outline.points) < MIN_POINTS:
        return Event(output="The outline is too thin. Try a fuller topic.", route="fail")
    return Event(route="pass")


graph = Graph(
    name="prompt_chain",
    nodes={"outline": outliner, "gate": gate, "write": writer, "translate": translator},
    edges=(
        Edge(START, "outline"),
        Edge("outline", "gate"),
        Edge("gate", "write", route="pass"),
        Edge("gate", END, route="fail"),
        Edge("write", "translate"),
        Edge("translate", END),
    ),
    input_schema=str,
)
