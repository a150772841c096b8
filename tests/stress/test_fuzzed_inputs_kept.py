"""Inputs of each kind that once gave a bare error, ran text as code, or never ended."""

import json
from datetime import datetime

import pytest
from common import chain
from stress_mutations import copied, nested
from stress_records import DOUBLINGS, TextStore, answers_for, graph, keep, plan, stages
from stress_values import CODE, EVALUATED, BrokenZone, Nameless, Spiteful, Unprintable

from harnest import HarnestError, Map, Pause, ResumeError, Runner, Runs, StoreError, ValueTypeError
from harnest._core.formats import write_progress
from harnest._core.ledger import Outcome, Question
from harnest._core.pauses import answered
from harnest._storage.log import Log
from harnest._values import decode, encode
from harnest._values.encoding import MAX_REPEATED_ITEMS
from harnest.backend import Session
from harnest.stores import DirectoryStore


@pytest.mark.parametrize("item", [10**5000, Unprintable(1)], ids=["huge", "unprintable"])
def test_a_set_needs_no_repr_of_its_items(item):
    assert decode(encode({item, 0})) == {item, 0}


def test_equal_sets_are_written_alike():
    assert [*{0, 8}] != [*{8, 0}]
    assert encode({0, 8}) == encode({8, 0})


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({10**5000: object()}, r"value\[<int>\] is of type object"),
        (Spiteful(), "Spiteful that could not be encoded"),
        (Nameless(), "Nameless, which is not data"),
        (datetime(2026, 1, 2, tzinfo=BrokenZone()), "could not be encoded: no offset"),
    ],
    ids=["key", "encoder", "class", "zone"],
)
def test_an_odd_object_is_refused_with_its_place(value, words):
    with pytest.raises(ValueTypeError, match=words):
        encode(value)


