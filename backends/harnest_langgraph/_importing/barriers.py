"""Waiting edges, as in `add_edge(["a", "b"], "c")`, and deferred nodes.

LangGraph remembers which sources have run from one call on a thread to the next, so that is state
here too. Each source leaves a *mark*, and the target runs when the marks of one edge are complete.
Any other edge to it leaves a mark that suffices alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Marks = dict[str, Any]
"""The key of the task that left each mark. A write that removes a mark has that key in a list."""


@dataclass(frozen=True)
class Barrier:
    key: str
    direct: str
    """The mark of any other edge."""
    edges: tuple[tuple[str, ...], ...]
    """The marks of each waiting edge."""

    def consumed(self, state: Mapping[str, Any]) -> Marks:
        """The write that removes the marks which are complete."""
        marks = state.get(self.key, {})
        complete = (edge for edge in ((self.direct,), *self.edges) if marks.keys() >= set(edge))
        return {mark: [marks[mark]] for edge in complete for mark in edge}


def mark_of(channel: str, source: str) -> str:
    return f"{source} for {channel}"


def merge_marks(old: Marks, new: Marks) -> Marks:
    """A mark that is left in the step which consumes it stays, whichever task comes first."""
    kept = {mark: task for mark, task in old.items() if new.get(mark) != [task]}
    return kept | {mark: task for mark, task in new.items() if not isinstance(task, list)}
