"""A document may name a LangChain or an ADK tool."""

from google.adk.tools import FunctionTool
from langchain_core.tools import tool

from harnest import Runner
from harnest.document import load

DOCUMENT = """
id: sums
nodes:
  - {id: begin, kind: begin}
  - {id: first, kind: tool_call, tool_id: theirs, arguments: {n: 2}}
  - {id: second, kind: tool_call, tool_id: guarded, arguments: {n: 5}}
  - {id: end, kind: end, output_template: "{{ nodes.first.text }} {{ nodes.second.text }}"}
edges:
  - {from_node: begin, to_node: first}
  - {from_node: first, to_node: second}
  - {from_node: second, to_node: end}
"""


def double(n: int) -> int:
    """Double it."""
    return 2 * n


def test_a_tool_call_runs_a_frameworks_tool_and_asks_for_its_confirmation(tmp_path):
    (path := tmp_path / "sums.yaml").write_text(DOCUMENT)
    tools = {"theirs": tool(double), "guarded": FunctionTool(double, require_confirmation=True)}
    runner = Runner(load(path, tools=tools))
    paused = runner.run("Go.")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: "yes"}).output == "4 10"
