"""A trial is one case on one subject. Choosing trials, and the verdict on each."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from time import monotonic
from typing import Literal, TypeAlias, get_args
from unittest import SkipTest

from harnest import HarnestError, MissingExtraError, UnsupportedError
from harnest.backend import capabilities_of, load_backend
from harnest_conformance import _rules, _subject
from harnest_conformance._case import Case, all_cases
from harnest_conformance._explaining import explain, gist
from harnest_conformance._hosts import HOST_CAPABILITIES
from harnest_conformance._running import run_bounded
from harnest_conformance._subject import Need, Subject
from harnest_conformance._watch import Watch

Verdict: TypeAlias = Literal[
    "passed", "failed", "known failure", "unsupported", "unavailable", "inapplicable"
]


class SuiteError(HarnestError):
    """The suite cannot be run as asked."""


@dataclass(frozen=True)
class Finding:
    """How a trial came out."""

    verdict: Verdict
    reason: str = ""
    detail: str = ""
    """For a failure: the rule, the graphs, expected and actual, and how to repeat it."""
    seconds: float = 0.0
    is_stuck: bool = False
    """The case could not be stopped, so the process that ran it had better end."""


@dataclass(frozen=True)
class Trial:
    case: Case
    subject: Subject

    def __str__(self) -> str:
        return f"{self.subject.name}-{'+'.join(self.case.rules)}-{self.case.id}"

    @property
    def command(self) -> str:
        """What repeats this trial and no other."""
        words = [self.subject.backend, "--subject", self.subject.name, "--case", self.case.id]
        return f"harnest conformance {shlex.join(words)}"

    def check(self) -> None:
        """For a test: returns only if the trial passed, and skips if it proves nothing."""
        __tracebackhide__ = True
        finding = self.run()
        if finding.verdict == "failed":
            raise AssertionError(f"{finding.reason}\n\n{finding.detail}")
        if finding.verdict != "passed":
            raise SkipTest(f"{finding.verdict}: {finding.reason}")

    def run(self, timeout: float | None = None) -> Finding:
        """Run the case in this process, for `timeout` seconds or else the subject's."""
        if misfit := self.case.misfit(self.subject):
            return Finding("inapplicable", misfit)
        watch, began = Watch(timeout or self.subject.timeout), monotonic()
        finding = self._judged(self._attempt(watch))
        return replace(finding, seconds=monotonic() - began, is_stuck=watch.is_stuck)

    def lost(self, error: BaseException) -> Finding:
        """The finding if the process that ran this trial never gave one."""
        return self._judged(self._failure(error, Watch()))

    def _attempt(self, watch: Watch) -> Finding:
        gaps = capabilities_of(load_backend(self.subject.backend)).gaps
        lacks: dict[str | None, Finding] = {
            name: Finding("unsupported", f"{name}: {reason}") for name, reason in gaps.items()
        }
        for need in self.case.needs:
            if need in lacks:
                return lacks[need]
        if gap := self.case.gap(self.subject):
            return Finding("unsupported", gap)
        try:
            run_bounded(self.case.check, self.subject, watch)
        except KeyboardInterrupt:
            raise
        except UnsupportedError as error:
            return lacks.get(error.capability) or self._failure(error, watch)
        except MissingExtraError as error:
            return Finding("unavailable", str(error))
        except BaseException as error:
            return self._failure(error, watch)
        return Finding("passed")

    def _failure(self, error: BaseException, watch: Watch) -> Finding:
        detail = explain(self.case.rules, watch, error)
        reason = " ".join(gist(error).split())
        reason = reason if len(reason) <= 200 else f"{reason[:197]}..."
        return Finding("failed", reason, f"{detail}\n\nTo repeat: {self.command}")

    def _judged(self, finding: Finding) -> Finding:
        """In the light of the subject's known failures."""
        reason = self.subject.known_failures.get(self.case.id)
        if reason is None or finding.verdict == "unavailable":
            return finding
        if finding.verdict == "failed":
            return replace(finding, verdict="known failure", reason=reason)
        return Finding(
            "failed",
            f"listed as a known failure, but its verdict is {finding.verdict!r}",
            f"Remove it from the known failures of {self.subject.name}, which say: {reason}\n\n"
            f"To repeat: {self.command}",
        )


