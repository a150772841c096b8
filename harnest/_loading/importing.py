"""Importing a user's file, so that its relative imports and its siblings both work.

A file gets the module name that `import` would give it wherever it can: stored values find their
classes by that name, and a sibling that imports the file back gets the same module.
"""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from harnest._loading.subagents import package_for, private_name
from harnest.errors import HarnestError

_homes: set[Path] = set()
"""The folders of the files imported so far."""


class TargetError(HarnestError):
    """A target could not be loaded. If its own code raised, that is the `__cause__`."""


def import_file(file: Path) -> ModuleType:
    file = file.resolve()
    root = file
    while (root.parent / "__init__.py").is_file() and root.parent != root:
        root = root.parent
    _search_first(root.parent)
    add_to_path(file.parent)
    importlib.invalidate_caches()
    with own_siblings(file.parent):
        return importlib.import_module(_module_name(file, root))


def import_module(name: str) -> ModuleType:
    """As `python -m` does, look in the working directory first."""
    _search_first(Path.cwd())
    importlib.invalidate_caches()
    return importlib.import_module(name)


def add_to_path(folder: Path) -> None:
    """Last, as a package's own types.py was never meant to hide the standard one."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def _module_name(file: Path, root: Path) -> str:
    """`root` is the outermost package that holds `file`, or else `file` itself."""
    if root != file:
        inner = file.relative_to(root).with_suffix("").parts
        if not any("." in part for part in inner):
            return ".".join([_package(root), *inner]).removesuffix(".__init__")
    # Every agent folder has an agent.py, and a worker may load several.
    elif file.stem != "agent" and _leads_to(file.stem, file) and not _imports_relatively(file):
        return file.stem
    name = f"{package_for(file.parent)}.{file.stem.replace('.', '_')}"
    return _load(name, file) if "." in file.stem else name


def _package(folder: Path) -> str:
    init = folder / "__init__.py"
    if _leads_to(folder.name, init):
        return folder.name
    return _load(private_name("package", folder), init)


def _leads_to(name: str, file: Path) -> bool:
    if "." in name or name == "__main__" or name in sys.stdlib_module_names:
        return False
    if name in sys.modules:
        return _file_of(sys.modules[name]) == file
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin == str(file)


def _imports_relatively(file: Path) -> bool:
    tree = ast.parse(file.read_bytes(), str(file))
    return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))


def _load(name: str, file: Path) -> str:
    """Import `file` under a name that would not find it."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return name


def _file_of(module: object) -> Path | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return Path(file) if file else None


@contextmanager
def own_siblings(home: Path) -> Generator[None, None, None]:
    """Refuse a second folder's `import tools`, which would quietly get the first folder's."""
    taken = {}
    for sibling in home.iterdir():
        for other in _homes - {home}:
            if _file_of(sys.modules.get(sibling.stem)) in (
                other / sibling.name,
                other / sibling.name / "__init__.py",
            ):
                taken[sibling.stem] = other
    _homes.add(home)
    hidden = {name: sys.modules.pop(name) for name in taken}
    try:
        yield
        clashes = [name for name in taken if name in sys.modules]
    finally:
        sys.modules.update(hidden)
    for name in clashes:
        raise TargetError(
            f"Both {taken[name]} and {home} have a module {name!r}, and one process can import "
            f"only one. Rename one, or import it relatively: from . import {name}"
        )
