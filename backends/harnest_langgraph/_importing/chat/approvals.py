"""The interrupts of `HumanInTheLoopMiddleware` as approvals, which any host knows how to ask for.

The prompt stays the interrupt's value, and the middleware's own form of answer still serves.
"""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from harnest import GraphContext, Pause, ToolCall
from harnest.backend import calls

_CHOICES = {"approve": ("yes", None), "reject": ("no", None), "edit": ("edit", dict)}
"""By decision, the choice and the type of its data."""

_BY_HOST = "asked_by_host"


def hosts_request(call: ToolCall, reason: str) -> dict[str, Any]:
    """The interrupt for a call that a host's guard wants approved."""
    about = {"tool_call_id": call.id, "name": call.name, "args": call.arguments}
    return {"type": "tool_approval", **about, "description": reason, _BY_HOST: True}


def pause_for(prompt: Any, context: GraphContext) -> Pause:
    if not (actions := _actions(prompt)):
        return Pause(prompt, again=True)
    is_batch = "action_requests" in prompt
    allowed = [each.get("allowed_decisions", ()) for each in prompt.get("review_configs", ())]
    choices: dict[str, Any] = dict(
        choice
        for decision, choice in _CHOICES.items()
        if all(decision in each for each in allowed) and (decision != "edit" or len(actions) == 1)
    )
    if _BY_HOST not in prompt:
        choices |= {"decisions": list} if is_batch else {"type": dict}
    options: dict[str, Any] = {"choices": choices, "otherwise": "no" if "no" in choices else None}
    if len(actions) > 1:  # A host's confirmation shows one call, and must not allow others.
        return Pause(prompt, again=True, **options)
    name, arguments = actions[0]["name"], actions[0]["args"]
    id = prompt.get("tool_call_id") or _id_of(ToolCall.of(name, arguments), context)
    call = {"id": id, "tool": name, "arguments": arguments, "agent": ""}
    return calls.ApprovalPause(prompt, again=True, call=call, **options)


def resume_value(prompt: Any, answer: Any) -> Any:
    """What the interrupt returns, for an answer to its `pause_for`."""
    if not (actions := _actions(prompt)):
        return answer
    choice, data = next(iter(answer.items())) if isinstance(answer, dict) else (answer, None)
    if choice == "type" and isinstance(data, dict):  # The choice that has taken it whole.
        return data
    if choice not in ("yes", "no", "edit"):
        return answer
    decisions = [_decision(choice, data, action) for action in actions]
    if "action_requests" in prompt:
        return {"decisions": decisions}
    return decisions[0] | ({"call": prompt["tool_call_id"]} if _BY_HOST in prompt else {})


def _decision(choice: str, data: Any, action: Mapping[str, Any]) -> dict[str, Any]:
    if choice == "edit":
        edited = {"name": action["name"], "args": action["args"] | data}
        return {"type": "edit", "edited_action": edited}
    if choice == "yes":
        return {"type": "approve"}
    return {"type": "reject"} | ({"message": data} if data else {})


def _actions(prompt: Any) -> list[dict[str, Any]]:
    """The calls that it asks about. Any other interrupt has none."""
    match prompt:
        case {"action_requests": [*actions], "review_configs": [*reviews]}:
            is_known = all(isinstance(each, dict) for each in reviews)
            return actions if is_known and all(map(_is_action, actions)) else []
        case {"type": "tool_approval", "tool_call_id": str(), "description": str()}:
            return [prompt] if _is_action(prompt) else []
    return []


def _is_action(it: Any) -> bool:
    return isinstance(it, dict) and type(it.get("name")) is str and type(it.get("args")) is dict


def _id_of(asked: ToolCall, context: GraphContext) -> str:
    """A batch does not say which of the latest reply's calls it means."""
    replies = (each for each in reversed(context.transcript) if each.role == "assistant")
    return next((c.id for each in islice(replies, 1) for c in each.calls if c == asked), "")
