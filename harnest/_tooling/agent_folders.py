"""A folder in the layout that `adk run` loads: `agent.py`, a package, or `root_agent.yaml`.

Whose folder it is has to be told from its source, since its `.env` is read before it is imported.
"""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from harnest._compiler.registry import load_backend
from harnest._loading.importing import add_to_path
from harnest._tooling.environment import read_env_file, set_variables

AGENT_CONFIG = "root_agent.yaml"
AGENT_MODULES = ("agent.py", "__init__.py")


def layout_of(file: Path) -> Literal["harnest", "adk"] | None:
    """Whether `file`, with the neighbours that it imports, uses Harnest or has a `root_agent`."""
    has_root, files = False, [file]
    for each in files:
        for node in _syntax(each):
            match node:
                case ast.Name("root_agent") | ast.keyword("root_agent") | ast.alias("root_agent"):
                    has_root = True
                case ast.alias(asname="root_agent"):
                    has_root = True
                case ast.Import() | ast.ImportFrom():
                    for start, parts in _imported(node, each, file.parent):
                        if parts[:1] == ["harnest"]:
                            return "harnest"
                        path = start.joinpath(*parts)
                        found = Path(f"{path}.py"), path / "__init__.py"
                        files += [f for f in found if f not in files and os.path.isfile(f)]
    return "adk" if has_root else None


def _syntax(file: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):  # Importing it will say so.
        return iter(())


def _imported(
    node: ast.Import | ast.ImportFrom, file: Path, home: Path
) -> Iterator[tuple[Path, list[str]]]:
    """Each module that `node` may import, as a folder to look in and the parts of its name."""
    names, level = [alias.name for alias in node.names], 0
    if isinstance(node, ast.ImportFrom):
        origin, level = node.module or "", node.level
        names = [origin, *(f"{origin}.{name}" for name in names)]
    for start in file.parents[level - 1 : level] if level else (home, home.parent):
        yield from ((start, [part for part in name.split(".") if part]) for name in names)


def is_agent_config(file: Path) -> bool:
    """A graph document may have the same name, and is told by its `nodes`."""
    if file.name != AGENT_CONFIG:
        return False
    try:
        fields = re.findall(rb"""^["']?(\w+)["']?\s*:""", file.read_bytes(), re.MULTILINE)
    except OSError:
        return False
    return b"agent_class" in fields or b"nodes" not in fields


def load_env(folder: Path) -> None:
    """As ADK does: the nearest `.env` in or above `folder`, under what the user has exported."""
    if os.environ.get("ADK_DISABLE_LOAD_DOTENV", "").lower() in ("1", "true"):
        return
    folder = Path(os.path.abspath(folder))
    files = (each / ".env" for each in (folder, *folder.parents))
    if file := next(filter(os.path.isfile, files), None):
        set_variables(read_env_file(file), file, override=False)


def read_agent_config(file: Path) -> object:
    load_backend("adk")  # Which says what to install.
    from google.adk.agents.config_agent_utils import from_config

    add_to_path(file.resolve().parent.parent)  # It names its tools as `folder.module.function`.
    return from_config(str(file))
