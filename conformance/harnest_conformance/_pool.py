"""Running trials in other processes, so that neither a hang nor a crash ends the suite."""

import faulthandler
import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from textwrap import indent
from time import monotonic
from typing import Any

from harnest_conformance._assertions import Mismatch
from harnest_conformance._case import case_in
from harnest_conformance._running import set_up, tear_down
from harnest_conformance._subject import subjects
from harnest_conformance._trial import Finding, Trial

_SET_UP_SECONDS = 300
_TEAR_DOWN_SECONDS = 10
_MOST_OUTPUT = 4000


class _Stopped(Exception):
    """Nobody wants the finding any more."""


def run_trials(
    trials: Sequence[Trial], *, jobs: int = 1, timeout: float | None = None
) -> Generator[tuple[Trial, Finding], None, None]:
    """Each trial with its finding, as they finish. The backends must be installed ones."""
    waiting: SimpleQueue[Trial] = SimpleQueue()
    finished: SimpleQueue[tuple[Trial, Finding] | Exception] = SimpleQueue()
    stopping = threading.Event()
    for trial in trials:
        if trial.case.applies_to(trial.subject):
            waiting.put(trial)
        else:
            finished.put((trial, trial.run()))

    def keep_busy(job: _Job) -> None:
        try:
            with suppress(Empty, _Stopped):
                while not stopping.is_set():
                    trial = waiting.get_nowait()
                    finished.put((trial, job.run(trial, timeout or trial.subject.timeout)))
        except Exception as error:
            finished.put(error)
        finally:
            job.close()

    with tempfile.TemporaryDirectory() as folder:
        pool = [_Job(Path(folder, str(n)), stopping) for n in range(min(jobs, waiting.qsize()))]
        threads = [threading.Thread(target=keep_busy, args=[job], daemon=True) for job in pool]
        for thread in threads:
            thread.start()
        try:
            for _ in trials:
                if isinstance(next_one := finished.get(), Exception):
                    raise next_one
                yield next_one
        finally:
            stopping.set()
            for thread in threads:
                thread.join()


class _Job:
    """A process that runs one trial after another, and is replaced if one of them spoils it."""

    def __init__(self, output: Path, stopping: threading.Event) -> None:
        self._output = output
        self._stopping = stopping
        self._process: Any = None
        self._pipe: Any = None

    def run(self, trial: Trial, timeout: float) -> Finding:
        began = monotonic()
        self._output.write_bytes(b"")
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._output))
            self._process.start()
            theirs.close()
        try:
            subject, case = trial.subject, (trial.case.check.__module__, trial.case.id)
            self._pipe.send((subject.backend, subject.name, case, timeout))
            self._receive(_SET_UP_SECONDS)
            # The process times the case itself, unless C code keeps its interpreter's lock.
            finding: Finding = self._receive(timeout * 1.5 + 2)
        except Mismatch as silence:
            self._process.kill()
            finding = replace(trial.lost(silence), seconds=monotonic() - began, is_stuck=True)
        except (EOFError, OSError):
            self._process.join(_TEAR_DOWN_SECONDS)
            death = Mismatch("a verdict", f"the process ended with code {self._process.exitcode}")
            finding = replace(trial.lost(death), seconds=monotonic() - began, is_stuck=True)
        output = self._output.read_text("utf-8", "replace")[-_MOST_OUTPUT:].strip()
        if finding.is_stuck:
            self.close()
        if finding.detail and output:
            account, _, repeat = finding.detail.rpartition("\n\n")
            return replace(
                finding, detail=f"{account}\n\noutput:\n{indent(output, '  ')}\n\n{repeat}"
            )
        return finding

    def _receive(self, seconds: float) -> Any:
        deadline = monotonic() + seconds
        while not self._pipe.poll(0.1):
            if self._stopping.is_set():
                raise _Stopped
            if monotonic() > deadline:
                raise Mismatch(f"a verdict within {seconds:g} seconds", "the process timed out")
        return self._pipe.recv()

    def close(self) -> None:
        if self._process:
            self._pipe.close()
            self._process.join(_TEAR_DOWN_SECONDS)
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(pipe: Any, output: Path) -> None:
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    for standard in (1, 2):
        os.dup2(descriptor, standard)
    faulthandler.enable()
    subjects_of = cache(subjects)
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            backend, name, which, timeout = pipe.recv()
            case = case_in(*which)
            (subject,) = (each for each in subjects_of(backend) if each.name == name)
            with suppress(RuntimeError):  # The trial reports it.
                set_up(subject)
            pipe.send("started")
            finding = Trial(case, subject).run(timeout)
            sys.stdout.flush()
            pipe.send(finding)
    try:
        tear_down()
    finally:
        os._exit(0)  # A stuck case may have left threads that an orderly exit would wait for.
