"""Runs the conformance suite's cases on a Temporal server that it starts for itself."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any

from harnest import MissingExtraError, Runner
from harnest.worker import Worker
from harnest_conformance import HostCapability, UnderRunner
from harnest_temporal.testing import DevServer, find_program

_KNOWN_FAILURES = {
    "more_than_a_million_tasks_in_a_step_are_refused": (
        "With no shared store its 10 MB input is refused first, as too large for Temporal."
    )
}

_NO_CALLS = "Temporal knows a model call or a tool call only as an activity."
_NO_CHAT = "Temporal keeps no chat."
_NO_STATE = "Temporal keeps no state that a caller can edit."
_LACKS: dict[HostCapability, str] = {
    **dict.fromkeys(("calls", "guards", "changing_guards", "call_limits"), _NO_CALLS),
    **dict.fromkeys(("chat", "given_messages", "message_edits"), _NO_CHAT),
    **dict.fromkeys(("state_edits", "breakpoints"), _NO_STATE),
    "rewind": "Each turn is a workflow of its own, so a reset takes back no session.",
    "withdrawal": "Temporal has no stream of tokens.",
    "context": "Nodes run in activities, where context.host is None.",
    "caller_options": "Temporal passes a workflow no configuration beside its input.",
}

__all__ = ["hosts"]


class OnTemporal(UnderRunner):
    """Each `Runner` has a task queue and a worker of its own: a case's nodes are closures."""

    lacks = _LACKS

    def __init__(self) -> None:
        super().__init__("temporal", timeout=300, known_failures=_KNOWN_FAILURES)
        self._address: str | None = None
        self._workers = ExitStack()

    @contextmanager
    def set_up_process(self) -> Iterator[None]:
        if not find_program():
            yield
            return
        with DevServer() as server:
            self._address = server.address
            yield

    @asynccontextmanager
    async def set_up_case(self) -> AsyncIterator[None]:
        if not self._address:
            raise MissingExtraError(
                "Put Temporal's command on the PATH, or name it in TEMPORAL_CLI."
            )
        try:
            yield
        finally:
            await asyncio.to_thread(self._workers.close)

    def runner_options(self) -> Mapping[str, Any]:
        options = {"patience": self.timeout, "lost_after": 30, "store_tries": 1}
        return {"address": self._address, "task_queue": uuid.uuid4().hex, **options}

    def prepare(self, runner: Runner) -> None:
        worker = Worker(runner, concurrency=1000, grace=0, takes_over=False)
        self._workers.enter_context(worker.in_background())


hosts = [OnTemporal()]
