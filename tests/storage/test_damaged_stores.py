"""Torn writes are recovered from; damage and newer formats are reported and never overwritten."""

import codecs
import shutil
import sqlite3
from contextlib import closing

import pytest
from common import chain
from durable_tools import Place, approval, close, everything, finish, seen

from harnest import Event, RunIdError, Runner, RunNotFoundError, Runs, StoreError

LARGE = "größe " * 200


@pytest.fixture
def folder(tmp_path):
    return Place("directory", tmp_path / "store")


def pause(place, **options):
    runner = Runner(approval(), store=place.open(sync=False))
    result = runner.run(LARGE, run_id="r", **options)
    close(runner.runs.store)
    return runner, {result.pauses[0].id: "yes"}


def test_a_last_write_torn_at_any_byte_is_recovered_from(folder):
    runner, answer = pause(folder)
    steps = folder.folder / "r" / "steps.jsonl"
    whole = steps.read_bytes()
    start = whole.rindex(b"}}\n", 0, whole.index(b'"node":"approve"')) + 3
    for cut in range(start, len(whole)):
        with steps.open("r+b") as file:  # Emptying it first would make ext4 sync it.
            file.truncate(file.write(whole[:cut]))
        lacks_only_its_line_break = cut == len(whole) - 1
        assert runner.get("r").status == ("paused" if lacks_only_its_line_break else "running")
        assert runner.resume("r").messages == ["Drafted."], cut
        assert len(runner.history("r")[1].tasks) == 1
    assert runner.resume("r", answer).output == "sent: yes"


def test_a_last_value_torn_at_any_byte_is_recovered_from(folder):
    graph = chain(first=lambda _: "a" * 1030, second=lambda _: "ü" * 1030)
    runner = Runner(graph, store=folder.open(sync=False))
    runner.run(run_id="r")
    steps, values = (folder.folder / "r" / name for name in ("steps.jsonl", "values.jsonl"))
    lines, whole = steps.read_bytes(), values.read_bytes()
    before = lines[: lines.rindex(b"}}\n", 0, lines.index(b'"node":"second"')) + 3]
    start = whole.index(b"\n")
    for cut in [*range(start, start + 70), *range(len(whole) - 20, len(whole) + 1)]:
        steps.write_bytes(before)  # A write's values are synced before its records are begun.
        values.write_bytes(whole[:cut])
        runner.resume("r")
        assert runner.get("r").outputs == {"first": "a" * 1030, "second": "ü" * 1030}, cut


@pytest.mark.parametrize("tail", [bytes(5000), b"\xff\xfe\n\x00", b'{"kind":"end"}\n{"saved":{"st'])
def test_what_a_loss_of_power_leaves_after_the_last_write_is_ignored(folder, tail):
    runner, answer = pause(folder)
    with (folder.folder / "r" / "steps.jsonl").open("ab") as file:
        file.write(tail)
    assert runner.resume("r", answer).output == "sent: yes"
    assert len(runner.history("r")) == 3


