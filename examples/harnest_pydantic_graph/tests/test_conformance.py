import pytest

from harnest_conformance import trials


@pytest.mark.parametrize("trial", trials("pydantic-graph"), ids=str)
def test_conformance(trial):
    trial.check()
