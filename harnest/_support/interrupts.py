"""Keeps Ctrl-C out of a change to a store that is made on the caller's own thread.

It could come between taking a lock and noting so. A process that lives on, as a notebook does,
would then hold that lock for good.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def deferring_ctrl_c() -> Iterator[None]:
    """A second Ctrl-C does not wait. A program with its own handler keeps it."""
    pressed = False

    def note(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    deferred = False
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # This is not the main thread, which alone is interrupted.
            signal.signal(signal.SIGINT, note)
            deferred = True
    try:
        yield
    finally:
        if deferred:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt
