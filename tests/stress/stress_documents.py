"""Fuzzers of documents: their text, their structure, their templates and their conditions."""

import json
from pathlib import Path

from stress_harness import outcome_of
from stress_mutations import ODD, mutated, nested, scrambled

from harnest import Runner
from harnest._loading.files import decode, parse_json
from harnest._loading.syntax import json_tree, yaml_tree
from harnest._templates import Template, TemplateError
from harnest._templates.sandbox import _METHODS, _OTHER_FILTERS, _PEEKING_FILTERS
from harnest._values.text import strip_fences
from harnest.document import check, load, read

ROOT = Path(__file__).parents[2]
EVERYTHING = ROOT / "tests/document/format_1/everything.yaml"


def shout(text: str, times: int = 1) -> str:
    return text.upper() * min(times, 3)


GIVEN = {
    "agents": {"planner": lambda _: '{"parts": ["a", "b"], "turn": 1}'},
    "tools": {"shout": shout, "choose": lambda context, source: "split"},
    "graphs": {"inner": lambda value: f"turn {value}"},
}


def every_field():
    """With its agents and tools given as functions, so that no change can reach a model or code."""
    data = yaml_tree(EVERYTHING.read_text(), "It").data()
    del data["agents"], data["tools"]
    return data


def run(data, input, **given):
    Path("graph.json").write_text(json.dumps(data))
    runner = Runner(load("graph.json", **GIVEN | given))
    result = runner.run(input)
    if result.pauses:
        result = runner.resume(result.run_id, {result.pauses[0].id: "yes"})
    return result


def structures(rng):
    sample = every_field()
    words = "begin end agent graph fan_in fan_out tool_call map tee broadcast callable static"
    odd = [*ODD, *words.split(), *(node["id"] for node in sample["nodes"]), "{{ nodes }}", "{{"]
    odd += [{"$ref": "#"}, {"$ref": "#/nothing"}, {"pattern": "("}, {"multipleOf": 1e-320}]
    assert run(sample, {"topic": "tea"}).status == "completed"

    def try_one():
        data = mutated(sample, rng, odd)
        outcome = outcome_of(lambda: run(data, {"topic": "tea"}).status)
        if outcome == "DocumentError":
            outcome_of(lambda: read("graph.json").to_document())
        return outcome

    yield try_one


_SYNTAX = [
    *(bytes([byte]) for byte in b" \t\n\r\0\x85\xff-:,?#&*!|>%@`'\"\\[]{}"),
    *(b"\n---\n", b"<<: ", b"&a ", b"*a ", b"!!set ", b"? ", b"- ", b": ", b"\\U0011", b"|2-"),
    *(b"%YAML 1.1\n---\n", b"%YAML 9" + b"9" * 5000, b"0x" + b"f" * 900, b"\xef\xbb\xbf", b"!a!b "),
]


def _laughs(rng):
    line = rng.choice(["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}", "{{<<: *a{0}, k{0}: *a{0}}}"])
    line = rng.choice([line, "[*a{0}]", "{{<<: *a{0}}}"])
    count = rng.choice([5, 12, 60, 200])
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {line.format(n)}\n" for n in range(count)
    )


def _repeated(rng):
    """The same few characters many times over, which is what makes a pattern or a parser slow."""
    unit = b"".join(rng.choices([*_SYNTAX[:-5], b"a", b"1"], k=rng.randint(1, 3)))
    return rng.choice([b"", b"a: ", b'{"a": ', b"- "]) + unit * rng.choice([200, 200, 3000])


def texts(rng):
    """Bytes as a file: a document, an input in YAML or JSON, and a model's fenced reply."""
    starters = sorted(ROOT.glob("harnest/studio/starters/*.yaml"))
    samples = [path.read_bytes() for path in starters]
    samples += [
        json.dumps(yaml_tree(raw.decode(), "It").data(), indent=1).encode() for raw in samples
    ]
    assert starters

    def try_one():
        if (roll := rng.random()) < 0.05:
            raw = _laughs(rng).encode()
        elif roll < 0.25:
            raw = _repeated(rng)
        else:
            raw = rng.choice(samples)
            for _ in range(rng.choice([1, 1, 3])):
                raw = scrambled(raw, rng, _SYNTAX)
        if rng.random() < 0.05:
            raw = scrambled(raw.decode("latin-1").encode(rng.choice(["utf-16", "utf-32"])), rng)
        outcome_of(lambda: as_json(decode(raw, "It")))
        strip_fences(raw.decode(errors="replace"))
        (path := Path("a.json" if raw.startswith(b"{") else "a.yaml")).write_bytes(raw)
        return "refused" if any(each.severity == "error" for each in check(path)) else "sound"

    def as_json(text):
        assert parse_json(text, "It") == json_tree(text, "It").data(), text

    yield try_one


