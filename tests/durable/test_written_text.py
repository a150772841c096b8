"""What is written at every step takes short cuts to text, which must say what the long way says."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest._core.progress import Passed
from harnest._storage.packing import Packer
from harnest._storage.plain import fields_of
from harnest._storage.records import write_record
from harnest._storage.stores.headers import header_text
from harnest._storage.stores.protocol import RunInfo

texts = st.text(st.characters(), max_size=8) | st.sampled_from(['"\\%s{}', "\ud800", "$stored"])
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
trees = st.recursive(
    leaves | st.just("long " * 2000),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
times = st.floats(0, 2e9)
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("address", [(), (1, 0)])
@pytest.mark.parametrize("end", [None, (5, ["done"])])
@seeded
@given(value=trees, output=trees, route=st.none() | texts, started=times, duration=times)
def test_a_plain_steps_records(address, end, value, output, route, started, duration):
    step = (address, "é", ("é", value), route, started, duration)
    passed = Passed(3, (("next", output),), {}, end, *step)
    short, long = Packer(), Packer()
    for entry in (passed, passed.committed):
        assert fields_of(entry, short) == long.fields(write_record(entry))
    assert short.take_values() == long.take_values()


@seeded
@given(texts, texts, st.none() | texts, st.none() | texts, times, st.integers(-9, 9))
def test_a_header(run_id, graph, session_id, label, time, tries):
    info = RunInfo(run_id, graph, session_id, label, time, 1, "paused", 2, time + 1, 3, 4, 5, tries)
    assert header_text(info) == json.dumps(info._asdict())
