"""The kinds of users' classes that are data, and how each is written as simpler data."""

import dataclasses
from collections.abc import Callable
from enum import Enum, Flag
from typing import Any, NamedTuple, TypeVar

from harnest._support.wording import brief
from harnest._values.enums import write_member
from harnest._values.layouts import is_model, is_named_tuple
from harnest._values.records import as_own_json, take_apart
from harnest._values.standard import FORMS

T = TypeVar("T")

_registered: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {}


def register_type(cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]) -> None:
    """Make instances of exactly `cls` count as data.

    `encode` turns an instance into other data, and `decode` turns that back. Register the class
    in every process that reads such values.
    """
    if not isinstance(cls, type) or not callable(encode) or not callable(decode):
        raise TypeError(f"register_type takes a class and two functions, not {brief(cls)}.")
    if cls in FORMS or cls in (list, bool, type(None)):
        raise ValueError(f"{cls.__name__} is data already, and its form cannot be changed.")
    _registered[cls] = (encode, decode)


def read_registered(cls: type, data: Any) -> Any:
    return _registered[cls][1](data)


class Family(NamedTuple):
    """A kind of class whose instances are all written the same way."""

    tag: str
    has: Callable[[type], bool]
    write: Callable[[Any], Any]


REGISTERED = Family("registered", _registered.__contains__, lambda v: _registered[type(v)][0](v))
FLAG = Family("flag", lambda cls: issubclass(cls, Flag), lambda flag: flag.value)
ENUM = Family("enum", lambda cls: issubclass(cls, Enum), write_member)
MODEL = Family("model", is_model, take_apart)
MODEL_JSON = Family("model_json", is_model, as_own_json)
DATACLASS = Family("dataclass", dataclasses.is_dataclass, take_apart)
NAMED_TUPLE = Family("namedtuple", is_named_tuple, take_apart)

FAMILIES = (REGISTERED, FLAG, ENUM, MODEL, DATACLASS, NAMED_TUPLE)
"""The families, in the order in which a class is matched against them."""
