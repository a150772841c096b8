"""The contract of a `Store`, as checks that any test framework can run:

    @pytest.mark.parametrize("check", CHECKS)
    def test_my_store(check, tmp_path):
        check(lambda: MyStore(tmp_path))

A check is given a function that opens the store, which is empty at first. It may call that many
times, as several processes would; a store that is not `durable` gives the same object each time.
"""

import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import product
from typing import Any, TypeAlias, TypeVar

from harnest import START, Edge, Event, Graph, Pause, Runner, Runs
from harnest.stores import Rewritable, RunInfo, Store

__all__ = ["CHECKS", "Check", "Opener"]

T = TypeVar("T")

Opener: TypeAlias = Callable[[], Store]
Check: TypeAlias = Callable[[Opener], None]

CHECKS: list[Check] = []

_AWKWARD_NAMES = (
    *("../x", "/", ".", "..", "a/b", "a\\b", "a_b", "a b", " a", "a.", "CON", "nul.txt"),
    *("größe", "gro\u0308ße", "注文 7", "🙂" * 200, "x" * 200, "x" * 199 + "y"),
    *("'; DROP TABLE runs; --", "%", "_", "1", "01", "1.0"),
)


def _check(check: Check) -> Check:
    CHECKS.append(check)
    return check


def _header(run_id: str = "r", session_id: str | None = None, **fields: Any) -> RunInfo:
    first = RunInfo(run_id, "graph", session_id, None, 1.5, 1, "running", 1, 1.5, 0, 0, 0, 0)
    return first._replace(**fields)


def _after(info: RunInfo, added: int = 0, **fields: Any) -> RunInfo:
    return info._replace(version=info.version + 1, records=info.records + added, **fields)


def _records(*texts: object) -> list[str]:
    return [json.dumps({"kind": text}, ensure_ascii=False) for text in texts]


