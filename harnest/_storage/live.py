"""The drivers of this process, so that a `cancel` made here reaches them at once (E4)."""

from typing import Protocol


class Watcher(Protocol):
    run_id: str

    def wake(self) -> None:
        """Look at the run's header. Blocks, in any thread."""


watchers: set[Watcher] = set()


def look_now(run_id: str) -> None:
    """Notify any driver in this process that its run has changed."""
    for watcher in watchers.copy():
        if watcher.run_id == run_id:
            watcher.wake()
