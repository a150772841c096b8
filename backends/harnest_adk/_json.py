"""Trees as ADK's events can carry them."""

import json
from collections.abc import Mapping
from typing import Any

from harnest.backend import Tree, adopt, redact, unredact

_MAX_DEPTH = 100
"""Pydantic reads no JSON deeper than 200 levels, and one such event makes a session unreadable."""

_TAG, _TEXT = "$harnest", "text"


def is_too_deep(tree: Tree) -> bool:
    level = [tree]
    for _ in range(_MAX_DEPTH):
        level = [
            item
            for each in level
            if isinstance(each, dict | list)
            for item in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return False
    return True


def as_json(tree: Tree, removed: dict[str, Tree] | None = None) -> Any:
    """A copy that ADK and its clients are free to change. Hidden parts go to `removed` (V6)."""
    return whole_json(redact(tree, removed))


def whole_json(tree: Tree) -> Any:
    """A copy, made only of JSON's own types."""
    if not isinstance(tree, dict | list):
        return tree
    text = json.dumps(tree)
    return {_TAG: _TEXT, "value": text} if is_too_deep(tree) else json.loads(text)


def from_json(held: Any, removed: Mapping[str, Tree] | None = None) -> Any:
    """The value meant by an `as_json`, or by whatever else was put in its place."""
    if isinstance(held, dict) and held.get(_TAG) == _TEXT:
        held = json.loads(held["value"])
    return adopt(unredact(held, removed) if removed else held)
