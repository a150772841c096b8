"""Phrases that error messages share."""

import reprlib
from collections.abc import Iterable
from dataclasses import is_dataclass
from difflib import get_close_matches

_MOST_LISTED = 20


class _Brief(reprlib.Repr):
    def repr_instance(self, value: object, level: int) -> str:
        """Only the class of a model or a dataclass, whose repr shows excluded fields too (V6)."""
        cls = type(value)
        is_ours = cls.__module__.startswith("harnest.")
        if hasattr(cls, "__pydantic_fields__") or (is_dataclass(cls) and not is_ours):
            return f"{cls.__name__}(...)"
        return super().repr_instance(value, level)


_brief = _Brief()
_brief.maxstring = _brief.maxother = 80


def brief(value: object) -> str:
    """A repr short enough for one line, whatever the value's size."""
    try:
        return _brief.repr(value)
    except Exception:  # Such as an integer with more digits than Python will write.
        return f"<{type(value).__name__}>"


def listed(values: Iterable[object]) -> str:
    shown = [brief(value) for value in values]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"and {len(shown) - _MOST_LISTED} more"]
    return ", ".join(shown)


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """A sentence, with a leading space, that suggests the nearest of `known`; else nothing."""
    by_spelling = {text_of(candidate).casefold(): candidate for candidate in known}
    nearest = get_close_matches(text_of(word)[:200].casefold(), by_spelling, n=1)
    return f" Did you mean {by_spelling[nearest[0]]!r}?" if nearest else ""


def text_of(thing: object) -> str:
    """What an exception, say, reads as: text that can be stored, even if its `__str__` fails."""
    try:
        return str(thing).encode("utf-8", "replace").decode()
    except Exception:
        return ""


def type_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__name__}"
