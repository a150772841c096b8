"""What a model, a dataclass or a named tuple declares about its fields.

A stored value carries its class's *signature*: a digest for each field, of its name, type,
constraints and validators, and one for the checks on the whole. While the signature is the same
the value is rebuilt as it was (V1). Otherwise the digests say which fields have changed (V5).
"""

import dataclasses
import sys
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from hashlib import blake2b
from types import CodeType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

_DIGEST_LENGTH = 4
_SERIALIZERS = ("PlainSerializer", "WrapSerializer")
_VALIDATING_OPTIONS = ("str_", "allow_inf_nan", "use_enum_values")


@dataclass(frozen=True)
class FieldLayout:
    annotation: Any
    """The field's type, with its constraints. `Any` if it names something that cannot be found."""
    digest: str
    has_validator: bool
    is_dumped_as_is: bool
    """False if pydantic's dump leaves the field out, or puts it through a serializer."""
    records: tuple[type, ...]
    """The models and dataclasses that its type names."""


@dataclass(frozen=True)
class Layout:
    fields: Mapping[str, FieldLayout]
    private: frozenset[str]
    """A model's private attributes."""
    checks: str
    """The digest of what validates the whole, such as model validators or `__post_init__`."""
    signature: str
    has_serializer: bool
    """Whether a model serializer decides the whole dump."""


_layouts: WeakKeyDictionary[type, Layout] = WeakKeyDictionary()


def is_model(cls: type) -> bool:
    main = sys.modules.get("pydantic.main")
    return main is not None and issubclass(cls, main.BaseModel)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: type) -> bool:
    return is_model(cls) or dataclasses.is_dataclass(cls) or is_named_tuple(cls)


def is_pydantic(cls: type) -> bool:
    """Whether it is a model or one of pydantic's dataclasses."""
    return "__pydantic_validator__" in vars(cls)


def digest_of(*parts: str) -> str:
    text = "\0".join(parts).encode(errors="replace")
    return b64encode(blake2b(text, digest_size=3).digest()).decode()


def digests_in(signature: str) -> set[str]:
    starts = range(0, len(signature), _DIGEST_LENGTH)
    return {signature[start : start + _DIGEST_LENGTH] for start in starts}


def layout_of(cls: type) -> Layout:
    if not (layout := _layouts.get(cls)):
        layout = _layouts[cls] = _pydantic_layout(cls) if is_pydantic(cls) else _plain_layout(cls)
    return layout


def _pydantic_layout(cls: Any) -> Layout:
    if is_model(cls) and not cls.__pydantic_complete__:  # It names a class that came after it.
        cls.model_rebuild(raise_errors=False)
    decorators = cls.__pydantic_decorators__
    validators = [*decorators.validators.values(), *decorators.field_validators.values()]
    fields = {}
    for name, info in cls.__pydantic_fields__.items():
        if not getattr(info, "init_var", None):
            annotation = Annotated[info.annotation, info]  # type: ignore[name-defined]
            is_serialized = bool(_for_field(name, decorators.field_serializers.values()))
            fields[name] = _field(name, annotation, _for_field(name, validators), is_serialized)
    config = cls.model_config if is_model(cls) else cls.__pydantic_config__
    checks = [
        *(each.func for each in decorators.model_validators.values()),
        *(each.func for each in decorators.root_validators.values()),
        *(item for item in config.items() if item[0].startswith(_VALIDATING_OPTIONS)),
        getattr(cls, "__post_init__", None),
    ]
    private = getattr(cls, "__private_attributes__", ())
    return _layout("pydantic", fields, checks, private, bool(decorators.model_serializers))


def _for_field(name: str, decorators: Iterable[Any]) -> list[Any]:
    return [each.func for each in decorators if {name, "*"} & {*each.info.fields}]


def _plain_layout(cls: Any) -> Layout:
    is_tuple = is_named_tuple(cls)
    names = cls._fields if is_tuple else [field.name for field in dataclasses.fields(cls)]
    fields = {name: _field(name, _annotation_of(cls, name), (), False) for name in names}
    return _layout("plain", fields, [getattr(cls, "__post_init__", None)], (), False)


