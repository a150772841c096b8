"""How a user's callable wants to be called (N1)."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any


def wants_context(function: Callable[..., Any]) -> bool:
    """Whether to pass `context=`. Raises `TypeError` if `function` cannot take a value."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Many built-ins, such as `str`, publish no signature.
        return False
    wanted = "context" in signature.parameters
    try:
        signature.bind(None, **({"context": None} if wanted else {}))
    except TypeError as error:
        call = "f(value, context=...)" if wanted else "f(value)"
        parameters = ", ".join(signature.parameters)
        raise TypeError(
            f"f({parameters}) cannot be called as {call}: {error}. "
            "A node takes its value first, and may then take a parameter named context"
        ) from None
    return wanted


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling `function` is sure not to block."""
    while isinstance(function, partial):
        function = function.func
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )
