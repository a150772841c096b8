"""Under a cap on memory and time, every input gives a result or a Harnest error.

With HARNEST_STRESS=full these try many more inputs, and with HARNEST_STRESS_SEED other ones.
"""

from functools import cache

import pytest
from stress_harness import IS_FULL, fuzz, size

# How many inputs to try, quickly and in full; and outcomes which show that they get far enough.
FUZZERS = {
    "stress_values:objects": (1000, 100_000, "ok ValueTypeError"),
    "stress_values:trees": (1000, 100_000, "ok ValueTypeError"),
    "stress_values:types": (500, 50_000, "ok ResumeError"),
    "stress_records:records": (250, 20_000, "completed paused failed StoreError"),
    "stress_records:headers": (80, 4000, "completed StoreError"),
    "stress_records:packed_values": (50, 3000, "completed StoreError"),
    "stress_records:directory_files": (30, 2000, "completed StoreError"),
    "stress_records:sqlite_files": (30, 2000, "completed StoreError"),
    "stress_records:sessions": (500, 20_000, "completed paused StoreError"),
    "stress_documents:structures": (40, 2000, "completed DocumentError"),
    "stress_documents:texts": (120, 10_000, "sound refused"),
    "stress_documents:templates": (150, 5000, "rendered refused"),
    "stress_documents:conditions": (50, 3000, "yes no DocumentError"),
    "stress_paths:value_paths": (15, 600, "completed DocumentError"),
    "stress_paths:node_paths": (10, 400, "completed"),
    "stress_paths:targets": (300, 20_000, "ok TargetError"),
    "stress_paths:store_addresses": (60, 4000, "used StoreError"),
    "stress_paths:run_ids": (25, 2000, "ok RunIdError"),
}

pytestmark = [pytest.mark.xdist_group("fuzzers"), pytest.mark.timeout(size(300, 3600))]


@cache
def report_of_all():
    return fuzz({name: quick for name, (quick, _, _) in FUZZERS.items()})


@pytest.mark.parametrize("name", FUZZERS)
def test_every_input_gives_a_result_or_a_harnest_error(name):
    quick, full, expected = FUZZERS[name]
    report = (fuzz({name: full}) if IS_FULL else report_of_all())[name]
    print(dict(report.outcomes))
    assert not report.faults, "\n\n".join(report.faults)
    assert report.outcomes.total() == size(quick, full)
    assert set(expected.split()) <= report.outcomes.keys()


def test_the_harness_notices_a_bare_error_and_too_much_memory_or_time():
    names = ["bare_error", "too_much_memory", "too_much_time"]
    bare, memory, time = fuzz({f"stress_planted:{name}": 9 for name in names}, 0.3).values()
    assert bare.outcomes.keys() == {"ok", "fault"} and "KeyError" in bare.faults[0]
    assert "it ran out of memory" in memory.faults[0]
    assert "too_much_time --first 0: ended by SIGPROF" in time.faults[0]
