"""A database in format 1, restored from its dump, passes the tests of the other stores' files."""

import pytest
from format_1_runs import graph
from postgres_format_1 import DUMP
from servers import sql
from test_format_1 import (  # noqa: F401
    test_the_completed_run_is_read_whole_and_forked,
    test_the_failed_run_gives_its_error_and_is_tried_again,
    test_the_paused_run_is_resumed_and_its_session_goes_on,
    test_they_are_listed,
)

from harnest import Runner


@pytest.fixture
def runner(url):
    sql(url, DUMP.read_text(encoding="utf-8"))
    return Runner(graph(), store=url)
