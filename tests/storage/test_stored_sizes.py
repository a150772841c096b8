"""Storage grows with what is new (D6), and what is packed or folded comes back the same."""

import json
import operator
import random
from collections import Counter

import pytest
from common import chain
from durable_tools import Place, Spy, close, everything, finish, loop, seen
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest import END, START, Edge, Event, Graph, Map, Node, Pause, Retry, Runner
from harnest._core.formats import write_progress
from harnest._storage import journal
from harnest._storage.log import Log
from harnest._storage.packing import Packer
from harnest._storage.unpacking import Unpacker
from harnest._values.encoding import MAX_DEPTH


def noise(length, seed=0):
    return random.Random(seed).randbytes(length // 2).hex()


def stored_size(place, graph, *inputs, **options):
    """Of one run for each input. Each must read back as it ended."""
    runner = Runner(graph, store=place.open(sync=False))
    for value in inputs:
        result = runner.run(value, **options)
    assert result.status == "completed" and seen(runner.get(result.run_id)) == seen(result)
    close(runner.runs.store)
    return place.size()


MEGABYTES = {
    "text": noise(1_000_000),
    "rows": [{"id": n, "text": noise(230, n)} for n in range(4000)],
}


@pytest.mark.parametrize("kind", MEGABYTES)
def test_a_megabyte_carried_through_200_steps_stores_under_three(place, kind):
    def lap(value, context):
        if context.step % 20:  # Most steps pass it on; some give a copy, and put it in state too.
            return Event()
        return Event(value, state_delta={"box": {"step": context.step, "value": value}})

    assert 1_000_000 < stored_size(place, loop(200, lap), MEGABYTES[kind]) < 3_000_000


def appended_list(place, count):
    def lap(value, context):
        return Event(state_delta={"log": [{"n": context.step, "text": noise(200, context.step)}]})

    return stored_size(place, loop(count, lap, {"log": operator.add}), None)


def dict_with_a_new_key_each_step(place, count):
    def lap(table, context):
        return Event(table | {"step": context.step, f"k{context.step}": noise(200, context.step)})

    return stored_size(place, loop(count, lap), {})


def session_of_many_turns(place, count):
    graph = chain(
        "chat", {"reducers": {"log": operator.add}}, say=lambda n: Event(state_delta={"log": [n]})
    )
    return stored_size(place, graph, *(noise(400, n) for n in range(count)), session_id="s")


def map_of_many_items(place, count):
    return stored_size(place, chain(each=Map(str.upper)), [noise(200, n) for n in range(count * 3)])


@pytest.mark.parametrize(
    "size_of",
    [appended_list, dict_with_a_new_key_each_step, session_of_many_turns, map_of_many_items],
)
def test_five_times_the_work_takes_about_five_times_the_space(place, size_of):
    small, large = (size_of(Place(place.kind, place.folder / str(n)), n) for n in (30, 150))
    assert large < 7 * small


def test_one_changing_key_of_a_large_dict_costs_a_piece_not_the_dict(place):
    table = {f"k{n}": noise(200, n) for n in range(1000)}
    graph = loop(100, lambda table, context: Event(table | {"k500": context.step}))
    assert stored_size(place, graph, table) < 2 * len(json.dumps(table)) + 100 * 4000


def test_resuming_a_run_of_10_000_steps_reads_only_its_last_records(tmp_path):
    async def lap(n):
        return Event(n + 1, "again" if n < 9_999 else "done")

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", "ask", "done")]
    nodes = {"lap": lap, "ask": lambda n: Pause(n, choices=["yes"])}
    graph = Graph("long", nodes, [*edges, Edge("ask", END, "yes")], max_steps=20_000)
    sqlite, directory = (
        Place(kind, tmp_path / kind).open(False) for kind in ("sqlite", "directory")
    )
    paused = Runner(graph, store=sqlite).run(0, run_id="r")
    info = sqlite.info("r")
    assert directory.write(info._replace(version=1), sqlite.read("r", 0, info.records), {})

    for store in (sqlite, directory):
        read = []

        def counted(run_id, start, stop, store=store, read=read):
            read.extend(records := store.read(run_id, start, stop))
            return records

        runner = Runner(graph, store=Spy(store, read=counted))
        assert runner.resume("r", {paused.pauses[0].id: "yes"}).output == 10_000
        assert info.records > 20_000 and 0 < len(read) < 300


_MARKS = st.sampled_from(["$stored", "$parts", "$escaped", "$harnest", "value"])
_TEXTS = st.text(max_size=8) | _MARKS
_LONG = st.builds(operator.mul, st.text(min_size=1, max_size=5), st.integers(200, 3000))
_TREES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | _TEXTS
    | _LONG,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(_TEXTS, inner, max_size=4)
        | st.builds(lambda a, n: [[i, a][i % 7 == 0] for i in range(n)], inner, st.just(300))
        | st.builds(lambda a, n: {f"k{i}": i or a for i in range(n)}, inner, st.just(300))
    ),
    max_leaves=6,
)


