"""Within a front end or the model, no modules import each other in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "harnest"


def imported(file, package):
    """The modules of `package` that `file` imports anywhere, for annotations too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == package:
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith(f"{package}."):
            yield node.module.removeprefix(f"{package}.")


@pytest.mark.parametrize("folder", ["_model", "agent", "conversation", "document", "linked"])
def test_modules_can_be_put_in_order(folder):
    files = (ROOT / folder).glob("*.py")
    imports = {file.stem: set(imported(file, f"harnest.{folder}")) for file in files}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the circle.
