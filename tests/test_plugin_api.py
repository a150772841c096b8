"""The plugin API, its page and the example plugin say the same."""

import ast
import re
import textwrap
import tomllib
from pathlib import Path

import pytest

from harnest import START, Edge, Graph, backend
from harnest._compiler.planner import compile_graph

ROOT = Path(__file__).parent.parent
PLUGIN = ROOT / "examples/harnest_pydantic_graph"
SOURCES = sorted(PLUGIN.glob("src/*/*.py"))
PAGE = (ROOT / "docs/writing-a-backend.md").read_text()
REFERENCE = PAGE.partition("\n## Reference\n")[2]


def named_in(text):
    """The names in the first column of its tables."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)[^`]*`", cell)}


def members(title):
    return named_in(REFERENCE.partition(f"### {title}\n")[2].partition("\n#")[0])


def test_the_reference_lists_exactly_the_exports():
    classes = set(re.findall(r"^### (\w+)$", REFERENCE, re.MULTILINE))
    assert classes | members("Functions and other names") == set(backend.__all__)


def test_each_documented_member_exists():
    native = backend.load_backend("native")
    plan = compile_graph(Graph("g", {"a": str}, [Edge(START, "a")]), "native", native, None, 1)
    run = backend.Run.start(plan, None)
    things = {
        "Backend": backend.load_backend("temporal"),
        "Plan": plan,
        "Scope": run.scope,
        "Run": run,
    }
    for title, thing in {**things, "Host": backend.Host()}.items():
        assert members(title)
        assert members(title) <= set(dir(thing)), title


@pytest.mark.parametrize("title", ["Plan", "Scope", "Run"])
def test_backends_use_only_documented_members(title):
    used = set()
    for file in [*ROOT.glob("backends/*/*.py"), *SOURCES]:
        for node in ast.walk(ast.parse(file.read_text())):
            owner = isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1]
            if owner in (title, title.lower()):
                used.add(node.attr)
    assert used
    assert used - members(title) == set()


def test_each_excerpt_is_in_the_plugin():
    files = [*SOURCES, *PLUGIN.glob("tests/*.py"), PLUGIN / "pyproject.toml"]
    source = "\n".join(file.read_text() for file in files)
    excerpts = re.findall(r"^```(?:py|toml)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        indented = [textwrap.indent(excerpt, " " * depth) for depth in (0, 4, 8)]
        assert any(each in source for each in indented), excerpt


def test_the_plugin_is_short_and_imports_only_the_plugin_api():
    source = "".join(file.read_text() for file in SOURCES)
    assert source.count("\n") < 250
    assert set(re.findall(r"(?:from|import) (harnest\b[\w.]*)", source)) == {"harnest.backend"}


@pytest.mark.parametrize("name", ["adk", "langgraph"])
def test_a_backend_requires_the_release_that_its_extra_does(name):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    source = (ROOT / f"backends/harnest_{name}/__init__.py").read_text()
    oldest = re.search(r'oldest="(.*?)"', source)[1]
    assert f">={oldest}," in extras[name][0]
