"""`{key}` in a prompt or a value.

Not `str.format`, which would follow `{a.__class__}` and choke on the JSON that prompts often hold.
"""

import re
from typing import Any

from harnest.linked._state import GraphState

_PLACEHOLDER = re.compile(r"\{([^\W\d][\w-]*)\}")
_TOKEN = re.compile(rf"{_PLACEHOLDER.pattern}|\{{\{{?|\}}")


def value_of(template: str, state: GraphState) -> Any:
    """As `fill`, but a lone placeholder returns the value itself."""
    lone = _PLACEHOLDER.fullmatch(template)
    return state[lone[1]] if lone else fill(template, state)


def fill(template: str, state: GraphState) -> str:
    """`template` with each `{key}` filled in, and `{{...}}` as `{...}`. Values stay text."""
    parts: list[str] = []
    opened: list[str] = []
    position = 0
    while token := _TOKEN.search(template, position):
        parts += (
            template[position : token.start()],
            str(state[token[1]]) if token[1] else token[0][0],
        )
        position = token.end()
        if token[0] in ("{", "{{"):
            opened.append(token[0])
        # Only a `}}` that closes a `{{` is an escape: nested JSON ends in the same two characters.
        elif token[0] == "}" and opened and opened.pop() == "{{":
            position += template.startswith("}", position)
    return "".join(parts) + template[position:]