def test_a_value_may_repeat_its_containers_up_to_the_limit():
    row = [0] * 10_000
    rows = [row] * (MAX_REPEATED_ITEMS // len(row) + 1)
    assert encode(rows) == rows
    for value in ([*rows, row], nested(0, 100, lambda inner: [inner, inner])):
        with pytest.raises(ValueTypeError, match="repeats the same containers"):
            encode(value)


def test_a_repeated_container_is_copied_for_each_place_and_held_to_the_depth_of_each():
    shared = nested(list(range(100)), 100)
    one, other = decode(encode([shared, shared]))
    assert one == other == shared and one is not other
    with pytest.raises(ValueTypeError, match="levels deep"):
        encode([shared, nested(shared, 30)])


_SERIALISER = {
    "$harnest": "dataclass",
    "class": "pydantic.functional_serializers:PlainSerializer",
    "value": {"func": None, "return_type": CODE},
}


@pytest.mark.parametrize(
    "kind",
    [
        {"class": "builtins:list", "of": [{"json_schema": CODE}]},
        {"annotated": {"class": "builtins:int", "of": []}, "notes": [{"value": _SERIALISER}]},
        {"class": "builtins:dict", "of": ["any"]},
        {"json_schema": {"required": 7}},
        {"union": []},
        7,
    ],
)
def test_a_damaged_type_refuses_the_answer_and_is_never_evaluated(kind):
    import pydantic.functional_serializers  # noqa: F401

    with pytest.raises(ResumeError, match="was refused"):
        answered(Outcome(), Question("id", "node", None, kind, None, None), [1])
    assert not EVALUATED


@pytest.fixture(scope="module")
def paused():
    """The header and records of a run, at its pause."""
    return next(stage for stage in stages() if stage[0].status == "paused")


def stored(paused, values=None, **changes):
    """A runner of that run, which ends in a checkpoint with `changes` to its progress."""
    (info, records), store = paused, TextStore()
    store.put(info, records)
    progress = Log.of(store, "r").load().progress
    last = copied(records[0]) | {"progress": write_progress(progress) | changes}
    store.put(info._replace(checkpoint=len(records)), [*records, last], values)
    return Runner(graph(), store=store)


def test_the_run_that_these_tests_damage_is_sound(paused):
    runner = stored(paused)
    assert runner.resume("r", answers_for(runner.get("r"))).status == "completed"


DAMAGE = [
    ({"step": "2"}, "the field 'progress.step' cannot be '2'"),
    ({"messages": [["a", "b"]]}, "the field 'progress.messages.0.2' is missing"),
    ({"usage": {"tokens": "3"}}, "the field 'progress.usage.tokens' cannot be '3'"),
    ({"held": {"both": 1}}, "the field 'progress.held.both' cannot be 1"),
    (
        {"outcomes": {"0": {"output": 1, "routes": [[]]}}},
        "the field '.*routes.0' cannot be",
    ),
    (
        {"outcomes": {"0": {"output": 1, "writes": {"a": []}}}},
        "the field '.*writes.a' cannot be",
    ),
    ({"outcomes": {"0": {}}}, "the field 'progress.outcomes.0.output' is missing"),
    ({"outcomes": {"9": {"output": 1}}}, "it tells of task 9 of a step that has 2"),
    ({"counted_from": 10**9}, "its steps are counted from one that is yet to come"),
]


@pytest.mark.parametrize(("changes", "words"), DAMAGE)
def test_a_well_sealed_record_that_makes_no_sense_is_damage(paused, changes, words):
    runner = stored(paused, **changes)
    for use in (runner.get, runner.resume):
        with pytest.raises(StoreError, match=f"Run 'r' in .* is damaged: {words}"):
            use("r")
    assert runner.list() == [] and runner.runs.store.headers == []


@pytest.mark.parametrize(("changes", "words"), DAMAGE)
def test_a_sessions_record_that_makes_no_sense_is_damage(paused, changes, words):
    progress = write_progress(Log.of(stored(paused).runs.store, "r").load().progress) | changes
    record = {"format": 2, "run": "r", "status": "paused", "progress": progress}
    with pytest.raises(StoreError, match=f"kept in this session is damaged: {words}"):
        Session(plan(), json.loads(json.dumps(record)), {})


@pytest.mark.parametrize("record", ["", [], {}, {"format": 2}], ids=range(4))
def test_a_sessions_record_that_is_none_is_damage(record):
    with pytest.raises(StoreError, match="is damaged"):
        Session(plan(), record, {})


def test_a_sessions_record_is_checked_before_it_is_used():
    record = {"format": 2, "run": "r", "status": "failed"}
    with pytest.raises(StoreError, match="has_spoken"):
        Session(plan(), record | {"has_spoken": "1"}, {})
    session = Session(plan(), record | {"undo": {"absent": 3}}, {"kept": 1})
    session.load({"at": [1, 0]})  # The record has no progress for it to go into.
    assert session.start(None).state == {"kept": 1}


def test_work_that_the_runs_own_graph_has_no_place_for_is_damage(paused):
    runner = stored(paused, tasks=[["items", 1], ["unheard_of", 1]])
    with pytest.raises(StoreError, match="damaged: node 'unheard_of' has unfinished work"):
        runner.resume("r")


def test_a_run_that_stopped_inside_an_empty_map_is_no_damage():
    runner = Runner(chain(each=Map(str)), store=(store := TextStore()))
    runner.run([], run_id="r")
    log = Log.of(store, "r")
    records = log.parse(log.raw(0), 0)[:2]
    assert records[-1]["kind"] == "enter"
    store.put(log.info._replace(status="running"), records)
    assert runner.resume("r").output == []


def test_an_error_with_odd_fields_is_no_damage():
    def fail(_):
        raise HarnestError("Refused.", node=7) from type(
            "Odd", (Exception,), {"__module__": None}
        )()

    runner = Runner(chain(fail=fail), store=TextStore())
    runner.run(run_id="r")
    error = runner.get("r").error
    assert (str(error), error.node) == ("Refused.", 7)


@pytest.mark.parametrize("doubling", DOUBLINGS[:5], ids=range(5))
@pytest.mark.parametrize("leaf", ["", "text", [1]], ids=range(3))
def test_a_value_that_doubles_sixty_times_is_damage(paused, doubling, leaf):
    key = keep(values := {}, leaf)
    for _ in range(60):
        key = keep(values, doubling(key))
    with pytest.raises(StoreError, match=r"would pass 1,073,741,824|has other fields"):
        stored(paused, values, state={"a": {"$stored": key}}).get("r")


def test_a_value_cannot_refer_to_itself(paused):
    runner = stored(paused, {"1": '[{"$stored": "1"}]'}, state={"a": {"$stored": "1"}})
    with pytest.raises(StoreError, match="value 1 has changed"):
        runner.get("r")


def test_many_items_may_share_one_long_text():
    text = "".join(map(str, range(200_000)))
    runner = Runner(chain(ask=lambda _: Pause([text] * 2000)), store=TextStore())
    assert len(text) * 2000 > 2**31
    runner.run(run_id="r")
    prompt = runner.get("r").pauses[0].prompt
    assert (len(prompt), prompt[-1]) == (2000, text)


@pytest.mark.parametrize(
    "changes",
    [
        {"records": 2**70},
        {"created": 1e308},
        {"steps": -1},
        {"session_id": "\ud800"},
        {"run_id": "s"},
    ],
)
def test_a_header_that_makes_no_sense_is_damage(paused, changes):
    store = stored(paused).runs.store
    store.damaged_header = json.dumps(store.info("r")._asdict() | changes)
    with pytest.raises(StoreError, match="is damaged"):
        Runs(store).summary("r")


def test_a_database_whose_own_error_is_not_text_is_damage(tmp_path):
    runner = Runner(chain(a=str), store=f"sqlite:///{(path := tmp_path / 'runs.db')}")
    runner.run(run_id="r")
    runner.runs.store.close()
    path.write_bytes(
        path.read_bytes().replace(b"CREATE TABLE harnest_runs", b"CREATE T\xcaBLE harnest_runs")
    )
    with pytest.raises(StoreError, match="Could not read"):
        runner.get("r")


@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
@pytest.mark.parametrize(
    "path", ["loop/a", "~nobody at all/a", "\ud800", "/", "a/" * 1200], ids=range(5)
)
def test_a_path_that_can_hold_no_store_is_refused(prefix, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(StoreError):
        Runner(chain(a=str), store=prefix + path).run()
    assert [each.name for each in tmp_path.iterdir()] == ["loop"]


def test_a_directory_store_refuses_such_a_path_itself():
    with pytest.raises(StoreError, match="cannot be the path of a store"):
        DirectoryStore("~nobody at all/a")