def test_a_torn_sqlite_log_goes_back_to_a_whole_write(tmp_path):
    runner = Runner(everything(), store=Place("sqlite", tmp_path / "whole").open())
    expected = seen(finish(runner, runner.run(0, run_id="r")))
    runner = Runner(everything(), store=Place("sqlite", tmp_path / "open").open())
    runner.run(0, run_id="r")
    log, steps = (tmp_path / "open" / "runs.db-wal").read_bytes(), set()
    for cut in range(len(log) - 1, len(log) // 4, -30_001):
        (torn := tmp_path / str(cut)).mkdir()
        shutil.copy(tmp_path / "open" / "runs.db", torn)
        (torn / "runs.db-wal").write_bytes(log[:cut])
        again = Runner(everything(), store=Place("sqlite", torn).open(sync=False))
        steps.add(again.get("r").steps)
        assert seen(finish(again, again.resume("r"))) == expected
    assert len(steps) > 1


def replace(place, part, old, new):
    """Change `old` in the records, values, header or session's note."""
    if place.kind == "sqlite":
        table = {"header": "runs", "note": "sessions"}.get(part, f"{part}s")
        update = f"UPDATE harnest_{table} SET {part} = replace({part}, ?, ?) WHERE instr({part}, ?)"
        with closing(sqlite3.connect(place.folder / "runs.db")) as db, db:
            assert db.execute(update, [old, new, old]).rowcount
        return
    names = {"record": "steps.jsonl", "value": "values.jsonl", "header": "run.json"}
    (path,) = place.folder.rglob(names.get(part, "session.json"))
    data = path.read_bytes()
    assert old.encode() in data
    path.write_bytes(data.replace(old.encode(), new.encode(), 1))


def assert_refused(place, runner, answer, message):
    before = place.files()
    for use in (
        lambda: runner.get("r"),
        lambda: runner.resume("r", answer),
        lambda: runner.answer("r", answer),
        lambda: runner.history("r"),
        lambda: runner.fork("r", 2),
    ):
        with pytest.raises(StoreError, match=message):
            use()
    close(runner.runs.store)
    assert place.files() == before


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        ("record", "Drafted.", "Drafted!", "damaged: record 2 is not as it was written"),
        ("record", '"kind":"task"', '"kind":', "damaged: record 2 is not as it was written"),
        ("value", "größe", "grösse", r"damaged: value \w+ has changed"),
        ("header", '"graph"', "graph", "damaged: its header is not a JSON object"),
        ("header", '"approval"', "7", "damaged: in its header, the field 'graph' cannot be 7"),
        ("header", '"format"', '"form"', "damaged: it has no format version"),
        ("header", '"format": 2', '"format": 3', "in format 3, .* Upgrade Harnest"),
    ],
)
def test_damage_or_a_newer_format_is_reported_and_nothing_changes(
    place, part, old, new, message, caplog
):
    runner, answer = pause(place)
    replace(place, part, old, new)
    assert_refused(place, runner, answer, message)
    with pytest.raises(RunIdError):
        runner.run("text", run_id="r")
    healthy = runner.run("text").run_id
    assert [result.run_id for result in runner.list()] == [healthy]
    assert "left out of the list" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[:2] + lines[3:],
        lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]],
        lambda lines: [*lines[:3], *lines[2:]],
        lambda lines: [lines[0], b"<<<<<<< HEAD\n", *lines[1:]],
        lambda lines: [*lines[:-1], lines[-1].replace(b'"records":', b'"records":1')],
        lambda lines: [*lines[:-1], lines[-1].replace(b'"checkpoint":0', b'"checkpoint":1')],
        lambda lines: [b"".join(lines).decode().encode("utf-16")],
        lambda lines: [],
    ],
)
def test_lines_that_are_lost_swapped_or_added_are_damage(folder, change):
    runner, answer = pause(folder)
    steps = folder.folder / "r" / "steps.jsonl"
    steps.write_bytes(b"".join(change(steps.read_bytes().splitlines(keepends=True))))
    before = folder.files()
    with pytest.raises(StoreError, match="damaged"):
        runner.resume("r", answer)
    assert folder.files() == before


@pytest.mark.parametrize("name", ["run.json", "steps.jsonl", "values.jsonl"])
def test_a_lost_file_is_damage(folder, name):
    runner, answer = pause(folder)
    (folder.folder / "r" / name).unlink()
    assert_refused(folder, runner, answer, "damaged: .*(lost a file|is gone)")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE harnest_format SET version = 2", "in format 2, .* Upgrade Harnest"),
        ("DELETE FROM harnest_records WHERE number = 1", "some of its records are gone"),
        ("DELETE FROM harnest_values", "is gone"),
        ("UPDATE harnest_records SET record = x'ff00'", "damaged"),
        ("DROP TABLE harnest_records", "no such table"),
    ],
)
def test_a_changed_sqlite_file_is_reported_and_nothing_changes(tmp_path, statement, message):
    runner, answer = pause(place := Place("sqlite", tmp_path))
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db, db:
        db.execute(statement)
    assert_refused(place, runner, answer, message)


