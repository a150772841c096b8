"""Saving keeps each comment with what it describes."""

import random
import re
from pathlib import Path

import pytest

from harnest.document import read, save

TEXT = Path(__file__).with_name("commented.yaml").read_text()


def saved(edit, text=TEXT):
    Path("a.yaml").write_text(text)
    data = read("a.yaml").to_data()
    edit(data)
    save(data, "a.yaml")
    assert read("a.yaml").to_data() == data
    return Path("a.yaml").read_text()


def lines(first, after):
    """From the line that holds `first` to the one that holds `after`."""
    start, end = (TEXT.rindex("\n", 0, TEXT.index(each)) + 1 for each in (first, after))
    return TEXT[start:end]


def swapped(one, other):
    return TEXT.replace(one, "\0").replace(other, one).replace("\0", other)


def schema(data):
    return data["nodes"][2]["response_format"]


def branches(data):
    return data["edges"][2]["router"]["branches"]


@pytest.mark.parametrize(
    "names", ["writer", "start", "tired", "accepted", "score", "start writer judge done score"]
)
def test_a_rename_changes_nothing_else(names):
    wanted = re.sub(rf"(?m)^ *#.*|\b({'|'.join(names.split())})\b", _suffixed, TEXT)
    Path("b.yaml").write_text(wanted)
    assert saved(lambda data: data.update(read("b.yaml").to_data())) == wanted


def _suffixed(found):
    return f"{found[1]}_2" if found[1] else found[0]


def test_a_key_that_is_put_back_under_another_name_and_edited_keeps_its_place():
    def edit(data):
        data["agents"]["an author"] = data["agents"].pop("writer") | {"max_turns": 3}

    assert saved(edit) == TEXT.replace("  writer:", "  an author:").replace(
        "    # model", "    max_turns: 3\n    # model"
    )


@pytest.mark.parametrize(
    ("edit", "gone"),
    [
        (lambda data: data.pop("max_iterations"), lines("The limit", "on_max")),
        (lambda data: data["agents"].pop("writer"), lines("is cheap", "is strict")),
        (lambda data: data["agents"].pop("judge"), lines("is strict", "nodes:\n")[:-1]),
        (lambda data: data["nodes"].pop(0), lines("way in", "Writes the")),
        (lambda data: data["nodes"].pop(3), lines("good end", "bad end")),
        (lambda data: data["edges"].pop(0), lines("Into the", "Every draft")),
        (lambda data: data["edges"].pop(), lines("The router", "last word")),
        (lambda data: branches(data).pop(0), lines("# Accepted", "Good enough")),
        (lambda data: schema(data)["properties"].pop("accepted"), lines("True ends", "Out of")),
        (lambda data: schema(data)["required"].pop(0), lines("Never left", "Asked second")),
    ],
    ids=range(10),
)
def test_a_removal_takes_its_own_comments_and_no_others(edit, gone):
    assert gone
    assert saved(edit) == TEXT.replace(gone, "")


def test_a_move_takes_comments_along_and_leaves_those_set_apart():
    def swap_nodes(data):
        data["nodes"][0], data["nodes"][3] = data["nodes"][3], data["nodes"][0]

    assert saved(swap_nodes) == swapped(lines("way in", "Writes the"), lines("good end", "bad end"))
    assert saved(lambda data: branches(data).reverse()) == swapped(
        lines("# Accepted", "Good enough"), lines("Good enough", "default_to")
    )
    assert saved(lambda data: schema(data)["required"].reverse()) == TEXT.replace(
        lines("Never left", "      ]\n"),
        "        score,  # Asked second.\n"
        "        # Never left out.\n        accepted  # Asked first.\n",
    )


def test_the_comments_of_what_is_replaced_are_set_apart_and_none_is_lost():
    def edit(data):
        data["edges"].insert(0, {"from_node": "a", "to_node": "b"})
        data["nodes"][4] = {"id": "other", "kind": "graph"}
        del data["agents"]["judge"]
        data["agents"]["critic"] = {"speak": False}

    judge, critic = lines("is strict", "nodes:\n")[:-1], "\n  critic: {speak: false}\n"
    assert saved(edit) == (
        TEXT.replace("edges:\n", "edges:\n  - {from_node: a, to_node: b}\n")
        .replace("  - {id: tired, kind: end}", "\n  - {id: other, kind: graph}")
        .replace(judge, re.sub(r"(?m)^[^#\n]*(#.*)?\n", _comment_alone, judge) + critic)
    )


