"""Runs a fuzzer in a process of its own, under a cap on memory and on each input's time.

A fuzzer is a generator function. It gets a seeded source of chance, and yields one function that
makes an input, tries it and returns a word for what became of it. Any exception that escapes is a
fault. Input N depends only on the seed and N, so one can be tried again by itself:

    python tests/stress/stress_harness.py stress_values:trees --first 1234
"""

import argparse
import faulthandler
import importlib
import json
import logging
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harnest import HarnestError

IS_FULL = os.environ.get("HARNEST_STRESS") == "full"
SEED = os.environ.get("HARNEST_STRESS_SEED", "0")

MEMORY_BYTES = 2**30
CPU_SECONDS = 10.0
"""For one input. A template may take two by right, and a document has several."""
_STALL_SECONDS = 100
"""On the clock, for an input that waits for ever and so uses no processor."""


def size(quick, full):
    return full if IS_FULL else quick


@dataclass
class Report:
    outcomes: Counter
    faults: list[str]
    """One for each of the first places that raised; or the input that ended the process."""


def fuzz(counts, cpu_seconds=CPU_SECONDS):
    """A `Report` for each `module:function` in `counts`. They share a process, to start it once."""
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--cpu-seconds={cpu_seconds}", f"--folder={folder}"]
        child = subprocess.run(
            [sys.executable, __file__, *options, *(f"{name}={n}" for name, n in counts.items())],
            capture_output=True,
            text=True,
            errors="replace",
            # Each thread's own heap would reserve 64 MiB of the cap.
            env=os.environ | {"MALLOC_ARENA_MAX": "1", "PYTHONHASHSEED": "0"},
        )
        assert child.returncode <= 0, child.stderr
        found = map(json.loads, child.stdout.splitlines())
        reports = [Report(Counter(each["outcomes"]), each["faults"]) for each in found]
        if child.returncode:
            place = Path(folder, "place").read_text().strip()
            fault = f"{place}: ended by {signal.Signals(-child.returncode).name}"
            ended = Report(Counter(), [f"{fault}\n{child.stderr[-3000:]}"])
            reports += [ended] * (len(counts) - len(reports))
    return dict(zip(counts, reports, strict=True))


def outcome_of(use, *allowed):
    """The name of the error that `use` is refused with, else what it returns, else "ok".

    A refusal may not be one that only the cap on memory brought about, nor be too long to read.
    """
    try:
        word = use()
    except (HarnestError, *allowed) as error:
        assert not isinstance(error.__cause__, MemoryError), "it ran out of memory"
        assert 0 < len(str(error)) < 100_000
        return type(error).__name__
    return word if type(word) is str else "ok"


def _try_inputs(name, numbers, cpu_seconds, folder):
    module, _, function = name.partition(":")
    outcomes, faults, rng = Counter(), {}, random.Random(SEED)
    marker = os.open(folder / "place", os.O_WRONLY | os.O_CREAT)
    # Deep, so that a path with a few ".." in it is still inside the folder.
    (home := folder.joinpath(function, *"abcdefghi")).mkdir(parents=True)
    os.chdir(home)
    os.environ["HOME"] = str(home)
    with contextmanager(getattr(importlib.import_module(module), function))(rng) as try_one:
        for number in numbers:
            os.pwrite(marker, f"{name} --first {number}".ljust(80).encode(), 0)
            rng.seed(f"{SEED}:{number}")
            # These end the process, as nothing else can stop C code that is under way.
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            signal.alarm(_STALL_SECONDS)
            try:
                outcomes[try_one()] += 1
            except Exception as error:
                outcomes["fault"] += 1
                last = traceback.extract_tb(error.__traceback__)[-1]
                trace = "".join(traceback.format_exception(error, limit=-4))[-2500:]
                faults.setdefault((type(error), *last[:2]), f"{name} --first {number}: {trace}")
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(0)
    return {"outcomes": dict(outcomes.most_common()), "faults": list(faults.values())[:8]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzers", nargs="+", metavar="module:function[=count]")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cpu-seconds", type=float, default=CPU_SECONDS)
    parser.add_argument("--folder", help="To work in. The reports are then JSON.")
    given = parser.parse_args()
    for ending in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(ending, chain=True)
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    with tempfile.TemporaryDirectory() as own:
        for name, _, count in (each.partition("=") for each in given.fuzzers):
            numbers = range(given.first, given.first + int(count or 1))
            found = _try_inputs(name, numbers, given.cpu_seconds, Path(given.folder or own))
            lines = [json.dumps(found)] if given.folder else [*found["faults"], found["outcomes"]]
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
