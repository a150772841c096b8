"""`harnest worker`."""

import asyncio
import logging
import signal
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from typer import Argument, Option

from harnest._cli import options
from harnest._cli.driving import runner_for
from harnest._cli.exits import Code, UsageError, command, in_commands_words, leave, show_error
from harnest._cli.screen import Screen
from harnest._cli.storing import open_runs
from harnest._core.result import Result
from harnest._tooling.targets import load_target
from harnest.worker import Worker

_CONCURRENCY = "How many runs at once (default 4); on Temporal, how many tasks (default 100)."


def worker(
    targets: Annotated[list[str], Argument(metavar="TARGET...", help="The graphs to serve.")],
    concurrency: Annotated[
        int | None,
        Option("--concurrency", "-c", min=1, metavar="N", help=_CONCURRENCY),
    ] = None,
    backend: options.Backend = options.DEFAULT_BACKEND,
    until_idle: Annotated[
        bool, Option("--until-idle", help="Exit once there is no run to drive.")
    ] = False,
    grace: Annotated[
        float,
        Option("--grace", min=0, metavar="SECONDS", help="How long runs have to end on SIGTERM."),
    ] = 5.0,
    store: options.Store = options.DEFAULT_STORE,
) -> None:
    """Drive queued runs, answered runs, and runs whose driver died."""
    with command() as screen:
        runs = open_runs(store)
        runners = [runner_for(screen, load_target(target), backend, runs) for target in targets]
        report = partial(_report, screen)
        try:
            serving = Worker(runners, concurrency=concurrency, grace=grace, on_result=report)
        except ValueError as error:
            raise UsageError(str(error)) from None
        with _stopping_on_signals(serving) as received, _Complaints(screen).heard() as complaints:
            names = ", ".join(runner.name for runner in runners)
            screen.note(f"Serving {names} on {backend} from {runs.store!r}.")
            asyncio.run(serving.serve(until_idle=until_idle))
        if received:
            screen.note("Stopped. Unfinished runs can be resumed.")
            leave(Code.INTERRUPTED if signal.SIGINT in received else Code.COMPLETED)
        leave(Code.FAILED if complaints.count else Code.COMPLETED)


def _report(screen: Screen, result: Result) -> None:
    if result.error:
        show_error(screen, result.error)
    screen.say(f"{result.run_id} {result.status}")


@contextmanager
def _stopping_on_signals(serving: Worker) -> Generator[list[int], None, None]:
    """The first signal stops the worker cleanly. A second is handled as usual, and so at once."""
    received = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(number: int, frame: object) -> None:
        received.append(number)
        restore()
        serving.stop()

    usual = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield received
    finally:
        restore()


class _Complaints(logging.Handler):
    """Shows and counts the runs and stores that the worker could not deal with."""

    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.ERROR)
        self._screen = screen
        self.count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        self._screen.note(f"error: {in_commands_words(record.getMessage())}", "red")

    @contextmanager
    def heard(self) -> Generator["_Complaints", None, None]:
        logger = logging.getLogger("harnest.worker")
        logger.addHandler(self)
        try:
            yield self
        finally:
            logger.removeHandler(self)
