"""Values to trees, and back."""

from contextlib import suppress
from math import isfinite
from typing import Any, TypeAlias

from harnest._values.custom import FAMILIES, MODEL, MODEL_JSON, Family
from harnest._values.names import find_class, name_of
from harnest._values.standard import FORMS
from harnest._wording import brief, type_name
from harnest.errors import ValueTypeError

Tree: TypeAlias = Any
TAG = "$harnest"

MAX_DEPTH = 128
"""How many containers may lie inside one another in a value."""

_INT64 = 2**63
_READERS = {form.tag: form.read for form in FORMS.values()}
_FAMILIES = {family.tag: family for family in (*FAMILIES, MODEL_JSON)}


class _NotDataError(Exception):
    """Gathers the way to the offending part, innermost first, as it is raised through."""

    def __init__(self, reason: str, *, too_deep: bool = False) -> None:
        self.reason = reason
        self.too_deep = too_deep
        self.place: list[object] = []


class _Field(str):
    """A step of a place that is written `.name`, not `['name']`."""


def encode(value: Any, what: str = "value", node: str | None = None) -> Tree:
    """The tree of `value`. If it is not data, `ValueTypeError` names it as `what`, of `node`."""
    kind = type(value)
    if (kind is str and value.isascii()) or (kind is int and -_INT64 <= value < _INT64):
        return value  # Most outputs, without a second call.
    try:
        return _encode(value, MAX_DEPTH)
    except _NotDataError as error:
        steps = error.place[::-1][:4] if error.too_deep else error.place[::-1]
        place = "".join(f".{s}" if isinstance(s, _Field) else f"[{brief(s)}]" for s in steps)
        whose = f"Node {node!r}: its" if node else "The"
        raise ValueTypeError(
            f"{whose} {what}{place}{'...' * error.too_deep} {error.reason}", node=node
        ) from error.__cause__


def _encode(value: Any, room: int) -> Tree:
    kind = type(value)
    if kind is str:
        if value.isascii() or _is_unicode(value):
            return value
    elif kind is int:
        if -_INT64 <= value < _INT64:
            return value
    elif value is None or kind is bool or (kind is float and isfinite(value)):
        return value
    elif not room:
        raise _NotDataError(
            f"holds itself, or is nested more than {MAX_DEPTH} levels deep.", too_deep=True
        )
    elif kind is list:
        return _encode_list(value, room - 1)
    elif kind is dict:
        return _encode_dict(value, room - 1)

    if form := FORMS.get(kind):
        return {TAG: form.tag, "value": _encode_parts(form.write(value), room)}
    for family in FAMILIES:
        if family.has(kind):
            try:
                return _encode_instance(value, family, room)
            except _NotDataError as error:
                if family is MODEL and not error.too_deep:
                    with suppress(_NotDataError):
                        return _encode_instance(value, MODEL_JSON, room)
                raise
    raise _NotDataError(f"is of type {type_name(kind)}, which is not data. {_advice(kind)}")


def _encode_list(values: list[Any], room: int) -> Tree:
    tree: list[Tree] = []
    try:
        for item in values:
            tree.append(_encode(item, room))
    except _NotDataError as error:
        error.place.append(len(tree))
        raise
    return tree


def _encode_dict(values: dict[Any, Any], room: int) -> Tree:
    plain = TAG not in values and all(
        type(key) is str and (key.isascii() or _is_unicode(key)) for key in values
    )
    pairs = []
    for key, item in values.items():
        try:
            pairs.append([key if plain else _encode(key, room), _encode(item, room)])
        except _NotDataError as error:
            error.place.append(key)
            raise
    return dict(pairs) if plain else {TAG: "dict", "value": pairs}


def _encode_parts(parts: Any, room: int) -> Tree:
    # A form that gives no container still uses up a level, or a bad one could recurse for ever.
    return _encode(parts, room if type(parts) in (list, dict) else max(room - 1, 0))


def _encode_instance(value: Any, family: Family, room: int) -> Tree:
    kind = type(value)
    try:
        parts = family.write(value)
    except Exception as error:
        raise _NotDataError(f"is a {type_name(kind)} that could not be encoded: {error}") from error
    try:
        return {TAG: family.tag, "class": name_of(kind), "value": _encode_parts(parts, room)}
    except _NotDataError as error:
        if error.place and isinstance(error.place[-1], str):
            error.place[-1] = _Field(error.place[-1])
        raise


def _is_unicode(text: str) -> bool:
    """False for text with a lone surrogate, which no UTF-8 file or database can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _advice(kind: type) -> str:
    for plain in (dict, list, tuple, set, str, int, float):
        if issubclass(kind, plain):
            return f"Convert it with {plain.__name__}(...), or give its class to register_type."
    return "Pass clients and connections in deps, or give the class to register_type."


def decode(tree: Tree) -> Any:
    """A fresh value from `tree`. Nothing is imported, evaluated or unpickled (V4)."""
    if type(tree) is not dict and type(tree) is not list:
        return tree
    try:
        return _decode(tree)
    except Exception as error:
        raise ValueTypeError(f"A value could not be read back: {error}.") from error


def _decode(tree: Tree) -> Any:
    if type(tree) is list:
        return list(map(_decode, tree))
    if type(tree) is not dict:
        return tree
    if TAG not in tree:
        return dict(zip(tree, map(_decode, tree.values()), strict=True))
    tag, parts = tree[TAG], _decode(tree["value"])
    if family := _FAMILIES.get(tag):
        return family.read(find_class(tree["class"], family.has), parts)
    if tag not in _READERS:
        raise ValueError(f"{brief(tag)} is no kind of value that this version knows")
    return _READERS[tag](parts)


def items_of(tree: Tree) -> list[Tree] | None:
    """The trees of the items, if `tree` is of a list or a tuple."""
    if type(tree) is dict and tree.get(TAG) == "namedtuple":
        return list(tree["value"].values())
    if type(tree) is dict and tree.get(TAG) == "tuple":
        tree = tree["value"]
    return tree if type(tree) is list else None


def adopt(held: Any) -> Any:
    """The value meant by something a framework held, which may be a tree or already a value."""
    try:
        return decode(held)
    except ValueTypeError as error:
        if type(error.__cause__) is LookupError:  # A real tree, whose class is not loaded.
            raise
        return held
