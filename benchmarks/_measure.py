"""Timing two things side by side, so that the ratio means something on any machine."""

import gc
import time
from collections.abc import Callable


def best_of(
    *works: Callable[[], object], rounds: int = 7, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The least time, in seconds, of each work. They take turns, after a turn to warm up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times, strict=True):
            gc.collect()
            began = clock()
            work()
            taken.append(clock() - began)
    return [min(taken[1:]) for taken in times]


def report(what: str, ours: float, peer: str, theirs: float, target: float, unit: str) -> bool:
    """Print one line of a table, and say whether `ours / theirs` is within `target`."""
    ratio = ours / theirs
    verdict = "ok" if ratio <= target else "MISSED"
    print(
        f"{what:<44} {ours:>9.1f} {unit}  {peer:<26} {theirs:>9.1f} {unit}  "
        f"{ratio:>6.3f}x  (at most {target:g}x: {verdict})"
    )
    return ratio <= target
