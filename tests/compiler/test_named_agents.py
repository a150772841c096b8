"""A string in `nodes` names an agent: in `agents=`, else under `subagents/`."""

import operator
import runpy

import pytest

from harnest import GraphError, Join, Map, Node, Retry, Runner
from harnest_conformance._tools import Spy, add, chain, same

FLOW = """
from harnest import START, Edge, Graph
graph = Graph("flow", {"a": "helper"}, [Edge(START, "a")])
"""


def project(folder, files):
    """The graph of `FLOW`, constructed by a file in `folder` beside `files`."""
    for name, source in {"flow.py": FLOW, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return runpy.run_path(str(folder / "flow.py"))["graph"]


def says(text):
    return f"helper = lambda value: {text!r}"


def test_the_option_comes_first_then_the_file_then_the_folder(tmp_path):
    in_folder = {"subagents/helper/agent.py": says("folder")}
    both = project(tmp_path / "both", {**in_folder, "subagents/helper.py": says("file")})
    assert both.build("native", agents={"helper": add("option")}).run("").output == "option"
    assert Runner(both).run().output == "file"
    assert Runner(project(tmp_path / "one", in_folder)).run().output == "folder"


def test_a_folder_is_found_even_beside_a_file_of_another_project(tmp_path, monkeypatch):
    graphs = [project(tmp_path / name, {"subagents/helper.py": says(name)}) for name in "ab"]
    monkeypatch.chdir(tmp_path / "b")
    assert [Runner(graph).run().output for graph in graphs] == ["a", "b"]


def test_an_agents_file_may_import_its_neighbours_and_is_run_once(tmp_path):
    files = {
        "shared.py": "loads = []",
        "subagents/helper/prompt.py": "TEXT = 'hello'",
        "subagents/helper/agent.py": (
            "from ...shared import loads\nfrom .prompt import TEXT\n"
            "loads.append(TEXT)\nhelper = lambda value: loads"
        ),
    }
    graph = project(tmp_path, files)
    assert [Runner(graph).run().output for _ in range(2)] == [["hello"], ["hello"]]


def test_a_nested_graph_looks_beside_its_own_file(tmp_path):
    inner = project(tmp_path, {"subagents/helper.py": says("beside inner")})
    assert Runner(chain({"inner": inner})).run().output == "beside inner"


def test_an_unknown_name_says_where_it_was_sought(tmp_path):
    graph = project(tmp_path, {"subagents/helpers.py": ""})
    with pytest.raises(GraphError) as raised:
        Runner(graph)
    for words in (
        "Node 'a': there is no agent 'helper'. Did you mean 'helpers'?",
        "agents=",
        str(tmp_path / "subagents" / "helper.py"),
        str(tmp_path / "subagents" / "helper" / "agent.py"),
    ):
        assert words in str(raised.value)


def test_a_file_without_the_export(tmp_path):
    with pytest.raises(GraphError, match=r"helper\.py defines nothing named 'helper'"):
        Runner(project(tmp_path, {"subagents/helper.py": "other = 1"}))


def test_an_error_in_an_agents_file_is_not_disguised(tmp_path):
    with pytest.raises(KeyError, match="API_KEY"):
        Runner(project(tmp_path, {"subagents/helper.py": "{}['API_KEY']"}))


def test_a_name_works_inside_node_and_map_and_may_stand_for_a_graph():
    graph = chain({"each": Map(Node("flaky", retry=Retry(2, delay=0))), "inner": "team"})
    agents = {"flaky": Spy(failures=1), "team": chain({"a": "total"}), "total": sum}
    assert Runner(graph, agents=agents).run([1, 2]).output == 3


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (lambda: 1, "cannot be called"),
        (3, "expected a callable"),
        (Join(), "a Join is no agent"),
        ("helper", "defined as itself"),
        (chain({"again": "helper"}), "contains itself"),
        (chain({"a": same}, reducers={"k": operator.or_}), "one reducer"),
    ],
)
def test_a_named_agent_is_checked_as_any_node_is(agent, words):
    with pytest.raises(GraphError, match=words):
        Runner(chain({"a": "helper"}, reducers={"k": operator.add}), agents={"helper": agent})
