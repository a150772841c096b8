"""What one rendering may spend, and what values and operations cost."""

import re
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from string import Formatter
from time import thread_time
from typing import Any

from jinja2.exceptions import SecurityError
from jinja2.utils import Namespace
from markupsafe import Markup

from harnest._values.text import as_json

MAX_SIZE = 5_000_000
"""The characters in the output, and in any value that a template makes or filters."""
MAX_MADE = 50_000_000
"""The characters in all the values that one rendering makes."""
MAX_SECONDS = 2.0
"""The limit is on processor time, so that a busy machine fails no template."""
MAX_BITS = 10_000

_ITEM = 8
"""What an item weighs, besides its text."""


@dataclass
class _Budget:
    deadline: float
    made: int = 0


# Unset while Jinja compiles, which keeps it from working out constants beyond these bounds.
_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def bounded() -> Iterator[None]:
    token = _budget.set(_Budget(thread_time() + MAX_SECONDS))
    try:
        yield
    finally:
        _budget.reset(token)


def tick(value: Any = None) -> Any:
    if thread_time() > _budget.get().deadline:
        raise SecurityError(f"it takes more than {MAX_SECONDS:g} seconds")
    return value


def allow(size: float) -> None:
    if size > MAX_SIZE:
        raise SecurityError(f"a value or the output would pass {MAX_SIZE:,} characters")


def allow_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise SecurityError(f"a number would pass {MAX_BITS:,} bits")


def weigh(value: Any) -> int:
    """About the length of its text. A part counts each time that it appears."""
    total, waiting = 0, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            total += len(item)
        elif isinstance(item, int):
            total += item.bit_length() // 3
        elif parts := _parts(item):
            total += _ITEM * len(parts)
            waiting += tick(parts)
        allow(total)
    tick()
    return total


def is_record(value: Any) -> bool:
    return is_dataclass(value) or hasattr(type(value), "model_fields")


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Namespace):
        value = value._Namespace__attrs
    elif is_record(value):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    is_container = isinstance(value, list | tuple | set | frozenset | range)
    return list(value) if is_container else []


def made(value: Any) -> Any:
    if isinstance(value, Iterator):
        value = list(map(tick, value))
    elif isinstance(value, Markup):  # It would escape whatever it is added to.
        value = str(value)
    elif isinstance(value, int):
        allow_bits(value.bit_length())
    budget = _budget.get()
    budget.made += weigh(value)
    if budget.made > MAX_MADE:
        raise SecurityError(f"its values would pass {MAX_MADE:,} characters in all")
    return value


def estimate(operation: str, subject: Any, given: list[Any]) -> float:
    """A bound on what an operation makes or costs, where that can far exceed what it takes."""
    size, extra = weigh(subject), weigh(given)
    count = len(subject) if isinstance(subject, Sized) else size
    widest = max((abs(each) for each in given if isinstance(each, int | float)), default=0)
    match operation:
        case "center" | "ljust" | "rjust" | "zfill":
            return widest
        case "round":
            return widest * 1000
        case "strftime":
            return extra * 256
        case "batch" | "slice":
            return max(widest * extra, count * _ITEM)
        case "indent":
            return size + (len(str(subject).splitlines()) + 1) * max(widest, _longest(given), 4)
        case "tojson":
            lines = as_json(subject, 0).count("\n") + 1
            return size + lines * max(widest, _longest(given)) * _depth(subject)
        case "join":  # The filter is given the separator, and the method is called on it.
            return count * _longest(given)
        case "str.join":
            return size * sum(len(each) for each in given if isinstance(each, Sized))
        case "replace":
            return max((str(subject).count(str(each)) for each in given), default=0) * _longest(
                given
            )
        case "format":
            return percent_size(str(subject), given)
        case "str.format":
            specs = [spec for _, _, spec, _ in Formatter().parse(subject) if spec is not None]
            return _fields_size(specs, given, indirect="{")
        case "sort":  # It keeps a key for each item, and for each attribute that it is given.
            return max(size, count * _ITEM) * (sum(str(each).count(",") for each in given) + 1)
        case "groupby":
            return count * (_ITEM + _longest(given))
        case "strip" | "lstrip" | "rstrip" | "trim" | "rsplit":  # These can take quadratic time.
            return size * _longest(given) / 100
        case "sum" if any(isinstance(each, list | tuple) for each in given):
            return (size + extra) * count / 100
    return 0


def _longest(values: list[Any]) -> int:
    return max((len(str(each)) for each in values), default=0)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, _parts(value)), default=0)


def percent_size(pattern: str, given: list[Any]) -> float:
    opening = "[%)]" if "%(" in pattern else "%"
    return _fields_size(re.findall(opening + r"[-+ #\d.*]*", pattern), given, indirect="*")


def _fields_size(specs: list[str], given: list[Any], indirect: str) -> float:
    """Each field of a format may repeat the arguments, or be as wide or precise as it says."""
    if any(indirect in spec for spec in specs):
        raise SecurityError("a format's width must be written in the format")
    widths = (float(digits) for spec in specs for digits in re.findall(r"\d+", spec))
    return sum(widths) + len(specs) * weigh(given)
