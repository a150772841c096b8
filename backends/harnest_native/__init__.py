"""The native backend: a plain asyncio loop over the steps, with no framework."""

from typing import Any

from harnest import Runner
from harnest.backend import Capabilities, Driver, Plan

__all__ = ["backend"]


class NativeBackend:
    framework = None
    capabilities = Capabilities(level=1)

    def owns(self, node: object) -> bool:
        return False

    def build(self, plan: Plan, *, store: Any = None, deps: Any = None) -> Runner:
        return Runner(plan, "native", store, deps=deps)

    def driver(self, plan: Plan) -> Driver:
        return Driver()


backend = NativeBackend()
