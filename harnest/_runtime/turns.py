"""Starting the nodes of a wide step in task order, in whatever order a framework comes to them."""

from collections import deque
from collections.abc import Callable, Iterable


class Turns:
    def __init__(self, nodes: Iterable[str]) -> None:
        self._order = deque(nodes)
        self._arrived: dict[str, Callable[[], None] | None] = dict.fromkeys(self._order)

    def take(self, node: str, start: Callable[[], None]) -> None:
        """Call `start` as soon as every earlier node's has been called.

        Whoever comes last starts those who waited, so they begin in one pass of the event loop, and
        quick ones end in one. LangGraph looks at every task in each pass in which one has ended.
        """
        order, arrived = self._order, self._arrived
        if node in arrived:
            arrived[node] = start
        else:
            start()
        while order and (first := arrived[order[0]]):
            del arrived[order.popleft()]
            first()
