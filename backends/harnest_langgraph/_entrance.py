"""Starting a nested graph's subgraph at its first node.

By way of `__start__` and `_enter`, it would take two more steps and two more checkpoints.
"""

import json
from typing import Any

from harnest_langgraph._calls import Call


class Entrance:
    """`graph` is a copy of the subgraph, whose input is the trigger of any node."""

    def __init__(self, subgraph: Any) -> None:
        self._layout = subgraph.layout
        self._triggers = {name: node.triggers[0] for name, node in subgraph.nodes.items()}
        self.graph = subgraph.copy({"input_channels": [*self._triggers.values(), "harnest_run"]})

    async def input_for(self, call: Call) -> dict[str, Any]:
        execution, session = call.execution, call.root.saver
        assert execution
        if not call.is_current or len(tasks := await execution.advance()) != 1:
            return {self._triggers[self._layout.enter]: None}
        call.alone = tasks[0].index
        given: dict[str, Any] = {self._triggers[self._layout.names[tasks[0].node]]: None}
        if session:
            patch = json.dumps(session.patch(execution))
            given["harnest_run"] = lambda: patch
        return given
