"""The questions that a tool call puts to a person."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harnest._model.calls import ToolSpec
from harnest._model.chat import ToolCall
from harnest._model.edges import labels
from harnest._model.replies import ApprovalPause, Pause

ALLOWED = ("yes", "edit")


def approval(agent: str, call: ToolCall, spec: ToolSpec, reason: str = "") -> Pause:
    # Whole, and by repr, so that nothing in them can hide or pose as part of the question.
    shown = ", ".join(
        f"{name if name.isidentifier() else repr(name)}={value!r}"
        for name, value in call.arguments.items()
    )
    choices: dict[str, Any] = {"yes": None, "no": None}
    if spec.parameters.get("properties"):
        choices["edit"] = _schema_of_edit(spec.parameters)
    about = {"id": call.id, "tool": spec.name, "arguments": call.arguments, "agent": agent}
    prompt = f"Allow {spec.name}({shown})? {reason}".strip()
    return ApprovalPause(prompt, choices=choices, otherwise="no", call=about)


def _schema_of_edit(parameters: dict[str, Any]) -> dict[str, Any]:
    """An argument that is left out stays as the model gave it, so a form must offer no default."""

    def without(schema: Any, key: str) -> Any:
        return {k: schema[k] for k in schema if k != key} if isinstance(schema, dict) else schema

    properties = {name: without(each, "default") for name, each in parameters["properties"].items()}
    about = "The arguments to change. Those that are left out stay as they are."
    return {**without(parameters, "required"), "properties": properties, "description": about}


def as_question(pause: Pause) -> Pause:
    """A choice would become a route, which the model never sees. It must be the result."""
    if pause.choices is None:
        return pause
    if isinstance(pause.choices, Mapping | str):
        raise TypeError("a tool's Pause takes a schema, or its choices as a list")
    return replace(pause, choices=None, schema={"enum": list(labels(list(pause.choices)))})
