"""How a command ends: its exit code, and what is said of an error or a warning."""

import warnings
from collections.abc import Generator
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any, NoReturn

import typer

from harnest._cli.screen import Screen
from harnest._loading.importing import TargetError
from harnest._tooling.reports import error_document, users_traceback
from harnest.errors import (
    GraphChangedError,
    GraphWarning,
    HarnestError,
    NodeError,
    RunBusyError,
    StoreError,
)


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
    """Turn a command's errors into messages and exit codes."""
    with closing(Screen(as_json)) as screen, _showing_warnings(screen):
        try:
            yield screen
        except GraphChangedError as error:
            _report(screen, GraphChangedError(in_commands_words(str(error))))
            leave(Code.BAD_INPUT)
        except HarnestError as error:
            _report(screen, error)
            leave(Code.FAILED if isinstance(error, StoreError | RunBusyError) else Code.BAD_INPUT)
        except KeyboardInterrupt:
            leave(Code.INTERRUPTED)


def in_commands_words(text: str) -> str:
    """Reword a library message that advises a keyword which no command line can pass."""
    return text.replace("allow_changed=True", "`harnest runs resume --allow-changed`")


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


def show_error(screen: Screen, error: HarnestError) -> None:
    """The message, after the traceback of the user's own code if that is what raised."""
    cause = error.__cause__ if isinstance(error, NodeError | TargetError) else None
    if cause and not type(cause).__module__.startswith("harnest."):  # Ours say it all in words.
        screen.note(users_traceback(cause))
    screen.note(f"error: {error}", "red")
