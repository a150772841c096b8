"""Models, dataclasses and named tuples as dicts of their fields, and back.

An instance is rebuilt field by field, as `copy` would, so constructors and validators do not run
again and the copy is equal to the original. No field's name can begin with "$", so such keys hold
the rest of an instance.
"""

from functools import cached_property
from typing import Any, TypeAlias

from harnest._values.layouts import is_model, is_named_tuple, layout_of

Parts: TypeAlias = dict[str, Any]

UNSET, EXTRA, PRIVATE = "$unset", "$extra", "$private"


def take_apart(value: Any) -> Parts:
    cls = type(value)
    if is_named_tuple(cls):
        return dict(value._asdict())
    fields = layout_of(cls).fields
    if not is_model(cls):
        parts = {name: getattr(value, name) for name in fields if hasattr(value, name)}
        others = {
            name: attribute
            for name, attribute in getattr(value, "__dict__", {}).items()
            if name not in fields and name != "__orig_class__"
            if not isinstance(vars(cls).get(name), cached_property)
        }
        return parts | {PRIVATE: others} if others else parts
    parts = {name: field for name, field in vars(value).items() if name in fields}
    if unset := sorted(parts.keys() - value.model_fields_set):
        parts[UNSET] = unset
    if value.__pydantic_extra__ is not None:
        parts[EXTRA] = value.__pydantic_extra__
    if value.__pydantic_private__ is not None:
        parts[PRIVATE] = value.__pydantic_private__
    return parts


def put_together(cls: Any, parts: Parts) -> Any:
    """The instance that `take_apart` returned `parts` for. It takes them over."""
    if is_named_tuple(cls):
        return cls(**parts)
    unset, extra, private = parts.pop(UNSET, ()), parts.pop(EXTRA, None), parts.pop(PRIVATE, None)
    value = cls.__new__(cls)
    if is_model(cls):
        value.__setstate__(
            {
                "__dict__": parts,
                "__pydantic_fields_set__": parts.keys() - unset | set(extra or ()),
                "__pydantic_extra__": extra,
                "__pydantic_private__": private,
            }
        )
    else:
        for name, attribute in (parts | (private or {})).items():
            object.__setattr__(value, name, attribute)
    return value


def as_own_json(model: Any) -> str:
    """The second try for a model with fields that only pydantic can write, such as a URL."""
    text: str = model.model_dump_json(round_trip=True, by_alias=True, warnings="error")
    if type(model).model_validate_json(text) != model:
        raise ValueError("it does not survive its own JSON")
    return text
