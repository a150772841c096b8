"""The order in which a step's tasks start, when a framework schedules them."""

from collections import deque
from collections.abc import Callable, Sequence

from harnest._core.task import Task


class Turns:
    """Starts a step's tasks in task order, in whatever order a framework comes to them (S4)."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._order = deque(task.index for task in tasks)
        self._arrived: dict[int, Callable[[], None] | None] = dict.fromkeys(self._order)

    def take(self, index: int, start: Callable[[], None]) -> None:
        """Call `start` as soon as every earlier task's has been called.

        Whoever comes last starts those who waited, so they begin in one pass of the event loop, and
        quick ones end in one. LangGraph looks at every task in each pass in which one has ended.
        """
        order, arrived = self._order, self._arrived
        if index in arrived:
            arrived[index] = start
        else:
            start()
        while order and (first := arrived[order[0]]):
            del arrived[order.popleft()]
            first()
