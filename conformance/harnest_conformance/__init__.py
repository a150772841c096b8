"""The conformance suite: cases that name no backend, and the ways to run them on one."""

from harnest_conformance._case import Case, all_cases, case
from harnest_conformance._hosts import Guard, HostCapability
from harnest_conformance._pool import run_trials
from harnest_conformance._report import Report
from harnest_conformance._rules import rules
from harnest_conformance._subject import (
    Conversation,
    Heard,
    Need,
    Seen,
    Session,
    Subject,
    UnderRunner,
    subjects,
)
from harnest_conformance._trial import Finding, SuiteError, Trial, Verdict, trials

__all__ = [
    "Case",
    "Conversation",
    "Finding",
    "Guard",
    "Heard",
    "HostCapability",
    "Need",
    "Report",
    "Seen",
    "Session",
    "Subject",
    "SuiteError",
    "Trial",
    "UnderRunner",
    "Verdict",
    "all_cases",
    "case",
    "rules",
    "run_trials",
    "subjects",
    "trials",
]
