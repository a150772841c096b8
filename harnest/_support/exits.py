"""Telling a failure of a user's code from a request to stop the program (E3)."""

import re
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from harnest._support.masking import masked_text


def is_interrupt(error: BaseException) -> bool:
    """Whether `error`, caught around a user's code, came from outside that code and must pass.

    Ctrl-C and whatever a signal handler raises do. Anything else, `SystemExit` included, is that
    code's own failure.
    """
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_interrupt, error.exceptions))
    if isinstance(error, Exception) or threading.current_thread() is not threading.main_thread():
        return False
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if isinstance(error, KeyboardInterrupt) and has_default_handler:
        return True  # That handler leaves no frame to recognise it by.
    trace = error.__traceback__
    while trace and not _is_signal_handler(trace.tb_frame):
        trace = trace.tb_next
    return trace is not None


def _is_signal_handler(frame: FrameType) -> bool:
    """A handler is given the frame that it interrupts. One that has deleted it is still set."""
    for value in frame.f_locals.values():
        for argument in value if type(value) is tuple else (value,):
            if argument is frame.f_back is not None:
                return True
    handlers = map(signal.getsignal, signal.valid_signals())
    return any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers)


class Carried(Exception):
    """Stands for its cause, which Python or asyncio would not pass on as an ordinary exception."""


def message_of(error: BaseException) -> str:
    """The text of an exception, with the exit code if it is or holds a `SystemExit`.

    Credentials are masked, as an HTTP library's error quotes its whole URL.
    """
    text = masked_text(error)
    if isinstance(error, BaseExceptionGroup):
        return "; ".join([text, *map(message_of, _exits_in(error))])
    # By name and text, which are all that is left of an error from another process.
    if type(error).__name__ != "SystemExit":
        return text
    if text in ("", "None") or re.fullmatch(r"-?\d+", text):
        return f"sys.exit was called with exit code {text.removeprefix('None') or 0}"
    return f"sys.exit was called with exit code 1: {text}"


def describe(error: BaseException) -> str:
    """The class and the message of an exception."""
    return ": ".join(filter(None, [type(error).__name__, message_of(error)]))


def _exits_in(error: BaseException | None) -> Iterator[SystemExit]:
    if isinstance(error, SystemExit):
        yield error
    elif isinstance(error, Carried):
        yield from _exits_in(error.__cause__)
    elif isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _exits_in(member)
