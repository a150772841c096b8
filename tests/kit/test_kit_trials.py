"""Choosing trials, and the verdict on each."""

from contextlib import asynccontextmanager, contextmanager
from unittest import SkipTest

import pytest
from kit_plugins import JOIN, MAP, STORED, Garbled, Hosted, plain

from harnest import BackendError, MissingExtraError
from harnest.backend import Capabilities
from harnest_conformance import Report, SuiteError, Trial, UnderRunner, _subject, all_cases, trials

CASES = {case.id: case for case in all_cases()}
NESTED = "a_nested_graph_runs_or_is_refused"
IN_GRAPHS = ["nested_graphs", "maps", "joins", "loops", "retries", "timeouts", "error_edges"]


def ids(chosen):
    return {trial.case.id for trial in chosen}


def finding(case, subject):
    return Trial(CASES[case], subject).run()


def test_a_backend_that_declares_nothing_gets_every_case_that_is_about_a_runner():
    chosen = trials("plain")
    assert {trial.subject.name for trial in chosen} == {"plain"}
    assert ids(chosen) == {id for id, case in CASES.items() if "hosted" not in case.needs}
    assert ids(trials("plain", "plain", inapplicable=True)) == set(CASES)


def test_rules_groups_and_cases_add_up():
    def of(*rules):
        return {id for id, case in CASES.items() if set(rules) & set(case.rules)}

    assert JOIN in of("J2") < of("J1", "J2", "J3")
    assert ids(trials("plain", rules=["j2"])) == of("J2")
    assert ids(trials("plain", rules=["J"])) == of("J1", "J2", "J3")
    assert ids(trials("plain", rules=["J2", "R3"], cases=[MAP])) == of("J2", "R3") | {MAP}


def test_a_subject_gets_only_the_cases_that_are_about_its_way_of_running():
    assert ids(trials("toy", cases=[JOIN, STORED], subjects=["toy-hosted"])) == {JOIN}
    assert finding(STORED, Hosted("toy")).verdict == "inapplicable"


def test_no_backend_or_a_bare_string_is_refused():
    with pytest.raises(SuiteError, match="at least one backend"):
        trials()
    with pytest.raises(TypeError, match="as lists"):
        trials("plain", rules="J1")


def test_a_list_of_subjects_that_cannot_be_loaded_is_an_error(monkeypatch):
    monkeypatch.delattr("kit_plugins.toy_hosts")
    with pytest.raises(BackendError, match="failed to load from kit_plugins:toy_hosts"):
        trials("toy")


def test_a_failure_shows_the_rule_the_graph_both_values_the_line_and_the_command():
    failed = finding(JOIN, Garbled("toy", name="toy garbled"))
    assert failed.verdict == "failed"
    rule, graph, values, place, repeat = failed.detail.split("\n\n")
    assert rule.startswith("J2 Firing makes it a task of the next step, and empties it.")
    assert graph.startswith("graph flow\n")
    assert "j = Join()" in graph
    assert "START -> " in graph
    assert values.startswith("expected: [")
    assert values.endswith("\nactual:   [('garbled', 0)]")
    assert f"in {JOIN}\n" in place
    assert repeat == f"To repeat: harnest conformance toy --subject 'toy garbled' --case {JOIN}"


def test_a_backend_that_stops_early_is_told_so():
    failed = finding(JOIN, UnderRunner("lazy"))
    assert failed.verdict == "failed"
    assert "left 'flow' with work still to do" in failed.detail


def test_a_failure_shows_the_runs_error_even_if_the_case_never_asked(monkeypatch):
    monkeypatch.setattr("harnest._runtime.attempt.encode", lambda *args: 1 / 0)
    failed = finding("a_join_waits_for_a_loop_and_holds_its_latest_value", UnderRunner("plain"))
    assert "ZeroDivisionError" not in failed.reason
    assert "The last run failed with NodeError: Node 'a' failed: ZeroDivisionError" in failed.detail


def test_a_declared_gap_is_unsupported_with_its_reason():
    found = finding(MAP, UnderRunner("toy"))
    assert (found.verdict, found.reason) == ("unsupported", "maps: It has no | *fan-out*.")


def test_a_gap_that_no_graph_shows_is_unsupported_too(monkeypatch):
    monkeypatch.setattr(plain, "capabilities", Capabilities(1, {"caller_deps": "Far away."}))
    found = finding("deps_is_the_same_object_at_every_depth", UnderRunner("plain"))
    assert (found.verdict, found.reason) == ("unsupported", "caller_deps: Far away.")


@pytest.mark.parametrize("gap", IN_GRAPHS)
def test_a_declared_gap_is_refused_at_build_and_the_rest_runs(gap, monkeypatch):
    monkeypatch.setattr(plain, "capabilities", Capabilities(1, {gap: "Not yet."}))
    probes = [trial for trial in trials("plain") if trial.case.id.endswith("runs_or_is_refused")]
    assert [trial.run().verdict for trial in probes] == ["passed"] * len(IN_GRAPHS)


def test_a_case_that_waits_for_a_refused_run_is_unsupported_and_does_not_hang(monkeypatch):
    monkeypatch.setattr(plain, "capabilities", Capabilities(1, {"nested_graphs": "Flat."}))
    found = finding("cancelling_the_awaiting_task_stops_every_depth", UnderRunner("plain"))
    assert (found.verdict, found.is_stuck) == ("unsupported", False)


def test_an_undeclared_gap_is_a_failure():
    failed = finding(NESTED, UnderRunner("coy"))
    assert (failed.verdict, failed.reason) == ("failed", "UnsupportedError: No nesting here.")


