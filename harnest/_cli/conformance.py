"""`harnest conformance`."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harnest._cli.exits import Code, UsageError, command, leave
from harnest._cli.options import Json, Quiet
from harnest._cli.screen import Screen

if TYPE_CHECKING:
    from harnest_conformance import Finding, Report, Trial


def conformance(
    backends: Annotated[list[str], Argument(metavar="BACKEND...", help="See `harnest backends`.")],
    rule: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this rule (J2) or group (J). Repeatable.")
    ] = None,
    case: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this case. Repeatable.")
    ] = None,
    subject: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this way of running. Repeatable.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, metavar="N", help="Processes to use.")] = 1,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For each case, instead of the subject's.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write the matrix, or renew it in a page.")
    ] = None,
    fuzz: Annotated[
        float | None, Option(metavar="SECONDS", help="Try generated graphs instead of the cases.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Repeat an earlier --fuzz.")] = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Check that backends keep the rules of the semantics."""
    with command(as_json) as screen:
        for name, seconds in (("--timeout", timeout), ("--fuzz", fuzz)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise UsageError(f"{name} takes a number of seconds above 0, not {seconds:g}.")
        if fuzz is not None:
            if any([rule, case, subject, timeout, junit, markdown, jobs > 1]):
                raise UsageError("--fuzz runs no cases, so it takes only --seed, --json and -q.")
            leave(_fuzz(screen, backends, fuzz, seed, quiet))
        if seed is not None:
            raise UsageError("--seed is for --fuzz.")

        from harnest_conformance import Report, run_trials, trials

        chosen = trials(
            *backends, rules=rule or (), cases=case or (), subjects=subject or (), inapplicable=True
        )
        _check_files(junit, markdown)
        findings: dict[Trial, Finding] = {}
        with closing(run_trials(chosen, jobs=jobs, timeout=timeout)) as finishing:
            for trial, finding in finishing:
                findings[trial] = finding
                if not as_json:
                    _show_finding(screen, trial, finding, is_named=trial.case.id in (case or ()))
                if not quiet and len(findings) % 100 == 0:
                    screen.note(f"{len(findings)} of {len(chosen)}", "dim")
        report = Report({trial: findings[trial] for trial in chosen})
        if as_json:
            screen.emit(report.to_json())
        else:
            _show_summary(screen, report)
        _write(junit, lambda _: report.to_junit())
        _write(markdown, report.within)
        leave(Code.FAILED if report.problems else Code.COMPLETED)


def _check_files(junit: Path | None, markdown: Path | None) -> None:
    """Check the paths before the run, which is long."""
    from harnest_conformance._report import MARKERS

    if junit and markdown and junit.resolve() == markdown.resolve():
        raise UsageError("--junit and --markdown need a file each.")

    def check_page(page: str) -> str:
        begin, end = MARKERS
        if page.strip() and end not in page.partition(begin)[2]:
            raise UsageError(
                f"{markdown} has other text, and no place for the matrix. "
                f"Add the lines {begin} and {end} to it, or name a new file."
            )
        return page

    _write(markdown, check_page)
    _write(junit, lambda old: old)


def _write(file: Path | None, change: Callable[[str], str]) -> None:
    if not file:
        return
    try:
        old = file.read_text("utf-8") if file.is_file() else ""
        new = change(old)
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a" if new == old else "w", encoding="utf-8") as stream:
            stream.write("" if new == old else new)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot write {file}: {error}") from error


def _show_finding(screen: Screen, trial: "Trial", finding: "Finding", is_named: bool) -> None:
    if finding.verdict == "failed" or (is_named and finding.detail):
        screen.say(f"{finding.verdict.upper()} {trial.case.id} on {trial.subject.name}")
        screen.say(indent(f"{finding.reason}\n\n{finding.detail}\n", "  "))


def _show_summary(screen: Screen, report: "Report") -> None:
    counts = {name: report.counts(name) for name in report.by_subject}
    verdicts = [
        verdict
        for verdict in next(iter(counts.values()))
        if verdict in ("passed", "failed") or any(each[verdict] for each in counts.values())
    ]
    screen.table(
        ["SUBJECT", "FRAMEWORK", *map(str.upper, verdicts)],
        (
            [name, report.framework(name) or "-", *(str(each[verdict]) for verdict in verdicts)]
            for name, each in counts.items()
        ),
    )
    for name, findings in report.by_subject.items():
        gaps = [
            f"{finding.verdict}: {finding.reason}"
            for finding in findings.values()
            if finding.verdict in ("known failure", "unsupported", "unavailable")
        ]
        for gap in sorted(set(gaps)):
            screen.say(f"{name}: {gaps.count(gap)} {gap}")
    screen.say(" ".join(report.problems) or "No case failed unexpectedly.")


def _fuzz(
    screen: Screen, backends: list[str], seconds: float, seed: int | None, quiet: bool
) -> Code:
    """Standard output gets the failing program alone, so that it can be redirected and run."""
    from harnest_conformance.generated import Report, fuzz

    def show_progress(report: Report) -> None:
        if not quiet and report.graphs % 100 == 0:
            screen.note(f"{report.graphs} graphs", "dim")

    screen.reserve_stdout()
    report = fuzz(backends, seconds=seconds, seed=seed, progress=show_progress)
    if screen.as_json:
        fields = ("ok", "seed", "graphs", "runs", "features", "seconds", "failure")
        screen.emit({name: getattr(report, name) for name in fields})
    else:
        screen.note(str(report))
        if report.failure:
            screen.say(report.failure)
    return Code.COMPLETED if report.ok else Code.FAILED
