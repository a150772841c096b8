import os
from pathlib import Path

import pytest

# No test may reach a Temporal server of the developer's; those that need one start their own.
for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
    if name != "TEMPORAL_CLI":
        del os.environ[name]
os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
os.environ.setdefault(
    "TEMPORAL_CLI", str(Path(__file__).parents[1] / ".cache/temporal/bin/temporal")
)

pytest.register_assert_rewrite("harnest_conformance")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _never_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _never_skipped_in_ci((yield))


def _never_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report
