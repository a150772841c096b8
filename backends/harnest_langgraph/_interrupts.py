"""A session's open pauses, as LangGraph's interrupts."""

import hashlib
from typing import Any

from langgraph.types import Interrupt

from harnest import OpenPause
from harnest.backend import Session, trees


def interrupt_id(session: Session, pause_id: str) -> str:
    """LangGraph takes a dict for answers by id only if its keys are 32 hex digits."""
    return hashlib.sha256(f"{session.run_id}:{pause_id}".encode()).hexdigest()[:32]


def interrupts_of(session: Session) -> list[Interrupt]:
    return [
        Interrupt(_shown(each), interrupt_id(session, each.id), response_schema=each.schema)
        for each in session.pauses
    ]


def _shown(pause: OpenPause) -> dict[str, Any]:
    prompt, call = (trees.redact(trees.encode(each)) for each in (pause.prompt, pause.call))
    value = {"node": pause.node, "prompt": prompt, "choices": pause.choices, "schema": pause.schema}
    more = {"otherwise": pause.otherwise, "call": call}
    # Under these names, front ends that speak AG-UI find the question and its call.
    more["message"] = prompt if type(prompt) is str else None
    more["tool_call_id"] = pause.call and pause.call["id"]
    return value | {key: part for key, part in more.items() if part}
