"""A name that leads to a read-only server for a while, as in a failover, or for good."""

import threading
from pathlib import Path

import pytest
from common import chain, until
from servers import sql

from harnest import Runner, StoreError
from harnest._storage.stores import postgres_server
from harnest.stores import PostgresStore

ECHO = chain(echo=str)
SESSIONS = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND application_name = 'harnest'"


class Name:
    """What new connections to a database find. Those that are open stay as they are."""

    def __init__(self, postgres, url):
        self._admin, self._name = postgres.url(), Path(url).name

    def leads_to_a_standby(self):
        self._set("on")
        sql(
            self._admin,
            f"SELECT pg_terminate_backend(pid, 5000) FROM ({SESSIONS}) AS s",
            [self._name],
        )

    def leads_to_the_primary(self):
        self._set("off")

    def sessions(self):
        return set(sql(self._admin, SESSIONS, [self._name]))

    def _set(self, value):
        sql(self._admin, f"ALTER DATABASE {self._name} SET default_transaction_read_only = {value}")


@pytest.fixture
def name(postgres, url):
    Runner(ECHO, store=PostgresStore(url)).submit("x", run_id="queued")
    return Name(postgres, url)


@pytest.mark.parametrize("has_written", [True, False])
@pytest.mark.parametrize("change", [lambda r: r.resume("queued"), lambda r: r.cancel("queued")])
def test_the_first_write_after_a_failover_succeeds(name, url, has_written, change):
    runner = Runner(ECHO, store=PostgresStore(url, timeout=1))
    if has_written:
        runner.run("x")
    name.leads_to_a_standby()
    with pytest.raises(StoreError, match="read-only transaction"):
        runner.run("x")
    assert runner.get("queued").status == "queued"
    name.leads_to_the_primary()
    assert change(runner).status in ("completed", "cancelled")


def test_a_run_goes_on_through_a_failover_and_keeps_its_lock(name, url):
    calls = []

    def fail_over(_):
        calls.append(name.leads_to_a_standby())
        threading.Timer(0.7, name.leads_to_the_primary).start()

    def look(_):
        return until(lambda: PostgresStore(url).is_locked("r"))

    runner = Runner(chain(fail_over=fail_over, look=look), store=PostgresStore(url))
    assert runner.run(run_id="r").output is True and len(calls) == 1


def test_a_reader_works_on_a_standby_but_does_not_stay_there(name, url, monkeypatch):
    monkeypatch.setattr(postgres_server, "_READ_ONLY_SECONDS", 0.2)
    name.leads_to_a_standby()
    runs = Runner(ECHO, store=PostgresStore(url)).runs
    assert [(run.run_id, run.driven) for run in runs.summaries()] == [("queued", False)]
    on_the_standby = name.sessions()
    name.leads_to_the_primary()
    until(lambda: runs.get("queued") and not on_the_standby & name.sessions())
