"""The cases as a whole, and the tools that they are written with."""

import ast
import asyncio
import re
from itertools import product
from pathlib import Path
from typing import get_args

import pytest

from harnest.backend import Capability
from harnest_conformance import (
    HostCapability,
    Verdict,
    _assertions,
    _rules,
    _tools,
    all_cases,
    case,
    cases,
    rules,
)
from harnest_conformance._report import MARKERS
from harnest_conformance._tools import Gate, identical, make, raises, same

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "semantics.md").read_text(encoding="utf-8")


def check_coverage():
    assert {rule for each in all_cases() for rule in each.rules} == set(rules())


def test_every_rule_has_a_case_and_every_case_a_rule():
    check_coverage()
    assert all(each.rules for each in all_cases())


def test_every_rule_of_the_page_is_read_whole():
    assert list(rules()) == re.findall(r"\*\*([A-Z]+\d+)\*\*", PAGE)
    assert rules()["T4"] == "Nothing is written by a step that fails to commit."
    assert rules()["J3"].endswith("So no run completes with a value still held.")


def test_a_rule_that_is_added_to_the_page_lacks_a_case(tmp_path, monkeypatch):
    (tmp_path / "semantics.md").write_text(f"{PAGE}\n- **J99** Joins are polite.\n", "utf-8")
    monkeypatch.setattr(_rules, "__file__", str(tmp_path / "_rules.py"))
    rules.cache_clear()
    try:
        with pytest.raises(AssertionError, match="J99"):
            check_coverage()
    finally:
        rules.cache_clear()


def test_the_manual_names_every_capability_and_verdict():
    manual = (DOCS / "conformance.md").read_text("utf-8").partition(MARKERS[0])[0]
    assert [name for name in get_args(Capability) if f"`{name}`" not in manual] == []
    assert [name for name in get_args(HostCapability) if f"\n| `{name}` |" not in manual] == []
    assert [name for name in get_args(Verdict) if f"\n| {name} |" not in manual] == []


def test_every_capability_is_put_to_the_test():
    probes = (Path(cases.__file__).parent / "capabilities.py").read_text()
    needed = {need for each in all_cases() for need in each.needs}
    assert [n for n in get_args(Capability) if n not in needed and f'"{n}"' not in probes] == []
    assert set(get_args(HostCapability)) <= needed


def test_two_cases_cannot_share_an_id():
    first = all_cases()[0]
    with pytest.raises(ValueError, match=f"Two cases are named {first.id}"):
        case("J1")(first.check)
    assert all_cases()[0] is first


def test_no_case_names_a_backend_or_asks_which_it_runs_on():
    for file in Path(cases.__file__).parent.glob("*.py"):
        pattern = (
            r"\badk\b|langgraph|[\"']native|subject\.(name|offers)|subject\.backend\s*(=|!|in\b)"
        )
        assert not re.search(pattern, file.read_text(), re.IGNORECASE), file.name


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
    with pytest.raises(AssertionError, match="says 'b', but got KeyError"), raises(KeyError, "b"):
        raise KeyError("a")


def test_a_gate_that_too_few_open_fails_its_waiter(monkeypatch):
    monkeypatch.setattr(_tools, "patience", lambda: 0.01)
    with pytest.raises(AssertionError, match="nothing opened"):
        asyncio.run(Gate(2).meet())


def rewritten(test):
    """What `assert test` raises in a case, if anything."""
    tree = _assertions._Rewriter().visit(ast.parse(f"assert {test}"))
    code = compile(tree, "case", "exec")
    try:
        exec(code, {_assertions._HERE: _assertions, "numbers": iter([1, 2, 3])})
    except _assertions.Mismatch as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("1 + 1 == 3", "expected 3, but got 2"),
        ("1 == 2, 'why'", "expected 2, but got 1 (why)"),
        ("'x' in 'ab'", "expected something that contains 'x', but got 'ab'"),
        ("isinstance(1, str)", "expected an instance of <class 'str'>, but got 1"),
        ("not [0]", "expected [0] to be false, but got [0]"),
        ("0 or []", "expected 0 or [] to be true, but got []"),
        ("1 == 1 and 2 < 1", "expected less than 1, but got 2"),
        ("1 == 1 == 1 != 1", "expected anything but 1, but got 1"),
        ("0 < next(numbers) < next(numbers) == 2", None),
    ],
)
def test_an_assert_says_what_was_expected_and_what_there_was(test, said):
    assert rewritten(test) == said


def test_a_rewritten_assert_holds_exactly_when_the_plain_one_does():
    signs = ["==", "!=", "<", "<=", ">", ">=", "in", "not in", "and", "or"]
    values = ["''", "'a'", "'ab'"]
    for parts in product(values, signs, values, signs, ["'a'"]):
        test = " ".join(parts)
        assert (rewritten(test) is None) is bool(eval(test)), test


def test_a_long_value_is_cut_around_its_first_difference():
    said = rewritten("[*range(5000), 'one'] == [*range(5000), 'other']")
    assert "'one'" in said
    assert "'other'" in said
    assert len(said) < 3000
