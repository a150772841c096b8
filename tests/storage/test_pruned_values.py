"""A prune leaves nothing that only its runs used, and takes nothing that another needs."""

import random
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from common import chain
from durable_tools import Place, Spy, close, loop

from harnest import Event, Runner, StoreError
from harnest._storage import packing


def large(word):
    """Not text, which as a turn's input would be in the session's transcript too."""
    return [f"<{word}>" * 2000]


class Stored:
    """A store, and the words of the large values that can be found where it keeps them."""

    def __init__(self, store, contents):
        self.store, self.contents = store, contents

    def words(self):
        return set(re.findall(r"<(\w+)>", self.contents()))


@pytest.fixture
def stored(place):
    return Stored(place.open(sync=False), lambda: b"".join(place.files().values()).decode("latin1"))


def remember(text):
    kept = {"kept": [{"deep": text}] * 50} if "kept" in text[0] else {}
    return Event(len(text), state_delta=kept)


def test_a_pruned_turn_leaves_only_what_the_session_still_uses(stored):
    runner = Runner(chain(remember=remember), store=stored.store)
    for word in ("passport", "kept", "again", "again"):
        runner.run(large(word), run_id=f"{word} {len(runner.list())}", session_id="s")
    runner.run(large("alone"))
    assert stored.words() == {"passport", "kept", "again", "alone"}
    assert len(runner.runs.prune(dry_run=True)) == 4 and "passport" in stored.words()
    assert len(runner.runs.prune()) == 4
    assert stored.words() == {"kept", "again"}
    assert runner.history("again 3")[0].tasks[0].input == large("again")
    assert runner.run("hi", session_id="s").state["kept"][49] == {"deep": large("kept")}
    runner.runs.prune(sessions=True)
    assert stored.words() == set()


@pytest.mark.parametrize("sessions", [False, True])
def test_a_running_turn_can_still_use_any_value(stored, sessions):
    def prune(order):
        if order == "go":
            assert runner.runs.prune(sessions=sessions) == ["older"]
            assert stored.words() == {"base"}
            return [large("base"), large("older")]
        return 0

    runner = Runner(chain(prune=prune), store=stored.store)
    for word in ("older", "base"):
        runner.run(large(word), run_id=word, session_id="s")
    assert runner.run("go", run_id="r", session_id="s").status == "completed"
    assert runner.get("r").output == [large("base"), large("older")]


def test_what_agents_are_shown_stays_until_it_is_replaced_or_the_session_is_pruned(stored):
    nodes = {"redact": lambda text: text.replace("passport", "redacted"), "reply": lambda _: "ok"}
    runner = Runner(chain(**nodes), store=stored.store)
    for word in ("passport", "later"):
        runner.run(*large(word), session_id="s")
    assert len(runner.runs.prune()) == 1 and stored.words() == {"redacted", "later"}
    assert len(runner.run("hi", session_id="s").transcript) == 6
    runner.run(*large("new"), session_id="s", transcript=[])
    assert len(runner.runs.prune()) == 2 and stored.words() == {"new"}
    runner.runs.prune(sessions=True)
    assert stored.words() == set()


def test_a_value_that_a_turn_saves_in_the_middle_of_a_sweep_stays(stored):
    store = stored.store
    is_waiting, may_go_on, has_saved, may_end = (threading.Event() for _ in range(4))

    def first(order):
        if order == "go":
            is_waiting.set()
            may_go_on.wait()
            return large("older")
        return 0

    def second(value):
        if value:
            has_saved.set()
            may_end.wait()

    def retain_values(*arguments):
        may_go_on.set()
        has_saved.wait()
        return store.retain_values(*arguments)

    runner = Runner(
        chain(first=first, second=second), store=Spy(store, retain_values=retain_values)
    )
    for word in ("older", "passport", "base"):
        runner.run(large(word), run_id=word, session_id="s")
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(runner.run, "go", run_id="r", session_id="s")
        try:
            is_waiting.wait()
            assert runner.runs.prune() == ["older", "passport"]
        finally:
            may_go_on.set()
            may_end.set()
    assert turn.result().status == "completed" and stored.words() == {"base", "older"}
    assert runner.get("r").outputs["first"] == large("older")


def test_turns_that_come_and_go_during_a_prune_keep_their_values(stored):
    store = stored.store
    runner = Runner(chain(remember=remember), store=store)

    def infos(statuses=None, **options):
        listed = store.infos(statuses, **options)
        if statuses is None and len(listed) == 1:
            for word in ("one", "two", "three"):
                runner.run(large(word), run_id=word, session_id="s")
        return listed

    for word in ("passport", "base"):
        runner.run(large(word), session_id="s")
    Runner(chain(remember=remember), store=Spy(store, infos=infos)).runs.prune()
    assert stored.words() == {"base", "one", "two", "three"}
    assert runner.history("one")[0].tasks[0].input == large("one")


def test_a_session_that_a_service_is_driving_waits_for_a_later_prune(stored):
    runner = Runner(chain(remember=remember), store=(store := stored.store))
    for word in ("older", "base"):
        runner.run(large(word), session_id="s")
    info = store.info(runner.submit("hi", session_id="s").run_id)
    store.write(info.handed_over()._replace(version=2), [], {"0" * 32: '"<payload>"'})
    assert runner.runs.prune() == [] and stored.words() == {"older", "base", "payload"}


class Crash(BaseException):
    pass


def test_the_next_prune_finishes_one_that_crashed_at_any_point(stored):
    store, left = stored.store, [0]
    runner = Runner(chain(remember=remember), store=store)

    def fatally(method):
        def change(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            return method(*arguments)

        return change

    changes = ("delete", "set_session", "retain_values", "vacuum")
    doomed = Spy(store, **{name: fatally(getattr(store, name)) for name in changes})
    for point in range(100):
        for word in ("passport", "kept"):
            last = runner.run(large(word), session_id="s").run_id
        left[0] = point
        with suppress(Crash):
            Runner(chain(remember=remember), store=doomed).runs.prune()
        assert len(runner.list()) == len(runner.runs.summaries())
        runner.runs.prune()
        assert stored.words() == {"kept"} and runner.get(last).state, point
        if left[0] >= 0:
            break
    assert 4 < point < 99


def test_sqlite_keeps_no_copy_of_a_row_that_had_moved_and_leaves_other_tables_alone(tmp_path):
    place, dice = Place("sqlite", tmp_path), random.Random(1)
    runners = [Runner(chain(name, say=str), store=place.open(sync=False)) for name in "ab"]
    with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE own (x); INSERT INTO own (rowid, x) VALUES (7, 'mine')")
        for _ in range(300):
            runner = dice.choice(runners)
            runner.run(f"<{runner.name}>" * dice.randint(3, 90), run_id=dice.randbytes(4).hex())
        runners[0].runs.prune(graph="a")
        assert db.execute("SELECT rowid, x FROM own").fetchall() == [(7, "mine")]
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    contents = b"".join(place.files().values())
    assert b"<a><a>" not in contents and b"<b><b>" in contents
    assert len(runners[1].list()) > 100


def test_a_text_too_long_to_be_read_back_is_not_saved(place, monkeypatch):
    monkeypatch.setattr(packing, "MAX_EXPANSION", 5000)
    runner = Runner(
        loop(2, lambda _, context: Event("x" * 5000 * context.step)), store=place.open()
    )
    with pytest.raises(StoreError, match="text of 10,000 characters cannot be stored"):
        runner.run(run_id="r")
    assert runner.get("r").outputs == {"lap": "x" * 5000}
    close(runner.runs.store)
