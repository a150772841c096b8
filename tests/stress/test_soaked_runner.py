"""Runs of every fate through one `Runner` leave no memory, thread, task or file behind.

With HARNEST_STRESS=full there are 100,000, through the store that a `Runner` has by default.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from stress_harness import size

pytestmark = pytest.mark.timeout(size(300, 3600))


def soak(backend, store, runs, warm_up, *more):
    options = [f"--backend={backend}", f"--store={store}", f"--runs={runs}", f"--warm-up={warm_up}"]
    program = Path(__file__).with_name("stress_soak.py")
    report = json.loads(subprocess.check_output([sys.executable, program, *options, *more]))
    print(report)
    assert report["fates"].keys() == {"completed", "failed", "paused", "cancelled", "running"}
    assert sum(report["fates"].values()) == runs
    return report


@pytest.mark.parametrize(
    ("backend", "store", "runs", "warm_up"),
    [
        # The default store is full, and so flat, once it has 1,000 finished runs.
        size(("native", "memory", 2250, 150), ("native", "default", 100_000, 40_000)),
        ("native", "sqlite", *size((100, 50), (2500, 1000))),
        ("native", "directory", *size((100, 50), (2500, 1000))),
        ("langgraph", "memory", *size((150, 100), (2500, 500))),
        ("adk", "memory", *size((150, 100), (2500, 500))),
    ],
)
def test_nothing_is_left_behind(backend, store, runs, warm_up):
    report = soak(backend, store, runs, warm_up)
    assert (report["leaks"], report["complaints"]) == ([], []), report
    assert report["after"]["tasks"] == 0


def test_a_planted_leak_of_each_kind_is_noticed():
    report = soak("native", "memory", 200, 100, "--leak")
    assert report["leaks"] == list(report["before"])
