"""Every case on every built-in backend, and the matrix in the docs.

Each trial must come to the verdict that the page records, and the page must be the matrix of
those verdicts. So the suite runs once, in any number of processes, and a stale page still fails.
"""

import re
from pathlib import Path

import pytest

from harnest_conformance import Finding, Report, trials

BACKENDS = ["native", "adk", "langgraph"]
TRIALS = trials(*BACKENDS, inapplicable=True)
PAGE = (Path(__file__).parents[1] / "docs/conformance.md").read_text(encoding="utf-8")
STALE = "The matrix in docs/conformance.md is stale. Run: make matrix"

_GAPS = {
    (subject, case): Finding(verdict, re.sub(r"\\(.)", r"\1", reason))
    for subject, case, verdict, reason in re.findall(
        r"^\| (\S+) \| `(\w+)` \| (unsupported|known failure) \| (.*) \|$", PAGE, re.MULTILINE
    )
}


def recorded(trial):
    if not trial.case.applies_to(trial.subject):
        return Finding("inapplicable")
    return _GAPS.get((trial.subject.name, trial.case.id), Finding("passed"))


@pytest.mark.parametrize("trial", [t for t in TRIALS if t.case.applies_to(t.subject)], ids=str)
def test_conformance(trial):
    finding, expected = trial.run(), recorded(trial)
    if finding.verdict == "failed":
        pytest.fail(f"{finding.reason}\n\n{finding.detail}", pytrace=False)
    if finding.verdict == "unavailable":
        pytest.skip(finding.reason)
    assert (finding.verdict, finding.reason) == (expected.verdict, expected.reason), STALE


def test_the_page_holds_the_matrix_of_those_verdicts():
    def without_versions(page):
        return re.sub(r"^\| Framework \|.*", "", page, flags=re.MULTILINE)

    report = Report({trial: recorded(trial) for trial in TRIALS})
    assert without_versions(report.within(PAGE)) == without_versions(PAGE), STALE
