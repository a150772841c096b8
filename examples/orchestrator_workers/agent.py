"""An orchestrator plans a report, a worker writes each section at once, and code binds them.

    harnest run examples/orchestrator_workers --input "wind, solar and tidal power"

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import os
import re

from pydantic import BaseModel, Field

from harnest import START, Edge, Failure, Graph, GraphContext, Map
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ScriptedRequest


class Section(BaseModel):
    title: str
    brief: str = Field(description="What the section must cover.")


class Plan(BaseModel):
    sections: list[Section] = Field(min_length=1, max_length=8)


def script(request: ScriptedRequest):
    if request.agent == "orchestrator":
        parts = re.split(r", | and ", request.input)[:8]
        return Plan(sections=[Section(title=p.title(), brief=f"the case for {p}") for p in parts])
    return f"Here is {Section.model_validate_json(request.input).brief}."


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)

orchestrator = Agent(
    "orchestrator",
    model,
    "Split a report on the user's topic into sections that can be written apart.",
    output_schema=Plan,
    history="turn",
)
worker = Agent(
    "worker",
    model,
    "Write this section of a report on {{ input }}, in one paragraph and without its title.",
    history="turn",
    speak=False,
)


def bind(texts: list[str | Failure], context: GraphContext):
    # A Map's outputs are in the order of its items, whichever worker finished first.
    return "\n\n".join(
        f"## {section.title}\n{'(To be written.)' if isinstance(text, Failure) else text}"
        for section, text in zip(context.outputs["plan"].sections, texts, strict=True)
    )


graph = Graph(
    name="orchestrator_workers",
    nodes={
        "plan": orchestrator,
        "assign": lambda plan: plan.sections,
        "write": Map(worker, max_concurrency=4, on_error="collect"),
        "bind": bind,
    },
    edges=(
        Edge(START, "plan"),
        Edge("plan", "assign"),
        Edge("assign", "write"),
        Edge("write", "bind"),
    ),
    input_schema=str,
)