def _annotation_of(cls: type, name: str) -> Any:
    """One at a time, since any of them may name what is imported only for type checkers."""
    for base in cls.__mro__:
        if name in (own := getattr(base, "__annotations__", {})):
            members = {"__annotations__": {name: own[name]}, "__module__": base.__module__}
            with suppress(Exception):
                return get_type_hints(type("Field", (), members), include_extras=True)[name]
            break
    return Any


def _layout(
    kind: str,
    fields: Mapping[str, FieldLayout],
    checks: Iterable[Any],
    private: Iterable[str],
    has_serializer: bool,
) -> Layout:
    whole = digest_of(kind, *sorted(map(_describe, checks)))
    digests = [whole, *(field.digest for field in fields.values()), *map(digest_of, private)]
    return Layout(fields, frozenset(private), whole, "".join(digests), has_serializer)


def _field(
    name: str, annotation: Any, validators: Iterable[Any], is_serialized: bool
) -> FieldLayout:
    parts = list(_walk(annotation))
    notes = [part for part in parts if not isinstance(part, type)]
    is_hidden = any(getattr(n, "exclude", None) or getattr(n, "exclude_if", None) for n in notes)
    hooks = [type(note).__name__ for note in notes if hasattr(note, "__get_pydantic_core_schema__")]
    return FieldLayout(
        annotation,
        digest_of(name, _describe(annotation), *map(_describe, validators)),
        bool(validators) or any(hook not in _SERIALIZERS for hook in hooks),
        not (is_serialized or is_hidden or any(hook in _SERIALIZERS for hook in hooks)),
        tuple(part for part in parts if isinstance(part, type) and is_record(part)),
    )


def _inside(annotation: Any) -> tuple[Any, ...]:
    """The types and notes that an annotation is made of."""
    if type(annotation).__name__ == "FieldInfo":
        return tuple(annotation.metadata)
    if type(annotation).__name__ == "TypeAliasType":
        return (annotation.__value__,)
    if supertype := getattr(annotation, "__supertype__", None):  # A NewType.
        return (supertype,)
    if isinstance(annotation, type) and hasattr(annotation, "__required_keys__"):  # A TypedDict.
        return tuple(part for pair in annotation.__annotations__.items() for part in pair)
    return get_args(annotation)


def _walk(annotation: Any, around: tuple[int, ...] = ()) -> Iterator[Any]:
    if id(annotation) not in around:
        if get_origin(annotation) is None:
            yield annotation
        for part in _inside(annotation):
            yield from _walk(part, (*around, id(annotation)))


def _describe(thing: Any, around: tuple[int, ...] = ()) -> str:
    """Text that is the same in every process, and after a move to another module."""
    if id(thing) in around or type(thing).__name__ in _SERIALIZERS:
        return ""
    around = (*around, id(thing))
    origin, parts = get_origin(thing), _inside(thing)
    if isinstance(thing, tuple | list):
        parts = tuple(thing)
    elif dataclasses.is_dataclass(thing) and not isinstance(thing, type):  # Such as `Gt(0)`.
        parts = tuple(getattr(thing, field.name) for field in dataclasses.fields(thing))
    elif type(thing).__name__ == "_PydanticGeneralMetadata":  # Such as a pattern.
        parts = tuple(vars(thing).items())
    elif not isinstance(thing, type) and isinstance(getattr(thing, "__code__", None), CodeType):
        return " ".join(sorted({*_words(thing.__code__)} - {repr(thing.__doc__)}))
    texts = [text for part in parts if (text := _describe(part, around))]
    if origin is Annotated or type(thing).__name__ == "FieldInfo":
        return " ".join(texts)
    if origin in (Union, UnionType, Literal):
        return "|".join(sorted(texts))
    return f"{_word(origin or thing)}[{','.join(texts)}]"


def _word(thing: Any) -> str:
    if isinstance(thing, Enum):
        return thing.name
    if isinstance(thing, type):
        return thing.__name__.partition("[")[0]
    is_simple = type(thing).__module__ in ("datetime", "decimal", "re")
    return repr(thing) if is_simple or isinstance(thing, str | bytes | int | float) else ""


def _words(code: CodeType) -> Iterator[str]:
    """What a function names and the constants that it holds. Its bytecode varies with Python."""
    yield from code.co_names
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, tuple | frozenset):
            constants += constant
        elif constant is not None:
            yield repr(constant)
