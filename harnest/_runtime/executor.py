"""How a backend has tasks executed and shown."""

from collections.abc import Awaitable
from typing import Any

from harnest._core.ledger import Outcome
from harnest._model.calls import CallHooks
from harnest._model.context import GraphContext
from harnest._runtime.attempt import Attempt
from harnest.events import Custom, Message


class Suspended(Exception):
    """Raised by `Driver.run_own` when the framework has interrupted its own node.

    The task is left unfinished, and runs again when the framework comes back to it. That takes the
    framework's own persistence, so anywhere but in a hosted run's top graph the task fails with
    `UnsupportedError`.
    """


class Executor:
    """The part of a `Driver` that concerns one task."""

    host: Any = None
    """The task's `context.host`."""
    calls: CallHooks | None = None
    """What takes part in the model call or the tool call that the task makes (H7)."""

    def execute(self, attempt: Attempt) -> Awaitable[Outcome]:
        """Make one attempt at a task that calls a function. Raises what the function raises."""
        return attempt.call()

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        """Run a node that the backend `owns`, and return its output or an `Event`."""
        raise NotImplementedError(f"{type(self).__name__} runs no nodes of a framework's own.")

    def emit(self, message: Message) -> None:
        """Show a message in the framework's own stream. It is called on the event loop."""

    def emit_custom(self, event: Custom) -> None:
        """As `emit`, for the data that a task gives to `context.emit`."""

    def withdraw(self, message: Message) -> None:
        """The tokens that were emitted with this one's id will never become a message (H8)."""
