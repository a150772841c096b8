"""The backend's entry points: `Graph.build("langgraph")`, and a `Runner`'s driver."""

from typing import Any

from langchain_core.runnables import Runnable
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from harnest.backend import Capabilities, Driver, Plan
from harnest_langgraph._driver import RunnerDriver
from harnest_langgraph._graph import BuiltGraph
from harnest_langgraph._importing import LangGraphImporter
from harnest_langgraph._lowering import lower_nested, lower_top


class LangGraphBackend:
    framework = "langgraph"
    capabilities = Capabilities(level=1)
    importer = LangGraphImporter()

    def owns(self, node: object) -> bool:
        return isinstance(node, Runnable)

    def build(
        self,
        plan: Plan,
        *,
        checkpointer: Checkpointer = None,
        store: BaseStore | None = None,
        deps: Any = None,
    ) -> BuiltGraph:
        return lower_top(plan, deps, checkpointer=checkpointer, store=store)

    def driver(self, plan: Plan) -> Driver:
        return RunnerDriver(lower_nested(plan, {}))


backend = LangGraphBackend()
