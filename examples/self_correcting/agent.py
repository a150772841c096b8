"""Linked nodes that write a JSON record, test it, and correct it until it fits its schema.

    python examples/self_correcting/agent.py      # one node at a time
    harnest run examples/self_correcting --state '{"request": "4 at Luigi, 7pm on 2030-05-17"}'

It runs offline, on a script that knows that one request. For a real model, set HARNEST_MODEL to a
name such as openai:gpt-5, or to the URL of a local server, such as http://127.0.0.1:8080/v1.
What the model writes is only ever parsed, never run.
"""

import json
import os

from jsonschema_rs import Draft202012Validator

from harnest.linked import (
    AddValueNode,
    BaseNode,
    ClearErrorNode,
    GraphExecutor,
    GraphState,
    LLMNode,
    RouterNode,
    ToolNode,
    to_graph,
)
from harnest.testing import ScriptedModel, ScriptedRequest

MAX_CORRECTIONS = 3
REQUEST = "4 at Luigi, 7pm on 2030-05-17"

BOOKING = {
    "type": "object",
    "properties": {
        "restaurant": {"type": "string", "minLength": 1},
        "guests": {"type": "integer", "minimum": 1},
        "date": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"},
        "time": {"type": "string", "pattern": r"^([01]\d|2[0-3]):[0-5]\d$"},
    },
    "required": ["restaurant", "guests", "date", "time"],
    "additionalProperties": False,
}


def script(request: ScriptedRequest):
    """A model that gets the time wrong, until it is told so."""
    time = "19:00" if "$.time" in request.input else "7pm"
    return {"restaurant": "Luigi", "guests": 4, "date": "2030-05-17", "time": time}


def check(draft: str) -> dict:
    """The booking in `draft`. What this raises is what the corrector reads."""
    start = draft.find("{")  # Models like to put words, or a code fence, around their JSON.
    booking, _ = json.JSONDecoder().raw_decode(draft, max(start, 0))
    if faults := list(Draft202012Validator(BOOKING).iter_errors(booking)):
        raise ValueError("; ".join(map(describe, faults)))
    return booking


def describe(fault) -> str:
    path = ".".join(["$", *map(str, fault.instance_path)])
    return f"{path}: {fault.message}"


def judge(state: GraphState) -> str:
    if not state.get("last_error"):
        return "passed"
    return "failed" if len(state.get("faults", [])) < MAX_CORRECTIONS else "hopeless"


class NoteFault(BaseNode):
    def __init__(self, next_node: BaseNode):
        self.next_node = next_node

    def execute(self, state: GraphState):
        state.set("faults", [*state.get("faults", []), state.get("last_error")])
        return self.next_node

    def successors(self):
        return [self.next_node]


model = os.environ.get("HARNEST_MODEL") or ScriptedModel(script)
rules = f"Reply with one JSON object alone. It must fit this schema: {json.dumps(BOOKING)}"

accept = AddValueNode("final_status", "SUCCESS", name="accept")
give_up = AddValueNode("final_status", "FAILED", name="give_up")
clear = ClearErrorNode()
correct = LLMNode(
    model,
    "The request: {request}\nYour booking: {draft}\nIts faults: {last_error}\nCorrect it.",
    output_key="draft",
    next_node=clear,
    system_instruction=rules,
    name="correct",
)
router = RouterNode(judge, {"passed": accept, "failed": NoteFault(correct), "hopeless": give_up})
test = ToolNode(check, ["draft"], "booking", next_node=router, error_node=router, name="test")
write = LLMNode(
    model,
    "Write the booking for this request: {request}",
    output_key="draft",
    next_node=test,
    system_instruction=rules,
    name="write",
)
clear.next_node = test  # Closes the loop.

graph = to_graph(write, "self_correcting")

if __name__ == "__main__":
    for log in GraphExecutor().run_step_by_step(write, {"request": REQUEST}):
        changes = log["state_diff"]["added"] | log["state_diff"]["updated"]
        print(f"{log['step']:2} {log['path']:12} {log['outcome']:8} {log.get('error', changes)!r}")
