"""Who may know what: the arrows between the parts point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FRAMEWORKS = ["google", "langgraph", "langchain_core", "temporalio"]
BACKENDS = [path.parent.name for path in ROOT.glob("backends/*/__init__.py")]


def imports(pattern):
    """Each (file, imported name) of the files that match, wherever in the file it is."""
    files = sorted(ROOT.glob(pattern))
    assert files, pattern
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((file.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, (
                    f"{file} has a relative import, which would evade these tests"
                )
                yield from ((file.name, f"{node.module}.{alias.name}") for alias in node.names)


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def offenders(pattern, banned, allowed=()):
    found = imports(pattern)
    return [
        (file, name) for file, name in found if within(name, banned) and not within(name, allowed)
    ]


def test_importing_and_running_natively_loads_no_framework_client_or_server():
    program = (
        "import sys, harnest, harnest.backend\n"
        "graph = harnest.Graph('g', {'a': str}, [harnest.Edge('START', 'a')])\n"
        "assert harnest.Runner(graph).run(1).output == '1'\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = [
        *FRAMEWORKS,
        "openai",
        "anthropic",
        "litellm",
        "httpx",
        "starlette",
        "uvicorn",
        "typer",
    ]
    assert "harnest_native" in loaded
    # An installed namespace package may put a bare `google` there as Python starts.
    assert [name for name in loaded if within(name, heavy) and name != "google"] == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_imports_only_the_plugin_api(backend):
    banned = ["harnest", *BACKENDS]
    assert offenders(f"backends/{backend}/**/*.py", banned, ["harnest.backend", backend]) == []


def test_the_step_core_has_no_loop_clock_randomness_or_io():
    impure = ["asyncio", "threading", "concurrent", "time", "datetime", "random", "secrets", "uuid"]
    assert offenders("harnest/_core/*.py", [*impure, "os", "io", "sqlite3", "networkx"]) == []


def test_the_step_core_knows_only_the_model_and_values():
    below = [f"harnest.{name}" for name in ("_core", "_model", "_values", "_wording", "errors")]
    assert offenders("harnest/_core/*.py", ["harnest"], below) == []


@pytest.mark.parametrize("part", ["_model", "_values", "_core", "_engine"])
def test_the_core_knows_no_backend(part):
    assert offenders(f"harnest/{part}/*.py", [*FRAMEWORKS, *BACKENDS]) == []


def test_the_conformance_suite_needs_only_the_public_api():
    suite = list(imports("conformance/**/*.py"))
    assert [each for each in suite if within(each[1], [*FRAMEWORKS, *BACKENDS, "pytest"])] == []
    assert [each for each in suite if each[1].startswith("harnest._")] == []