def _at_once(open_store: Opener, work: Callable[[Store, int], T], count: int = 8) -> list[T]:
    """Call `work` in many threads, of which each two share one opening of the store."""
    stores, barrier = [open_store() for _ in range(count // 2)], threading.Barrier(count)

    def one(number: int) -> T:
        barrier.wait()
        return work(stores[number // 2], number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(one, range(count)))


@_check
def an_empty_store_has_nothing_and_minds_nothing(open_store: Opener) -> None:
    store = open_store()
    assert isinstance(store, Store)
    assert store.info("r") is None and store.session("s") is None
    assert store.read("r", 0, 5) == [] and store.values(_header(), ["k"]) == {}
    assert not store.is_locked("r")
    store.cancel("r")
    store.delete("r")
    store.set_session("s", None)
    assert store.retain_values("s", [], None)
    store.vacuum()
    assert store.infos() == [] and store.infos(["queued"], graph="g", session_id="s", limit=1) == []


@_check
def the_header_last_written_comes_back_whole(open_store: Opener) -> None:
    store = open_store()
    first = _header("r", "s", label='größe\n"x"', created=1760000000.1234567, records=1)
    assert store.write(first, _records("a"), {})
    assert open_store().info("r") == first
    second = _after(first, 2, status="paused", updated=2.25, steps=7, checkpoint=2)
    second = second._replace(tries=3, claim=2)
    assert store.write(second, _records("b", "c"), {})
    assert open_store().info("r") == second
    assert store.write(_after(second), [], {})
    assert open_store().infos() == [_after(second)]


@_check
def records_are_numbered_in_the_order_written(open_store: Opener) -> None:
    store, info = open_store(), _header(version=0)
    records = _records(*range(20), "same", "same", "größe 🙂 \u2028 \n \0", "x" * 100_000, "last")
    for batch in (records[:1], [], records[1:12], records[12:]):
        info = _after(info, len(batch))
        assert store.write(info, batch, {})
    for start, stop in [(0, 25), (0, 1), (9, 13), (24, 25), (20, 99), (5, 5), (25, 25), (30, 40)]:
        assert open_store().read("r", start, stop) == records[start:stop], (start, stop)


@_check
def a_write_of_any_version_but_the_next_changes_nothing(open_store: Opener) -> None:
    store = open_store()
    assert not store.write(_header(version=2, records=1), _records("x"), {"x": "1"})
    assert store.info("r") is None
    second = _header(version=2, records=2)
    assert store.write(_header(records=1), _records("a"), {})
    assert store.write(second, _records("b"), {})
    for version in (1, 2, 4):
        stale = second._replace(version=version, records=3, status="completed")
        assert not open_store().write(stale, _records("x"), {"x": "1"})
    assert store.info("r") == second
    assert store.read("r", 0, 9) == _records("a", "b")
    assert store.values(second, ["x"]) == {}


@_check
def one_of_many_writers_of_a_version_wins(open_store: Opener) -> None:
    winners = []
    for version in (1, 2, 3):

        def write(store: Store, number: int, version: int = version) -> bool:
            info = _header(version=version, records=version, steps=number)
            return store.write(info, _records(number), {})

        wins = _at_once(open_store, write)
        assert wins.count(True) == 1
        winners.append(wins.index(True))
    assert open_store().info("r") == _header(version=3, records=3, steps=winners[-1])
    assert open_store().read("r", 0, 9) == _records(*winners)


@_check
def a_reader_never_sees_part_of_a_write(open_store: Opener) -> None:
    def write_or_read(store: Store, number: int) -> None:
        for version in range(1, 31):
            if not number:
                info = _header(version=version, records=2 * version)
                assert store.write(info, _records(version, version), {f"k{version}": "1"})
            elif seen := store.info("r"):
                last = store.read("r", seen.records - 2, seen.records)
                assert last == _records(seen.version, seen.version)
                assert store.values(seen, [f"k{seen.version}"])

    _at_once(open_store, write_or_read, 4)


@_check
def runs_are_listed_by_their_present_status(open_store: Opener) -> None:
    store = open_store()
    for run_id in "abc":
        store.write(_header(run_id, status="queued"), [], {})
    assert len(store.infos(["queued"])) == 3
    store.write(_after(_header("b"), status="completed"), [], {})
    store.cancel("c")
    for statuses, expected in [
        (["queued"], "a"),
        (["completed", "cancelled"], "bc"),
        (["running"], ""),
        ([], ""),
        (None, "abc"),
    ]:
        asked: Any = statuses
        assert sorted(info.run_id for info in store.infos(asked)) == list(expected)


@_check
def a_narrowed_listing_lacks_none_of_the_newest_that_match(open_store: Opener) -> None:
    store, statuses = open_store(), ("queued", "paused", "completed")
    infos = [
        _header(str(n), [None, "s", "t", "s"][n % 4], graph="ab"[n % 5 // 3], created=n * 7 % 31.0)
        for n in range(30)
    ]
    for n, info in enumerate(infos):
        store.write(info, [], {})
        infos[n] = _after(info, status=statuses[n % 3])
        store.write(infos[n], [], {})
    infos.sort(key=lambda info: info.created, reverse=True)
    runs = Runs(open_store())
    for status, graph, session_id in product([None, *statuses], [None, "a", "b"], [None, "s"]):
        expected = [
            info.run_id
            for info in infos
            if status in (None, info.status)
            and graph in (None, info.graph)
            and session_id in (None, info.session_id)
        ]
        for limit in (None, 0, 2):
            asked: Any = status
            found = runs.summaries(asked, graph=graph, session_id=session_id, limit=limit)
            assert [run.run_id for run in found] == expected[:limit], (status, graph, session_id)
    newest_of_each = {next(info for info in infos if info.status == each) for each in statuses}
    assert newest_of_each <= set(store.infos(limit=1))


@_check
def cancelling_fences_the_driver_and_spares_a_completed_run(open_store: Opener) -> None:
    store, first = open_store(), _header(records=1)
    assert store.lock("r") and store.write(first, _records("a"), {})
    open_store().cancel("r")
    stored = store.info("r")
    assert stored and stored == _after(first, status="cancelled", updated=stored.updated)
    assert not store.write(_after(first, 1), _records("late"), {})
    store.unlock("r")
    store.cancel("r")
    assert store.info("r") == stored and store.read("r", 0, 9) == _records("a")

    store.write(done := _header("done", status="completed"), [], {})
    store.cancel("done")
    assert store.info("done") == done


@_check
def values_belong_to_a_run_or_to_its_session(open_store: Opener) -> None:
    store = open_store()
    many = {f"{n:032x}": json.dumps([n, "größe"], ensure_ascii=False) for n in range(1500)}
    alone, turn, next_turn = _header("s"), _header("one", "s"), _header("two", "s")
    store.write(alone, [], many)
    store.write(_after(alone), [], many)
    store.write(turn, [], {"a": '"first"'})
    store.write(next_turn, [], {"b": '{"second":2}'})
    assert open_store().values(alone, [*many, "a"]) == many
    assert open_store().values(next_turn, [*many, "a"]) == {"a": '"first"'}
    assert store.values(turn, []) == {} and store.values(_header("other"), many) == {}


@_check
def a_deleted_run_leaves_nothing_but_its_sessions_values(open_store: Opener) -> None:
    store = open_store()
    alone, turn, other = (_header(*ids, records=1) for ids in (["r"], ["t", "s"], ["other"]))
    for info in (alone, turn, other):
        store.write(info, _records("old"), {"k": "1"})
    open_store().delete("r")
    open_store().delete("t")
    assert store.infos() == [other] and store.read("r", 0, 9) == []
    assert store.values(turn, ["k"]) == store.values(other, ["k"]) == {"k": "1"}
    assert not store.write(_after(alone), [], {})
    assert store.write(alone, _records("new"), {})
    assert store.read("r", 0, 9) == _records("new") and store.values(alone, ["k"]) == {}


@_check
def removing_a_sessions_note_removes_its_values(open_store: Opener) -> None:
    store = open_store()
    store.set_session("\tHarnest's own", "no session's id has a tab")
    assert open_store().session("\tHarnest's own") == "no session's id has a tab"
    for name in ("s", "other"):
        store.set_session(name, "a first, longer note")
        store.set_session(name, f"größe {name}")
        store.write(_header(f"in {name}", name), [], {"k": "1"})
    assert open_store().session("s") == "größe s"
    open_store().set_session("s", None)
    assert store.session("s") is None and store.values(_header("in s", "s"), ["k"]) == {}
    assert store.session("other") == "größe other"
    assert store.values(_header("in other", "other"), ["k"]) == {"k": "1"}


@_check
def a_session_retains_the_values_named_unless_its_run_has_moved_on(open_store: Opener) -> None:
    store, values = open_store(), {"a": "1", "b": "2", "c": "3"}
    turn, others = _header("turn", "s"), [_header("s"), _header("other", "t")]
    for info in (turn, *others):
        store.write(info, [], values)
    store.write(later := _after(turn), [], {})
    assert not open_store().retain_values("s", {"a"}, turn)
    assert store.values(turn, values) == values
    assert open_store().retain_values("s", {"a", "b", "unknown"}, later)
    assert store.values(turn, values) == {"a": "1", "b": "2"}
    assert open_store().retain_values("s", set(), None)
    assert store.write(_after(later), [], {"c": "3"})
    open_store().vacuum()
    assert store.values(turn, values) == {"c": "3"} and store.info("turn") == _after(later)
    assert [store.values(info, values) for info in others] == [values, values]


@_check
def records_are_replaced_in_place_if_the_store_can_do_that(open_store: Opener) -> None:
    if not isinstance(store := open_store(), Rewritable):
        return
    open_store().write(first := _header("r", "s", records=2), _records("a", "b"), {})
    open_store().write(info := _after(first, 1), _records("c"), {})
    store.replace_records(info, dict(zip((0, 2), _records("größe", ""), strict=True)), {"k": "1"})
    other = open_store()
    assert other.info("r") == info and other.values(info, ["k"]) == {"k": "1"}
    assert other.write(_after(info, 1), _records("d"), {})
    assert other.read("r", 0, 9) == _records("größe", "b", "", "d")


@_check
def a_value_that_is_written_during_a_sweep_is_never_lost(open_store: Opener) -> None:
    def key(version: int) -> str:
        return f"k{version}"

    versions, is_done = range(2, 40), threading.Event()
    everything = {key(version): "1" for version in versions}
    open_store().write(_header("r", "s"), [], everything)

    def write_or_sweep(store: Store, number: int) -> None:
        if not number:
            try:  # Each write needs one more value, and leaves the later ones there to be swept.
                for version in versions:
                    assert store.write(_header("r", "s", version=version), [], everything)
                    assert store.values(_header("r", "s"), [key(version)])
            finally:
                is_done.set()
        while number == 2 and not is_done.wait(0.001) and (seen := store.info("r")):
            store.retain_values("s", set(map(key, range(seen.version + 1))), seen)

    _at_once(open_store, write_or_sweep, 4)


@_check
def a_lock_has_one_holder(open_store: Opener) -> None:
    one, other = open_store(), open_store()
    assert one.lock("r") and other.is_locked("r") and one.is_locked("r")
    assert not other.lock("r") and not one.lock("r")
    assert not other.is_locked("session\tr") and other.lock("session\tr")
    other.unlock("session\tr")
    assert other.is_locked("r")
    with ThreadPoolExecutor(1) as pool:  # It is the process that holds it, not the thread.
        pool.submit(one.unlock, "r").result()
    assert not one.is_locked("r") and other.lock("r")
    other.unlock("r")

    holders = [store for store in _at_once(open_store, _store_if_it_locks) if store is not None]
    assert len(holders) == 1
    holders[0].unlock("r")


def _store_if_it_locks(store: Store, number: int) -> Store | None:
    if number % 2:
        store.is_locked("r")
    return store if store.lock("r") else None


@_check
def any_line_of_text_is_a_name(open_store: Opener) -> None:
    store = open_store()
    for name in _AWKWARD_NAMES:
        assert store.lock(name), name
        store.set_session(name, name)
        assert store.write(_header(name, name, records=1), _records(name), {"k": json.dumps(name)})
    assert sorted(info.run_id for info in open_store().infos()) == sorted(_AWKWARD_NAMES)
    for name in _AWKWARD_NAMES:
        assert store.session(name) == name and store.read(name, 0, 9) == _records(name)
        assert store.values(_header(name, name), ["k"]) == {"k": json.dumps(name)}
        store.delete(name)
        store.unlock(name)
    assert store.infos() == []


@_check
def a_runner_can_pause_resume_fork_and_prune_on_it(open_store: Opener) -> None:
    text = "größe " * 2000
    graph = Graph(
        "review",
        {
            "draft": lambda price: Event(state_delta={"text": text, "price": price}),
            "approve": lambda _: Pause("Good?", schema=bool),
        },
        [Edge(START, "draft"), Edge("draft", "approve")],
    )
    paused = Runner(graph, store=open_store()).run(Decimal("9.50"), session_id="s")
    runner = Runner(graph, store=open_store())
    done = runner.resume(paused.run_id, {paused.pauses[0].id: True})
    assert (done.output, done.state) == (True, {"text": text, "price": Decimal("9.50")})
    assert [step.tasks[0].node for step in runner.history(done.run_id)] == ["draft", "approve"]

    fork = runner.fork(done.run_id, step=2)
    assert runner.runs.prune(sessions=True) == [done.run_id]
    assert runner.get(fork.run_id).state == done.state
