"""Keyword rules that stand in for a language model, so that the example runs without one."""

import json
import re

from harnest.testing import ScriptedModel, ScriptedRequest, ToolCall

KEYWORDS = {
    "human": r"person|human",
    "policy": r"shipping|warranty",
    "orders": r"order|refund|A-\d+",
    "goodbye": r"thanks|thank you|bye|that is all",
}


def offline_model() -> ScriptedModel:
    return ScriptedModel(reply)


def reply(request: ScriptedRequest) -> object:
    if request.output_schema:
        return choose(request.input, request.output_schema["properties"]["choice"]["enum"])
    if request.agent == "orders":
        return help_with_order(request)
    if request.agent == "policy":
        topic = "Warranty" if "warranty" in request.input.lower() else "Shipping"
        return re.findall(rf"## {topic}\s+(.+)", request.instruction)[0]
    if request.agent == "goodbye":
        return "Glad to help. Write again if anything else comes up."
    return "I can look up an order, refund it, or answer questions on shipping. What do you need?"


def choose(said: str, options: list[str]) -> dict[str, str]:
    for node, pattern in KEYWORDS.items():
        if node in options and (found := re.search(pattern, said, re.IGNORECASE)):
            return {"reason": f"The user said {found[0]!r}.", "choice": node}
    return {"reason": "No keyword was said.", "choice": options[-1]}


def help_with_order(request: ScriptedRequest) -> object:
    for result in request.results:
        if result.failed:
            declined = result.text.startswith("Declined")
            return "That refund was not approved." if declined else "I cannot find that order."
        found = json.loads(result.text)
        if result.tool == "refund":
            return f"I have refunded ${found['refunded']} for order {found['order']}."
        return f"Your {found['item']} is {found['status']}."

    said = " ".join(message.text for message in request.messages if message.role == "user")
    if not (numbers := re.findall(r"A-\d+", said.upper())):
        return "What is the order's number?"
    # A bare number answers the request that came before it.
    wishes = re.findall(r"refund|where|status|order A-", said, re.IGNORECASE)
    wants_refund = "refund" in request.input.lower() or wishes[-1:] == ["refund"]
    return ToolCall("refund" if wants_refund else "find_order", order=numbers[-1])
