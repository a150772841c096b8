"""Type annotations as data.

A pause's code does not run again (P1), so the process that takes the answer learns the type to
check it against from the stored run. Classes are found by name, as those of values are.
"""

import operator
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from harnest._values.codec import Tree, decode, encode
from harnest._values.names import find_class, name_of
from harnest._wording import brief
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
    """Raises `LookupError` if a class in the annotation is not loaded."""
    if isinstance(description, str):
        return _CONSTANTS[description]
    if "json_schema" in description:
        return decode(description["json_schema"])
    if "literal" in description:
        return Literal[tuple(decode(description["literal"]))]
    if "union" in description:
        return reduce(operator.or_, map(rebuild, description["union"]))
    if "annotated" in description:
        from pydantic import Field

        notes = [
            Field(**decode(note["field"])) if "field" in note else decode(note["value"])
            for note in description["notes"]
        ]
        base = rebuild(description["annotated"])
        return Annotated[(base, *notes)] if notes else base
    cls: Any = find_class(description["class"], lambda _: True)
    return cls[tuple(map(rebuild, description["of"]))] if description["of"] else cls
