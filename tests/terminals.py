"""The `harnest` command as a process of its own, on a real terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

HARNEST = [sys.executable, "-m", "harnest"]


class Terminal:
    def __init__(self, arguments, stdout=None, **environment):
        self._master, slave = pty.openpty()
        self.process = subprocess.Popen(
            [*HARNEST, *arguments],
            stdin=slave,
            stdout=stdout or slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", **environment},
        )
        os.close(slave)
        self.raw = b""
        self._seen = 0

    @property
    def text(self):
        return re.sub(r"\x1b\[[?\d;]*[a-zA-Z]|\r", "", self.raw.decode(errors="replace"))

    @property
    def last_line(self):
        return self.text.splitlines()[-1]

    def _read(self):
        with suppress(OSError):  # How Linux says that the other end has closed.
            self.raw += (chunk := os.read(self._master, 4096))
            return bool(chunk)
        return False

    def expect(self, words):
        while (at := self.text.find(words, self._seen)) < 0:
            assert self._read(), f"{words!r} never appeared in:\n{self.text}"
        self._seen = at + len(words)

    def answer(self, keys):
        self.expect("\n> ")
        os.write(self._master, keys.encode())

    def interrupt_at_the_prompt(self):
        """Python's `input` misses a signal that comes between its prompt and its wait for keys."""
        self.expect("\n> ")
        while "State:\tS" not in Path(f"/proc/{self.process.pid}/status").read_text():
            time.sleep(0.01)
        self.process.send_signal(signal.SIGINT)

    def wait(self):
        while self._read():
            pass
        return self.process.wait()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
