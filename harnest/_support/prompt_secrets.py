"""Hiding what may be secret in a prompt that is to be recorded."""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from harnest._support.secrets import SHORTEST_SECRET, spellings, without_keys


def secret_hider() -> Callable[[str], str]:
    """A function that puts `${NAME}` in a text for each value of today's environment, and masks
    any other word that looks like a key."""
    names = _names(tuple(os.environ.items()))
    return lambda text: without_keys(_with_names(names, text))


@lru_cache(maxsize=1)
def _names(environment: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """By each way in which a value may be written. Its lines count too, as templates join them."""
    return {
        form: name
        for name, value in environment
        for part in map(str.strip, [value, *value.splitlines()])
        if len(part) >= SHORTEST_SECRET
        for form in spellings(part)
    }


def _with_names(names: Mapping[str, str], text: str) -> str:
    if len(text) < SHORTEST_SECRET or not (present := [each for each in names if each in text]):
        return text
    present.sort(key=len, reverse=True)  # One may hold another.
    # A word, such as "production", is not looked for inside another.
    forms = (rf"\b{each}\b" if each.isalpha() else re.escape(each) for each in present)
    return re.sub("|".join(forms), lambda found: f"${{{names[found[0]]}}}", text)
