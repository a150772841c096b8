"""`harnest check` and `harnest backends`."""

from importlib.metadata import version

SUSPECT = """
graph = Graph("forked", {"a": abs, "b": abs}, [Edge(START, "a"), Edge(START, "b")])
root_agent = graph.build("native")
"""


def test_a_sound_graph_passes_and_does_not_run(cli, write):
    write("flow.py", "graph = chain('flow', a=lambda value: 1 / 0)")
    outcome = cli("check", "flow.py", "-b", "adk", "-b", "langgraph")
    assert outcome.code == 0
    assert outcome.out == "flow: 0 problems, 0 warnings. Lowered to adk, langgraph.\n"


def test_every_problem_is_listed(cli, write):
    write("flow.py", "Graph('g', {'find': abs}, [Edge(START, 'fnd'), Edge('find', START)])")
    outcome = cli("check", "flow.py", "--json")
    assert (outcome.code, outcome.json["ok"]) == (1, False)
    assert len(outcome.json["problems"]) >= 2
    assert "Did you mean 'find'?" in outcome.json["problems"][0]
    assert cli("check", "flow.py").out.count("problem: ") == len(outcome.json["problems"])
    assert cli("run", "flow.py").code == 2


def test_a_warning_is_shown_once_and_fails_only_if_strict(cli, write):
    outcome = cli("check", write("flow.py", SUSPECT), "-b", "native")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.count("warning: Graph 'forked'") == 1
    assert cli("check", "flow.py", "--strict").code == 1
    assert cli("run", "flow.py", "-i", "1").err.count("warning: Graph 'forked'") == 1


def test_an_agent_that_cannot_be_found_is_a_problem(cli, write):
    outcome = cli("check", write("flow.py", "graph = chain('flow', a='writer')"))
    assert outcome.code == 1
    assert "there is no agent 'writer'" in outcome.out


def test_a_frameworks_own_node_is_a_problem_only_on_other_backends(cli, write):
    write(
        "flow.py",
        """
        from langchain_core.runnables import RunnableLambda
        graph = chain("flow", own=RunnableLambda(abs))
        """,
    )
    assert cli("check", "flow.py").code == 0
    assert cli("check", "flow.py", "-b", "langgraph").code == 0
    outcome = cli("check", "flow.py", "-b", "native")
    assert outcome.code == 1
    assert "Backend 'native' cannot run node 'own'" in outcome.out


def test_backends_are_listed_with_their_versions(cli):
    rows = [line.split() for line in cli("backends").out.splitlines()]
    assert ["adk", "google-adk", version("google-adk"), "ready"] in rows
    assert ["native", "-", "ready"] in rows


def test_a_missing_framework_is_listed_with_the_reason(cli, install_backend):
    install_backend("absent", "import absent_framework")
    [absent] = [each for each in cli("backends", "--json").json if each["name"] == "absent"]
    assert absent["available"] is False
    assert "needs the module 'absent_framework'" in absent["problem"]
