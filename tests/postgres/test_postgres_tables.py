"""The contract, and the tables that the store makes and finds."""

import gc
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from common import chain, until
from durable_tools import approval
from postgres_tools import header
from servers import AS_POSTGRES, PASSWORD, free_port, sql

from harnest import Runner, Runs, StoreError
from harnest.stores import PostgresStore
from harnest_conformance.stores import CHECKS

TABLES = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'harnest%'"
OTHERS = (
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND application_name = 'harnest'"
)
TEXT = 'nul \0 größe 🙂 \ud800 \\x00 %s %(id)s $1 \'; -- {"a",NULL} \r\n'


@pytest.mark.parametrize("check", CHECKS)
def test_the_contract(check, url):
    check(lambda: PostgresStore(url))


def test_reading_creates_nothing_and_sees_tables_made_later(url):
    runs = Runs(PostgresStore(url))
    assert runs.summaries() == runs.prune() == [] and not runs.store.is_locked("r")
    assert sql(url, TABLES) == []
    Runner(approval(), store=url).run("text", run_id="r")
    assert runs.get("r").status == "paused"


def start_first_runs(urls, number, barrier):
    for url in urls:
        runner = Runner(chain(echo=lambda value: value), store=url)
        runner.list()  # So that it is connected.
        barrier.wait()
        assert runner.run(number).output == number


def test_processes_that_start_at_once_make_the_tables_once(postgres, processes):
    urls, barrier = [postgres.new_database() for _ in range(3)], processes.barrier(4)
    started = [processes.start(start_first_runs, urls, number, barrier) for number in range(4)]
    until(lambda: any(p.exitcode for p in started) or not any(p.is_alive() for p in started))
    assert [process.exitcode for process in started] == [0] * 4
    for url in urls:
        assert sorted(run.output for run in Runs(url).list()) == [0, 1, 2, 3]
        assert sql(url, "SELECT * FROM harnest_format") == [(1,)]


def test_a_newer_format_is_refused_and_left_as_it_is(url):
    sql(url, "CREATE TABLE harnest_format AS SELECT 2 AS version")
    runner = Runner(approval(), store=url)
    for use in (runner.list, lambda: runner.run("text"), lambda: runner.cancel("r")):
        with pytest.raises(StoreError, match=r"is in format 2.*Upgrade Harnest"):
            use()
    assert sql(url, TABLES) == [("harnest_format",)]


def test_a_role_needs_no_more_rights_than_the_manual_grants(url):
    sql(url, f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
    sql(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    runner = Runner(approval(), store=url.replace("admin", "app"))
    with pytest.raises(StoreError, match=r"permission denied for schema public.*as a role that"):
        runner.run("text")

    Runs(url).store.set_session("any", None)
    sql(url, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO app")
    Runner(approval(), store=url).run("text", run_id="r", session_id="s")
    assert [(run.status, run.driven) for run in runner.runs.summaries()] == [("paused", False)]
    with pytest.raises(StoreError, match="permission denied for table harnest_runs"):
        runner.cancel("r")

    sql(url, "GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app")
    assert runner.resume("r", {runner.get("r").pauses[0].id: "yes"}).output == "sent: yes"
    assert runner.runs.prune(sessions=True) == ["r"]


def test_each_schema_is_a_store_with_locks_of_its_own(url):
    sql(url, "CREATE SCHEMA one; CREATE SCHEMA other")
    one, other, none = (
        PostgresStore(f"{url}?options=-csearch_path%3D{name}") for name in ("one", "other", "none")
    )
    assert one.lock("r") and one.write(header(), [], {})
    assert other.lock("r") and other.info("r") is None
    other.unlock("r")
    assert one.is_locked("r") and not other.is_locked("r")
    one.unlock("r")
    with pytest.raises(StoreError, match="no schema has been selected"):
        none.lock("r")


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
def test_any_text_is_kept(postgres, encoding, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    url = postgres.new_database(f"TEMPLATE template0 ENCODING '{encoding}'")
    value = {TEXT: [TEXT, TEXT * 200, TEXT.replace("\ud800", "") * 200]}
    runner = Runner(chain(echo=lambda value: value), store=url, label=TEXT)
    runner.run(value, run_id="注文 %s", session_id="größe")
    runs = Runs(PostgresStore(url))
    assert runs.get("注文 %s").output == value
    assert [(run.label, run.session_id) for run in runs.summaries()] == [(TEXT, "größe")]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    url = postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'")
    with pytest.raises(StoreError, match=r"LATIN1 cannot hold all text.*ENCODING 'UTF8'"):
        Runner(approval(), store=url).run("text")
    assert sql(url, TABLES) == []


def test_runners_of_one_url_share_a_few_connections_and_leave_none(url):
    runners = [Runner(approval(), store=url) for _ in range(30)]
    with ThreadPoolExecutor(30) as pool:
        assert set(pool.map(lambda runner: runner.run("text").status, runners)) == {"paused"}
    until(lambda: 2 <= sql(url, OTHERS)[0][0] <= 9)
    runners[0].runs.store.close()
    until(lambda: sql(url, OTHERS) == [(0,)])
    assert runners[0].run("text").status == "paused"
    del runners

    def left_after_collecting():
        gc.collect()  # Each time: a thread may hold the store for a moment after `run` returns.
        return sql(url, OTHERS)

    until(lambda: left_after_collecting() == [(0,)])


@pytest.fixture
def pooler(postgres, url):
    """Gives the URL of the database through PgBouncer, in a mode."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed (apt-get install pgbouncer).")
    port, folder = free_port(), postgres.folder
    target = f"host=127.0.0.1 port={postgres.port} dbname={Path(url).name}"
    (folder / "users").write_text(f'"admin" "{PASSWORD}"\n')
    (folder / "pooler.ini").write_text(
        f"[databases]\nsession = {target} pool_mode=session\n"
        f"transaction = {target} pool_mode=transaction\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
    )
    log = folder / "pooler.log"
    with (
        open(log, "w") as file,
        subprocess.Popen(
            [program, "pooler.ini"], cwd=folder, stderr=file, **AS_POSTGRES
        ) as process,
    ):
        until(lambda: "process up" in log.read_text() or process.poll() is not None)
        yield lambda mode: postgres.url(mode, port=port)
        process.kill()


def test_a_pooler_of_sessions_works_and_one_of_transactions_is_refused(pooler, url):
    with pytest.raises(StoreError, match="pool_mode to session"):
        Runner(approval(), store=pooler("transaction")).run("text")
    assert sql(url, TABLES) == []
    for check in CHECKS:
        if "lock" in check.__name__ or "runner" in check.__name__:
            check(lambda: PostgresStore(pooler("session")))
