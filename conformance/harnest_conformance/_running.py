"""Running a case so that, whatever it or the backend does, the caller gets control back."""

import asyncio
import atexit
import sys
import threading
import traceback
import warnings
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from typing import Any

from harnest import GraphWarning
from harnest_conformance import _watch
from harnest_conformance._assertions import Mismatch
from harnest_conformance._subject import Subject
from harnest_conformance._watch import Watch

_set_up: dict[Subject, Exception | None] = {}
_resources = ExitStack()
tear_down = atexit.register(_resources.close)


class Hung(Mismatch):
    def __init__(self, seconds: float, stack: traceback.StackSummary) -> None:
        super().__init__(f"an end within {seconds:g} seconds", "the case timed out")
        self.stack = stack


def set_up(subject: Subject) -> None:
    """Once in a process. A failure is remembered, since it may have been slow in coming."""
    if subject not in _set_up:
        try:
            _resources.enter_context(subject.set_up_process())
            _set_up[subject] = None
        except Exception as error:
            _set_up[subject] = error
    if failure := _set_up[subject]:
        raise RuntimeError(f"{subject.name} could not be set up: {failure!r}") from failure


def run_bounded(
    check: Callable[[Subject], Awaitable[None]], subject: Subject, watch: Watch
) -> None:
    """In a thread with a loop of its own, so the limit holds even if that loop never turns."""
    set_up(subject)
    tasks: list[asyncio.Task[Any]] = []

    async def main() -> None:
        tasks.extend(asyncio.all_tasks())
        async with subject.set_up_case():
            try:
                await check(subject)
            except BaseException as error:
                watch.end(error)  # Before a tear-down can hide it, or hang.
                raise

    def work() -> None:
        try:
            asyncio.run(main())
        except BaseException as error:
            watch.end(error)
        watch.end()

    thread = threading.Thread(target=work, name="conformance-case", daemon=True)
    _watch.current = watch
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GraphWarning)  # Many cases have such shapes on purpose.
        thread.start()
        try:
            if not wait([watch.ended], watch.timeout).done:
                watch.end(Hung(watch.timeout, _whereabouts(thread, tasks)))
        finally:
            for task in tasks:
                with suppress(RuntimeError):  # The loop has closed.
                    task.get_loop().call_soon_threadsafe(_interrupt, task, watch)
            thread.join(watch.patience)
            watch.is_stuck = thread.is_alive()
            _watch.current = None
    watch.ended.result()


def _interrupt(task: "asyncio.Task[Any]", watch: Watch) -> None:
    """Cancel a case that was ended from outside. One that failed is tearing down already."""
    error = watch.ended.exception() if watch.ended.done() else KeyboardInterrupt()
    if isinstance(error, Hung | KeyboardInterrupt) or getattr(error, "capability", None):
        task.cancel()


def _whereabouts(thread: threading.Thread, tasks: list["asyncio.Task[Any]"]) -> Any:
    """What the case awaits, then what its thread is doing if that is not idle."""
    frames = []
    awaited: Any = tasks[0].get_coro() if tasks else None
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = awaited.cr_await
    top = sys._current_frames().get(thread.ident or 0)
    if top and top.f_globals.get("__name__") != "selectors":
        frames += reversed(list(traceback.walk_stack(top)))
    return traceback.StackSummary.extract(iter(frames))
