"""Inside the workflow: keeping its history and its messages within the server's limits."""

import asyncio

from temporalio import workflow

from harnest_temporal import _limits as limits


class History:
    """Counts what one execution sends. All that it decides is the same in a replay."""

    def __init__(self, growth: float) -> None:
        self.growth = growth
        """How many bytes the user's codec makes of one."""
        self.is_overlong = False
        """Whether it goes on until it is full, as its run was too large to continue as new."""
        self.reserved: dict[int, int] = {}
        """By the number of a pending activity, the bytes that its result may take."""
        self._passed = 0
        self._digests: set[str] = set()
        self._scheduled = (0, 0.0)
        """A workflow task, known by the length of the history, and the bytes that it has sent."""
        self._tick: asyncio.Task[None] | None = None

    def has_room(self, size: int) -> bool:
        used = workflow.info().get_current_history_size() + sum(self.reserved.values())
        return used + size <= limits.FULL_BYTES

    @property
    def is_full(self) -> bool:
        is_long = workflow.info().get_current_history_length() > limits.FULL_EVENTS
        return is_long or not self.has_room(0)

    def should_end(self, event_bytes: int) -> bool:
        """Whether it is time to continue as new. `event_bytes` are held for a stream."""
        info = workflow.info()
        if self.is_overlong:
            return self.is_full
        return bool(self._passed) and (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > limits.HISTORY_EVENTS
            or info.get_current_history_size() > limits.HISTORY_BYTES
            or self._passed + event_bytes > limits.SEGMENT_BYTES
        )

    def schedule(self, size: int, is_shared: bool, texts: dict[str, str]) -> bool:
        """Count a request and the `texts` that it refers to, unless this workflow task is full."""
        sent = self.growth * (min(size, limits.SMALL_BYTES + 1000) if is_shared else size)
        task = workflow.info().get_current_history_length()
        before = self._scheduled[1] if self._scheduled[0] == task else 0
        if before and before + sent > limits.SCHEDULED_BYTES:
            return False
        self._scheduled = task, before + sent
        self._passed += size + sum(len(texts[digest]) for digest in texts.keys() - self._digests)
        self._digests.update(texts)
        return True

    async def next_workflow_task(self) -> None:
        if not self._tick or self._tick.done():  # One timer for all who wait.
            self._tick = asyncio.create_task(asyncio.sleep(0.001))
        await asyncio.shield(self._tick)
