"""What may be a target, and what is said when it cannot be loaded."""

import sys

import pytest

from harnest import Runner
from harnest._tooling.targets import TargetError, load_target

SHOUT = "chain('shout', shout=str.upper)"


def output(cli, target):
    outcome = cli("run", target, "--input", "hi", "--json")
    assert outcome.code == 0, outcome.err
    return outcome.json["output"]


@pytest.mark.parametrize(
    "target",
    ["app", "app/", "app/agent.py", "app/agent.py:flow", "app:flow", "app.agent:flow", "app.agent"],
)
def test_every_form_of_target(cli, write, target):
    write("app/__init__.py", "from . import agent")
    write("app/agent.py", f"flow = {SHOUT}")
    assert output(cli, target) == "HI"


@pytest.mark.parametrize("is_package", [True, False])
@pytest.mark.parametrize("folder", ["app", "my app-1.0", "json"])
def test_relative_and_sibling_imports_work_together(cli, write, folder, is_package):
    if is_package:
        write(f"{folder}/__init__.py")
    write(f"{folder}/near.py", "def first(value): return value + ' near'")
    write(f"{folder}/beside.py", "def second(value): return value + ' beside'")
    write(
        f"{folder}/flow.py",
        """
        from .near import first
        from beside import second
        graph = chain('flow', first=first, second=second)
        """,
    )
    assert output(cli, f"{folder}/flow.py") == "hi near beside"


def test_a_file_deep_in_a_package_imports_from_above(cli, write):
    write("src/shop/__init__.py")
    write("src/shop/words.py", "WORD = 'word'")
    write("src/shop/flows/__init__.py")
    write(
        "src/shop/flows/main.py",
        """
        import shop.words
        from .. import words
        graph = chain('main', same=lambda value: words is shop.words)
        """,
    )
    assert output(cli, "src/shop/flows/main.py") is True


def test_a_sibling_that_imports_the_target_gets_the_same_module(cli, write):
    write("late.py", "def token():\n    import flow\n    return flow.TOKEN")
    write(
        "flow.py",
        """
        import late
        TOKEN = object()
        graph = chain('flow', same=lambda value: late.token() is TOKEN)
        """,
    )
    assert output(cli, "flow.py") is True


@pytest.mark.parametrize("name", ["json.py", "pytest.py", "my-flow.py", "flow.v2.py", "größe.py"])
def test_any_file_name_loads_and_replaces_no_module(cli, write, name):
    before = sys.modules["json"], sys.modules["pytest"]
    assert output(cli, write(name, f"graph = {SHOUT}")) == "HI"
    assert (sys.modules["json"], sys.modules["pytest"]) == before


@pytest.mark.parametrize("export", ["root_agent", "app"])
def test_a_built_object_runs_elsewhere_with_its_agents_and_deps(cli, write, export):
    write(
        "flow.py",
        f"""
        graph = chain('flow', a='helper', b=lambda value, context: value + context.deps)
        {export} = graph.build('adk', agents={{'helper': str.upper}}, deps='!')
        """,
    )
    assert output(cli, "flow.py") == "HI!"


def test_the_only_export_may_be_a_built_object(cli, write):
    assert output(cli, write("flow.py", f"root_agent = {SHOUT}.build('adk')")) == "HI"


def test_an_object_with_to_graph_is_a_target(cli, write):
    write("flow.py", f"class Talk:\n    def to_graph(self): return {SHOUT}\ntalk = Talk()")
    assert output(cli, "flow.py") == "HI"


def test_the_outermost_graph_is_chosen(cli, write):
    write("flow.py", f"inner = {SHOUT}\nouter = chain('outer', a=list, b=Map(inner))")
    assert output(cli, "flow.py") == ["H", "I"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("tow.py", "There is no file 'tow.py'. Did you mean 'two.py'?"),
        ("nowhere/x.py", "There is no file 'nowhere/x.py'."),
        ("absent.module:graph", "There is no file or module 'absent.module'."),
        ("two.py", "several graphs: 'first', 'second'. Name one, as in two.py:first"),
        ("two.py:frist", "nothing named 'frist'. Did you mean 'first'?"),
        ("two.py:chain", "two.py:chain is a function. It must be a Graph"),
        ("none.py", "none.py defines no Graph"),
        ("notes.txt", "not a kind of file that defines a graph"),
        ("docs/", "The folder docs/ holds no agent.py."),
        ("script.py", "exited while it was being imported"),
        ("", "There is no file ''."),
    ],
)
def test_a_bad_target_is_explained(cli, write, target, message):
    write("two.py", f"first = {SHOUT}\nsecond = {SHOUT}")
    write("none.py")
    write("notes.txt")
    write("docs/index.md")
    write("script.py", "raise SystemExit(0)")
    outcome = cli("run", target)
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize("target", ["flow.py", "flow:graph"])
@pytest.mark.parametrize(
    ("source", "error"),
    [("import absent_library", "ModuleNotFoundError"), ("def broken(:", "SyntaxError")],
)
def test_a_failed_import_shows_only_the_users_frames(cli, write, target, source, error):
    write("flow.py", source)
    outcome = cli("run", target)
    [frame] = [line for line in outcome.err.splitlines() if line.startswith("  File ")]
    assert outcome.code == 2
    assert "flow.py" in frame
    assert f"failed to load: {error}" in outcome.err


def test_two_agent_folders_load_side_by_side(write):
    for name in "ab":
        write(f"{name}/tools.py", f"NAME = {name!r}")
        write(f"{name}/agent.py", "from .tools import NAME\ng = chain('g', n=lambda value: NAME)")
    assert [Runner(load_target(name).graph).run().output for name in "ab"] == ["a", "b"]


def test_a_second_target_never_gets_the_first_ones_sibling(write):
    for name in "ab":
        write(f"{name}/tools.py", f"NAME = {name!r}")
        write(f"{name}/agent.py", "import tools\ng = chain('g', n=lambda value: tools.NAME)")
    load_target("a")
    with pytest.raises(TargetError, match="have a module 'tools'"):
        load_target("b")
    assert sys.modules["tools"].NAME == "a"


def test_a_function_that_makes_the_graph_is_named_for_what_it_is(cli, write):
    write("maker.py", "def graph(): return chain('made', a=str)")
    assert "maker.py:graph is a function. It must be a Graph" in cli("run", "maker.py").err


@pytest.mark.parametrize("target", ["project", "project/", "project:graph"])
def test_a_folder_without_an_agent_points_to_those_inside_it(cli, write, target):
    write("project/graph.py")
    write("project/desk/agent.py")
    assert (
        "holds no agent.py. Inside it, 'project/graph.py', 'project/desk' may be what you mean."
        in cli("run", target).err
    )


def test_naming_the_folder_from_inside_it_points_to_the_dot(cli, write, monkeypatch):
    write("shop/agent.py")
    monkeypatch.chdir("shop")
    assert "For the folder that you are in, write a dot." in cli("run", "shop").err