def _comment_alone(line):
    return f"  {line[1]}\n" if line[1] else ""


def test_an_entry_that_moves_to_another_container_takes_its_comments():
    def edit(data):
        fields = schema(data)["properties"]
        fields["verdict"] = {"type": "object", "properties": {"accepted": fields.pop("accepted")}}

    assert described(saved(edit)) == described(TEXT)


def _branch_moved_and_edited(data):
    branch = branches(data).pop(0) | {"to_node": "boss"}
    data["edges"][0] = {"from_node": "start", "router": {"branches": [branch]}}


def _field_moved_and_edited(data):
    data["agents"]["judge"]["instruction"] = data["agents"]["writer"].pop("instruction") + "!"


def _moved_out_of_a_removed_node(data):
    data["nodes"][1]["response_format"] = data["nodes"].pop(2)["response_format"]


@pytest.mark.parametrize(
    ("edit", "kept", "gone"),
    [
        (_branch_moved_and_edited, r"# Accepted\.\n *# First branch\.\n\n", []),
        (_field_moved_and_edited, r"# Agreed wording\.\n\n *instruction:", []),
        (_moved_out_of_a_removed_node, r"# Out of ten\.\n *score:", ["Judges the draft."]),
    ],
)
def test_nor_are_they_lost_if_it_changes_on_the_way(edit, kept, gone):
    text = saved(edit)
    assert re.search(kept, text)
    assert [each for each in described(TEXT) if each not in text] == gone


def test_an_emptied_list_keeps_only_the_comments_set_apart():
    assert saved(lambda data: data["nodes"].clear()) == TEXT.replace(
        lines("nodes:\n", "edges:\n")[:-1],
        "# In the order that they run.\n# --- Endings ---\nnodes: []\n",
    )


def test_a_text_that_must_be_laid_out_again_still_has_each_comment_in_place():
    text = "# The id.\nid: x\nnodes: [\n  {id: a}  # First.\n  , {id: b}  # Second.\n]\n"
    wanted = "# The id.\nid: x\nnodes:\n  # Second.\n  - {id: b}\n  # First.\n  - {id: a}\n"
    assert saved(lambda data: data["nodes"].reverse(), text) == wanted


def containers(value):
    if isinstance(value, dict | list) and len(value) > 1:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def described(text):
    """Each comment, with the code on its line or else on the next line that has any."""
    found = re.finditer(r'(?m)^(.*?)# ([A-Z][^"\n]*\.)$(?=(?:\n *#.*)*\n(.*))', text)
    return {each[2]: (each[1].strip() or each[3].split("  #")[0]).strip("- ,") for each in found}


@pytest.mark.parametrize("seed", range(20))
def test_no_shuffle_parts_a_comment_from_its_line(seed):
    chance = random.Random(seed)

    def edit(data):
        for each in list(containers(data)):
            if isinstance(each, list):
                chance.shuffle(each)

    assert described(saved(edit)) == described(TEXT)
    assert len(described(TEXT)) > 25


@pytest.mark.parametrize("seed", range(20))
def test_no_comment_is_lost_when_entries_are_renamed_and_rewritten(seed):
    chance = random.Random(seed)

    def edit(data):
        for each in chance.sample(list(containers(data))[1:], 3):
            new = chance.choice([{"id": "new", "other": [seed]}, "new", [seed]])
            if isinstance(each, list):
                each[chance.randrange(len(each))] = new
            else:
                del each[chance.choice(sorted(each))]
                each[f"new_{len(each)}"] = new

    def comments(text):
        return sorted(re.findall(r'(?m)# (?!A heading)[A-Z][^"\n]*\.$', text))

    assert comments(saved(edit)) == comments(TEXT)
