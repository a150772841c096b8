"""One agent drafts and another judges, until the judge is content or the rounds run out.

    harnest run examples/draft_and_judge --input "a bicycle repair shop"

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5,
or to the URL of a local server, such as http://127.0.0.1:8080/v1.
"""

import os

from pydantic import BaseModel, Field

from harnest import END, START, Edge, Event, Graph, GraphContext
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ScriptedRequest

MAX_ROUNDS = 3


class Verdict(BaseModel):
    feedback: str = Field(description="The one change that would help most.", max_length=200)
    accepted: bool


def script(request: ScriptedRequest):
    if request.agent == "judge":
        is_short = len(request.input.split()) <= 12
        return Verdict(feedback="Good." if is_short else "Make it shorter.", accepted=is_short)
    if "The judge says" in request.instruction:
        return f"Trust {request.input}."
    return f"For quality, for value and for service with a smile, come today to {request.input}."


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)

writer = Agent(
    "writer",
    model,
    instruction="""Write one slogan for what the user names. Reply with the slogan alone.
{% if feedback is defined %}
Your last one was: {{ draft }}
The judge says: {{ feedback }}
{% endif %}""",
    output_key="draft",
    history="turn",
)

judge = Agent(
    "judge",
    model,
    instruction="Judge this slogan for {{ input }}. Accept it if it is short and memorable.",
    output_schema=Verdict,
    history="turn",
)


def decide(verdict: Verdict, context: GraphContext):
    rounds = context.state.get("rounds", 0) + 1
    if verdict.accepted or rounds == MAX_ROUNDS:
        outcome = {"slogan": context.state["draft"], "accepted": verdict.accepted, "rounds": rounds}
        return Event(output=outcome, route="done")
    return Event(
        output=context.input,
        route="revise",
        message=f"The judge says: {verdict.feedback}",
        state_delta={"feedback": verdict.feedback, "rounds": rounds},
    )


graph = Graph(
    name="draft_and_judge",
    nodes={"write": writer, "judge": judge, "decide": decide},
    edges=(
        Edge(START, "write"),
        Edge("write", "judge"),
        Edge("judge", "decide"),
        Edge("decide", "write", route="revise"),
        Edge("decide", END, route="done"),
    ),
    private=("draft", "feedback", "rounds"),  # So that a session's next request starts afresh.
    input_schema=str,
)
