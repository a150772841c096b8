"""A LangGraph program, or a `langgraph.json`, as a target."""

import os
import subprocess
import sys

import pytest
from programs import COUNTER

from harnest._tooling.targets import TargetError, load_target

EMPTY = '{"log": []}'


def log_of(cli, target):
    outcome = cli("run", target, "-i", EMPTY, "--json")
    assert outcome.code == 0, outcome.err
    return outcome.json["output"]["log"]


@pytest.mark.parametrize(
    ("source", "log"),
    [
        ("builder = line('a')", ["a"]),
        ("builder = line('a')\nflow = builder.compile()\nsame = flow", ["a"]),
        ("other = line('b').compile()\ngraph = line('a').compile()", ["a"]),
        ("b = line('a')\ninner = b.compile()\nouter = line('z', sub=inner).compile()", list("zza")),
        ("flow = line(a=lambda s: late.invoke(s)).compile()\nlate = line('b').compile()", ["b"]),
    ],
    ids=["builder", "compiled", "usual name", "subgraph", "called in a node"],
)
def test_the_main_export_is_the_program_that_no_other_holds(cli, put, source, log):
    assert log_of(cli, put("flow.py", COUNTER + source)) == log


def test_a_builder_named_graph_runs_with_the_settings_that_it_is_compiled_with(cli, put):
    put("flow.py", COUNTER + "graph = line('a', 'b')\napp = graph.compile(interrupt_before=['b'])")
    assert cli("run", "flow.py", "-i", EMPTY).code == 3
    assert log_of(cli, "flow.py:graph") == log_of(cli, "flow:graph") == ["a", "b"]


def test_unrelated_programs_have_to_be_named(cli, put):
    put("flow.py", COUNTER + "one = line('a').compile()\ntwo = line('b').compile()")
    assert "several graphs: 'one', 'two'" in cli("run", "flow.py").err.replace(" and", ",")
    assert "Did you mean 'two'?" in cli("run", "flow.py:twoo").err


def test_a_graph_of_harnests_comes_before_the_programs_beside_it(cli, write):
    write("both.py", COUNTER + "graph = line('a').compile()\nours = chain('ours', a=str)")
    assert cli("check", "both.py").out.startswith("ours:")


