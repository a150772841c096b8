"""Sessions in format 1, which kept a whole snapshot and what to undo under two state keys."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.events import Event

from harnest.backend import trees
from harnest_adk._state import graph_key, hidden_parts, to_tree


def read_record(
    kept: Mapping[str, Any], undo: Mapping[str, list[Any]], events: Sequence[Event]
) -> dict[str, Any]:
    """The record for a `Session`. `undo` has, by key, `[its old value]` or `[]` if it was unset."""
    removed = hidden_parts(events)
    record: dict[str, Any] = {"format": 1, "run": "", "status": "failed"}
    if "snapshot" in kept:
        record |= trees.unredact(json.loads(kept["snapshot"]), removed)
        record["status"] = "paused" if kept["paused"] else "running"
        record["has_spoken"] = bool(record["progress"].get("messages"))
    record["undo"] = {
        graph_key(key): [to_tree(value, removed) for value in old]
        for key, old in undo.items()
        if old or not _is_cleared(key, events)
    }
    return record


def unset_keys(undo: Mapping[str, list[Any]], events: Sequence[Event]) -> list[str]:
    """The graph's keys that hold `None` only because an earlier turn has undone them."""
    return [graph_key(key) for key, old in undo.items() if not old and _is_cleared(key, events)]


def is_exit(event: Event, workflow_path: str) -> bool:
    """Whether the event ended a run of that workflow, from the helper node that did so."""
    parent, _, name = event.node_info.path.rpartition("/")
    is_other = event.error_code or event.get_function_calls() or event.actions.route is not None
    return parent == workflow_path and name.startswith("_exit@") and not (is_other or event.content)


def _is_cleared(key: str, events: Sequence[Event]) -> bool:
    deltas = (event.actions.state_delta for event in reversed(events))
    return next((delta[key] is None for delta in deltas if key in delta), False)
