import os

import pytest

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
