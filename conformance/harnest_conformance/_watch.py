"""What is noted of the case that is running. A process runs one case at a time.

Not a context variable, since a backend may run nodes, and so gates, in any context.
"""

from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from harnest import Graph, HarnestError, UnsupportedError

DEFAULT_TIMEOUT = 60.0


@dataclass
class Watch:
    timeout: float = DEFAULT_TIMEOUT
    graphs: list[tuple[Graph, tuple[Any, ...]]] = field(default_factory=list)
    """Each graph that was run, with its input if that is known."""
    last_error: HarnestError | None = None
    """That of the latest run, which a case may never look at."""
    ended: Future[None] = field(default_factory=Future)
    is_stuck: bool = False
    """The case could not be stopped, and still has a thread of this process."""

    @property
    def patience(self) -> float:
        """Seconds until a gate that nobody opens fails the case."""
        return self.timeout / 4

    def end(self, error: BaseException | None = None) -> None:
        """The first ending counts."""
        with suppress(InvalidStateError):
            self.ended.set_exception(error) if error else self.ended.set_result(None)


current: Watch | None = None


def patience() -> float:
    return (current or Watch()).patience


def note_ending(error: HarnestError | None) -> None:
    (current or Watch()).last_error = error


@contextmanager
def noting(graph: Graph, *input: Any) -> Iterator[None]:
    """Around building `graph` and running it."""
    watch = current or Watch()
    watch.graphs.append((graph, input))
    try:
        yield
    except UnsupportedError as error:
        # The case may be at a gate, waiting for a run that will now never start.
        if error.capability:
            watch.end(error)
        raise