def assert_round_trips(trees):
    packer, values, lines = Packer(), {}, []
    for tree in trees:
        lines.append("{" + packer.fields({"tree": tree}) + "}")
        new = packer.take_values()
        assert not new.keys() & values.keys()
        values |= new
    assert not any("\n" in text or "\r" in text for text in [*lines, *values.values()])
    unpacker = Unpacker(lambda keys: {key: values[key] for key in keys})
    for tree, packed in zip(trees, map(json.loads, lines), strict=True):
        unpacker.want(packed)
        unpacker.fetch()
        assert json.dumps(unpacker.unpack(packed)["tree"]) == json.dumps(tree)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(_TREES, min_size=1, max_size=3))
def test_packing_round_trips(trees):
    assert_round_trips([*trees, trees, *trees])


@pytest.mark.parametrize("seed", range(5))
def test_packing_round_trips_lists_that_grow_shrink_and_branch(seed):
    rng, versions = random.Random(seed), [[]]
    for _ in range(150):
        old = rng.choice(versions[-3:])
        new = [rng.choice([0, True, 1, noise(rng.choice([9, 300, 1500]), rng.random())])]
        at = rng.randrange(len(old) + 1)
        edits = [old + new, old + new * 40, old[:at] + new + old[at:], old[:at] + old[at + 1 :]]
        versions.append(rng.choices(edits, [6, 1, 1, 1])[0])
    assert_round_trips(versions)


@pytest.mark.parametrize("key", [1, "$stored"])
def test_the_deepest_value_allowed_can_be_stored(place, key):
    value = "x" * 2000
    for _ in range(MAX_DEPTH):
        value = {key: value}
    runner = Runner(chain(inner=chain("inner", echo=lambda v: v)), store=place.open())
    runner.run(value, run_id="r")
    assert runner.get("r").output == runner.history("r")[0].tasks[0].input == value


def unruly(rng):
    """Nested graphs in a Map, whose nodes fail, clash, pause and talk at random."""

    async def act(value, context):
        yield Event(message=f"at {context.node}", state_delta={"log": [noise(300, rng.random())]})
        if (roll := rng.random()) < 0.15:
            raise ConnectionError
        if roll < 0.3:
            yield Pause(context.node)
        elif roll < 0.4:
            yield Event(state_delta={"clash": 1})

    item = Node(chain("item", a=act, b=act), retry=Retry(2, delay=0), timeout=60)
    reducers = {"log": operator.add}
    return chain(
        "unruly", {"reducers": reducers}, each=Map(item), last=act, whole=everything_from_zero()
    )


def everything_from_zero():
    return chain("reset", zero=lambda _: 0, everything=everything())


@pytest.mark.parametrize("seed", range(4))
def test_a_fold_from_any_checkpoint_equals_the_live_progress(store, seed, monkeypatch):
    rng, live, take = random.Random(seed), {}, journal.Journal._take

    def taking(self):
        info, entries = take(self)
        live[info.records] = write_progress(self.progress)
        return info, entries

    monkeypatch.setattr(journal, "spacing", lambda top: rng.randrange(1, 12))
    monkeypatch.setattr(journal, "_FEWEST_BETWEEN_CHECKPOINTS", 1)  # Memory waits for that many.
    monkeypatch.setattr(journal.Journal, "_take", taking)
    runner = Runner(unruly(rng), store=store)
    result = runner.run(list(range(6)), run_id="r")
    while (result := finish(runner, result)).status == "failed":
        result = runner.resume("r")

    log = Log.of(store, "r")
    records = log.parse(log.raw(0), 0)
    starts = [n for n, record in enumerate(records) if record["kind"] == "checkpoint"]
    assert len(starts) > 8 and len(Counter(record["kind"] for record in records)) >= 7
    for stop, expected in live.items():
        earlier = [start for start in starts if start < stop]
        for start in {earlier[-1], rng.choice(earlier)}:
            assert write_progress(log.fold(records[start:stop]).progress) == expected, (start, stop)
