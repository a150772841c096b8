"""The store that a command works on, and the command line that leads back to a run in it."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from harnest._cli.exits import UsageError
from harnest._cli.options import DEFAULT_BACKEND, DEFAULT_STORE, STORE_VARIABLE
from harnest._storage.archive import Runs
from harnest.errors import StoreError

_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|(\b\w*password=)[^&]*", re.IGNORECASE)


def open_runs(store: str) -> Runs:
    try:
        return Runs(store)
    except StoreError as error:  # Nothing has been read yet, so it is the argument that is wrong.
        raise UsageError(str(error)) from None


def unusual_options(store: str, backend: str) -> list[str]:
    """The options that a later command needs to use this store. A password is left out."""
    options = []
    if store != (os.environ.get(STORE_VARIABLE) or DEFAULT_STORE):
        options += ["--store", _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", store)]
    if backend != DEFAULT_BACKEND:
        options += ["--backend", backend]
    return options


@dataclass(frozen=True)
class WayBack:
    """The arguments that `harnest runs resume` needs to continue a run as this command did."""

    run_id: str
    store: str
    backend: str = DEFAULT_BACKEND
    target: str | None = None

    def command(self, *more: str) -> str:
        options = unusual_options(self.store, self.backend)
        if self.target:
            options += ["--target", self.target]
        options += more
        if self.run_id.startswith("-"):
            return shlex.join([*program(), "runs", "resume", *options, "--", self.run_id])
        return shlex.join([*program(), "runs", "resume", self.run_id, *options])

    def answering(self, pause_id: str, answer: str) -> str:
        return self.command("--answer", f"{pause_id}={answer}")


def spelled(choice: str | int | bool) -> str:
    """What to type for `choice`."""
    if isinstance(choice, str) and re.fullmatch(r"\w[\w .-]*", choice):
        return choice
    return json.dumps(choice, ensure_ascii=not str(choice).isprintable())


def program() -> list[str]:
    """How this command was started, which may be from an environment that is not activated."""
    started = Path(sys.argv[0])
    if started.parts[-2:] == ("harnest", "__main__.py"):
        return [sys.executable, "-m", "harnest"]
    if started.stem == "harnest" and shutil.which("harnest") != sys.argv[0]:
        return [sys.argv[0]]
    return ["harnest"]
