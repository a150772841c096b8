"""What a `Runner` and a `Worker` ask of a service that drives runs on other machines.

A *claim* is the header with which a run was handed over. Failures are raised as `BackendError`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from harnest._core.formats import Data
from harnest._storage.stores.protocol import RunInfo, Store


class RunHandle(ABC):
    """One run in the service's hands, from a start or a resume until it stops."""

    has_ended = False
    """Whether `follow` has seen it stop."""

    @property
    @abstractmethod
    def store(self) -> Store:
        """The service's own store. To write a run here as queued or running is to start it."""

    @abstractmethod
    async def start(self, claim: RunInfo) -> None:
        """Start on a run that is in a shared store."""

    @abstractmethod
    async def follow(
        self, claim: RunInfo, report: Callable[[Data | None], None] | None
    ) -> RunInfo | None:
        """Wait for the run to stop, and return its result's header; `None` if the claim was lost.

        `report` takes each event, and `None` between one segment and the next.
        """

    @abstractmethod
    async def stop(self, claim: RunInfo) -> None:
        """Stop the run, and leave it to be resumed (E4)."""


class Service(ABC):
    """What `Backend.driver` returns if its `Driver` lives inside a service."""

    @property
    @abstractmethod
    def place(self) -> Hashable:
        """Equal for the services that one call of `serve` must serve together."""

    @property
    @abstractmethod
    def store(self) -> Store:
        """Where runs are with `store=None`. Its methods may block, though it is not `durable`."""

    @abstractmethod
    async def check(self, needs_worker: bool) -> None:
        """Raise if a run could not begin now."""

    @abstractmethod
    def handle(self, is_streamed: bool, trace: Data) -> RunHandle:
        """For one start or resume. `trace` is the caller's span, for `Segment.run`."""

    @abstractmethod
    def is_abandoned(self, claim: RunInfo) -> bool:
        """Whether the service has let go of a run in a shared store, or never had it. Blocks."""

    @abstractmethod
    def notify(self, claim: RunInfo) -> None:
        """Tell the service that a run was cancelled in the shared store. Blocks."""

    @abstractmethod
    async def serve(
        self,
        graphs: Sequence[tuple[Self, Store | None, Any]],
        stopping: asyncio.Event,
        concurrency: int | None,
        grace: float,
    ) -> None:
        """Take steps and execute tasks until `stopping` is set.

        `graphs` has, for each graph, its service, its shared store and its `deps`.
        """
