"""A real Temporal server of one's own, on loopback, for tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

from harnest import BackendError

__all__ = ["DevServer", "find_program"]

_START_SECONDS = 60.0
_SETTINGS = {
    # By default the server looks for new tasks at most 20 times a second.
    "history.transferProcessorMaxPollRPS": 10_000,
    "history.timerProcessorMaxPollRPS": 10_000,
    "history.visibilityProcessorMaxPollRPS": 10_000,
    # Four by default, each of which costs the server work long after its queue was last used.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}


def find_program() -> str | None:
    """Temporal's command: the file that `TEMPORAL_CLI` names, or `temporal` on the `PATH`."""
    return shutil.which(os.environ.get("TEMPORAL_CLI") or "temporal")


class DevServer:
    """`with DevServer() as server:` runs `temporal server start-dev` at `server.address`.

    Args:
        program: Temporal's command, if `find_program` would not find it.
        is_durable: Whether to keep workflows in a file, so that they outlast `kill` and `start`.
        settings: More of the server's dynamic configuration, by key, as JSON text or numbers.
    """

    def __init__(
        self,
        program: str | Path | None = None,
        *,
        is_durable: bool = False,
        settings: dict[str, str | int] | None = None,
    ) -> None:
        if not (program := program or find_program()):
            raise BackendError("Temporal's command is not on the PATH, nor named by TEMPORAL_CLI.")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"
        self._folder = tempfile.TemporaryDirectory(prefix="temporal-")
        self._log = Path(self._folder.name, "server.log")
        self._command = [str(program), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        self._command += ["--port", str(self._port)]
        if is_durable:
            self._command += ["--db-filename", str(self._log.with_name("temporal.db"))]
            self._command += ["--sqlite-pragma", "journal_mode=WAL"]
            self._command += ["--sqlite-pragma", "synchronous=NORMAL"]
        for key, value in (_SETTINGS | (settings or {})).items():
            self._command += ["--dynamic-config-value", f"{key}={value}"]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_SECONDS
        while "Metrics:" not in (said := self._log.read_text(errors="replace")):  # Its last line.
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise BackendError(f"The Temporal server did not start: {said[-2000:]}")
            time.sleep(0.02)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self.kill()
        self._folder.cleanup()
