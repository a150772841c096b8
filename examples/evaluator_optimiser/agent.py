"""An optimiser drafts, two evaluators check each draft at once, and their notes go back to it.

    harnest run examples/evaluator_optimiser --input "a steel water bottle"

One evaluator is code and the other a model. It runs offline, on a script. For a real model, set
HARNEST_MODEL to a name such as openai:gpt-5.
"""

import operator
import os

from pydantic import BaseModel, Field

from harnest import END, START, Edge, Event, Graph, GraphContext, Join
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ScriptedRequest

MAX_LENGTH = 80
MAX_DRAFTS = 3


class Review(BaseModel):
    notes: list[str] = Field(description="What must change. Empty if nothing must.")


def script(request: ScriptedRequest):
    if request.agent == "evaluator":
        return Review(notes=["Do not say 'best'."] if "best" in request.input else [])
    praise = "Meet" if "Do not say" in request.instruction else "The best you can buy:"
    padding = "" if "Use at most" in request.instruction else ", for home, work and all between"
    return f"{praise} {request.input}, made to last{padding}."


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)

optimiser = Agent(
    "optimiser",
    model,
    """Describe the user's product in one sentence, for a shop.
{% for attempt in attempts | default([]) %}
You wrote: {{ attempt.draft }}
The notes on it: {{ attempt.notes | join(" ") }}
{% endfor %}""",
    history="turn",
)
evaluator = Agent(
    "evaluator",
    model,
    "Review this description of {{ input }}. It must make no claim that cannot be proved.",
    output_schema=Review,
    history="turn",
)


def measure(draft: str):
    return Review(notes=[f"Use at most {MAX_LENGTH} characters."] * (len(draft) > MAX_LENGTH))


def decide(reviews: dict[str, Review], context: GraphContext):
    notes = [note for review in reviews.values() for note in review.notes]
    attempt = {"draft": context.outputs["write"], "notes": notes}
    if not notes or len(context.state.get("attempts", [])) + 1 == MAX_DRAFTS:
        return Event(output=attempt, route="done")
    return Event(
        output=context.input,
        route="revise",
        message=" ".join(notes),
        state_delta={"attempts": [attempt]},
    )


graph = Graph(
    name="evaluator_optimiser",
    nodes={
        "write": optimiser,
        "measure": measure,
        "review": evaluator,
        "reviews": Join(),
        "decide": decide,
    },
    edges=(
        Edge(START, "write"),
        Edge("write", "measure"),
        Edge("write", "review"),
        Edge("measure", "reviews"),
        Edge("review", "reviews"),
        Edge("reviews", "decide"),
        Edge("decide", "write", route="revise"),
        Edge("decide", END, route="done"),
    ),
    reducers={"attempts": operator.add},
    private=("attempts",),  # So that a session's next request starts afresh.
    input_schema=str,
)
