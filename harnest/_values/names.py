"""Names for users' classes, and the way back from a name that never imports anything (V4, V5).

One file can be imported as `__main__`, `agent` or `desk.agent`, while two files of one name can
hold unrelated classes of one name. So a name also has the end of the file's path, from the folder
that it was imported from: `__main__@desk/agent:Order`. Format 1 has only `module:qualname`.
"""

import builtins
import re
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PurePath
from types import ModuleType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from harnest._support.wording import brief

C = TypeVar("C", bound=type)

_MADE_UP = "_harnest_"
"""How the name begins of a package that Harnest makes up for a folder which is not one."""

_PARAMETRISED = re.compile(r"([\w.<>]+)\[([\w, ]+)\]")

_names: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_known: WeakValueDictionary[str, type] = WeakValueDictionary()
"""The classes that this process has written or found, by name."""
_by_former_name: WeakValueDictionary[str, type] = WeakValueDictionary()
_renamed_fields: WeakKeyDictionary[type, Mapping[str, str]] = WeakKeyDictionary()


def renamed_from(*names: str, **fields: str) -> Callable[[C], C]:
    """A class decorator that declares what the class, or its fields or members, used to be called.

    `@renamed_from("billing.models.Account", cents="amount")` reads values that were stored as
    that class, and gives the field `cents` what they held in `amount`.
    """
    for name in (*names, *fields.values()):
        if not isinstance(name, str):
            raise TypeError(f"renamed_from takes former names as text, not {brief(name)}.")
    for name in names:
        if "." not in name:
            raise ValueError(f"A former name includes its module, as in 'billing.models.{name}'.")

    def declare(cls: C) -> C:
        _by_former_name.update(dict.fromkeys(names, cls))
        _renamed_fields[cls] = {old: new for new, old in fields.items()}
        return cls

    return declare


def renamed_fields(cls: type) -> dict[str, str]:
    """By former name, the present name of each field or member that `cls` declares renamed."""
    bases = reversed(cls.__mro__)
    return {old: new for base in bases for old, new in _renamed_fields.get(base, {}).items()}


class ClassName(str):
    """A class's name. Until it is written out it also holds the class itself.

    So two classes of one name, made by calling a function twice, are never mixed up in a run.
    """

    cls: type

    def __deepcopy__(self, memo: object) -> "ClassName":
        return self


def name_of(cls: type) -> str:
    if not (text := _names.get(cls)):
        text = _names[cls] = f"{_place_of(cls.__module__)}:{cls.__qualname__}"
    if _known.get(text) is not cls:
        _known[text] = cls
    name = ClassName(text)
    name.cls = cls
    return name


def _place_of(module: str) -> str:
    path = _path_of(sys.modules.get(module))
    if module != "__main__" and (not path or _is_library(module, path)):
        return module
    return f"{module}@{'/'.join(path[-1 - len(_import_path(module)) :]).replace(':', '_')}"


def loaded_class(name: str) -> type | None:
    """As `find_class`, if the class can be had without a search."""
    if isinstance(name, ClassName):
        return name.cls
    module, file, qualname = _parse(name)
    if declared := _by_former_name.get(_dotted(module, file, qualname)):
        return declared
    owner = sys.modules.get(module)
    is_another_script = module == "__main__" and file and file[-1:] != _path_of(owner)[-1:]
    found = None if is_another_script else _attribute(owner, qualname)
    return found if isinstance(found, type) else _known.get(name)


def find_class(name: str, fits: Callable[[type], bool]) -> type:
    """The class of that name among those already loaded. Raises `LookupError`."""
    if (cls := loaded_class(name)) and fits(cls):
        return cls
    module, file, qualname = _parse(name)
    for modules in (_same_file(module, file), [module]):
        found = {cls for each in modules if (cls := _class_in(each, qualname, fits))}
        if len(found) == 1:
            cls = _known[name] = found.pop()
            return cls
    raise LookupError(
        f"the class {qualname} of module {module!r} is not loaded. Import it first, since reading "
        "a value imports nothing. If it has moved or been renamed, decorate it with "
        f"@harnest.renamed_from({_dotted(module, file, qualname)!r})"
    )


@lru_cache(maxsize=1024)
def _parse(name: str) -> tuple[str, tuple[str, ...] | None, str]:
    place, _, qualname = name.partition(":")
    module, has_file, file = place.partition("@")
    return module, tuple(filter(None, file.split("/"))) if has_file else None, qualname


def _dotted(module: str, file: tuple[str, ...] | None, qualname: str) -> str:
    """The name as its author knows it, whichever way its file was loaded."""
    return ".".join([*(file[1:] if file else _import_path(module)), qualname])


def _same_file(module: str, file: tuple[str, ...] | None) -> list[str]:
    """The loaded modules that are the file which was loaded as `module`."""
    paths = {name: _path_of(each) for name, each in sys.modules.copy().items()}

    def ending_in(tail: tuple[str, ...]) -> list[str]:
        return [name for name, path in paths.items() if tail and path[-len(tail) :] == tail]

    if file is None and module == "__main__":  # Format 1 does not say which script it was.
        return [name for name, path in paths.items() if path and not _is_library(name, path)]
    if module != "__main__" and module in paths:
        return [module]
    if found := ending_in(_import_path(module) if file is None else file):
        return found
    # The folder that a project is deployed to can have any name, unless it is part of the import.
    inside = file[1:] if file else ()
    found = [name for name in ending_in(inside) if len(_import_path(name)) <= len(inside)]
    return found if len({paths[name] for name in found}) == 1 else []


def _class_in(module: str, qualname: str, fits: Callable[[type], bool]) -> type | None:
    owner = sys.modules.get(module)
    cls = _by_former_name.get(f"{module}.{qualname}") or _attribute(owner, qualname)
    if isinstance(cls, type) and fits(cls):
        return cls
    # A class that a function made has no path from its module.
    namesakes = (each for each in reversed(_all_classes()) if each.__qualname__ == qualname)
    if cls := next((each for each in namesakes if each.__module__ == module and fits(each)), None):
        return cls
    if parametrised := _PARAMETRISED.fullmatch(qualname):  # Format 1 has only `Page[Item]`.
        origin: Any = _class_in(module, parametrised[1], fits)
        names = parametrised[2].split(", ")
        arguments = [_attribute(owner, name) or _attribute(builtins, name) for name in names]
        if origin and all(isinstance(argument, type) for argument in arguments):
            rebuilt: type = origin[tuple(arguments)]
            return rebuilt
    return None


def _import_path(module: str) -> tuple[str, ...]:
    return tuple(module.split(".")[module.startswith(_MADE_UP) :])


def _is_library(module: str, path: tuple[str, ...]) -> bool:
    return "site-packages" in path or module.partition(".")[0] in sys.stdlib_module_names


def _path_of(module: object) -> tuple[str, ...]:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return _parts_of(file) if isinstance(file, str) and not file.startswith("<") else ()


@lru_cache(maxsize=8192)
def _parts_of(file: str) -> tuple[str, ...]:
    path = PurePath(file)
    folders = path.parent.relative_to(path.anchor).parts
    return folders if path.stem == "__init__" else (*folders, path.stem)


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
