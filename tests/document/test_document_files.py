"""Files as people really save them."""

import json
from pathlib import Path

import pytest
from document_parts import EVERYTHING

from harnest import Runner
from harnest.document import DocumentError, check, load, read, save

YAML = """\
id: 1.10
nodes:
  - {id: on, kind: begin}
  - id: 1.10
    kind: end
    output_template: |
      größe {{ nodes.on.text }}
      two
  - {id: 1.0, kind: end, output_template: 1.50}
  - {id: no, kind: end, output_template: true}
edges:
  - from_node: on
    router:
      branches:
        - {conditions: [{path: "", op: eq, value: no}], to_node: no}
        - {conditions: [{path: "", op: eq, value: 1.0}], to_node: 1.0}
      default_to: 1.10
"""


def outputs(name, raw):
    Path(name).write_bytes(raw)
    runner = Runner(load(name))
    return [runner.run(input).output for input in ("no", 1, False)]


EXPECTED = ["true", "1.50", "größe false\ntwo"]


@pytest.mark.parametrize(
    "raw",
    [
        YAML.encode(),
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.encode("utf-16-be"),
        YAML.replace("\n", "\r\n").encode(),
        YAML.replace("kind: end", "kind: End")
        .replace("begin", "BEGIN")
        .replace("eq", "EQ")
        .encode(),
        f"%YAML 1.1\n---\n{YAML}...\n".encode(),
        f"---\n{YAML}---\n".encode(),
        YAML.replace("begin}", "begin,}").encode(),
        YAML.replace("{id: 1.0,", "&end {id: 1.0,")
        .replace("no, kind: end", "no, <<: *end")
        .encode(),
    ],
    ids=range(10),
)
def test_these_all_load_the_same(raw):
    assert outputs("a.YML", raw) == EXPECTED


def test_json_keeps_numbers_as_ids_and_may_have_tabs():
    Path("a.yaml").write_text(YAML)
    text = json.dumps(read("a.yaml").to_data(), indent="\t").replace('"1.10"', "1.10")
    assert outputs("a.json", text.encode("utf-16")) == EXPECTED


def test_kinds_may_be_spelt_in_other_ways():
    text = EVERYTHING.read_text().replace("fan_out", "FanOut").replace("tool_call", "tool-call")
    assert check(text, path=EVERYTHING) == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 99))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)
LADDER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300))
BAD = {
    "tab.yaml": ("nodes:\n\t- id: a\n", 2, "There is a tab"),
    "pasted.yaml": ("id:\xa0a\nnodes: []\n", 1, "non-breaking space"),
    "twice.yaml": ("id: a\nnodes: []\nid: b\n", 3, "'id' is given more than once, first on line 1"),
    "twice.json": ('{"id": 1,\n"id": 2}', 2, "'id' is given more than once"),
    "comma.json": ('{"nodes": [\n1,]}', 2, "trailing comma"),
    "braces.yaml": ("a:\n  b: {{ x }}\n", 2, "must be in quotes"),
    "statement.yaml": ("a: {% if x %}\n", 1, "must be in quotes"),
    "colon.yaml": ("id: a\ndescription: Note: this\n", 2, "must be in quotes"),
    "quote.yaml": ('id: "a\nnodes: []\n', 1, "never closed"),
    "escape.yaml": ('id: "C:\\data"\n', 1, "backslash must be doubled"),
    "pair.yaml": ('id: "\\ud83d\\ude00"\n', 1, "Write the character itself"),
    "marked.yaml": (b"\xef\xbb\xbfid: a\nx: \xf6", 2, "The byte 0xf6 is not UTF-8"),
    "two.yaml": ("id: a\n---\nid: b\n", 3, "A second document"),
    "tag.yaml": ("id: !!python/name:os.getcwd ''\n", 1, "is not read"),
    "control.yaml": ("id: a\nx: \x1b\n", 2, "U+001B"),
    "latin.yaml": ("id: a\nx: größe".encode("cp1252"), 2, "Save the file as UTF-8"),
    "empty.yaml": ("# Nothing.\n", None, "is empty"),
    "self.yaml": ("a: &a [*a]\n", 1, "inside its own anchor"),
    "bomb.yaml": (BOMB, 16, "limit of 2,000,000 characters"),
    "merges.yaml": (MERGES, 16, "limit of 2,000,000 characters"),
    "ladder.yaml": (LADDER, 128, "limit of 128 levels"),
    "deep.yaml": ("[" * 500_000, 1, "limit of 128 levels"),
    "deep.json": ("[" * 500_000, None, "limit of 128 levels"),
    "huge.yaml": ("- x\n" * 600_000, None, "2 MiB"),
}


def write_bad(name):
    content = BAD[name][0]
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_its_line_and_cause(name):
    write_bad(name)
    with pytest.raises(DocumentError) as raised:
        load(name)
    [problem] = raised.value.details
    assert (problem.file, problem.line) == (name, BAD[name][1])
    assert BAD[name][2] in problem.message


def test_what_is_no_file_is_said_to_be_none():
    assert "No such file" in check(Path("a.yaml"))[0].message
    assert "not a file" in check(Path("."))[0].message


def test_data_that_shares_its_parts_cannot_explode():
    data = ["x"]
    for _ in range(100):
        data = [data, data]
    assert "limit of 2 MiB" in check({"nodes": data})[0].message


@pytest.fixture
def echo():
    nodes = [{"id": "a", "kind": "begin"}, {"id": "b", "kind": "end"}]
    nodes[1]["output_template"] = "{{ initial_input }} {{ state }}"
    save({"nodes": nodes, "edges": [{"from_node": "a", "to_node": "b"}]}, "echo.yaml")
    return "echo.yaml"


def test_input_and_state_may_be_yaml(command, echo):
    text = "on: no\n1.10: [1.10, 01234, 2026-01-02, ~, 0x10, '7']\nnote: |\n  a\n"
    Path("in.yml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    Path("state.yaml").write_text("k: 1")
    code, out, _ = command("run", echo, "--input", "@in.yml", "--state", "@state.yaml")
    value = {"on": "no", "1.10": [1.1, "01234", "2026-01-02", None, 16, "7"], "note": "a\n"}
    assert (code, out) == (0, f'{json.dumps(value)} {{"k": 1}}\n')


@pytest.mark.parametrize(
    "name", ["tab.yaml", "twice.yaml", "bomb.yaml", "ladder.yaml", "huge.yaml"]
)
def test_a_bad_input_file_is_refused_alike(command, echo, name):
    write_bad(name)
    code, _, err = command("run", echo, "--input", f"@{name}")
    assert (code, name in err, BAD[name][2] in err) == (2, True, True)
