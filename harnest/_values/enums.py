"""Enum members, which are found again by name, else by value (V5)."""

from enum import Enum, Flag
from typing import Any

from harnest._values.layouts import digest_of, digests_in
from harnest._values.names import renamed_fields

_NEIGHBOURS = 4


def write_member(member: Enum) -> list[Any]:
    """The member's name and, if that is simple data, its value."""
    values = member.value if type(member.value) is tuple else (member.value,)
    is_simple = all(type(value) in (str, int, float, bool, bytes) for value in values)
    return [member.name, member.value] if is_simple else [member.name]


def signature_of(member: Enum) -> str:
    """Names the members whose numbers are close to this one's.

    With `auto()`, removing a member gives its number to a neighbour, which is no rename.
    """
    if type(number := member.value) is not int:
        return ""
    by_value = type(member)._value2member_map_
    near = (by_value.get(n) for n in range(number - _NEIGHBOURS, number + _NEIGHBOURS + 1))
    return "".join(digest_of(each.name) for each in near if each is not None and each is not member)


def read_member(cls: Any, parts: list[Any], signature: str) -> Any:
    return _find(cls, parts[0], parts[1:], digests_in(signature))


def flag_names(flag: Flag) -> dict[str, int]:
    """The value of each member of the flag's class, since any of them may be renumbered."""
    return {str(member.name): member.value for member in type(flag)}


def read_flag(cls: Any, number: int, names: dict[str, int] | None) -> Any:
    if names is None or names == flag_names(cls(0)):
        return cls(number)
    others = {digest_of(name) for name in names}
    flag = cls(0)
    for name, bit in names.items():
        if number & bit:
            flag, number = flag | _find(cls, name, [bit], others), number & ~bit
    return flag | cls(number)


def _find(cls: Any, name: str, value: list[Any], others: set[str]) -> Any:
    members = cls.__members__
    if (found := members.get(name if name in members else renamed_fields(cls).get(name))) is None:
        same = (each for each in members.values() if [each.value] == value)
        found = next((each for each in same if digest_of(each.name) not in others), None)
    if found is None:
        raise ValueError(
            f"{cls.__qualname__} no longer has the member {name}. If it was renamed, decorate the "
            f"class with @harnest.renamed_from(NEW_NAME={name!r})"
        )
    return found
