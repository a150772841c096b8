"""Everything Harnest raises. The same fault raises the same class on every backend."""

from collections.abc import Iterable

__all__ = [
    "BackendError",
    "DuplicateBackendError",
    "GraphChangedError",
    "GraphError",
    "GraphWarning",
    "HarnestError",
    "MissingExtraError",
    "MissingFrameworkError",
    "NodeError",
    "NotPortableError",
    "ResumeError",
    "RouteError",
    "RunBusyError",
    "RunCancelledError",
    "RunCrashedError",
    "RunIdError",
    "RunNotFinishedError",
    "RunNotFoundError",
    "SchemaError",
    "StateConflictError",
    "StepLimitError",
    "StoreError",
    "UnknownBackendError",
    "UnreadableValueError",
    "UnsupportedError",
    "ValueTypeError",
]


class HarnestError(Exception):
    """The base of all Harnest errors. `node` is the path of the node at fault, if one is."""

    def __init__(self, message: str, *, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


class GraphError(HarnestError, ValueError):
    """A graph is malformed. `problems` holds every reason."""

    def __init__(self, message: str, *, problems: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems) or (message,)


class GraphWarning(UserWarning):
    """A graph is legal, but its shape rarely means what its author intended."""


class UnsupportedError(HarnestError):
    """A backend cannot do what a node asks of it. `capability` is the one it lacks, if any is."""

    def __init__(
        self, message: str, *, node: str | None = None, capability: str | None = None
    ) -> None:
        super().__init__(message, node=node)
        self.capability = capability


class NotPortableError(UnsupportedError):
    """A framework's program cannot be imported. `problems` has each node's path and the reason."""

    def __init__(
        self, message: str, *, node: str | None = None, problems: Iterable[tuple[str, str]] = ()
    ) -> None:
        self.problems = tuple(problems)
        lines = (f"\n  - {f'Node {at!r}: ' if at else ''}{why}" for at, why in self.problems)
        super().__init__(message + "".join(lines), node=node)


class BackendError(HarnestError):
    """A backend could not be found, loaded or configured.

    `is_unconfigured`: it needs a service and the user has named none, so nobody will miss it.
    """

    def __init__(
        self, message: str, *, node: str | None = None, is_unconfigured: bool = False
    ) -> None:
        super().__init__(message, node=node)
        self.is_unconfigured = is_unconfigured


class UnknownBackendError(BackendError, ValueError):
    """No backend has that name."""


class DuplicateBackendError(BackendError):
    """Two backends claim one name."""


class MissingFrameworkError(BackendError, ImportError):
    """The backend is known, but its framework is not installed in a release that it can use."""


class MissingExtraError(HarnestError, ImportError):
    """A part of Harnest needs a package that is not installed."""


class NodeError(HarnestError):
    """A node raised. The original exception is `__cause__`."""


class RouteError(HarnestError):
    """A task's route leads nowhere, or a run stopped short of `END`."""


class StateConflictError(HarnestError):
    """The tasks named in `nodes` wrote `key` in one step, and `key` has no reducer."""

    def __init__(self, message: str, *, key: str = "", nodes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.key = key
        self.nodes = tuple(nodes)


class StepLimitError(HarnestError):
    """A run needs more steps, or more tasks in one step, than it is allowed."""


class SchemaError(HarnestError, ValueError):
    """A graph's input or output does not fit its schema."""


class ValueTypeError(HarnestError, TypeError):
    """A value is not data, so it could not be carried between tasks or stored."""


class UnreadableValueError(ValueTypeError):
    """A stored value's class is not loaded, or has changed in a way that the value does not fit."""


class RunNotFoundError(HarnestError, LookupError):
    """No run has that id."""


class RunIdError(HarnestError, ValueError):
    """A new run's id is in use, or it or the session's id is not a short line of text."""


class RunBusyError(HarnestError):
    """The run is already being driven, or its session has an unfinished run."""


class RunCrashedError(HarnestError):
    """The process driving the run died time after time, so workers have abandoned it."""


class RunCancelledError(HarnestError):
    """The run was cancelled, so it has no output."""


class RunNotFinishedError(HarnestError):
    """The run is queued, running or paused, so it has no output yet."""


class ResumeError(HarnestError, ValueError):
    """A run cannot be resumed as asked. Nothing was changed.

    If an answer did not fit its open pause, `node` is the node that asked.
    """


class GraphChangedError(ResumeError):
    """The graph no longer has the shape that the run began with."""


class StoreError(HarnestError):
    """A stored run could not be read or written."""
