"""A quick share of the generated ADK programs. `adk_generated.py` runs as many as you like."""

import pytest
from adk_generated import check
from adk_programs import BACKENDS, HOSTS

PLACES = (*BACKENDS, *HOSTS)


@pytest.mark.parametrize("seed", range(8))
def test_an_imported_program_does_what_it_does_on_adk(seed):
    seen, _ = check(seed, [PLACES[seed % len(PLACES)]])
    assert sum(each[0] != "paused" for each in seen) == 3