GUARDED = "a_guard_that_raises_stops_a_tool_call"


def test_a_host_capability_that_is_not_offered_is_a_gap_with_or_without_a_reason():
    subject = Hosted("toy")
    found = finding(GUARDED, subject)
    assert (found.verdict, found.reason) == (
        "unsupported",
        "guards: The subject does not declare it.",
    )
    subject.lacks = {"guards": "It has no hooks."}
    assert finding(GUARDED, subject).reason == "guards: It has no hooks."


def test_a_backend_with_a_framework_and_no_hosted_subject_has_the_gaps_of_one():
    (trial,) = trials("lazy", cases=[GUARDED])
    found = trial.run()
    assert found.verdict == "unsupported"
    assert found.reason == "guards: The backend lists no hosted subject."
    assert [each.subject.name for each in trials("toy", cases=[GUARDED])] == ["toy-hosted"]


def test_a_host_capability_that_is_offered_and_not_supplied_is_a_failure():
    subject = Hosted("toy")
    subject.offers |= {"state_edits"}
    failed = finding("an_edit_between_runs_is_what_the_next_task_sees", subject)
    assert failed.verdict == "failed"
    assert "has no edit_state(), which 'state_edits' needs" in failed.reason


@pytest.mark.parametrize(
    ("offers", "lacks", "words"),
    [
        ({"gaurds"}, {}, "no way or capability 'gaurds'. Did you mean 'guards'"),
        (set(), {"maps": "The backend declares this one."}, "no host capability 'maps'"),
        ({"chat"}, {"chat": "Which?"}, "both offers and lacks 'chat'"),
        (set(), {"chat": " "}, "Give the reason why plain lacks 'chat'"),
    ],
)
def test_a_bad_declaration_is_refused(offers, lacks, words, monkeypatch):
    subject = Hosted("plain")
    subject.offers, subject.lacks = subject.offers | offers, lacks
    monkeypatch.setattr(_subject, "subjects", lambda name: [subject])
    with pytest.raises(SuiteError, match=words):
        trials("plain", rules=["R3"])


@pytest.mark.parametrize("backend", ["adk", "langgraph", "temporal"])
def test_a_built_in_backend_gives_its_own_reason_for_each_gap(backend):
    gaps = {trial.case.gap(trial.subject) for trial in trials(backend)} - {None}
    assert gaps
    assert [gap for gap in gaps if "subject" in gap] == []


def test_a_known_failure_keeps_its_reason_and_its_detail():
    known = finding(JOIN, Garbled("toy", known_failures={JOIN: "It garbles."}))
    assert (known.verdict, known.reason) == ("known failure", "It garbles.")
    assert "expected: " in known.detail


@pytest.mark.parametrize(("case", "verdict"), [(JOIN, "passed"), (MAP, "unsupported")])
def test_a_known_failure_that_does_not_fail_is_a_failure(case, verdict):
    failed = finding(case, UnderRunner("toy", known_failures={case: "It used to."}))
    assert failed.verdict == "failed"
    assert failed.reason == f"listed as a known failure, but its verdict is {verdict!r}"
    assert "Remove it from the known failures of toy, which say: It used to." in failed.detail


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({JOIN[:-1]: "Renamed."}, f"Did you mean '{JOIN}'.*is stale"),
        ({"a_join*": "Patterns are not ids."}, "is stale"),
        ({STORED: "Never run."}, "does not apply. It needs a Runner.*is stale"),
        ({JOIN: " "}, "Give the reason"),
    ],
)
def test_a_bad_known_failure_is_refused_whatever_is_chosen(known, words, monkeypatch):
    monkeypatch.setattr(_subject, "subjects", lambda name: [Hosted(name, known_failures=known)])
    with pytest.raises(SuiteError, match=words):
        trials("plain", rules=["R3"])


class Serverless(UnderRunner):
    def set_up_case(self):
        raise MissingExtraError("Install the server.")


@pytest.mark.parametrize(
    ("case", "subject", "verdict"),
    [(MAP, UnderRunner("toy"), "unsupported"), (JOIN, Serverless("toy"), "unavailable")],
)
def test_what_proves_nothing_is_skipped_and_is_no_success(case, subject, verdict):
    trial = Trial(CASES[case], subject)
    with pytest.raises(SkipTest, match=f"^{verdict}: "):
        trial.check()
    report = Report({trial: trial.run()})
    assert report.counts("toy")["passed"] == 0
    assert report.problems == ["No case ran on toy."]


def test_a_subject_is_set_up_once_for_the_process_and_afresh_for_each_case():
    log = []

    class Served(UnderRunner):
        @contextmanager
        def set_up_process(self):
            log.append("process")
            yield

        @asynccontextmanager
        async def set_up_case(self):
            log.append("begin")
            yield
            log.append("end")

        def prepare(self, runner):
            log.append(runner.backend)

    subject = Served("plain")
    assert [finding(NESTED, subject).verdict for _ in range(2)] == ["passed", "passed"]
    assert log == ["process", *["begin", "plain", "end"] * 2]


def test_a_set_up_that_fails_is_tried_once_and_fails_every_case():
    tries = []

    class Broken(UnderRunner):
        def set_up_process(self):
            tries.append(1)
            raise OSError("port in use")

    subject = Broken("plain")
    for failed in (finding(JOIN, subject), finding(NESTED, subject)):
        assert failed.verdict == "failed"
        assert "plain could not be set up: OSError('port in use')" in failed.reason
    assert tries == [1]
