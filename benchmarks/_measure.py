"""Measuring things side by side, so that their ratio means something on any machine."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_PER_UNIT = {"s": 1, "ms": 1e-3, "µs": 1e-6, "B": 1, "kB": 1e3, "MB": 1e6}


@dataclass(frozen=True)
class Row:
    """One comparison. Amounts are in seconds or bytes; `unit` is how they are shown."""

    work: str
    ours: float
    peer: str
    theirs: float
    unit: str
    target: float | None = None
    """The most that the ratio may be."""
    is_excused: bool = False
    """Its miss is known, and the docs say what stands in the way."""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio > self.target

    def cells(self) -> list[str]:
        target = "" if self.target is None else f"{self.target:g}" + ", missed" * self.is_missed
        peer = f"{self.peer}, {self._shown(self.theirs)}"
        return [self.work, self._shown(self.ours), peer, f"{self.ratio:#.3g}", target]

    def _shown(self, amount: float) -> str:
        amount /= _PER_UNIT[self.unit]
        return f"{amount:,.{int(amount < 100)}f} {self.unit}"


def best_of(
    *works: Callable[[], object], rounds: int = 7, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The least time, in seconds, of each work. They take turns, after a turn to warm up."""
    gc.collect()
    gc.freeze()  # Or a collection would walk every imported framework, and bill whoever is running.
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times, strict=True):
            gc.collect()
            began = clock()
            work()
            taken.append(clock() - began)
    gc.unfreeze()
    return [min(taken[1:]) for taken in times]


def run_program(name: str, *arguments: object) -> str:
    """What a script in `programs` prints, in a new process."""
    script = Path(__file__).with_name("programs") / f"{name}.py"
    return subprocess.check_output([sys.executable, script, *map(str, arguments)], text=True)
