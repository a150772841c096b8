"""The conformance suite's own tests: it covers every rule, and a wrong backend fails it."""

import asyncio
import re
from pathlib import Path

import pytest

from harnest import HarnestError
from harnest._core import step
from harnest._core.joins import Joins
from harnest._engine import attempts, calls, scope
from harnest._engine.batch import Batch
from harnest_conformance import _tools, all_cases, cases, subjects
from harnest_conformance._tools import Gate, identical, make, raises, same

RULE_COUNTS = {"G": 5, "S": 6, "N": 5, "V": 4, "R": 4, "T": 6, "J": 3, "O": 3, "C": 4, "E": 4}
RULE_COUNTS |= {"P": 3, "D": 6, "H": 3}


def test_every_rule_has_a_case_and_every_case_a_rule():
    rules = {f"{group}{n + 1}" for group, count in RULE_COUNTS.items() for n in range(count)}
    assert {rule for case in all_cases() for rule in case.rules} == rules
    assert all(case.rules for case in all_cases())


def test_no_case_names_a_backend_or_asks_which_it_runs_on():
    for file in Path(cases.__file__).parent.glob("*.py"):
        pattern = r"\badk\b|langgraph|native|subject\.(name|offers)|subject\.backend\s*(=|!|in\b)"
        assert not re.search(pattern, file.read_text(), re.IGNORECASE), file.name


def wrap(monkeypatch, owner, name, wrapper):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def joins_fire_early(patch):
    patch.setattr(Joins, "firing", lambda self, holding, next_tasks: list(holding))


def joins_wait_for_unrelated_work(patch):
    wrap(
        patch,
        Joins,
        "firing",
        lambda real, self, held, tasks: [] if tasks else real(self, held, ()),
    )


def joins_ignore_loops(patch):
    patch.setattr(Joins, "_walk_feeders", lambda self, join: 0)


def joins_wait_for_later_joins(patch):
    patch.setattr(Joins, "_walk_feeders", lambda self, join: self._reaching[join])


def writes_apply_in_finishing_order(patch):
    finished = []

    async def call(real, *args):
        finished.append(await real(*args))
        return finished[-1]

    def written(real, outcomes, *rest):
        return real([each for each in finished if any(each is o for o in outcomes)], *rest)

    wrap(patch, attempts, "call", call)
    wrap(patch, step, "written", written)


def conflicts_go_unnoticed(patch):
    patch.setattr(step, "conflict", lambda *args: None)


def nested_messages_are_not_streamed(patch):
    wrap(patch, attempts.Attempt, "say", lambda real, self, *a: "/" in self.path or real(self, *a))


def nested_messages_are_not_kept(patch):
    wrap(
        patch,
        scope,
        "Outcome",
        lambda real, output, routes, writes, _: real(output, routes, writes),
    )


def nested_writes_arrive_twice(patch):
    wrap(patch, step, "gather", lambda real, outcomes: real([*outcomes, *outcomes]))


def the_limit_is_ignored(patch):
    wrap(patch, Batch, "__init__", lambda real, *args: real(*args[:-1], None))


def tasks_run_one_at_a_time(patch):
    wrap(patch, Batch, "__init__", lambda real, *args: real(*args[:-1], 1))


def blocking_nodes_run_on_the_loop(patch):
    async def in_thread(work):
        return work()

    patch.setattr(calls, "in_thread", in_thread)


def values_are_shared(patch):
    patch.setattr(calls, "decode", lambda tree: tree)


def a_bad_route_ends_the_branch(patch):
    patch.setattr(step, "_misroute", lambda *args: None)


FAULTS = [
    (joins_fire_early, "J1"),
    (joins_wait_for_unrelated_work, "J1"),
    (joins_ignore_loops, "J3"),
    (joins_wait_for_later_joins, "J3"),
    (writes_apply_in_finishing_order, "T2"),
    (conflicts_go_unnoticed, "T3"),
    (nested_messages_are_not_streamed, "C4"),
    (nested_messages_are_not_kept, "C1"),
    (nested_writes_arrive_twice, "C2"),
    (the_limit_is_ignored, "S4"),
    (tasks_run_one_at_a_time, "S1"),
    (blocking_nodes_run_on_the_loop, "S6"),
    (values_are_shared, "V3"),
    (a_bad_route_ends_the_branch, "R4"),
]


def fails(case):
    try:
        case.run(subjects("native")[0])
    except (AssertionError, HarnestError):
        return True
    return False


@pytest.mark.parametrize(("fault", "rule"), FAULTS)
def test_a_case_of_the_rule_catches_the_fault(fault, rule):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_tools, "_PATIENCE", 0.1)
        fault(patch)
        caught = [case for case in all_cases() if case.rules[0] == rule and fails(case)]
    assert any(not fails(case) for case in caught)


def test_wiring_reads_left_to_right():
    graph = make(dict.fromkeys("abcd", same), "START > b, a > c, d")
    assert [str(edge) for edge in graph.edges] == [
        *("START -> b", "START -> a"),
        *("b -> c", "b -> d", "a -> c", "a -> d"),
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [([1], [True]), ({1: 0}, {1.0: 0}), ({1}, {True}), ([0.0], [-0.0]), ([1], [1, 1]), ((), [])],
)
def test_identical_is_stricter_than_equal(one, other):
    assert identical(one, one)
    assert not identical(one, other)


def test_raises_wants_the_error_and_its_words():
    with pytest.raises(AssertionError, match="no KeyError"), raises(KeyError):
        pass
    with pytest.raises(AssertionError, match="'b' is not in"), raises(KeyError, "b"):
        raise KeyError("a")


def test_a_gate_that_too_few_open_fails_its_waiter(monkeypatch):
    monkeypatch.setattr(_tools, "_PATIENCE", 0.01)
    with pytest.raises(AssertionError, match="nothing opened"):
        asyncio.run(Gate(2).meet())