@pytest.mark.parametrize("target", ["ours", "theirs.py"])
def test_no_framework_is_loaded_that_the_target_does_not_use(write, put, target):
    model = "import pydantic\nclass Options(pydantic.BaseModel): pass\noptions = Options()\n"
    write("ours/agent.py", model + "flow = chain('ours', a=str)")
    put("ours/langgraph.json", {"graphs": {"ours": "./missing.py:graph"}})
    put("theirs.py", COUNTER + model + "flow = line('a').compile()")
    program = (
        "import sys\nfrom harnest._tooling.targets import load_target\n"
        f"load_target({target!r}).importers\nprint(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    frameworks = {"google.adk", "langgraph", "temporalio"}.intersection(loaded)
    assert frameworks == ({"langgraph"} if target == "theirs.py" else set())


@pytest.fixture
def project(put):
    """Writes a project whose one graph, `it`, is the `graph` of this source."""

    def project(source, entry="./agent.py:graph", folder="shop", **fields):
        put(f"{folder}/agent.py", COUNTER + source)
        return put(f"{folder}/langgraph.json", {"graphs": {"it": entry}} | fields)

    return project


@pytest.mark.parametrize(
    "entry",
    [
        "./agent.py:graph",
        "agent:graph",
        "./agent.py:",
        {"path": "./agent.py:graph", "description": ""},
    ],
    ids=str,
)
def test_an_entry_is_a_file_or_a_module_alone_or_in_an_object(cli, project, put, entry):
    assert log_of(cli, put("earlier/agent.py", COUNTER + "graph = line('b')")) == ["b"]
    project("graph = line('a')", entry)
    assert log_of(cli, "shop/langgraph.json") == log_of(cli, "shop") == ["a"]


def test_one_of_several_graphs_is_picked_by_its_name_and_takes_that_name(cli, put):
    put("agent.py", COUNTER + "a, b = line('a').compile(), line('b').compile()")
    put("langgraph.json", {"graphs": {"first": "./agent.py:a", "my-2nd": "./agent.py:b"}})
    assert log_of(cli, "langgraph.json:my-2nd") == log_of(cli, ".:my-2nd") == ["b"]
    assert "Name one, as in .:first" in cli("run", ".").err
    assert "Did you mean 'first'?" in cli("run", "langgraph.json:frist").err

    ids = [cli("run", f".:{name}", "-i", EMPTY, "--queue").out for name in ("first", "my-2nd")]
    served = cli("worker", ".:first", ".:my-2nd", "--until-idle")
    assert "Serving first, my_2nd" in served.err
    assert sorted(served.out.splitlines()) == sorted(f"{id.strip()} completed" for id in ids)


def test_the_dependencies_that_are_folders_can_be_imported(cli, put):
    put("libs/shared_words.py", "WORD = 'shared'")
    put("shop/src/till/__init__.py")
    put("shop/src/till/words.py", "WORD = 'own'")
    imports = "import shared_words\nfrom till import words\n"
    put("shop/src/till/flow.py", COUNTER + imports + "graph = line(shared_words.WORD, words.WORD)")
    graphs = {"file": "./src/till/flow.py:graph", "module": "till.flow:graph"}
    put("shop/langgraph.json", {"dependencies": [".", "../libs", "numpy>=2"], "graphs": graphs})
    assert log_of(cli, "shop:module") == log_of(cli, "shop:file") == ["shared", "own"]


@pytest.mark.parametrize(
    "env", ["./keys.env", {"WORD": "from the project"}], ids=["file", "object"]
)
def test_its_env_is_set_before_the_import_and_again_for_a_resume(cli, put, project, env):
    put("shop/keys.env", "# A comment\r\nexport WORD='from the project'\r\nUNSET\r\n")
    source = "WORD = os.environ['WORD']\ngraph = line(a=lambda s: {'log': [interrupt('?'), WORD]})"
    project(source, env=env)
    os.environ["WORD"] = "exported"
    assert cli("run", "shop", "-i", EMPTY).code == 3
    del os.environ["WORD"]
    resumed = cli("runs", "resume", "--answer", "go", "--backend", "langgraph", "--json")
    assert resumed.json["output"] == {"log": ["go", "from the project"]}


def test_a_missing_env_file_is_no_error(cli, project):
    assert log_of(cli, project("graph = line('a')", env=".env")) == ["a"]


def test_two_projects_in_one_process_never_get_each_others_keys(project, forget_imports):
    one, two = (project("graph = line('a')", folder=n, env={"KEY": f"secret {n}"}) for n in "ab")
    load_target(one)
    with pytest.raises(TargetError, match="different values to 'KEY'") as raised:
        load_target(two)
    assert os.environ["KEY"] == "secret a"
    assert "secret" not in str(raised.value)


def test_two_projects_in_one_process_never_get_each_others_modules(project, forget_imports):
    one, two = (project(f"graph = line({n!r})", "agent:graph", folder=n) for n in "ab")
    assert "a" in load_target(one).graph.nodes
    assert "b" in load_target(two).graph.nodes


FACTORIES = {
    "plain": "def graph(): return line('it')",
    "config": "def graph(config): return line(config['configurable']['graph_id']).compile()",
    "async": "async def graph(config): return line('it').compile()",
    "runtime": "def graph(r: 'ServerRuntime', c): return r.execution_runtime and line('it')",
    "context": "@contextmanager\ndef graph():\n yield line(a=is_open)\n OPEN.clear()",
    "async with": "@asynccontextmanager\nasync def graph():\n yield line(a=is_open)\n OPEN.clear()",
}


@pytest.mark.parametrize("kind", FACTORIES)
def test_a_factory_is_called_and_its_context_stays_open(cli, project, kind):
    start = "from contextlib import *\nOPEN = ['it']\nis_open = lambda state: {'log': OPEN}\n"
    assert log_of(cli, project(start + FACTORIES[kind])) == ["it"]


def test_an_entry_may_be_what_harnest_built(cli, put, write):
    write(
        "app.py",
        "graph = chain('ours', a=lambda v, context: context.deps).build('langgraph', deps=7)",
    )
    assert cli("run", put("langgraph.json", {"graphs": {"it": "./app.py:graph"}})).out == "7\n"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('{"graphs": {},}', "line 1"),
        ([], "lists no graphs"),
        ({"graphs": {"it": "./agent.py"}}, 'Write "./file.py:name"'),
        ({"graphs": {"it": {"description": ""}}}, 'Write "./file.py:name"'),
        ({"graphs": {"it": "./gone.py:graph"}}, "no such Python file"),
        ({"graphs": {"it": "gone:graph"}}, "No module named 'gone'"),
        ({"graphs": {"it": "./agent.ts:graph"}}, "Only Python"),
        ({"graphs": {"it": "./agent.py:grap"}}, "Did you mean 'graph'?"),
        ({"graphs": {"it": "./agent.py:number"}}, "is a int"),
        ({"graphs": {"it": "./agent.py:pair"}}, "It may take a config"),
        ({"graphs": {"it": "./agent.py:broken"}}, "failed to load: ZeroDivisionError"),
        ({"graphs": {"it": "./agent.py:graph"}, "env": ["A=1"]}, 'as "env"'),
        ({"graphs": {"it": "./agent.py:graph"}, "dependencies": "."}, 'as "dependencies"'),
    ],
)
def test_a_bad_config_is_named(cli, put, config, said):
    source = "graph, number = line('a'), 1\ndef pair(a, b): pass\ndef broken(): 1 / 0"
    put("agent.py", COUNTER + source)
    outcome = cli("check", put("langgraph.json", config))
    assert outcome.code == 2
    assert said in outcome.err
