"""G4: a warning is given only where the shape is certain."""

import warnings

import pytest

from harnest import DEFAULT, END, ERROR, Edge, GraphWarning, Join, Map, Runner
from harnest_conformance._tools import chain, make, same


def shape(*wiring):
    """A graph of the nodes that `wiring` names. Those named j and k are joins."""
    text = " ".join(w if isinstance(w, str) else f"{w.source} {w.target}" for w in wiring)
    names = [word for word in text.replace(",", "").split() if word.islower()]
    return make({name: Join() if name in "jk" else same for name in names}, *wiring)


def routed(a, b):
    return ["START > r", Edge("r", "a", a), Edge("r", "b", b)]


@pytest.mark.parametrize(
    ("wiring", "words"),
    [
        (["START > a, b > c"], "('a', 'b') meet in node 'c'"),
        (["START > a > c", "START > b > d > c"], "('a', 'd') meet in node 'c'"),
        (["START > a > c", "START > c"], "meet in node 'c'"),
        ([*routed("x", "x"), "a, b > c"], "meet in node 'c'"),
        ([*routed("x", ("x", "y")), "a, b > c"], "meet in node 'c'"),
        (["START > a, b"], "end separately ('a', 'b')"),
        (["START > a, b > j > c, d"], "end separately ('c', 'd')"),
        (["START > a, b", Edge("a", END, ERROR)], "end separately ('a', 'b')"),
        (
            ["START > a, b > j > c", Edge("c", "a", "again"), Edge("c", END, "out")],
            "Join 'j' is in a loop and takes a value from outside it ('b')",
        ),
    ],
)
def test_a_suspect_shape(wiring, words):
    (warning,) = shape(*wiring).warnings
    assert words in warning


@pytest.mark.parametrize(
    "wiring",
    [
        ["START > a > b"],
        ["START > a, b > j > c"],
        ["START > a, b", "a > END"],
        routed("x", "y"),
        [*routed("x", "y"), "a, b > c"],
        [*routed("x", DEFAULT), "a, b > c"],
        [*routed(True, 1), "a, b > c"],
        [*routed(None, ERROR), "a, b > c"],
        ["START > a > b", Edge("b", "a", "again"), Edge("b", "c", "out")],
        ["START > t > a, b > j > c", Edge("c", "t", "again"), Edge("c", END, "out")],
        ["START > a, b > j", Edge("a", "a", "again")],
    ],
)
def test_a_sound_or_uncertain_shape(wiring):
    assert shape(*wiring).warnings == []


def test_a_nested_graphs_warning_is_listed_once():
    inner = shape("START > a, b")
    assert chain({"x": inner, "y": Map(inner)}).warnings == inner.warnings != []


def test_warnings_are_issued_at_build_and_point_at_the_caller():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        graph = shape("START > a, b")
    for build in (lambda: graph.build("native"), lambda: Runner(graph)):
        with pytest.warns(GraphWarning, match="end separately") as caught:
            build()
        assert [each.filename for each in caught] == [__file__]