def test_a_file_that_is_no_store_is_not_overwritten(place):
    place.folder.mkdir()
    (path := place.folder / "runs.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match="Could not write"):
        Runner(
            approval(), store=f"sqlite:///{path}" if place.kind == "sqlite" else path / "x"
        ).run()
    assert place.files() == {"runs.db": b"my notes " * 100}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{", "", "Session 's' .* damaged"),
        ('"r"', '["r"]', "Session 's' .* damaged"),
        (": 2", ": 3", "in format 3"),
    ],
)
def test_a_session_that_cannot_be_read_does_not_start_afresh(place, old, new, message):
    runner, answer = pause(place, session_id="s")
    runner.resume("r", answer)
    replace(place, "note", old, new)
    before = place.files()
    with pytest.raises(StoreError, match=message):
        runner.run("text", session_id="s")
    assert place.files() == before


def test_a_run_with_a_damaged_record_can_be_cancelled_and_pruned(place):
    runner, _ = pause(place, session_id="s")
    replace(place, "record", "Drafted.", "Drafted!")
    with pytest.raises(StoreError, match="is cancelled, but"):
        runner.cancel("r")
    assert runner.run("text", session_id="s").status == "paused"
    assert runner.runs.prune() == ["r"]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b" \t\n\n"),
        lambda data: codecs.BOM_UTF8 + data.rstrip().replace(b"\n", b"\r\n"),
    ],
    ids=["crlf", "bom", "no last line break", "blanks", "all"],
)
def test_files_saved_again_by_an_editor_or_a_checkout_mean_the_same(folder, save):
    runner, answer = pause(folder, session_id="s")
    expected = seen(runner.get("r"))
    for name, data in folder.files().items():
        (folder.folder / name).write_bytes(save(data))
    assert seen(runner.get("r")) == expected
    runner.resume("r", dict.fromkeys(answer, "ü" * 2000))
    assert runner.get("r").output == "sent: " + "ü" * 2000
    assert runner.history("r")[0].tasks[0].input == LARGE
    assert runner.submit("next", session_id="s").state == {"text": LARGE}


ECHO = chain(echo=lambda value: Event(value, state_delta={"said": value}))


@pytest.mark.parametrize(
    "name", ["../x", "..", "/etc/x", "CON", "aux.json", ".locks", "a\\b", "注文 größe", "🙂" * 200]
)
def test_an_awkward_id_is_safe(place, name, tmp_path):
    runner = Runner(ECHO, store=place.open(sync=False))
    runner.run(LARGE, run_id=name, session_id=name)
    assert runner.get(name).output == LARGE
    assert runner.submit(session_id=name).state == {"said": LARGE}
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    for path in place.folder.rglob("*"):
        assert path.name.isascii() and len(path.name) < 100
        assert path.name.partition(".")[0].upper() not in ("CON", "AUX")
    assert runner.runs.prune(sessions=True) == [name]


@pytest.mark.parametrize("name", ["x" * 1000, "", "a\nb", "a\0b", "\x1b[2J", "\ud800", 7, b"x"])
def test_an_impossible_id_is_refused(store, name):
    runner = Runner(ECHO, store=store)
    runner.run(1, run_id="r")
    for start in (
        lambda: runner.run(run_id=name),
        lambda: runner.submit(session_id=name),
        lambda: runner.fork("r", 1, new_id=name),
        lambda: Runs(store).fork("r", 1, new_id=name),
    ):
        with pytest.raises(RunIdError, match="one line of text, of 1 to 200 characters"):
            start()
    for use in (runner.get, runner.resume, runner.cancel, runner.history):
        with pytest.raises(RunNotFoundError):
            use(name)
    assert len(runner.list()) == 1


def test_a_label_that_could_not_be_read_back_is_refused():
    with pytest.raises(TypeError, match="label is text, not 7"):
        Runner(ECHO, label=7)
