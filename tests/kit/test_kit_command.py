"""`harnest conformance` and plain pytest, on backends that are installed from elsewhere."""

import json
import shlex
import subprocess
import sys
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from kit_plugins import JOIN, MAP, STORED

from harnest_conformance import UnderRunner, _pool, generated, run_trials, trials
from harnest_conformance._report import MARKERS

pytestmark = pytest.mark.xdist_group("kit-command")

FRAMEWORK = f"networkx {version('networkx')}"
BEGIN, END = MARKERS


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One run of the real command, with every report and most verdicts."""
    folder = tmp_path_factory.mktemp("anywhere")
    (folder / "page.md").write_text(f"Before.\n{BEGIN}\nold\n{END}\nAfter.\n")
    command = [Path(sys.executable).with_name("harnest"), "conformance", "toy", "--json"]
    command += [word for case in (JOIN, MAP, STORED) for word in ("--case", case)]
    command += ["--junit", "new/report.xml", "--markdown", "page.md"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    return SimpleNamespace(
        json=json.loads(done.stdout),
        junit=ElementTree.parse(folder / "new/report.xml"),
        page=(folder / "page.md").read_text("utf-8"),
    )


def case_in(report, subject, case):
    (cases,) = (each["cases"] for each in report["subjects"] if each["name"] == subject)
    (found,) = (each for each in cases if each["id"] == case)
    return found


def test_json_has_every_verdict_and_the_versions(mixed):
    report = mixed.json
    assert (report["format"], report["ok"], report["problems"]) == (1, False, ["1 failed on toy."])
    assert report["harnest"] == version("harnest")
    verdicts = {
        subject["name"]: [case_in(report, subject["name"], id)["verdict"] for id in (JOIN, STORED)]
        for subject in report["subjects"]
    }
    assert verdicts == {
        "toy": ["passed", "passed"],
        "toy garbled": ["failed", "passed"],
        "toy-known": ["known failure", "passed"],
        "toy-hosted": ["passed", "inapplicable"],
    }
    toy = report["subjects"][0]
    assert f"{toy['framework']} {toy['version']}" == FRAMEWORK
    assert {k: n for k, n in toy["counts"].items() if n} == {"passed": 2, "unsupported": 1}


def test_what_a_failed_case_printed_is_in_its_detail(mixed):
    assert "output:\n  garbling <&>" in case_in(mixed.json, "toy garbled", JOIN)["detail"]


def test_junit_fails_failures_and_skips_what_proves_nothing(mixed):
    suites = {suite.get("name"): suite for suite in mixed.junit.iter("testsuite")}
    counts = {
        name: [int(suite.get(key)) for key in ("tests", "failures", "skipped")]
        for name, suite in suites.items()
    }
    assert counts == {
        "toy": [3, 0, 1],
        "toy garbled": [3, 1, 1],
        "toy-known": [3, 0, 2],
        "toy-hosted": [3, 0, 2],
    }
    (failure,) = mixed.junit.iterfind(f".//testcase[@name='{JOIN}']/failure")
    assert "J2 Firing makes it a task" in failure.text
    assert "garbling <&> \\u001b" in failure.text
    kinds = [skipped.get("type") for skipped in suites["toy-known"].iter("skipped")]
    assert kinds == ["unsupported", "known failure"]
    assert suites["toy"].find(".//property[@name='framework']").get("value") == FRAMEWORK


def test_the_matrix_is_renewed_within_its_page(mixed):
    assert mixed.page.startswith(f"Before.\n{BEGIN}\n\n| Subject |")
    assert mixed.page.endswith(f"|\n\n{END}\nAfter.\n")
    lines = mixed.page.splitlines()
    assert lines[3:9] == [
        "| Subject | Framework | Cases passed | Rules that do not apply |",
        "|---|---|---|---|",
        f"| toy | {FRAMEWORK} | all but 1 |  |",
        f"| toy garbled | {FRAMEWORK} | all but 2 |  |",
        f"| toy-known | {FRAMEWORK} | all but 2 |  |",
        f"| toy-hosted | {FRAMEWORK} | all but 1 | D4 |",
    ]
    assert f"| toy | C3 | `{MAP}` | unsupported | maps: It has no \\| \\*fan-out\\*. |" in lines
    assert f"| toy-known | J2 | `{JOIN}` | known failure | It garbles. |" in lines
    assert f"| toy garbled | J2 | `{JOIN}` | **failed** | expected" in mixed.page
    assert STORED not in mixed.page


def test_the_command_in_a_failure_repeats_it_alone(mixed, conformance, in_this_process):
    failed = case_in(mixed.json, "toy garbled", JOIN)
    _, _, repeat = failed["detail"].partition("To repeat: harnest conformance ")
    again = conformance(*shlex.split(repeat))
    assert again.code == 1
    assert f"FAILED {JOIN} on toy garbled\n  {failed['reason']}\n" in again.out
    *_, row, last = again.out.splitlines()
    assert row.split() == ["toy", "garbled", *FRAMEWORK.split(), "0", "1"]
    assert last == "1 failed on toy."


def test_a_rule_passes_on_two_backends_in_two_processes(conformance):
    done = conformance("plain", "native", "--rule", "J3", "-j", "2", "--markdown", "new.md")
    count = str(len(trials("plain", rules=["J3"])))
    assert done.code == 0
    assert [line.split() for line in done.out.splitlines()[1:3]] == [
        ["plain", "-", count, "0"],
        ["native", "-", count, "0"],
    ]
    page = Path("new.md").read_text()
    assert page.endswith(f"| plain | none | all |  |\n| native | none | all |  |\n\n{END}\n")


@pytest.fixture
def in_this_process(monkeypatch):
    """Saves starting a process, where that is beside the point."""

    def run_here(chosen, jobs, timeout):
        return ((trial, trial.run(timeout)) for trial in chosen)

    monkeypatch.setattr("harnest_conformance.run_trials", run_here)


def test_a_run_with_nothing_but_unsupported_cases_fails(conformance, in_this_process):
    done = conformance("toy", "--subject", "toy", "--case", MAP)
    assert done.code == 1
    assert done.out.endswith(
        "toy: 1 unsupported: maps: It has no | *fan-out*.\nNo case ran on toy.\n"
    )


def test_no_hang_or_crash_ends_the_suite():
    found = {t.subject.name: finding for t, finding in run_trials(trials("spoilt", cases=[JOIN]))}
    assert found.pop("sound").verdict == "passed"
    assert [finding.verdict for finding in found.values()] == ["failed"] * 4
    assert "timed out" in found["wait_for_ever"].reason
    assert "timed out" in found["block_the_loop"].reason
    assert "timed out" in found["keep_the_interpreter"].reason
    assert "the process ended with code 7" in found["crash"].reason
    assert "last words" in found["crash"].detail


def test_a_reader_that_leaves_early_waits_for_no_more_than_the_trial_under_way(monkeypatch):
    monkeypatch.setattr(_pool, "_TEAR_DOWN_SECONDS", 3600)
    chosen = trials("spoilt", cases=[JOIN], subjects=["sound", "wait_for_ever"])
    with closing(run_trials(chosen[::-1], timeout=1)) as finishing:
        assert next(finishing)[1].verdict == "passed"
        time.sleep(0.05)  # A right pool passes even if the next trial has not begun by then.


def test_a_timeout_that_is_given_replaces_the_subjects(conformance, in_this_process):
    done = conformance("spoilt", "--subject", "wait_for_ever", "--case", JOIN, "--timeout", "0.3")
    assert done.code == 1
    assert "expected an end within 0.3 seconds, but got the case timed out" in done.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("plian", "There is no backend 'plian'. Did you mean 'plain'?"),
        ("plain nope", "There is no backend 'nope'."),
        ("", "Missing argument"),
        ("plain --rule J9", "There is no rule 'J9'."),
        (f"plain --case {JOIN}s", f"Did you mean '{JOIN}'?"),
        ("toy --subject toy-hostd", "Did you mean 'toy-hosted'?"),
        ("toy --subject toy-hosted --rule D5", "Nothing to run on 'toy'"),
        ("toy plain --subject toy", "Nothing to run on 'plain'"),
        ("stale --rule R3", "Its entry in the known failures of stale is stale."),
        ("strays", "is listed for 'strays', but is no Subject of it."),
        ("twins", "Two subjects are named 'twins'."),
        ("plain --timeout 0", "--timeout takes a number of seconds above 0"),
        ("plain --junit .", "Cannot write ."),
        ("plain --junit a --markdown ./a", "need a file each"),
        ("plain --seed 1", "--seed is for --fuzz."),
        ("plain --fuzz nan", "--fuzz takes a number of seconds above 0"),
        ("plain --fuzz 1 --rule J", "--fuzz runs no cases"),
        ("plian --fuzz 1", "Did you mean 'plain'?"),
    ],
)
def test_a_bad_request_is_refused_before_anything_runs(arguments, words, conformance):
    done = conformance(*arguments.split())
    assert (done.code, done.out) == (2, "")
    assert words in done.err


def test_a_page_with_no_place_for_the_matrix_is_left_alone(conformance):
    Path("notes.md").write_text("Mine.\n")
    done = conformance("plain", "--markdown", "notes.md")
    assert (done.code, Path("notes.md").read_text()) == (2, "Mine.\n")
    assert f"Add the lines {BEGIN} and {END}" in done.err


def test_fuzz_reports_its_seed_and_its_runs(conformance):
    done = conformance("plain", "--fuzz", "0.001", "--seed", "5", "--json")
    report = json.loads(done.out)
    assert (done.code, report["ok"], report["seed"], report["failure"]) == (0, True, 5, None)
    assert report["runs"]["plain"] == report["graphs"] > 0


def test_fuzz_prints_only_a_file_that_fails_as_the_backend_does(conformance, monkeypatch):
    monkeypatch.setattr(generated._fuzzing, "_SHRINKING_SECONDS", 0.1)
    done = conformance("lazy", "--fuzz", "100", "--seed", "1")
    assert done.code == 1
    assert "seed 1: a difference" in done.err
    with pytest.raises(AssertionError, match="lazy"):
        exec(done.out, {})


def test_fuzz_names_the_subject_that_differs_so_that_its_file_repeats_it(monkeypatch):
    monkeypatch.setattr(generated._fuzzing, "_SHRINKING_SECONDS", 0)
    odd = UnderRunner("toy", name="odd", options={"first": lambda: 1 / 0})
    monkeypatch.setattr("kit_plugins.toy_hosts", [UnderRunner("toy"), odd])
    monkeypatch.setattr("kit_plugins.toy.capabilities", None)
    failure = generated.fuzz(["toy"], seed=1).failure
    assert failure.startswith("# toy: odd differs")
    with pytest.raises(AssertionError, match="toy: odd differs"):
        exec(failure, {})


def test_plain_pytest_runs_the_suite_in_an_authors_repository(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import pytest\n"
        "from harnest_conformance import trials\n"
        f"@pytest.mark.parametrize('trial', trials('toy', cases={[JOIN, MAP]}), ids=str)\n"
        "def test_conformance(trial):\n"
        "    trial.check()\n"
    )
    command = [sys.executable, "-m", "pytest", "-rs", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "1 failed, 2 passed, 5 skipped" in done.stdout
    assert f"test_conformance[toy garbled-J2-{JOIN}]" in done.stdout
    assert "J2 Firing makes it a task" in done.stdout
    assert "known failure: It garbles." in done.stdout
