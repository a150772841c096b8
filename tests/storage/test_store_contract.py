"""The three stores pass the contract, and the contract catches stores that are wrong."""

import pytest
from durable_tools import Place, Spy, approval

from harnest import Runner, StoreError
from harnest.stores import DirectoryStore, MemoryStore, SqliteStore, open_store
from harnest_conformance.stores import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_a_store_on_disk_keeps_the_contract(check, place):
    check(place.open)


@pytest.mark.parametrize("check", CHECKS)
def test_the_memory_store_keeps_the_contract(check):
    store = MemoryStore()
    check(lambda: store)


def unfenced(store):
    def write(info, records, values):
        stored = store.info(info.run_id)
        return store.write(info._replace(version=stored.version + 1 if stored else 1), records, {})

    return {"write": write}


@pytest.mark.parametrize(
    "flaw",
    [
        unfenced,
        lambda store: {"lock": lambda name: True},
        lambda store: {"cancel": lambda run_id: None},
        lambda store: {"delete": lambda run_id: None},
        lambda store: {"infos": lambda statuses=None, **_: store.infos()},
        lambda store: {"infos": lambda *some, limit=None, **_: store.infos(*some)[:limit]},
        lambda store: {"retain_values": lambda name, keys, fence: True},
        lambda store: {
            "retain_values": lambda name, keys, _: store.retain_values(name, keys, None)
        },
        lambda store: {"read": lambda run_id, start, stop: store.read(run_id, start, stop + 1)},
        lambda store: {"session": lambda name: store.session(name.strip())},
    ],
)
def test_the_contract_catches_a_flaw(flaw):
    with pytest.raises(AssertionError):
        for check in CHECKS:
            store = Spy(inner := MemoryStore(), **flaw(inner))
            check(lambda store=store: store)


def test_a_store_is_named_by_a_path_or_a_url_and_made_only_when_written(tmp_path):
    stores = [open_store(spec) for spec in (None, tmp_path / "a", f"sqlite:///{tmp_path}/b/c.db")]
    assert list(map(type, stores)) == [MemoryStore, DirectoryStore, SqliteStore]
    assert [(store.infos(), store.info("r")) for store in stores] == [([], None)] * 3
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("runs.db", "write 'sqlite:///runs.db'"),
        ("sqlite:///:memory:", "is no store"),
        (" ", "is no store"),
        (7, "is no store"),
        (MemoryStore, "is a class. Pass an instance"),
        ("redis://me:secret@host", r"like 'redis:\.\.\.'"),
    ],
)
def test_what_is_no_store_is_refused(spec, message):
    with pytest.raises(StoreError, match=message) as raised:
        open_store(spec)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("kind", [DirectoryStore, SqliteStore])
def test_a_url_is_not_taken_for_a_path(kind):
    with pytest.raises(StoreError, match="takes a path") as raised:
        kind("postgresql://me:secret@host/runs")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("limit", [{"max_finished": -1}, {"max_finished_bytes": None}])
def test_a_bad_limit_of_the_memory_store_is_named(limit):
    with pytest.raises(ValueError, match=f"{next(iter(limit))} must be a number from 0"):
        MemoryStore(**limit)


def test_the_directory_store_leaves_folders_that_are_not_runs_alone(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat.png").write_bytes(b"cat")
    (tmp_path / "notes").write_text("hello")
    store = DirectoryStore(tmp_path)
    for name in ("photos", "notes"):
        store.cancel(name)
        store.delete(name)
        with pytest.raises(StoreError, match=f"{name} is in the way, and is no run"):
            Runner(approval(), store=store).run(run_id=name)
        assert (store.info(name), store.read(name, 0, 1)) == (None, [])
    assert store.infos() == []
    files = Place("directory", tmp_path).files()
    assert files == {"photos/cat.png": b"cat", "notes": b"hello"}
