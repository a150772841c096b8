import runpy
import sys
from pathlib import Path

import pytest
from servers import Postgres

HERE = Path(__file__).parent
STORAGE = HERE.with_name("storage")
sys.path.append(str(STORAGE))  # These tests use its graphs, and its way to start processes.

_durable = runpy.run_path(str(STORAGE / "conftest.py"))
_fork_server, processes = _durable["_fork_server"], _durable["processes"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == HERE:
            item.add_marker(pytest.mark.xdist_group("postgres"))


@pytest.fixture(scope="session")
def _postgres():
    pytest.importorskip("psycopg_pool", reason="The postgres extra is not installed.")
    if Postgres.missing:
        pytest.skip(Postgres.missing)
    # Defaults that the store must not rely on: with these, a crash loses ten seconds of commits.
    unhelpful = {
        "synchronous_commit": "off",
        "wal_writer_delay": "10s",
        "default_transaction_isolation": "serializable",
    }
    # No test cuts the power, and syncing every new database makes a restart take seconds.
    with Postgres(fsync="off", **unhelpful) as server:
        yield server


@pytest.fixture
def postgres(_postgres):
    yield _postgres
    if not _postgres.is_running:
        _postgres.start()


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def relay(postgres):
    from postgres_tools import Relay

    with Relay(postgres.port) as relay:
        yield relay
