"""The plugin API, its page and the example plugin say the same."""

import ast
import re
import textwrap
import tomllib
from pathlib import Path

import pytest
from common import chain

from harnest import backend
from harnest._compiler.planner import compile_graph

ROOT = Path(__file__).parent.parent
PLUGIN = ROOT / "examples/harnest_pydantic_graph"
SOURCES = sorted(PLUGIN.glob("src/*/*.py"))
PAGE = (ROOT / "docs/writing-a-backend.md").read_text()
GUIDE, _, REFERENCE = PAGE.partition("\n## Reference\n")


def named_in(text):
    """The names in the first column of its tables."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)[^`]*`", cell)}


def members(title):
    return named_in(REFERENCE.partition(f"### {title}\n")[2].partition("\n#")[0])


def test_the_reference_lists_exactly_the_exports():
    classes = set(re.findall(r"^### (\w+)$", REFERENCE, re.MULTILINE))
    assert classes | members("Functions and other names") == set(backend.__all__)


@pytest.mark.parametrize("title", ["Driver", "Execution", "Session", "aio", "trees"])
def test_the_reference_lists_exactly_the_members(title):
    thing = getattr(backend, title)
    public = getattr(thing, "__all__", [name for name in dir(thing) if not name.startswith("_")])
    assert members(title) == set(public)


def test_each_other_documented_member_exists():
    plan = compile_graph(chain(a=str), "native", backend.load_backend("native"), None, 1)
    things = {"Backend": backend.load_backend("temporal"), "Plan": plan, "Task": backend.Task}
    for title, thing in things.items():
        assert members(title)
        assert members(title) <= set(dir(thing)), title


@pytest.mark.parametrize("title", ["Plan", "Task"])
def test_backends_use_only_documented_members(title):
    internal = {name for name in dir(getattr(backend, title)) if name not in members(title)}
    used = set()
    for file in [*ROOT.glob("backends/*/*.py"), *SOURCES]:
        for node in ast.walk(ast.parse(file.read_text())):
            owner = isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1]
            if owner and owner.lstrip("_") == title.lower():
                used.add(node.attr)
    assert used & members(title)
    assert used & internal == set()


def test_each_excerpt_is_in_the_plugin():
    files = [*SOURCES, *PLUGIN.glob("tests/*.py"), PLUGIN / "pyproject.toml"]
    source = "\n".join(file.read_text() for file in files)
    excerpts = re.findall(r"^```(?:py|toml)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        indented = [textwrap.indent(excerpt, " " * depth) for depth in (0, 4, 8)]
        assert any(each in source for each in indented), excerpt


def test_the_plugin_is_as_short_as_the_page_says():
    files = [file for file in SOURCES if file.name != "conformance.py"]
    assert sum(bool(line) for file in files for line in file.read_text().splitlines()) < 165


@pytest.mark.parametrize("name", ["adk", "langgraph"])
def test_a_backend_requires_the_release_that_its_extra_does(name):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    source = (ROOT / f"backends/harnest_{name}/__init__.py").read_text()
    oldest = re.search(r'oldest="(.*?)"', source)[1]
    assert f">={oldest}," in extras[name][0]
