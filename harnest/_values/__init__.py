"""Values as data (V1-V4).

Between tasks a value is a *tree*: plain JSON, in which anything that JSON would lose is a dict
with the key `"$harnest"`. Trees are never mutated, so they are shared freely. Encoding a task's
output checks it and copies it; decoding gives the next task a copy of its own.
"""

from harnest._values.codec import MAX_DEPTH, TAG, Tree, adopt, decode, encode, items_of
from harnest._values.custom import register_type

__all__ = ["MAX_DEPTH", "TAG", "Tree", "adopt", "decode", "encode", "items_of", "register_type"]
