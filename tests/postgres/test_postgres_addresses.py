"""Wrong and malformed URLs, the command line, and a password that is shown nowhere."""

import json
import logging
import subprocess
import sys
import traceback

import pytest
from durable_tools import approval
from servers import PASSWORD, free_port

from harnest import Runner, Runs, StoreError
from harnest.errors import MissingExtraError
from harnest.stores import PostgresStore


@pytest.fixture
def refusal(caplog, capfd, tmp_path, monkeypatch):
    """Gives the message with which a store is refused, having looked everywhere for `secret`."""
    monkeypatch.chdir(tmp_path)
    for name in ("harnest", "psycopg", "psycopg.pool"):
        caplog.set_level(logging.DEBUG, name)

    def refusal(store, secret):
        with pytest.raises(StoreError) as raised:
            Runner(approval(), store=store).run("text")
        error = raised.value
        assert error.__cause__ is None and error.__context__ is None
        shown = [*traceback.format_exception(error), repr(error), caplog.text, *capfd.readouterr()]
        assert secret not in "".join(shown) and not list(tmp_path.iterdir())
        return str(error)

    return refusal


def test_a_wrong_password_port_or_database_is_named_at_once(postgres, refusal):
    def told(url):  # Waiting for such a server to come back would outlast the test.
        return refusal(PostgresStore(url, timeout=3600), PASSWORD)

    assert "password authentication failed" in told(postgres.url(password=f"{PASSWORD}x"))
    assert "Connection refused" in told(postgres.url(port=free_port()))
    message = told(f"postgres://127.0.0.1:{postgres.port}/nope?user=admin&password={PASSWORD}")
    assert f"the store at postgresql://admin@127.0.0.1:{postgres.port}/nope: " in message
    assert 'database "nope" does not exist' in message


def test_a_host_that_never_answers_is_given_up(postgres, relay, refusal):
    relay.cut()
    store = PostgresStore(relay.url(postgres.url()), timeout=1)
    assert "timeout expired" in refusal(store, PASSWORD)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:a@{0}@{1}/db",
        "postgresql://me:{0}/a@{1}/db",
        "postgresql://me:1/{0}@{1}/db",
        "postgresql://me:{0}%zz@{1}/db",
        "postgresql://me:{0}%00@{1}/db",
        "postgresql://me:{0}%ff@{1}/db",
        "postgresql://me:{0}\0@{1}/db",
        "postgresql://me:{0}\udc80@{1}/db",
        "postgresql://me:{0}@[{1}/db",
        "postgresql://me:{0}",
        "postgresql://me:{0}@{1}/db?nonsense=1",
        "postgresql://{1}?password={0}@a",
        "postgresql://{1}/db?password=a&{0}",
        "postgresql://{1}/db?password={0}=a",
        "postgresql://{1}/db&password={0}",
        "postgresql://{1}/db;Password={0}",
        "postgresql:/me:{0}@{1}/db",
        "postgresql:me:{0}@{1}",
        "postgresql+psycopg://me:{0}@{1}/db",
        "POSTGRESQL://me:{0}@{1}/:memory:",
        " postgresql://me:{0}@{1}/db",
        "'postgresql://me:{0}@{1}/db'",
        "jdbc:postgresql://{1}/db?password={0}",
        "host={1} password={0}",
    ],
)
def test_a_malformed_url_is_refused_without_being_shown(postgres, refusal, form):
    message = refusal(form.format(PASSWORD, f"127.0.0.1:{postgres.port}"), PASSWORD)
    assert "postgresql://" in message and "Could not" not in message


def test_no_log_or_repr_has_the_password_when_connections_break(url, relay, caplog):
    for name in ("harnest", "psycopg", "psycopg.pool"):
        caplog.set_level(logging.DEBUG, name)
    runner = Runner(approval(), store=relay.url(url))
    relay.lose_answer_to('"version": 1,')
    runner.run("text")
    shown = caplog.text + repr(runner) + repr(vars(runner.runs.store._server))
    assert "connection requested" in shown and PASSWORD not in shown


@pytest.mark.parametrize(
    "option", [{"connections": 0}, {"timeout": 0}, {"lease": float("inf")}, {"lease": "30"}]
)
def test_a_bad_option_is_named(postgres, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        PostgresStore(postgres.url(), **option)


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    code = "import harnest.stores, sys; sys.exit('psycopg' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setitem(sys.modules, "psycopg_pool", None)
    with pytest.raises(MissingExtraError, match=r"^.*pip install 'psycopg\[binary]' psycopg-pool$"):
        Runs("postgresql:///runs")


def test_the_command_line_pauses_and_resumes_on_it(url, tmp_path):
    (tmp_path / "ask.py").write_text(
        "from harnest import *\n"
        "graph = Graph('ask', {'ask': lambda _: Pause('Name?')}, [Edge(START, 'ask')])\n"
    )

    def harnest(*words, store=url):
        command = [sys.executable, "-m", "harnest", *words, "--store", store]
        done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
        assert PASSWORD not in done.stdout + done.stderr and "Warning" not in done.stderr
        return done

    paused = harnest("run", "ask.py", "--input", "hi", "--run-id", "r")
    assert "admin:***@" in paused.stdout + paused.stderr
    (pause,) = Runs(url).get("r").pauses
    done = harnest("runs", "resume", "r", "--answer", f"{pause.id}=Ada", "--json")
    assert (json.loads(done.stdout)["output"], done.stderr) == ("Ada", "")
    failed = harnest("runs", "list", store=url.replace(PASSWORD, f"{PASSWORD}x"))
    assert failed.returncode == 1 and "authentication failed" in " ".join(failed.stderr.split())
