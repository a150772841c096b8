"""JSON Schemas given as dicts: their dialects, their patterns, their cost and their messages."""

from datetime import date

import pytest
from common import chain

from harnest import GraphError, Pause, ResumeError, Runner, SchemaError


def check(schema, value):
    return (
        Runner(chain(echo=lambda value: value, options={"input_schema": schema})).run(value).output
    )


def refusal(schema, value):
    with pytest.raises(SchemaError) as caught:
        check(schema, value)
    return str(caught.value).partition("input_schema: ")[2]


@pytest.mark.parametrize(
    "pattern, good, bad",
    [
        (r"^\p{L}+$", "Zoë", "Zoë1"),
        (r"^(?<word>[a-z]+)$", "abc", "abc\n"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^\d+$", "3", "٣"),
        (r"^(?!0)\d+$", "3", "٣"),
        (r"^(?!\.)[a-z$]+$", "a$", "a$\n"),
        (r"^(?=\p{Lu})[^]+$", "Éa\nb", "éa"),
        (r"^(?<letter>\w)\k<letter>$", "aa", "ab"),
        (r"^(?P<letter>a){,2}\Z", "aa", "aaa"),  # Python's own syntax, as stored pauses may hold.
    ],
)
def test_patterns(pattern, good, bad):
    schema = {"properties": {"text": {"pattern": pattern}}}
    assert check(schema, {"text": good}) == {"text": good}
    assert refusal(schema, {"text": bad}) == f"text: {bad!r} does not match {pattern!r}"


def test_a_pattern_that_is_none_is_a_problem_of_the_graph():
    with pytest.raises(GraphError, match=r"'\(' is no regular expression"):
        check({"pattern": "("}, "")


def test_checks_that_would_take_years_by_brute_force_end():
    assert "does not match" in refusal({"pattern": r"^(\w+\s?)+$"}, "a" * 5000 + "!")
    items = [{"id": n} for n in range(20_000)]
    assert check({"uniqueItems": True}, items) == items


@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: {"not": inner}])
def test_backtracking_is_cut_off_once_for_the_whole_value_and_never_passes(wrap):
    schema = {"items": wrap({"pattern": r"^(a|aa)+\1$"})}
    assert refusal(schema, ["a" * 80 + "!"] * 900).endswith("timed out")


def test_look_around_that_is_cheap_is_not_cut_off_on_a_large_value():
    texts = ["word " * 20_000, *["a"] * 20_000]
    assert check({"items": {"pattern": r"^(?!\s*$).+"}}, texts) == texts


@pytest.mark.parametrize(
    "schema, value, reason",
    [
        ({"enum": list("abcdef")}, 1, "1 is not one of ['a', 'b', 'c', 'd', 'e', 'f']"),
        ({"required": ["a", "b"]}, {}, "'a' is a required property; 'b' is a required property"),
        ({"items": {"minimum": 3}}, [3, 2], "1: 2 is less than the minimum of 3"),
        ({"items": {"type": "string"}}, [0] * 5000, "0: 0 is not of type 'string'"),
        (
            {"anyOf": [{"type": "null"}, {"properties": {"n": {"type": "integer"}}}]},
            {"n": "x"},
            "n: 'x' is not of type 'integer'",
        ),
    ],
)
def test_reasons(schema, value, reason):
    assert refusal(schema, value) == reason


def test_a_reason_is_short_whatever_the_value():
    assert len(refusal({"maxLength": 3}, "x" * 100_000)) < 200


def test_a_value_that_is_not_json_is_refused_only_where_the_schema_looks():
    value = {"day": date(2030, 1, 1)}
    assert check({"type": "object", "required": ["day"]}, value) == value
    assert "date" in refusal({"properties": {"day": {"type": "string"}}}, value)


def test_a_value_without_a_bottom_is_refused_and_the_process_lives():
    deep, cycle = [], []
    cycle.append(cycle)
    for _ in range(100_000):
        deep = [deep]
    for value in (deep, cycle):
        assert refusal({"items": {"$ref": "#"}}, value) == "it is nested more than 128 deep"


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": "urn:our:dialect", "type": "integer"},
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "maximum": 2,
            "exclusiveMaximum": True,
        },
        {"$defs": {"Größe[cm]": {"type": "integer"}}, "$ref": "#/$defs/Größe[cm]"},
        {"$defs": {"a b": {"type": "integer"}}, "$ref": "#/$defs/a%20b"},
    ],
)
def test_dialects_and_references_hold_for_a_stored_pause(schema, tmp_path):
    graph = chain(ask=lambda _: Pause("?", schema=schema))
    paused = Runner(graph, store=tmp_path).run()
    (pause,), later = paused.pauses, Runner(graph, store=tmp_path)
    assert pause.schema == schema
    with pytest.raises(ResumeError):
        later.resume(paused.run_id, {pause.id: 2.5})
    assert later.resume(paused.run_id, {pause.id: 1}).output == 1


def test_a_format_is_only_a_note():
    assert check({"$schema": "http://json-schema.org/draft-07/schema#", "format": "email"}, "x")


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with pytest.raises(GraphError, match="refers to a schema which is not in it"):
        check({"$ref": file.as_uri()}, 1)
