"""Type annotations as data.

A pause's code does not run again (P1), so the process that takes the answer learns the type to
check it against from the stored run. Classes are found by name, as those of values are.
"""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from harnest._support.wording import brief
from harnest._values.decoding import decode
from harnest._values.encoding import Tree, encode
from harnest._values.names import find_class, name_of
from harnest.errors import ValueTypeError

_CONSTANTS: dict[str, Any] = {"any": Any, "none": NoneType, "...": ...}


def describe(annotation: Any) -> Tree:
    """Raises `TypeError` for an annotation that could not be rebuilt in another process."""
    if isinstance(annotation, dict):
        return {"json_schema": encode(annotation)}
    for name, constant in _CONSTANTS.items():
        if (NoneType if annotation is None else annotation) is constant:
            return name
    origin, arguments = get_origin(annotation), get_args(annotation)
    if (generic := getattr(annotation, "__pydantic_generic_metadata__", None)) and not origin:
        origin, arguments = generic["origin"], generic["args"]
    if origin is Literal:
        return {"literal": encode(list(arguments))}
    if origin in (Union, UnionType):
        return {"union": [describe(argument) for argument in arguments]}
    if origin is Annotated:
        notes = [note for argument in arguments[1:] for note in _describe_note(argument)]
        return {"annotated": describe(arguments[0]), "notes": notes}
    if isinstance(cls := origin or annotation, type):
        return {"class": name_of(cls), "of": [describe(argument) for argument in arguments]}
    if supertype := getattr(annotation, "__supertype__", None):
        return describe(supertype)
    raise TypeError(_cannot_store(annotation))


def _describe_note(note: Any) -> list[Tree]:
    if type(note).__name__ == "FieldInfo":
        return [inner for constraint in note.metadata for inner in _describe_note(constraint)]
    try:
        if type(note).__name__ == "_PydanticGeneralMetadata":
            return [{"field": encode(vars(note))}]
        return [] if note is None else [{"value": encode(note)}]
    except ValueTypeError:
        raise TypeError(_cannot_store(note)) from None


def _cannot_store(part: object) -> str:
    return f"{brief(part)} cannot be stored; put it in a field of a pydantic model"


def rebuild(description: Tree) -> Any:
    """Raises `LookupError` if a class in it is not loaded, and `ValueError` if it is damaged."""
    try:
        if (
            "json_schema" in description
            and type(schema := decode(description["json_schema"])) is dict
        ):
            return schema
        return _rebuild(description)
    except Exception as error:
        if type(error) is LookupError or isinstance(error, ValueTypeError):
            raise
        raise ValueError(f"its stored type is damaged: {brief(description)}.") from error


def _rebuild(description: Tree) -> Any:
    """Never text, nor anything that holds text where a type belongs: pydantic evaluates it (V4)."""
    if isinstance(description, str):
        return _CONSTANTS[description]
    if "literal" in description:
        return Literal[tuple(decode(description["literal"]))]
    if "union" in description:
        return Union[tuple(map(_rebuild, description["union"]))]  # noqa: UP007
    if "annotated" in description:
        notes = list(map(_rebuild_note, description["notes"]))
        base = _rebuild(description["annotated"])
        return Annotated[(base, *notes)] if notes else base
    cls: Any = find_class(description["class"], lambda _: True)
    return cls[tuple(map(_rebuild, description["of"]))] if description["of"] else cls


def _rebuild_note(description: Tree) -> Any:
    if "field" in description:
        from pydantic import Field

        return Field(**decode(description["field"]))
    note = decode(description["value"])
    # Validators and serialisers name types. They also hold functions, so none was ever stored.
    if any(cls.__module__.startswith("pydantic.functional_") for cls in type(note).__mro__):
        raise ValueError("a note holds code")
    return note
