"""ADK's own programs as Harnest graphs.

ADK's code still makes up each request, calls each tool and runs each function node, on a session
that the task rebuilds from the transcript and the state (`invocation.py`). What runs next is an
edge of the graph: `agents.py` has the shapes of ADK's agents, and `workflows.py` of its workflows.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from google.adk.apps import App
from google.adk.workflow import BaseNode

from harnest import Graph
from harnest.backend import importing


class AdkImporter:
    """Its modules are loaded at first use, as ADK's agents take a second to import."""

    def accepts(self, program: object) -> bool:
        return isinstance(program, App | BaseNode)

    def import_graph(self, program: Any) -> Graph:
        graph: Graph = import_module(f"{__name__}.lowering").import_graph(program)
        return graph

    def run_original(
        self,
        program: Any,
        input: Any,
        *,
        state: Mapping[str, Any] | None = None,
        answers: Sequence[Any] = (),
        deps: Any = None,
    ) -> list[importing.OriginalResult]:
        run = import_module(f"{__name__}.original").run_original
        return list(run(program, input, state, answers, deps))

    def comparable(self, value: Any) -> Any:
        """No output, state or prompt holds an id that ADK has made up."""
        return value
