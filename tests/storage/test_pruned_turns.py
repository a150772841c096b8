"""Of a pruned turn, the transcript keeps only what agents are shown (M2)."""

import base64
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from common import chain
from durable_tools import Spy
from test_pruned_values import Crash, stored  # noqa: F401

from harnest import Attachment, Event, Pause, Runner, Runs, StoreError, ToolCall
from harnest.agent import Agent
from harnest.testing import ScriptedModel

# ruff: noqa: F811


def redact(text):
    if "refuse" in text:
        raise ValueError("Refused.")
    return re.sub(r"<pin\w*>", "<redacted>", text)


def desk(text, context):
    if text == "fail" and not context.deps:
        raise OSError
    if text == "pause":
        return Pause("Sure?", choices=["yes", "no"], otherwise="no")
    return Event(0, message="Noted.")


graph = chain(redact=redact, desk=desk)


def said(result):
    return [each.text for each in result.transcript if each.role == "user"]


def file(word):
    """Stored as base64, in which this one reads as `word`, over and over."""
    return Attachment(base64.b64decode(word * 400), media_type="image/png")


@pytest.mark.parametrize("copies", [1, 2000])
def test_the_raw_words_and_the_unshown_files_of_pruned_turns_leave_the_store(stored, copies):
    runner, other = (Runner(graph, store=stored.store) for _ in range(2))
    runner.run("<pin1>" * copies, session_id="s", attachments=[file("Seen")])
    refused = runner.run("refuse <pin2>" * copies, session_id="s", attachments=[file("Gone")])
    runner.cancel(refused.run_id)
    for _ in range(20):  # Some pages, which the runner has in its cache.
        last = runner.run("<plain>", session_id="s")
    assert said(last)[:2] == ["<pin1>" * copies, "refuse <pin2>" * copies]
    assert len(other.runs.prune(dry_run=True)) == 21 and "pin1" in stored.words()
    assert len(other.runs.prune()) == 21
    for result in (runner.get(last.run_id), runner.run("<plain>", session_id="s")):
        assert said(result)[:21] == ["<redacted>" * copies, *["<plain>"] * 20]
        assert result.transcript[0].attachments == (file("Seen"),)
        assert result.transcript[0].rewritten is None
    assert stored.words() == {"redacted", "plain"} and "GoneGone" not in stored.contents()


def test_agents_are_shown_the_same_after_a_prune(store):
    def look_up(who: str) -> str:
        """Find a customer."""
        return f"found {who}"

    def script(request):
        last = request.messages[-1]
        return ToolCall("look_up", who="Ann") if "find" in last.text else "Noted."

    model = ScriptedModel(script)
    runner = Runner(chain(redact=redact, desk=Agent("desk", model, tools=[look_up])), store=store)
    for session_id in ("kept", "pruned"):
        for text in ("find <pin>", "refuse <pin>", "", "plain", "<pin>"):
            runner.cancel(
                runner.run(text, session_id=session_id, attachments=[file("File")]).run_id
            )
        if session_id == "pruned":
            assert len(runner.runs.prune()) == 9
        runner.run("next", session_id=session_id)
    kept, pruned = (
        [(each.role, each.text, each.attachments, len(each.calls)) for each in request.messages]
        for request in model.requests
        if request.messages[-1].text == "next"
    )
    assert kept == pruned and ("tool", "found Ann", (), 0) in pruned


def test_only_the_pruned_turns_lose_their_words(store):
    runner = Runner(graph, store=store)
    runner.run("refuse <pin1>", session_id="s")
    paused = runner.run("pause", session_id="s")
    runner.resume(paused.run_id, {paused.pauses[0].id: {"no": "<pin2>"}})
    runner.run("<pin3>", session_id="s")
    runner.run("<pin4>", run_id="last", session_id="s")
    assert "<pin2>" in said(runner.get("last"))
    assert len(runner.runs.prune()) == 2
    assert [text for text in said(runner.get("last")) if "<" in text] == [
        *("refuse <pin1>", "<redacted>", "<pin4>")
    ]


def damage(place, run_id):
    """Change a letter in each of the run's records."""
    if place.kind == "directory":
        file = place.folder / run_id / "steps.jsonl"
        file.write_bytes(file.read_bytes().replace(b"redact", b"redacT"))
        return
    change = "UPDATE harnest_records SET record = replace(record, 'redact', 'redacT') WHERE run = ?"
    with closing(sqlite3.connect(place.folder / "runs.db")) as db, db:
        db.execute(change, [run_id])


