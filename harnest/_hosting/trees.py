"""`harnest.backend.trees`: values as a framework stores and shows them.

A *tree* is a value encoded as plain JSON. Treat it as read-only.
"""

from harnest._core.appended import tree_of
from harnest._model.context import GraphContext
from harnest._values import Tree, adopt, dump, encode, hidden_in, redact, unredact
from harnest._values import decode_or_keep as decode

__all__ = [
    "Tree",
    "adopt",
    "decode",
    "dump",
    "encode",
    "hidden_in",
    "in_state",
    "redact",
    "unredact",
]


def in_state(context: GraphContext, key: str) -> Tree:
    """The tree of `context.state[key]`, for a task that a run has started."""
    return tree_of(vars(context)["_task"].view.state[key])
