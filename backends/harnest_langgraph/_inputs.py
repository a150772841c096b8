"""A call's input, as the top graph takes it."""

import warnings
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from langgraph.types import Command
from pydantic import BaseModel

from harnest.errors import BackendError
from harnest_langgraph._channels import Public
from harnest_langgraph._internals import INTERRUPTS


def prepared(given: Any, is_subgraph: bool) -> Any:
    """`given`, with `state` held back: the thread must not take it if the run is refused."""
    if given is None or isinstance(given, Command):
        return given
    if isinstance(given, BaseModel) or is_dataclass(given):  # A parent graph's state.
        given = vars(given)
    if not isinstance(given, Mapping):
        raise BackendError(
            f"The input is a {type(given).__name__}, but a LangGraph graph takes a dict: "
            "{'value': ...} or {'messages': [...]}."
        )
    if "harnest_input" in given:  # By a sync method, so that a warning names its caller.
        return given
    if not is_subgraph:  # A parent graph passes all of its own state.
        _check_keys(given)
    noted = {key: given[key] for key in ("value", "state") if key in given} | {"is_chat": False}
    if "value" not in given and (messages := given.get("messages")):
        noted |= {"is_chat": True, "count": len(messages) if isinstance(messages, list) else 1}
    return {key: given[key] for key in given if key != "state"} | {"harnest_input": noted}


def _check_keys(given: Mapping[str, Any]) -> None:
    """LangGraph drops the keys that a graph lacks, which here are mostly meant as its state."""
    lost = [key for key in given if key not in Public.__annotations__ and key != INTERRUPTS]
    if not lost:
        return
    text = (
        f"The input has the key {lost[0]!r}, but this graph takes 'value', 'messages' and 'state'. "
        f"Write {{'value': ...}}, or {{'state': {{{lost[0]!r}: ...}}}}."
    )
    if given.keys().isdisjoint(Public.__annotations__):
        raise BackendError(text)
    warnings.warn(text, stacklevel=4)
