"""A prune leaves no row that only its runs used."""

import pytest
from servers import sql
from test_pruned_turns import (  # noqa: F401
    test_the_next_prune_finishes_an_erasure_that_crashed_at_any_point,
    test_the_raw_words_and_the_unshown_files_of_pruned_turns_leave_the_store,
    test_unfinished_later_runs_can_still_be_resumed,
)
from test_pruned_values import (  # noqa: F401
    Stored,
    test_a_pruned_turn_leaves_only_what_the_session_still_uses,
    test_a_running_turn_can_still_use_any_value,
    test_a_session_that_a_service_is_driving_waits_for_a_later_prune,
    test_a_value_that_a_turn_saves_in_the_middle_of_a_sweep_stays,
    test_the_next_prune_finishes_one_that_crashed_at_any_point,
    test_turns_that_come_and_go_during_a_prune_keep_their_values,
)

from harnest.stores import PostgresStore

ROWS = "SELECT value FROM harnest_values UNION ALL SELECT record FROM harnest_records"


@pytest.fixture
def stored(url):
    return Stored(PostgresStore(url), lambda: str(sql(url, ROWS)))
