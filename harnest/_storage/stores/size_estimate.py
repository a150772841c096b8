"""About how many bytes a run's values take in memory, found at a small part of the run's cost.

What the records themselves take is bounded by their count, and is left out.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from harnest._core.progress import Answered, Committed, Finished
from harnest._storage.stores.protocol import Record
from harnest._values import Tree

_SAMPLE = 64
"""Of a longer list or dict, this many items stand for all; further down, fewer."""

_ITEM = 48


def estimate_size(records: Sequence[Record]) -> int:
    """A value that is passed on unchanged counts once."""
    trees: list[Tree] = []
    for record in records:
        if (kind := type(record)) is Finished or kind is Answered:
            trees.append((outcome := record.outcome).output)
            for written in outcome.writes.values() if outcome.writes else ():
                trees += written
            for said in outcome.messages:
                trees += (said.text, *(said.entry or {}).values())
            if outcome.question:
                trees.append(outcome.question.prompt)
        elif kind is Committed:
            if state := record.commit.state:
                trees += state.values()
        elif kind is dict:  # The record of a failed task.
            trees.append(record.get("error"))
        elif checkpoint := getattr(record, "progress", None):
            trees += (checkpoint["input"], *checkpoint.get("state", {}).values())
            for *_, entry in checkpoint.get("messages", ()):
                trees += entry.values() if type(entry) is dict else ()
        elif error := getattr(record, "error", None):  # The error that ended the run.
            trees.append(error)
    # An `Appended` counts for nothing here, since its items have been counted as writes.
    return _size_of(dict(zip(map(id, trees), trees, strict=True)).values(), _SAMPLE)


def _size_of(trees: Iterable[Tree], sample: int) -> int:
    total = 0
    for tree in trees:
        if (kind := type(tree)) is str:
            total += len(tree)
        elif (kind is list or kind is dict) and (count := len(tree)):
            stride = count // sample + 1
            items = tree[::stride] if kind is list else islice(tree.values(), 0, None, stride)
            total += count * _ITEM + stride * _size_of(items, max(sample // stride, 8))
    return total
