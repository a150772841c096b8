"""How a command ends: its exit code, and what is said of an error or a warning."""

import ast
import importlib
import os
import traceback
import warnings
from collections.abc import Generator
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any, NoReturn

import typer

import harnest
from harnest._cli.screen import Screen
from harnest._importing import TargetError
from harnest.errors import GraphWarning, HarnestError, NodeError, RunBusyError, StoreError

_MACHINERY = (
    os.path.dirname(harnest.__file__) + os.sep,
    os.path.dirname(importlib.__file__) + os.sep,
    "<frozen importlib",
    ast.__file__,
)
"""How the files of frames that are no part of a user's traceback begin."""


class Code(IntEnum):
    COMPLETED = 0
    FAILED = 1
    BAD_INPUT = 2
    PAUSED = 3
    INTERRUPTED = 130


class UsageError(HarnestError):
    """The command line asks for something that cannot be done."""


def leave(code: Code) -> NoReturn:
    raise typer.Exit(code.value)


@contextmanager
def command(as_json: bool = False) -> Generator[Screen, None, None]:
    """Around the body of every command."""
    with closing(Screen(as_json)) as screen, _showing_warnings(screen):
        try:
            yield screen
        except HarnestError as error:
            _report(screen, error)
            leave(Code.FAILED if isinstance(error, StoreError | RunBusyError) else Code.BAD_INPUT)
        except SystemExit as error:  # Whatever its code, the command has not done its work.
            screen.note(_users_traceback(error))
            _report(screen, HarnestError("A node called sys.exit. Raise an exception instead."))
            leave(Code.FAILED)
        except KeyboardInterrupt:
            leave(Code.INTERRUPTED)


def _report(screen: Screen, error: HarnestError) -> None:
    show_error(screen, error)
    if screen.as_json:
        screen.emit({"error": error_document(error)})


@contextmanager
def _showing_warnings(screen: Screen) -> Generator[None, None, None]:
    """Show each graph warning once, however many times the graph is built."""
    shown = set()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, GraphWarning):
            usual(message, category, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            screen.note(f"warning: {message}", "yellow")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def error_document(error: HarnestError) -> dict[str, Any]:
    return {"type": type(error).__name__, "message": str(error), "node": error.node}


def show_error(screen: Screen, error: HarnestError) -> None:
    """The message, after the traceback of the user's own code if that is what raised."""
    if isinstance(error, NodeError | TargetError) and error.__cause__:
        screen.note(_users_traceback(error.__cause__))
    screen.note(f"error: {error}", "red")


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_MACHINERY)]
    return "".join(report.format()).rstrip()
