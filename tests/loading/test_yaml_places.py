"""Each value of a YAML text knows where it stands, which saving a document relies on."""

import pytest

from harnest._loading.files import decode
from harnest._loading.syntax import yaml_tree


def test_an_empty_value_lies_after_its_colon():
    empty = yaml_tree("a: # None.\nb: 1\n", "It").children["a"]
    assert (empty.start, empty.end, empty.line) == (2, 2, 1)


@pytest.mark.parametrize("first", ["a: größe", "a: 😀", "a:\tb", "\ufeff\ufeffa: b", 'a: "\u2028"'])
def test_places_count_characters(first):
    text = decode(f"{first}\nb: [here]\n".encode(), "It")
    part = yaml_tree(text, "It").children["b"]
    assert text[part.lead : part.end] == "b: [here]"
