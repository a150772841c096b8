"""Which parts of a value are not for showing (V6).

That follows pydantic's dump. It is noted in the value's tree, since whoever shows a stored run may
not have its classes: `hidden` names the fields to leave out, and `shown` holds what a serializer
puts in their place. With no `hidden`, `shown` stands for the whole value.
"""

import sys
from collections.abc import Mapping
from typing import Any

from harnest._values.layouts import is_pydantic, layout_of

MASK = "**********"
"""What pydantic shows of a secret."""


def is_secret(value: Any) -> bool:
    if not (types := sys.modules.get("pydantic.types")):
        return False
    return isinstance(value, types.Secret | types.SecretStr | types.SecretBytes)


def hiding_notes(value: Any) -> dict[str, Any]:
    """The notes for a model, a dataclass or a named tuple."""
    cls = type(value)
    layout = layout_of(cls)
    if layout.has_serializer:
        return {"shown": _dump(value, None)}
    hidden = [
        name
        for name, field in layout.fields.items()
        if not field.is_dumped_as_is
        or (field.records and is_pydantic(cls) and _holds_subclass(value, name, field.records))
    ]
    if not hidden:
        return {}
    if getattr(cls, "__pydantic_root_model__", False):
        return {"shown": _dump(value, None)}
    shown = _dump(value, set(hidden))
    return {"hidden": hidden, "shown": shown} if shown else {"hidden": hidden}


def _holds_subclass(model: Any, name: str, declared: tuple[type, ...]) -> bool:
    """A field is dumped as its declared class, without what a subclass adds."""
    if not (bases := tuple(cls for cls in declared if cls.__subclasses__())):
        return False
    pending = [getattr(model, name, None)]
    for item in pending:
        if isinstance(item, bases) and type(item) not in declared:
            return True
        if isinstance(item, Mapping | list | tuple | set | frozenset):
            pending += item.values() if isinstance(item, Mapping) else item
    return False


def _dump(value: Any, fields: set[str] | None) -> Any:
    """Pydantic's dump of those fields of `value`, or `{}` if it cannot make one."""
    from pydantic import TypeAdapter

    cls: Any = type(value)
    try:
        writer = cls.__pydantic_serializer__ if is_pydantic(cls) else TypeAdapter(cls).serializer
        dump = writer.to_python(value, mode="json", include=fields, by_alias=False, warnings=False)
    except Exception:
        return {}
    return dump if fields is None or isinstance(dump, dict) else {}
