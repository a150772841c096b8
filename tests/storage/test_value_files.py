"""The offsets that a directory store remembers never change what it reads."""

import pytest

from harnest._storage.stores import value_files
from harnest._storage.stores.value_files import ValueReader


def line(key, value):
    return f'{{"key":"{key}","value":{value}}}\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (line("a", 1), line("a", 1) + line("b", 2)),
        (line("a", 0), line("a", 0) + line("b", 2) + line("a", 1)),
        (line("a", 1)[:-1], line("a", 1) + line("b", 2)[:-1]),
        (line("a", 1) + line("b", 12345)[:-4], line("a", 1) + line("b", 2)),
        (line("x", 0) + line("a", 1) + line("b", 2), line("a", 1) + line("b", 2)),
        (line("a", 1) + line("b", 2), line("b", 2) + line("a", 1)),
        (line("a", 1) + line("b", 2), (line("a", 1) + line("b", 2)).replace("\n", "\r\n")),
    ],
    ids=["grown", "repeated", "unended", "torn", "pruned", "reordered", "checked out"],
)
def test_a_file_may_change_between_reads(tmp_path, before, after):
    reader, path = ValueReader(), tmp_path / "values.jsonl"
    path.write_bytes(before.encode())
    assert "a" in reader.read(path, ["a", "b"])
    path.write_bytes(after.encode())
    assert reader.read(path, ["a", "b"]) == {"a": "1", "b": "2"}
    assert reader.read(path, ["a", "x"]) == {"a": "1"}


def test_a_read_looks_only_at_the_lines_that_are_new_or_wanted(tmp_path, monkeypatch):
    reader, path, seen = ValueReader(), tmp_path / "values.jsonl", []
    path.write_text("".join(line(number, number) for number in range(1000)))
    reader.read(path, ["5"])
    with path.open("a") as file:
        file.write(line("new", 1))
    monkeypatch.setattr(value_files, "bare", lambda raw: seen.append(raw) or raw.strip())
    assert reader.read(path, ["0", "new"]) == {"0": "0", "new": "1"}
    assert len(seen) == 3
