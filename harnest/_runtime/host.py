"""What the engine asks of whoever is running a node."""

from typing import TYPE_CHECKING, Any

from harnest._model.context import GraphContext
from harnest.events import Message

if TYPE_CHECKING:
    from harnest._core.ledger import Outcome
    from harnest._core.plan import Sent
    from harnest._runtime.attempts import Attempt
    from harnest._runtime.scope import Scope


class Suspended(Exception):
    """Raised by `Host.run_own` when the framework has interrupted its own node.

    The task is left unfinished, and runs again when the framework comes back to it. That takes the
    framework's own persistence, which knows only the top graph's nodes; anywhere else the task
    fails with `UnsupportedError`.
    """


class Host:
    """A backend's services to the tasks of one node. As it stands, a plain asyncio scheduler."""

    async def run_graph(self, scope: "Scope") -> None:
        """Run a graph until `scope.advance()` names no more nodes."""
        while await scope.advance():
            await scope.run_steps(self)

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        """Run a node that `Backend.owns`, and give its output or an `Event`."""
        raise NotImplementedError(f"{type(self).__name__} runs no nodes of a framework's own.")

    async def _run_sent(self, work: "Sent", attempt: "Attempt") -> "Outcome":
        raise NotImplementedError(f"{type(self).__name__} sends no calls to other processes.")

    def say(self, message: Message) -> None:
        """Show a message in the framework's own stream. Called on the event loop."""
