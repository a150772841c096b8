"""`harnest.backend.trees`: values as a framework stores and shows them.

A *tree* is a value encoded as plain JSON. Treat it as read-only.
"""

from harnest._values import Tree, adopt, dump, encode, hidden_in, redact, unredact
from harnest._values import decode_or_keep as decode

__all__ = [
    "Tree",
    "adopt",
    "decode",
    "dump",
    "encode",
    "hidden_in",
    "redact",
    "unredact",
]
