"""LangGraph's own programs as Harnest graphs.

LangGraph's code still calls each node, parses its update and asks its branches. What that *writes*
is translated here into writes, routes and sends, and Harnest's core takes the steps, one for each
of LangGraph's. `lowering.py` has the shape of the graph.
"""

from typing import Any

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel.protocol import PregelProtocol

from harnest import Graph, NotPortableError
from harnest_langgraph._importing.lowering import lower
from harnest_langgraph._importing.original import comparable, run_original
from harnest_langgraph._importing.presenting import question_in, reply_in
from harnest_langgraph._importing.program import Program, compiled
from harnest_langgraph._importing.refusals import NO_STATE_GRAPH, refusals


class LangGraphImporter:
    run_original = staticmethod(run_original)
    comparable = staticmethod(comparable)
    question_in = staticmethod(question_in)
    reply_in = staticmethod(reply_in)

    def accepts(self, program: object) -> bool:
        return isinstance(program, StateGraph | PregelProtocol)

    def import_graph(self, program: Any) -> Graph:
        graph = compiled(program)
        if not isinstance(graph, CompiledStateGraph):
            problems = [("", NO_STATE_GRAPH)]
        elif not (problems := [*refusals(graph)]):
            return lower(Program(graph))
        raise NotPortableError(f"Graph {graph.get_name()!r} cannot be imported:", problems=problems)
