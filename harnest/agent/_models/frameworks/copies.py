"""Copies of a user's model object, which can be changed and closed while the original is not."""

from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)


def fresh_copy(model: M, **fields: Any) -> M:
    """A copy that has yet to make the SDK clients that `model` makes at its first request."""
    copy = model.model_copy(update=fields)
    for name in list(vars(copy)):
        if isinstance(getattr(type(copy), name, None), cached_property):
            del vars(copy)[name]
    return copy
