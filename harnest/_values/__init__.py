"""Values as data (V1-V6).

Between tasks a value is a *tree*: plain JSON, in which anything that JSON would lose is a dict
with the key `"$harnest"`. Trees are never mutated, so they are shared freely. Encoding a task's
output checks it and copies it; decoding gives the next task a copy of its own.
"""

from harnest._values.custom import register_type
from harnest._values.decoding import accept_changes, adopt, decode, decode_or_keep
from harnest._values.encoding import (
    MAX_DEPTH,
    TAG,
    Tree,
    Unreadable,
    encode,
    encode_state,
    items_of,
)
from harnest._values.names import renamed_from
from harnest._values.showing import dump, hidden_in, redact, unredact

__all__ = [
    "MAX_DEPTH",
    "TAG",
    "Tree",
    "Unreadable",
    "accept_changes",
    "adopt",
    "decode",
    "decode_or_keep",
    "dump",
    "encode",
    "encode_state",
    "hidden_in",
    "items_of",
    "redact",
    "register_type",
    "renamed_from",
    "unredact",
]
