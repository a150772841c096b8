"""Finding the agent that a string in `nodes` names."""

import hashlib
import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from harnest._support.wording import did_you_mean


def find_agent(name: str, agents: Mapping[str, object], home: Path | None) -> object:
    """Look in `agents`, then under `home`. Raises `LookupError`, saying where it looked."""
    if name in agents:
        return agents[name]
    folder = home / "subagents" if home else None
    files = [folder / f"{name}.py", folder / name / "agent.py"] if folder else []
    for file in files:
        if file.is_file():
            exports = vars(_load(file))
            if name not in exports:
                raise LookupError(f"{file} defines nothing named {name!r}.")
            return exports[name]
    known = [*agents, *(path.stem for path in folder.glob("*"))] if folder else [*agents]
    places = ", then ".join(["the agents= option", *map(str, files)])
    raise LookupError(f"there is no agent {name!r}.{did_you_mean(name, known)} Looked in {places}.")


def _load(file: Path) -> ModuleType:
    """Import `file` once, inside a package, so that its relative imports work."""
    home = next(parent for parent in file.parents if parent.name == "subagents").parent
    inner = ".".join(file.relative_to(home).with_suffix("").parts)
    return importlib.import_module(f"{package_for(home)}.{inner}")


def package_for(home: Path) -> str:
    """The name of a package whose folder is `home`. One is made if none has been imported."""
    for name, module in list(sys.modules.items()):
        init = isinstance(module, ModuleType) and vars(module).get("__file__")
        if init and init.endswith("__init__.py") and Path(init).parent == home:
            return name
    name = private_name("home", home)
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(home)]
    return name


def private_name(kind: str, folder: Path) -> str:
    """A module name that no other folder shares. Stored values hold it, so it must not change."""
    return f"_harnest_{kind}_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
