"""Graphs in the form that Primer's API gives them, which spells out every default."""

from datetime import datetime

from document_parts import branch, document, end, fan, graph_of, node, run, say, tee

from harnest import Runner
from harnest.document import check

DEFAULT_INPUT = "{% for m in initial_input %}{{ m.parts[0].text }}\n{% endfor %}"
INPUTS = {"input_template": DEFAULT_INPUT}
DEFAULTS = {
    "begin": {"input_schema": None},
    "end": {"output_template": "", "output_schema": None},
    "agent": INPUTS | dict.fromkeys(["response_format", "input_schema", "profile_id"]),
    "graph": INPUTS,
    "fan_out": {},
    "fan_in": {"aggregate_template": "", "output_schema": None},
    "tool_call": {"arguments": {}, "arguments_template": None, "output_schema": None},
}
SPEC = dict.fromkeys(
    ["target_node_id", "target_node_ids", "count", "source_node_id", "source_path"]
) | {"on_failure": "fail_fast"}


def exported(data):
    nodes = [{"description": None} | DEFAULTS[each["kind"]] | each for each in data["nodes"]]
    for each in nodes:
        if "specs" in each:
            each["specs"] = [SPEC | spec for spec in each["specs"]]
    edges = [{"kind": "conditional" if "router" in e else "static"} | e for e in data["edges"]]
    top = {"description": ""} | dict.fromkeys(["max_iterations", "on_max_iterations", "harness_id"])
    return top | data | {"nodes": nodes, "edges": edges}


def test_every_kind_loads_and_runs_with_its_defaults_spelt_out():
    copies = {"kind": "broadcast", "target_node_id": "copy", "count": 2}
    texts = "{% for r in nodes.copy + nodes['sub-graph'] %}{{ r.text }} {% endfor %}"
    nodes = [
        fan(copies, tee("sub-graph")),
        node("copy", "agent", agent_id="shouter"),
        node("sub-graph", "graph", graph_id="titled"),
        node("all", "fan_in", aggregate_template=texts),
        node("now", "tool_call", tool_id="misc__now"),
        end("{{ nodes.all.text }}{{ nodes.now.text }}"),
    ]
    route = branch("all", ("", "exists", None, "now"))
    data = exported(document(nodes, "start fan", "copy all", "sub-graph all", route, "now end"))
    given = {
        "agents": {"shouter": str.upper},
        "graphs": {"titled": str.title},
        "tools": {"misc__now": lambda: "noon"},
    }
    assert check(data, **given) == []
    assert run(data, "hi", **given).output == "HI HI Hi noon"


def test_ctx_tells_of_the_run():
    template = "{{ [ctx.graph_id, ctx.session_id, ctx.artifact_dir, ctx.workspace_id, ctx.now] }}"
    data = document([end(template, output_schema={})], "start end") | {"id": "my-graph"}
    *facts, now = Runner(graph_of(data)).run(run_id="r1").output
    assert facts == ["my-graph", "r1", "artifacts/r1", None]
    assert datetime.fromisoformat(now).tzinfo


def test_a_nodes_history_is_refused_at_load():
    data = document([say("a", "{{ nodes.start.history }}"), end()], "start a end")
    [problem] = check(data, tools={"echo": str})
    assert "a node has no 'history'" in problem.message
