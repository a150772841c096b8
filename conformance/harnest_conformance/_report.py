"""The findings of a run of the suite, as JSON, JUnit XML and a Markdown matrix."""

import platform
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, get_args
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harnest.backend import load_backend
from harnest_conformance._rules import rules
from harnest_conformance._trial import Finding, Trial, Verdict

MARKERS = _BEGIN, _END = "<!-- matrix -->", "<!-- /matrix -->"
"""The lines between which a page holds the matrix."""

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Report:
    def __init__(self, findings: Mapping[Trial, Finding]) -> None:
        self.by_subject: dict[str, dict[Trial, Finding]] = {}
        self._backends: dict[str, str] = {}
        for trial, finding in findings.items():
            self.by_subject.setdefault(trial.subject.name, {})[trial] = finding
            self._backends[trial.subject.name] = trial.subject.backend

    def counts(self, subject: str) -> dict[Verdict, int]:
        counts = Counter(finding.verdict for finding in self.by_subject[subject].values())
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @property
    def problems(self) -> list[str]:
        """Why the run has failed. Empty if it has not."""
        totals: dict[str, Counter[Verdict]] = {}
        for subject, backend in self._backends.items():
            totals.setdefault(backend, Counter()).update(self.counts(subject))
        return [
            f"{total['failed']} failed on {backend}."
            if total["failed"]
            else f"No case ran on {backend}."
            for backend, total in totals.items()
            if total["failed"] or not (total["passed"] or total["known failure"])
        ]

    def framework(self, subject: str) -> str:
        """Its distribution and version. Empty if the backend has none."""
        return " ".join(filter(None, self._framework(subject)))

    def _framework(self, subject: str) -> tuple[str | None, str | None]:
        if name := load_backend(self._backends[subject]).framework:
            with suppress(PackageNotFoundError):
                return name, version(name)
        return name, None

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "ok": not self.problems,
            "problems": self.problems,
            "harnest": version("harnest"),
            "python": platform.python_version(),
            "subjects": [self._subject_json(name) for name in self.by_subject],
        }

    def _subject_json(self, name: str) -> dict[str, Any]:
        framework, its_version = self._framework(name)
        return {
            "name": name,
            "backend": self._backends[name],
            "framework": framework,
            "version": its_version,
            "counts": self.counts(name),
            "cases": [
                {
                    "id": trial.case.id,
                    "rules": list(trial.case.rules),
                    "verdict": finding.verdict,
                    "reason": finding.reason,
                    "detail": finding.detail,
                    "seconds": round(finding.seconds, 3),
                }
                for trial, finding in self.by_subject[name].items()
            ],
        }

    def to_junit(self) -> str:
        """Whatever neither passed nor failed is skipped, with its verdict as the type."""
        root = Element("testsuites", name="harnest conformance")
        for name, findings in self.by_subject.items():
            counts = self.counts(name)
            suite = _element(
                root,
                "testsuite",
                name=name,
                tests=len(findings),
                failures=counts["failed"],
                errors=0,
                skipped=len(findings) - counts["failed"] - counts["passed"],
                time=f"{sum(finding.seconds for finding in findings.values()):.3f}",
            )
            properties = SubElement(suite, "properties")
            _element(properties, "property", name="harnest", value=version("harnest"))
            _element(properties, "property", name="framework", value=self.framework(name))
            for trial, finding in findings.items():
                group, seconds = f"{name}.{trial.case.rules[0]}", f"{finding.seconds:.3f}"
                test = _element(
                    suite, "testcase", classname=group, name=trial.case.id, time=seconds
                )
                if finding.verdict != "passed":
                    tag = "failure" if finding.verdict == "failed" else "skipped"
                    note = _element(test, tag, type=finding.verdict, message=finding.reason)
                    note.text = _as_xml(finding.detail)
        indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'

    def to_markdown(self) -> str:
        """A row for each subject, then one for each case that applies and did not pass."""
        subjects = [["Subject", "Framework", "Cases passed", "Rules that do not apply"]]
        gaps = []
        for name, findings in self.by_subject.items():
            applicable = {t: f for t, f in findings.items() if f.verdict != "inapplicable"}
            missed = {t: f for t, f in applicable.items() if f.verdict != "passed"}
            passed = f"all but {len(missed)}" if missed else "all"
            left_out = _rules_of(findings) - _rules_of(applicable)
            subjects.append(
                [
                    _as_markdown(name),
                    _as_markdown(self.framework(name)) or "none",
                    passed if len(missed) < len(applicable) else "none",
                    ", ".join(rule for rule in rules() if rule in left_out),
                ]
            )
            gaps += [_gap(trial, finding) for trial, finding in missed.items()]
        below = _table([["Subject", "Rules", "Case", "Verdict", "Reason"], *gaps])
        return f"{_table(subjects)}\n" + (f"\n{below}\n" if gaps else "")

    def within(self, page: str) -> str:
        """`page` with the matrix between its markers; if it has none, the matrix alone."""
        before, begin, rest = page.partition(_BEGIN)
        _, end, after = rest.partition(_END)
        if not (begin and end):
            before, after = "", "\n"
        return f"{before}{_BEGIN}\n\n{self.to_markdown()}\n{_END}{after}"


def _rules_of(trials: Iterable[Trial]) -> set[str]:
    return {rule for trial in trials for rule in trial.case.rules}


def _gap(trial: Trial, finding: Finding) -> list[str]:
    verdict = "**failed**" if finding.verdict == "failed" else finding.verdict
    case = [", ".join(trial.case.rules), f"`{trial.case.id}`"]
    return [_as_markdown(trial.subject.name), *case, verdict, _as_markdown(finding.reason)]


def _table(rows: Iterable[list[str]]) -> str:
    head, *body = rows
    lines = [f"| {' | '.join(row)} |" for row in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _element(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {key: _as_xml(str(value)) for key, value in attributes.items()})


def _as_xml(text: str) -> str:
    return _NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _as_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _as_xml(" ".join(text.split())))
