"""Why Studio refuses a request."""

from harnest.errors import HarnestError


class StudioError(HarnestError):
    """The request, or the command, asks for something that cannot be done."""


class NotFoundError(StudioError):
    """There is no such file, step, task or comparison."""


class NotOpenError(StudioError):
    """A Python file is needed that the user has not asked to import."""


class FileTakenError(StudioError):
    """A new document would replace a file."""


class TooLargeError(StudioError):
    """The request's body is beyond the limit."""