@pytest.mark.parametrize(
    ("damaged", "given_to", "left"),
    [
        ("b", "", ["refuse <pinA>", "<redacted>", "<redacted>", "refuse <pinD>"]),
        ("bc", "", ["refuse <pinA>", "<redacted>", "<redacted>", "refuse <pinD>"]),
        ("abc", "", ["refuse <pinA>", "<redacted>", "<redacted>", "refuse <pinD>"]),
        ("b", "b", ["<redacted>", "<redacted>", "refuse <pinD>"]),
        ("bc", "d", ["refuse <pinA>", "<pinB>", "<pinC>", "refuse <pinD>"]),
    ],
)
def test_the_words_of_a_damaged_run_are_erased_and_no_others(place, damaged, given_to, left):
    """The runs that refuse have failed, so they are not pruned."""
    runner, chat = Runner(graph, store=place.open(sync=False)), None
    for name, text in zip(
        "abcd", ["refuse <pinA>", "<pinB>", "<pinC>", "refuse <pinD>"], strict=True
    ):
        given = chat if name == given_to else None
        chat = runner.run(text, run_id=name, session_id="s", transcript=given).transcript
    runner.run("plain", run_id="last", session_id="s")
    for name in damaged:
        damage(place, name)
        with pytest.raises(StoreError, match="is damaged"):
            runner.get(name)
    assert runner.runs.prune() == ["b", "c"]
    assert said(runner.get("last")) == [*left, "plain"]
    assert (b"pinB" in b"".join(place.files().values())) == ("<pinB>" in left)


@pytest.mark.parametrize("first", ["refuse <pinA>", None])
@pytest.mark.parametrize("age", [timedelta(0), timedelta(days=30)])
def test_any_prune_erases_the_words_of_a_run_that_was_removed_by_hand(stored, first, age):
    runner = Runner(graph, store=stored.store)
    for text in filter(None, [first, "<pinB>", "plain", "last"]):
        runner.run(text, run_id=text[-5:].strip("<>"), session_id="s")
    stored.store.delete("pinB")
    runner.runs.prune(age, dry_run=True)
    assert "pinB" in stored.words()
    assert runner.runs.prune(age) == ([] if age else ["plain"])
    assert said(runner.get("last")) == [*filter(None, [first]), "<redacted>", "plain", "last"]
    assert "pinB" not in stored.words()


def test_a_run_whose_header_is_damaged_keeps_its_words_until_it_is_removed(tmp_path):
    runner = Runner(graph, store=tmp_path)
    for text in ("<pin>", "plain", "last"):
        runner.run(text, run_id=text.strip("<>"), session_id="s")
    (tmp_path / "pin/run.json").write_text("{")
    assert runner.runs.prune() == ["plain"]
    assert said(runner.get("last"))[0] == "<pin>"
    shutil.rmtree(tmp_path / "pin")
    assert runner.runs.prune() == []
    assert said(runner.get("last"))[0] == "<redacted>"


def test_a_session_whose_latest_header_is_damaged_holds_up_no_other(tmp_path):
    runner = Runner(graph, store=tmp_path)
    for text in ("refuse", "last"):
        runner.run(text, run_id=text, session_id="s")
    runner.run("plain", run_id="other")
    (tmp_path / "last/run.json").write_text("{")
    assert runner.runs.prune() == ["other"]


def test_a_prune_reads_no_transcript_of_a_session_that_it_leaves_alone(stored):
    store, runner = stored.store, Runner(graph, store=stored.store)
    for text in ("<pin>", "plain", "last"):
        runner.run(text, session_id="s")
    assert len(runner.runs.prune()) == 2
    assert Runs(Spy(store, read=lambda *_: pytest.fail("It read a run."))).prune() == []


def test_a_given_transcript_goes_with_the_run_that_it_was_given_to(stored):
    runner = Runner(graph, store=stored.store)
    chat = Runner(graph).run("<pin>").transcript
    runner.run("hi", session_id="s", transcript=chat)
    assert said(runner.run("hi", run_id="last", session_id="s"))[0] == "<pin>"
    runner.runs.prune()
    assert said(runner.get("last"))[0] == "<redacted>" and stored.words() == {"redacted"}


