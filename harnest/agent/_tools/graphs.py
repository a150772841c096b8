"""A graph or an agent as a tool. Its call is a nested graph, so each task in it is saved."""

from typing import Any

from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._model.graph import Convertible, Graph
from harnest._model.structure import TOOL_CALL_KEY
from harnest.agent._output import Output
from harnest.agent._tools.options import check_name, check_options
from harnest.agent._tools.usable import Approval, Usable
from harnest.errors import GraphError

RUNNING = TOOL_CALL_KEY
"""The private state key that holds the call while its graph runs, with its "agent" and whether
the result will be "reviewed" by a hook."""

_ONE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


class GraphTool(Usable):
    """Its options are those of `tool`."""

    def __init__(
        self,
        given: Graph | Convertible,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: Approval | None = None,
        timeout: float | None = None,
        sequential: bool | None = None,
    ) -> None:
        convert = getattr(given, "_as_tool", None)  # An agent has a quiet form for this.
        self.graph: Graph = given if isinstance(given, Graph) else (convert or given.to_graph)()
        name, schema = name or self.graph.name, self.graph.input_schema
        try:
            self._input = None if schema is None else Output(schema)
            check_name(name)
            check_options(approval, timeout)
        except (TypeError, ValueError) as error:
            raise GraphError(f"Tool {name!r}: {error}") from None
        about = self.graph.description if description is None else description
        self.spec = ToolSpec(name, about, self._input.json_schema if self._input else _ONE_TEXT)
        self.approval, self.timeout, self.sequential = approval or False, timeout, bool(sequential)

    def __repr__(self) -> str:
        return f"<Tool {self.spec.name}>"

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        self._input_of(arguments)
        return arguments

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        """The input for `graph`, which the caller then runs."""
        return self._input_of(arguments)

    def _input_of(self, arguments: dict[str, Any]) -> Any:
        if self._input:
            return self._input.read(arguments)
        if list(arguments) != ["input"] or not isinstance(arguments["input"], str):
            raise ValueError("it takes one argument, 'input', which is text")
        return arguments["input"]
