"""Putting stored fields through a class as it is today: its validation, aliases and defaults."""

import dataclasses
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from typing import Any

from harnest._support.wording import text_of
from harnest._values.layouts import is_model, is_named_tuple, is_pydantic, layout_of
from harnest._values.records import Parts, take_apart


class FieldError(Exception):
    """Its arguments are a field's name and why the field was refused."""


def validate(cls: Any, values: Parts, changed: Collection[str]) -> Parts:
    """The parts of the instance that `cls` makes of `values`. Raises whatever the class does."""
    if is_pydantic(cls):
        return take_apart(_validate_with_pydantic(cls, values))
    # Such a class validates nothing, but its code expects the types that it declares.
    values = values | {name: _validate_field(cls, name, values[name]) for name in changed}
    if is_named_tuple(cls):
        arguments = cls._fields
    else:
        arguments = [field.name for field in dataclasses.fields(cls) if field.init]
    for name in arguments:
        if name not in values and name not in default_factories(cls):
            raise FieldError(name, "Field required")
    parts = take_apart(cls(**{name: values[name] for name in arguments if name in values}))
    others = layout_of(cls).fields.keys() & values.keys() - {*arguments}
    return parts | {name: values[name] for name in others}


def _validate_with_pydantic(cls: Any, values: Parts) -> Any:
    fields = cls.__pydantic_fields__
    given = {name: value for name, value in values.items() if name not in fields}
    for name in fields.keys() & values.keys():
        if not is_default(cls, name, values[name]):
            alias = fields[name].validation_alias
            given[alias if isinstance(alias, str) else name] = values[name]
    if getattr(cls, "__pydantic_root_model__", False):
        given = values.get("root", values)
    return cls.__pydantic_validator__.validate_python(given, **validation_options(cls))


def validation_options(cls: Any) -> dict[str, Any]:
    """Fields are stored by name, and a class that forbids extras may still lose a field."""
    config = cls.model_config if is_model(cls) else cls.__pydantic_config__
    extra = "allow" if config.get("extra") == "allow" else "ignore"
    return {"by_name": True, "by_alias": True, "extra": extra}


def _validate_field(cls: type, name: str, value: Any, is_strict: bool = False) -> Any:
    try:
        return _adapter(cls, name).validate_python([value], strict=is_strict or None)[0]
    except ValueError as error:
        raise FieldError(name, reasons_of(error)[0][1]) from None


def has_declared_type(cls: type, name: str, value: Any) -> bool:
    try:
        _validate_field(cls, name, value, is_strict=True)
    except FieldError:
        return False
    return True


@lru_cache(maxsize=1024)
def _adapter(cls: type, name: str) -> Any:
    """Of a list of the field's values, as a model or a dataclass alone takes no configuration."""
    from pydantic import ConfigDict, TypeAdapter

    annotation: Any = layout_of(cls).fields[name].annotation
    return TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))


def reasons_of(error: Exception) -> list[tuple[tuple[Any, ...], str]]:
    """Each refusal's place and reason. Not pydantic's own text, which quotes the value (V6)."""
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        return [(each["loc"], each["msg"]) for each in error.errors()]
    if isinstance(error, FieldError):
        return [(error.args[:1], error.args[1])]
    return [((), f"{type(error).__name__}: {text_of(error)}")]


def is_default(cls: Any, name: str, value: Any) -> bool:
    """Pydantic does not validate a default, and `name: str = None` relies on that."""
    default = cls.__pydantic_fields__[name].default
    is_simple = value is None or type(value) in (str, int, bool)
    return is_simple and type(value) is type(default) and value == default


def aliases_of(cls: Any, name: str) -> list[str]:
    """The keys, other than its name, from which pydantic would fill a field."""
    alias = cls.__pydantic_fields__[name].validation_alias if is_pydantic(cls) else None
    choices = getattr(alias, "choices", [alias] if alias else [])
    return [each if isinstance(each, str) else each.path[0] for each in choices]


def reshapes_its_input(cls: Any) -> bool:
    """Whether a validator sees the whole input first, and so may move data between fields."""
    decorators = cls.__pydantic_decorators__
    validators = [*decorators.model_validators.values(), *decorators.root_validators.values()]
    return any(each.info.mode != "after" for each in validators)


def has_plain_default(cls: Any, name: str) -> bool:
    """Whether the field can be given its default without validating anything."""
    if not is_model(cls):
        return not is_pydantic(cls) and name in default_factories(cls)
    field = cls.model_fields[name]
    is_validated = field.validate_default or cls.model_config.get("validate_default")
    return not (field.is_required() or is_validated)


def default_factories(cls: Any) -> dict[str, Callable[[], Any]]:
    """For a dataclass or a named tuple: what makes the default of each field that has one."""
    if is_named_tuple(cls):
        return {name: partial(cls._field_defaults.get, name) for name in cls._field_defaults}
    factories = {}
    for field in dataclasses.fields(cls):
        if field.default_factory is not dataclasses.MISSING:
            factories[field.name] = field.default_factory
        elif field.default is not dataclasses.MISSING:
            factories[field.name] = partial(getattr, field, "default")
    return factories