@pytest.mark.parametrize("text", ["pause", "fail"])
def test_unfinished_later_runs_can_still_be_resumed(stored, text):
    runner = Runner(graph, store=stored.store)
    for earlier in ("<pin>", "base"):
        runner.run(earlier, session_id="s")
    answers = {each.id: "yes" for each in runner.run(text, run_id="r", session_id="s").pauses}
    assert len(runner.runs.prune()) == 1 and stored.words() == {"redacted"}
    result = runner.resume("r", answers, deps="fixed")
    assert result.status == "completed" and said(result)[:3] == ["<redacted>", "base", text]
    assert len(runner.history("r")) == 2 and runner.fork("r", 1).steps
    assert stored.words() == {"redacted"}


def test_every_checkpoint_of_a_long_run_is_rewritten(store):
    steps = {f"step{number}": lambda _: 0 for number in range(300)}
    runner = Runner(chain(**steps), store=store)
    for text in ("<pin>", "last"):
        runner.run(text, run_id=text, session_id="s")
    runner.runs.prune()
    assert store.info("last").checkpoint and "<pin>" not in str(store.read("last", 0, 1000))
    assert said(runner.fork("last", 2)) == ["last"]


def test_a_turn_with_words_to_erase_is_spared_while_another_is_being_driven(stored):
    def prune(text):
        return Event(0, message=str(runner.runs.prune()) if text == "go" else "Noted.")

    runner = Runner(chain(redact=redact, prune=prune), store=stored.store)
    for text in ("<pin>", "plain", "base"):
        runner.run(text, run_id=text.strip("<>"), session_id="s")
    assert runner.run("go", session_id="s").messages == ["['plain']"]
    assert runner.runs.prune() == ["pin", "base"] and stored.words() == {"redacted"}


def test_a_turn_that_begins_during_the_prune_starts_without_the_words(stored):
    store = stored.store
    runner = Runner(graph, store=store)

    def infos(statuses=None, **options):
        listed = store.infos(statuses, **options)
        if statuses is None and len(listed) == 1:  # The prune will not know of this run.
            assert said(runner.run("hi", session_id="s"))[0] == "<redacted>"
        return listed

    for text in ("<pin>", "base"):
        runner.run(text, session_id="s")
    Runs(Spy(store, infos=infos)).prune()
    assert stored.words() == {"redacted"}


@pytest.mark.parametrize("read", [Runs.get, lambda runs, run_id: runs.fork(run_id, 1)])
def test_a_reader_is_not_upset_by_a_prune_between_records_and_values(stored, read):
    store = stored.store
    for text in ("<pin>" * 2000, "last"):
        Runner(graph, store=store).run(text, run_id=text[:4], session_id="s")

    def values(info, keys):
        Runs(store).prune()
        return store.values(info, keys)

    assert said(read(Runs(Spy(store, values=values)), "last"))[0] == "<redacted>" * 2000


def test_the_next_prune_finishes_an_erasure_that_crashed_at_any_point(stored):
    store, left = stored.store, [0]
    runner = Runner(graph, store=store)

    def fatally(method):
        def change(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            return method(*arguments)

        return change

    changes = ("delete", "set_session", "replace_records", "retain_values", "vacuum")
    doomed = Runs(Spy(store, **{name: fatally(getattr(store, name)) for name in changes}))
    for point in range(100):
        for text in ("<pin>", "<pin>" * 300, "base"):
            runner.run(text, session_id=str(point))
        paused = runner.run("pause", session_id=str(point))
        left[0] = point
        with suppress(Crash):
            doomed.prune()
        if point % 2:
            runner.resume(paused.run_id, {paused.pauses[0].id: "yes"})
            runner.run("next", session_id=str(point))
        last = runner.list(limit=1)[0].run_id
        runner.runs.prune()
        assert stored.words() == {"redacted"}, point
        assert said(runner.get(last))[:3] == ["<redacted>", "<redacted>" * 300, "base"]
        assert "erasing" not in store.session(str(point))
        if left[0] >= 0:
            break
    assert 8 < point < 99


def test_in_a_store_that_cannot_rewrite_the_next_turn_is_without_the_words(place):
    inner = place.open(sync=False)
    store = Spy(inner)
    del store.replace_records
    runner = Runner(graph, store=store)
    for text in ("<pin>", "base"):
        runner.run(text, session_id="s")
    assert len(Runs(runner.runs.store).prune()) == 1
    for _ in range(2):
        assert said(runner.run("hi", session_id="s"))[:2] == ["<redacted>", "base"]
    assert "erasing" not in inner.session("s") and len(runner.list(session_id="s")) == 3
