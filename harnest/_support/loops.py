"""Harnest's background event loops, each in a daemon thread and started at its first use.

There are two, as they cannot be one. Users' async nodes run on `NODES`, and may block it: one that
calls a sync method does so until that run is over. That run may need a model client, so connections
live on `CONNECTIONS`, where no node runs.
"""

import asyncio
import os
import threading
from contextlib import suppress
from typing import Final

NODES: Final = "harnest-loop"
CONNECTIONS: Final = "harnest-clients"

_lock = threading.Lock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_loops.clear)


def shared_loop(name: str) -> asyncio.AbstractEventLoop:
    """This process's loop of that name."""
    with _lock:
        if name not in _loops:
            _loops[name] = start_loop(name)
        return _loops[name]


def is_on(name: str) -> bool:
    """Whether the running coroutine is on the shared loop of that name."""
    return asyncio.get_running_loop() is _loops.get(name)


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    """A new loop in a thread of that name. Stopping the loop closes it and ends the thread."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while not loop.is_closed():
            # asyncio lets these two out of the loop, having given them to their task as well.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                loop.close()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop
