"""Names for users' classes, and the way back from a name that never imports anything (V4)."""

import sys
from collections.abc import Callable
from types import ModuleType
from weakref import WeakValueDictionary

_seen: WeakValueDictionary[str, type] = WeakValueDictionary()


class ClassName(str):
    """`module:qualname`. Until it is written out it also holds the class itself.

    So two classes of one name, made by calling a function twice, are never mixed up in a run.
    """

    cls: type

    def __deepcopy__(self, memo: object) -> "ClassName":
        return self


def name_of(cls: type) -> str:
    name = ClassName(f"{cls.__module__}:{cls.__qualname__}")
    name.cls = cls
    if _seen.get(name) is not cls:
        _seen[str(name)] = cls
    return name


def find_class(name: str, fits: Callable[[type], bool]) -> type:
    """The class of that name among those already loaded. Raises `LookupError`."""
    if isinstance(name, ClassName):
        return name.cls
    module, _, qualname = name.partition(":")
    for cls in (_attribute(sys.modules.get(module), qualname), _seen.get(name)):
        if isinstance(cls, type) and fits(cls):
            return cls

    # A class made in a function has no path from its module, and a file run as a script has
    # another module name than the same file imported.
    namesakes = [cls for cls in _all_classes() if cls.__qualname__ == qualname and fits(cls)]
    candidates = [cls for cls in namesakes if cls.__module__ == module] or [
        cls for cls in namesakes if _may_be_one_file(cls.__module__, module)
    ]
    if len({cls.__module__ for cls in candidates}) != 1:
        raise LookupError(
            f"the class {qualname} of module {module!r} is not loaded. Import it first: "
            "reading a value never imports anything"
        )
    _seen[name] = candidates[-1]
    return candidates[-1]


def _may_be_one_file(one: str, other: str) -> bool:
    return "__main__" in (one, other) or one.rpartition(".")[2] == other.rpartition(".")[2]


def _attribute(owner: object, dotted: str) -> object:
    # Through `vars`, as `getattr` could run a module's lazy importer.
    for part in dotted.split("."):
        owner = vars(owner).get(part) if isinstance(owner, type | ModuleType) else None
    return owner


def _all_classes() -> list[type]:
    found: list[type] = [object]
    ids = {id(object)}
    for cls in found:
        subclasses: list[type] = type.__subclasses__(cls)
        for subclass in subclasses:
            if id(subclass) not in ids:
                ids.add(id(subclass))
                found.append(subclass)
    return found
