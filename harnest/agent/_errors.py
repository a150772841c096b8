"""What an agent's model task raises. As from any node, it is the `__cause__` of a `NodeError`."""


class ModelError(Exception):
    """The model gave no usable reply. `status` is the HTTP status, if there was one."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TransientModelError(ModelError):
    """A rate limit, a server's error, a lost connection or an empty reply: worth another try."""

    def __init__(
        self, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after


class ContextOverflowError(ModelError):
    """The request is too long for the model. An agent shortens it for as long as it can."""


class ReplyError(ModelError):
    """The replies did not fit `output_schema`, even after being sent back."""


class TurnLimitError(ModelError):
    """The model had not answered after `max_turns` calls, or the agents after `max_handoffs`."""