_ATOMS = [
    *("text", "rows", "table", "table.a", "rows[0]", "missing", "loop", "x", "none", "true"),
    *("0", "-1", "3", "10**9", "9**999", "1e308", "0.5", "'a'", "''", "'%s'", "'{0:>999999999}'"),
    *("'%999999999d'", "'a,' * 300", "[]", "[[1], [2]]", "range(30)", "namespace(a=1)"),
    *("'__class__'", "'upper'", "'map'", "'a.0'", "'\\ud800'", "'[' * 9999", "{'a': rows}"),
]
_COSTLY = ["'a' * 4000000", "'a ' * 1000000", "range(99999)", "[[0] * 700] * 700"]
_FILTERS = [
    *_OTHER_FILTERS.split(),
    *_PEEKING_FILTERS.split(),
    "tojson",
    "fromjson",
    "strip_fences",
]
_CALLS = " ".join(_METHODS.values()).split()
_OPERATORS = ["+", "-", "*", "**", "%", "/", "//", "~", "==", "<", "in", "and", "if x else"]
_STATEMENTS = [
    *("{{ E }}", "{{ E }}", "{% set x = E %}B", "{% if E %}B{% endif %}", "BB"),
    *("{% for x in E %}B{% endfor %}", "{% for x in E recursive %}{{ loop(E) }}{% endfor %}"),
    *("{% macro m(x) %}B{{ m(E) }}{% endmacro %}{{ m(E) }}", "{% set x %}B{% endset %}B"),
    *("{% filter F %}B{% endfilter %}", "{% set x, y = E %}B", "{% call E %}B{% endcall %}"),
]
_DOUBLING = (
    "{% set n = namespace(a=E) %}{% for _ in range(60) %}{% set n.a = [n.a, n.a] %}{% endfor %}"
)


def _expression(rng, depth):
    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(_COSTLY if rng.random() < 0.01 else _ATOMS)
    left, right = _expression(rng, depth - 1), _expression(rng, depth - 2)
    arguments = ", ".join(_expression(rng, 0) for _ in range(rng.choice([0, 0, 1, 1, 2])))
    return rng.choice(
        [
            *[f"({left}) | {rng.choice(_FILTERS)}({arguments})"] * 3,
            f"({left}).{rng.choice(_CALLS)}({arguments})",
            f"({left}) {rng.choice(_OPERATORS)} ({right})",
            rng.choice([f"({left})[{right}]", f"({left})[::{right}]", f"[{left}, {right}]"]),
        ]
    )


def _body(rng, depth):
    fill = {
        "E": lambda: _expression(rng, rng.randint(0, 2)),
        "B": lambda: _body(rng, depth - 1),
        "F": lambda: rng.choice(_FILTERS),
    }
    pattern = rng.choice(_STATEMENTS if depth else _STATEMENTS[:1])
    pattern = _DOUBLING if rng.random() < 0.002 else pattern
    return "".join(fill[letter]() if letter in fill else letter for letter in pattern)


def templates(rng):
    values = {"text": "Größe {{ 7 }}", "rows": [{"a": 1}, {"a": 2}], "table": {"a": [1.5, None]}}
    values["x"] = "12"
    syntax = [
        b"{{",
        b"}}",
        b"{%",
        b"%}",
        b"{#",
        b"(" * 400,
        b"|e" * 400,
        b"'",
        b"\\N{",
        b"9" * 5000,
    ]

    def try_one():
        source = _body(rng, rng.randint(0, 2))
        if rng.random() < 0.2:
            source = scrambled(source.encode(), rng, syntax).decode(errors="replace")
        try:
            Template(source).render(values)
        except TemplateError as error:  # Nodes and documents report it as a Harnest error.
            assert not isinstance(error.__context__, MemoryError) or "nested" in str(error), source
            return "refused"
        return "rendered"

    yield try_one


def conditions(rng):
    """Any condition, on any JSON that a node gives. The router takes one way or the other."""
    found = [each for each in ODD if each == each and each != float("inf")]
    found += [nested(1, 120), nested(1, 900), nested(1, 120, lambda inner: {"a": inner})]
    paths = [
        "",
        "a",
        "a.0",
        "a[0]",
        "[0]",
        "a.a",
        "a[999999999]",
        "$harnest",
        "a..",
        "a" + "[0]" * 99,
    ]
    operators = ["eq", "ne", "gt", "gte", "lt", "lte", "in", "not_in", "exists"]

    def try_one():
        condition = {"path": rng.choice(paths), "op": rng.choice(operators)}
        if condition["op"] != "exists":
            condition["value"] = rng.choice([*found[:-3], *[0, [0, "a"], 10**400] * 9])
        router = {"branches": [{"conditions": [condition], "to_node": "yes"}], "default_to": "no"}
        ends = [{"id": id, "kind": "end", "output_template": id} for id in ("yes", "no")]
        asked = {"id": "ask", "kind": "agent", "agent_id": "planner", "response_format": {}}
        data = {
            "nodes": [{"id": "start", "kind": "begin"}, asked, *ends],
            "edges": [
                {"from_node": "start", "to_node": "ask"},
                {"from_node": "ask", "router": router},
            ],
        }
        reply = json.dumps(rng.choice([value := rng.choice(found), {"a": value}, {"a": [value]}]))
        return outcome_of(lambda: run(data, None, agents={"planner": lambda _: reply}).output)

    yield try_one
