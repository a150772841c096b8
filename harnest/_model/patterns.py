"""JSON Schema's `pattern` keyword, at a cost that follows the length of the text.

Most patterns are matched by a linear-time engine. One with look-around or a back-reference needs
backtracking, and jsonschema-rs bounds that by a count of steps, each of which may scan the whole
text: `(?=.*\\d).{8}` takes seconds on 50,000 letters. Those get the `regex` module and a timeout.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jsonschema_rs

from harnest._support.wording import brief

BACKTRACKING_SECONDS = 0.1
"""The processor time that backtracking may take for one value, beyond that for its size."""

_SECONDS_PER_CHARACTER = 1e-6
_SECONDS_PER_TEXT = 2e-5

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$")
_FROM_ECMA = {"$": r"\Z", r"\k": r"\g", "[^]": r"[\s\S]"}


@dataclass
class _Budget:
    seconds: float = BACKTRACKING_SECONDS
    exceeded_by: str | None = None


_budget: ContextVar[_Budget] = ContextVar("harnest_pattern_budget")


@contextmanager
def time_limit() -> Iterator[None]:
    """The block in which one value is validated. Raises `ValueError` if a pattern timed out."""
    token = _budget.set(budget := _Budget())
    try:
        yield
    finally:
        _budget.reset(token)
    if budget.exceeded_by:  # Raised here, since under "not" a failed match counts as a pass.
        raise ValueError(f"matching it against the pattern {brief(budget.exceeded_by)} timed out")


class Pattern:
    """The keyword, as jsonschema-rs takes a custom one."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: object) -> None:
        self._pattern, self._matches = value, _matcher(value)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._matches(instance):
            raise ValueError(f"{brief(instance)} does not match {self._pattern!r}")


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Raises `ValueError` if `pattern` is no regular expression."""
    try:
        linear = jsonschema_rs.RegexOptions()
        return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear).is_valid
    except jsonschema_rs.ValidationError:
        import regex  # Few schemas need it.

    source = _TOKEN.sub(lambda token: _FROM_ECMA.get(token[0], token[0]), pattern)
    # ECMA's \w and \d are ASCII, but that flag would narrow \p{L} too.
    flags = regex.UNICODE if r"\p{" in pattern.lower() else regex.ASCII
    try:
        return partial(_backtrack, pattern, regex.compile(source, flags).search)
    except regex.error as error:
        raise ValueError(f"{brief(pattern)} is no regular expression: {error}") from None


def _backtrack(pattern: str, search: Callable[..., object], text: str) -> bool:
    budget = _budget.get()
    budget.seconds += _SECONDS_PER_TEXT + _SECONDS_PER_CHARACTER * len(text)
    if budget.exceeded_by:
        return False
    start = time.thread_time()
    try:
        # The timeout counts the whole process's time, so other threads must not run meanwhile.
        return search(text, timeout=max(budget.seconds, 0), concurrent=False) is not None
    except TimeoutError:
        budget.exceeded_by = pattern
        return False
    finally:
        budget.seconds -= time.thread_time() - start
