"""`--input` and `--state`, as people type them and as their editors save them."""

import codecs

import pytest

from harnest._loading import files as _files

ORDER = {"name": "Zoë", "items": [1, 2.5, None]}
TEXT = '{\n  "name": "Zoë",\n  "items": [1, 2.5, null]\n}\n'


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("hello", "hello"),
        ("", ""),
        ("42", 42),
        ('"42"', "42"),
        ("007", "007"),
        ("NaN", "NaN"),
        ("false", False),
        ('{"a": [1]}', {"a": [1]}),
        ("[urgent] refund me", "[urgent] refund me"),
        ("[1] see below", "[1] see below"),
        ("[1, 2] are my sources", "[1, 2] are my sources"),
        ("{name}, hello", "{name}, hello"),
        ('"Quoted" and more', '"Quoted" and more'),
    ],
)
def test_an_input_is_json_if_it_can_be_and_else_text(cli, echo, given, value):
    output = cli("run", echo, "--input", given, "--json").json["output"]
    assert (output, type(output)) == (value, type(value))


@pytest.mark.parametrize("text", ["42", "@sam", '{"a": 1,}'])
def test_text_is_never_interpreted(cli, echo, text):
    assert cli("run", echo, "--text", text, "--json").json["output"] == text


@pytest.mark.parametrize("given", ['{"a": 1,}', "{'a': 1}", "{a: 1}", '{"a": 1', "[1, 2,]", '["a"'])
def test_broken_json_is_not_taken_for_text(cli, echo, given):
    outcome = cli("run", echo, "--input", given)
    assert outcome.code == 2
    assert "--input is not valid JSON" in outcome.err
    assert "--text" in outcome.err


@pytest.mark.parametrize(
    "raw",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
    ],
    ids=range(9),
)
def test_every_way_of_saving_a_file_gives_the_same_value(cli, write, echo, raw):
    write("order.json", raw)
    result = cli("run", echo, "--input", "@order.json", "--state", "@order.json", "--json").json
    assert result["output"] == result["state"] == ORDER
    assert cli("run", echo, "--input", "@-", "--json", stdin=raw).json["output"] == ORDER


def test_a_text_file_stays_text_without_its_last_newline(cli, write, echo):
    write("note.txt", '\ufeff{"a":\r\n1}\r\n')
    assert cli("run", echo, "--input", "@note.txt", "--json").json["output"] == '{"a":\n1}'


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ('{"a": 1,\n}', "trailing comma"),
        ('{"a": [1,]}', "trailing comma"),
        ('{"b": {"a": 1, "a": 2}}', "the key 'a' more than once"),
        ('{\n// note\n"a": 1}', "line 2, column 1: JSON has no comments"),
        ("{'a': 1}", "double quotes"),
        ("{\u201ca\u201d: 1}", "curly quotes"),
        ('{"a":\xa01}', "non-breaking space"),
        ('{"a": True}', "true, false and null"),
        ('{"a": NaN}', "NaN, which is no JSON number"),
        ('{"a": 1e999}', "too large for a float"),
        ('{"a": ' + "9" * 5000 + "}", "5,000 digits"),
        ('{"a": "C:\\Users"}', "backslash"),
        ('{"a": "x\ny"}', "line break"),
        ('{"a": 1}\n{"a": 2}', "more follows the first value"),
        ('{"a": [1', "ends too soon"),
        (" \n", "is empty"),
        ("[" * 129 + "]" * 129, "deeper than the limit of 128"),
        ("[" * 100_000, "deeper than the limit of 128"),
        ('{\n"a": "Zoë"}'.encode("cp1252"), "not UTF-8 text: line 2 has the byte 0xeb"),
        (b"PK\3\4\0\0", "is not text"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_file_is_refused_with_the_cause(cli, write, echo, raw, cause):
    write("bad.json", raw)
    for option in ("--input", "--state"):
        outcome = cli("run", echo, option, "@bad.json")
        assert outcome.code == 2
        assert outcome.err.startswith("error: bad.json ")
        assert cause in outcome.err


def test_the_deepest_allowed_value_runs(cli, echo):
    deepest = "[" * 128 + "]" * 128
    assert "".join(cli("run", echo, "--input", deepest).out.split()) == deepest


def test_an_oversized_file_is_refused(cli, write, echo, tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(_files.MAX_BYTES + 1)
    assert "larger than the limit of 64 MiB" in cli("run", echo, "--input", "@huge.json").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "@absent.json"], "There is no file 'absent.json'"),
        (["--input", "@."], "cannot be read: Is a directory"),
        (["--state", "[1]"], "--state must hold a JSON object"),
        (["--state", "echo.py"], "write --state @echo.py"),
        (["--input", "a", "--text", "b"], "not both"),
    ],
)
def test_a_mistaken_argument_says_what_to_write(cli, echo, arguments, message):
    outcome = cli("run", echo, *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
