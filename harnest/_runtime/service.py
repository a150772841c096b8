"""What a `Runner` and a `Worker` ask of a service that drives runs on other machines.

A *claim* is the header with which a run was handed over. Failures are raised as `BackendError`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from harnest._core.formats import Data
from harnest._storage.stores.protocol import RunInfo, Store

Report: TypeAlias = Callable[[Data | None], None]
"""Takes each event of a drive, and `None` between one stretch and the next."""


@dataclass(frozen=True)
class Served:
    """What a worker gives to one graph's runs."""

    service: Any
    store: Store | None
    deps: Any


class Drive(ABC):
    """One run in the service's hands, from a start or a resume until it stops."""

    has_ended = False
    """Whether `follow` has seen it end."""

    @property
    @abstractmethod
    def store(self) -> Store:
        """The service's own. To write a run here as queued or running is to begin the drive."""

    @abstractmethod
    async def begin(self, claim: RunInfo) -> None:
        """Begin with a run that is in a shared store."""

    @abstractmethod
    async def follow(self, claim: RunInfo, report: Report | None) -> RunInfo | None:
        """Wait for the end, and give the header of the result; `None` if it lost the run."""

    @abstractmethod
    async def stop(self, claim: RunInfo) -> None:
        """End it, and leave the run to be resumed (E4)."""


class Service(ABC):
    """What `Backend.driver` gives in place of a `Driver`."""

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
    def drive(self, is_streamed: bool) -> Drive: ...

    @abstractmethod
    def is_abandoned(self, claim: RunInfo) -> bool:
        """Whether the drive of a run in a shared store has ended, or never began. Blocks."""

    @abstractmethod
    def notify(self, claim: RunInfo) -> None:
        """Tell the drive that its run was cancelled in the shared store. Blocks."""

    @abstractmethod
    async def serve(
        self,
        served: Sequence[Served],
        stopping: asyncio.Event,
        concurrency: int | None,
        grace: float,
    ) -> None:
        """Take steps and make calls for all of `served`, until `stopping` is set."""
