import gc
import os
import signal
import sys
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

# A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("harnest_conformance")

# What the frameworks import never dies, and the collector would search it again and again.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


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


@pytest.fixture
def forget_imports(tmp_path):
    """Returns a function that unloads what came from this test's folder, as a new process has."""
    before = sys.modules.copy()

    def is_ours(module):
        fields = getattr(module, "__dict__", {})  # A folder with no `__init__.py` has only a path.
        return str(tmp_path) in str(fields.get("__file__") or fields.get("__path__"))

    def forget():
        for name, module in sys.modules.copy().items():
            if name.startswith("_harnest_") or (before.get(name) is not module and is_ours(module)):
                del sys.modules[name]

    yield forget
    forget()


@pytest.fixture(autouse=True)
def _imports_end_with_their_test(request):
    if "tmp_path" in request.fixturenames:
        request.getfixturevalue("forget_imports")
