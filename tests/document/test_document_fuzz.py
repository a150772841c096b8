"""Seeded noise: whatever the reader or the path parser is given, it gives a result or our error."""

import json
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from document_parts import branch, document, end, fan, node, say, tee

from harnest import HarnestError, Runner
from harnest._loading.files import ReadError
from harnest._loading.syntax import json_tree, yaml_tree
from harnest.document import DocumentError, check, load, read
from harnest.document._conditions import MISSING, is_path, resolve, segments

YAML = b"""\
max_iterations: 6
agents: {w: {script: "{{ input }}"}}
nodes:
  - &n {id: s, kind: begin}
  - {id: a, kind: agent, agent_id: w, response_format: {type: object}}
  - <<: *n
    id: e
    kind: end
    output_template: |
      {{ nodes.a.parsed.k[0] }}
edges:
  - {from_node: s, to_node: a}
  - from_node: a
    router: {branches: [{conditions: [{path: 'k[0]', op: gt, value: 1}], to_node: e}]}
"""
JSON = json.dumps(
    document(
        [fan(tee("a")), say("a", "{{ iteration }}"), node("all", "fan_in"), end("\u00e9")],
        "start fan",
        "a all",
        branch("all", ("", "in", [1.5, None, True], "fan"), default="end"),
        max_iterations=6,
    ),
    indent=1,
).encode()
PIECES = [
    *(bytes([byte]) for byte in b" \t\n\r\0\x1b\xff-:,?#&*!|>%@`'\"\\[]{}.01"),
    *map(str.encode, "\ufeff\x85\xa0\u2028\U0001f600"),
    *[b"\n---\n", b"\n...\n", b"%YAML 1.3\n", b"%TAG ! x\n", b": ", b"- ", b"? ", b"\n  ", b"|+9"],
    *[b"<<: ", b"*n", b"&n ", b"!!str ", b"!!int ", b"!!map ", b"!<%ff> ", b"\\ud800", b"\\U9"],
    *[b"null", b"1e999", b"NaN", b"0x", b"[]", b"{}", b"{{", b"}}", b"{% for ", b"nodes", b"e"],
]


def mutated(raw, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, stop = rng.choice(list(re.finditer(rb"\w+|.|\Z", raw, re.DOTALL))).span()
        piece = rng.choice([rng.choice(PIECES), b"", rng.choice(re.findall(rb"\w+", YAML + JSON))])
        raw = raw[:start] + piece + raw[rng.choice([start, stop, stop]) :]
    return raw


@pytest.mark.filterwarnings("ignore::harnest.GraphWarning")
@pytest.mark.parametrize(("name", "sample"), [("a.yaml", YAML), ("a.json", JSON)], ids=["y", "j"])
def test_a_damaged_document_runs_or_is_refused_with_a_place(name, sample):
    rng, outcomes = random.Random(0), set()
    for _ in range(120):
        Path(name).write_bytes(raw := mutated(sample, rng))
        try:
            graph = load(name, tools={"echo": lambda text: text})
        except DocumentError as error:
            outcomes.add("refused")
            assert error.details, raw
            for problem in error.details:
                assert (problem.file, bool(problem.message)) == (name, True), raw
                assert 1 <= (problem.line or 1) <= len(raw.splitlines()) + 1, raw
            continue
        read(name).to_document()
        with suppress(HarnestError):
            outcomes.add(Runner(graph).run({"k": [2]}).status)
    assert outcomes >= {"refused", "completed"}


def test_any_pieces_give_data_or_a_read_error():
    rng, read_well = random.Random(0), 0
    for _ in range(600):
        text = b"".join(rng.choices(PIECES, k=rng.randint(0, 6))).decode(errors="replace")
        with suppress(ReadError):
            json.dumps(yaml_tree(text, "It").data(), allow_nan=False)
            read_well += 1
        with suppress(ReadError):
            assert json_tree(text, "It").data() == json.loads(text), text
        assert check(text), text
    assert 0 < read_well < 600


def test_any_text_is_a_path_that_means_what_it_says_or_is_refused():
    rng, accepted = random.Random(0), 0
    pieces = ["a", "é", "0", "[0]", "[2]", ".", ".", "[", "]", "$", " ", "\n", "-", "٣", "9" * 5000]
    for _ in range(3000):
        path = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        if not is_path(path):
            continue
        accepted += 1
        keys = segments(path)
        written = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        assert written.removeprefix(".") == path.replace(".[", "[")
        value = leaf = object()
        for key in reversed(keys):
            value = [None] * key + [value] if isinstance(key, int) else {key: value}
        assert resolve(value, path) is leaf
        for other in (None, "text", 7, [], {}):
            assert resolve(other, path) is (MISSING if keys else other)
    assert 300 < accepted < 2700
