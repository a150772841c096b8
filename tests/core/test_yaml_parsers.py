"""YAML reads the same, with the same places, whichever of the two parsers takes it."""

import random
import sys
from pathlib import Path

import pytest

from harnest._loading.files import ReadError
from harnest._loading.syntax import yaml_tree

EVERYTHING = Path(__file__).parents[1] / "document/format_1/everything.yaml"
STARTS = ["", "k: ", "- ", "k: [", "{", "k:\n  - ", "j: &x a\nk: "]
PIECES = [
    *"a1:- ,[]{}'\"#?!%\\\n\t\x85\xa0😀",
    *[": ", "- ", "\n  ", "\n    ", "\n- ", "k: ", "\nj: ", " # c", "|\n  ", ">\n  ", "|+\n"],
    *["&x ", "*x", "!!str ", "---\n", "\\ud83d", "<<: "],
]


def tree(text):
    try:
        return yaml_tree(text, "It")
    except ReadError:
        return None


def test_the_parsers_agree(monkeypatch):
    chance = random.Random(1)
    texts = [EVERYTHING.read_text(), "[:a, ?b]", "- &x a\n- *x: ", '"\\ud83d\\ude00"', "|\n#a\n"]
    for _ in range(600):
        middle = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        texts.append(chance.choice(STARTS) + middle + chance.choice(["\n", "]\n", "}\n"]))
    quickly = list(map(tree, texts))
    monkeypatch.setitem(sys.modules, "yaml", None)
    read = [(text, tree(text), quick) for text, quick in zip(texts, quickly, strict=True)]
    assert sum(slow is not None for _, slow, _ in read) > 100
    assert [text for text, slow, quick in read if slow and slow != quick] == []


def test_an_ordinary_document_needs_only_the_quick_parser(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruamel.yaml", None)
    assert tree(EVERYTHING.read_text()).data()["id"] == "every-field"


@pytest.mark.parametrize("comment", ["", " # ?"], ids=["libyaml", "ruamel"])
def test_an_empty_value_lies_after_its_colon(comment):
    empty = tree(f"a:{comment}\nb: 1\n").children["a"]
    assert (empty.start, empty.end, empty.line) == (2, 2, 1)