def trials(
    *backends: str,
    rules: Sequence[str] = (),
    cases: Sequence[str] = (),
    subjects: Sequence[str] = (),
    inapplicable: bool = False,
) -> list[Trial]:
    """Each case on each subject of `backends`.

    Args:
        backends: Their names.
        rules: Only the cases of these rules (`"J2"`) or groups (`"J"`), and those in `cases`.
        cases: Only the cases with these ids, and those of `rules`.
        subjects: Only the subjects of these names.
        inapplicable: Include the trials of a case that is not about the subject's way of running.

    Raises:
        BackendError: If a backend cannot be loaded.
        SuiteError: For an unknown name, a stale known failure, or a backend left with no trial.
    """
    if not __debug__:
        raise SuiteError("The suite needs assert statements. Run Python without -O.")
    if not backends:
        raise SuiteError("Name at least one backend.")
    if any(isinstance(names, str) for names in (rules, cases, subjects)):
        raise TypeError("trials takes rules, cases and subjects as lists.")
    found = [each for name in dict.fromkeys(backends) for each in _subject.subjects(name)]
    everything = {each.id: each for each in all_cases()}
    names = [subject.name for subject in found]
    if twice := {name for name in names if names.count(name) > 1}:
        raise SuiteError(f"Two subjects are named {min(twice)!r}. Rename one.")
    for subject in found:
        _check_declarations(subject)
        _check_known_failures(subject, everything)
    asked = {rule.upper() for rule in rules}
    _check_names("rule", asked, [*_rules.rules(), *(rule[0] for rule in _rules.rules())])
    _check_names("case", cases, list(everything))
    _check_names("subject", subjects, names)

    def is_wanted(case: Case) -> bool:
        is_of_a_rule = any(asked & {rule, rule[0]} for rule in case.rules)
        return is_of_a_rule or case.id in cases or not (rules or cases)

    chosen = [
        Trial(case, subject)
        for subject in found
        if subject.name in (subjects or names)
        for case in filter(is_wanted, everything.values())
    ]
    applicable = [trial for trial in chosen if trial.case.applies_to(trial.subject)]
    for backend in backends:
        if all(trial.subject.backend != backend for trial in applicable):
            raise SuiteError(f"Nothing to run on {backend!r}: no chosen case applies to it.")
    return chosen if inapplicable else applicable


def _check_names(kind: str, given: Iterable[str], known: Sequence[str], advice: str = "") -> None:
    for name in given:
        if name not in known:
            hint = "".join(f" Did you mean {n!r}?" for n in get_close_matches(str(name), known, 1))
            raise SuiteError(f"There is no {kind} {name!r}.{hint}{advice}")


def _check_declarations(subject: Subject) -> None:
    advice = f" It is declared by {subject.name}."
    needs = [name for names in get_args(Need) for name in get_args(names)]
    _check_names("way or capability", subject.offers, needs, advice)
    _check_names("host capability", subject.lacks, HOST_CAPABILITIES, advice)
    for name, reason in subject.lacks.items():
        if name in subject.offers:
            raise SuiteError(f"{subject.name} both offers and lacks {name!r}. Remove one.")
        if not isinstance(reason, str) or not reason.strip():
            raise SuiteError(f"Give the reason why {subject.name} lacks {name!r}.")


def _check_known_failures(subject: Subject, cases: dict[str, Case]) -> None:
    advice = f" Its entry in the known failures of {subject.name} is stale."
    _check_names("case", subject.known_failures, list(cases), advice)
    for id, reason in subject.known_failures.items():
        if misfit := cases[id].misfit(subject):
            raise SuiteError(f"Case {id!r} does not apply. {misfit}{advice}")
        if not isinstance(reason, str) or not reason.strip():
            raise SuiteError(f"Give the reason why {subject.name} is known to fail {id!r}.")
