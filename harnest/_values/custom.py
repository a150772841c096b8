"""How users' own classes are written as simpler data, and read back.

An instance is rebuilt field by field, as `copy` would, so constructors and validators do not run
again and the copy is equal to the original.
"""

import dataclasses
import sys
from collections.abc import Callable
from enum import Enum, Flag
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from harnest._values.standard import FORMS
from harnest._wording import brief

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


class Family(NamedTuple):
    """A kind of class whose instances are all written the same way."""

    tag: str
    has: Callable[[type], bool]
    write: Callable[[Any], Any]
    read: Callable[[Any, Any], Any]


def _attributes(value: Any) -> dict[str, Any]:
    cls = type(value)
    return {
        name: attribute
        for name, attribute in getattr(value, "__dict__", {}).items()
        if name != "__orig_class__" and not isinstance(vars(cls).get(name), cached_property)
    }


def _write_dataclass(value: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    return {name: getattr(value, name) for name in names} | _attributes(value)


def _read_dataclass(cls: Any, data: dict[str, Any]) -> Any:
    # The class may have gained a field since the value was stored.
    for field in dataclasses.fields(cls):
        if field.name in data or not field.init:
            continue
        if field.default_factory is not dataclasses.MISSING:
            data[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            data[field.name] = field.default
        else:
            raise ValueError(f"it has no value for the field {cls.__name__}.{field.name}")
    value = cls.__new__(cls)
    for name, attribute in data.items():
        object.__setattr__(value, name, attribute)
    return value


def _write_member(member: Enum) -> list[Any]:
    """It is read back by name. A simple value goes along, for readers who lack the class."""
    return [member.name, member.value] if type(member.value) in (str, int) else [member.name]


def _is_model(cls: type) -> bool:
    main = sys.modules.get("pydantic.main")
    return main is not None and issubclass(cls, main.BaseModel)


def _write_model(value: Any) -> dict[str, Any]:
    fields = type(value).model_fields
    data = {name: field for name, field in vars(value).items() if name in fields}
    # No field's name can begin with "$".
    if unset := sorted(data.keys() - value.model_fields_set):
        data["$unset"] = unset
    if value.__pydantic_extra__ is not None:
        data["$extra"] = value.__pydantic_extra__
    if value.__pydantic_private__ is not None:
        data["$private"] = value.__pydantic_private__
    return data


def _read_model(cls: Any, data: dict[str, Any]) -> Any:
    unset = data.pop("$unset", ())
    extra, private = data.pop("$extra", None), data.pop("$private", None)
    given = data.keys() - unset | set(extra or ())
    for name, field in cls.model_fields.items():
        if name not in data:
            if field.is_required():
                raise ValueError(f"it has no value for the field {cls.__name__}.{name}")
            data[name] = field.get_default(call_default_factory=True)
    value = cls.__new__(cls)
    value.__setstate__(
        {
            "__dict__": data,
            "__pydantic_fields_set__": given,
            "__pydantic_extra__": extra,
            "__pydantic_private__": private,
        }
    )
    return value


def _write_model_json(value: Any) -> str:
    text: str = value.model_dump_json(round_trip=True, by_alias=True, warnings="error")
    if type(value).model_validate_json(text) != value:
        raise ValueError("it does not survive its own JSON")
    return text


MODEL = Family("model", _is_model, _write_model, _read_model)

MODEL_JSON = Family(
    "model_json", _is_model, _write_model_json, lambda cls, text: cls.model_validate_json(text)
)
"""The second try for a model with fields that only pydantic can write, such as a URL."""

REGISTERED = Family(
    "registered",
    _registered.__contains__,
    lambda value: _registered[type(value)][0](value),
    lambda cls, data: _registered[cls][1](data),
)

FAMILIES = (
    REGISTERED,
    Family("flag", lambda cls: issubclass(cls, Flag), lambda f: f.value, lambda cls, n: cls(n)),
    Family(
        "enum", lambda cls: issubclass(cls, Enum), _write_member, lambda cls, parts: cls[parts[0]]
    ),
    MODEL,
    Family("dataclass", dataclasses.is_dataclass, _write_dataclass, _read_dataclass),
    Family(
        "namedtuple",
        lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
        lambda value: value._asdict(),
        lambda cls, data: cls(**data),
    ),
)
