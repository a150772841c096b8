"""The backend's entry points: `Graph.build("temporal")`, and a `Runner`'s service."""

import math
import os
import uuid
from typing import Any

from temporalio.client import Client

from harnest import BackendError
from harnest.backend import Capabilities, Plan
from harnest_temporal._driver import Tolerance
from harnest_temporal._lowering import Lowered, lower
from harnest_temporal._server import NO_ADDRESS, Server, settings
from harnest_temporal._service import TemporalService

_LOST_AFTER = 10.0
_STORE_TRIES = 10


class TemporalBackend:
    framework = "temporalio"
    capabilities = Capabilities(
        level=1,
        lacks={
            "caller_context": "Nodes run on workers, which the caller's variables do not reach.",
            "caller_deps": "Nodes run on workers, so deps is given to the worker, not to a call.",
            "original_exceptions": (
                "An exception stays on its worker. The cause has its name, text and traceback."
            ),
            "start_order": "Tasks are queued in task order, but workers take them up in any order.",
        },
    )

    def owns(self, node: object) -> bool:
        return False

    def trial_options(self) -> dict[str, Any]:
        if "target_host" not in settings():
            raise BackendError(NO_ADDRESS, is_unconfigured=True)
        return {"task_queue": f"harnest-trial-{uuid.uuid4().hex}"}

    def build(self, plan: Plan, *, deps: Any = None, lost_after: float = _LOST_AFTER) -> Lowered:
        return lower(plan, deps, Tolerance(_seconds("lost_after", lost_after), _STORE_TRIES))

    def driver(
        self,
        plan: Plan,
        *,
        address: str | None = None,
        namespace: str | None = None,
        task_queue: str | None = None,
        client: Client | None = None,
        patience: float = 30.0,
        lost_after: float = _LOST_AFTER,
        store_tries: int = _STORE_TRIES,
    ) -> TemporalService:
        queue = task_queue or os.environ.get("TEMPORAL_TASK_QUEUE") or f"harnest-{plan.name}"
        if not isinstance(queue, str) or not queue.isprintable() or {*"'\\/"} & {*queue}:
            raise BackendError(
                f"A task queue's name is text with no quote or slash, not {queue!r}."
            )
        if client is not None and (address or namespace or not isinstance(client, Client)):
            raise BackendError(
                "client= takes a connected Client, in place of address and namespace."
            )
        way = client or settings(address, namespace)
        if isinstance(way, dict) and "target_host" not in way:
            raise BackendError(NO_ADDRESS)
        server = Server(way, queue, _seconds("patience", patience))
        if type(store_tries) is not int or not 0 < store_tries < 2**31:
            raise BackendError(f"store_tries is a whole number above 0, not {store_tries!r}.")
        tolerance = Tolerance(_seconds("lost_after", lost_after), store_tries)
        return TemporalService(plan, server, tolerance)


def _seconds(name: str, value: float) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise BackendError(f"{name} is a number of seconds above 0, not {value!r}.")
    return value


backend = TemporalBackend()
