"""Keyword rules that stand in for a language model, so that the example runs without one."""

import json
import re

from harnest import ChatMessage, ToolCall
from harnest.agent import ModelRequest

KEYWORDS = {"returns": r"broken|cracked|damaged|refund", "shipping": r"where|when|arrive"}


def script(request: ModelRequest) -> object:
    wanted = [name for name, words in KEYWORDS.items() if re.search(words, request.input, re.I)]
    if wanted and request.agent not in wanted:
        return ToolCall("transfer_to_agent", agent_name=wanted[0])
    if request.agent == "front_desk":
        return "Hello! I can help with a damaged item, or find out where an order is."

    asked = [message for message in request.messages if message.role == "user"]
    if not (numbers := re.findall(r"A-\d+", " ".join(each.text for each in asked).upper())):
        return "What is the order's number?"
    if request.agent == "returns" and not any(each.attachments for each in asked):
        return "I am sorry to hear that. Could you send a photo of the damage?"
    if not request.results:
        return ToolCall("find_order", order=numbers[-1])
    return after(request.results[0], request, numbers[-1])


def after(result: ChatMessage, request: ModelRequest, number: str) -> object:
    if result.tool == "refund":
        outcome = result.text.splitlines()[-1]  # A line before it tells of any edit.
        if result.failed:
            return f"I could not refund that. {outcome.partition(': ')[2]}"
        return outcome
    if result.failed:
        return f"I cannot find order {number}."
    order = json.loads(result.text)
    if request.agent == "shipping":
        return f"Your {order['item']} is {order['status']}."
    wish = re.search(r"\$(\d+)", request.input)
    return [
        f"Thank you for the photo of your {order['item']}.",
        ToolCall("refund", order=number, amount=int(wish[1]) if wish else order["price"]),
    ]
