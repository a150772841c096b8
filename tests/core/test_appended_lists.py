"""The versions of a list in the state share their items, and still never change."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest import END, START, Edge, Event, Graph, Runner
from harnest._core.appended import appended, tree_of
from harnest._storage.packing import Packer


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 50), st.lists(st.sampled_from([1, True, 1.0, "x" * 400]))))
)
def test_any_version_may_be_added_to_and_is_packed_as_its_list(additions):
    versions, lists, packer = [[]], [[]], Packer()
    for choice, more in additions:
        versions.append(appended(versions[choice % len(versions)], more))
        lists.append(lists[choice % len(lists)] + more)
        assert packer.fields({"it": versions[-1]}) == Packer().fields({"it": lists[-1]})
    assert repr(list(map(tree_of, versions))) == repr(lists)


def test_appending_what_a_nested_graph_has_appended_copies_nothing():
    outer, turn = appended([], [0]), {"turn": 1}
    inner = appended(outer, [turn])
    assert appended(outer, [turn]).items is inner.items is outer.items


@pytest.mark.parametrize("store", [None, "runs"])
def test_a_kept_context_and_the_history_show_each_version(store, tmp_path):
    contexts = []

    async def lap(n, context):
        contexts.append(context)
        return Event(n + 1, "again" if n < 3 else "done", state_delta={"log": [n]})

    edges = [Edge(START, "lap"), Edge("lap", "lap", "again"), Edge("lap", END, "done")]
    graph = Graph("loop", {"lap": lap}, edges, reducers={"log": operator.add})
    runner = Runner(graph, store=store and tmp_path / store)
    result = runner.run(0, state={"log": []})
    versions = [list(range(n)) for n in range(5)]
    assert [context.state["log"] for context in contexts] == versions[:-1]
    assert [step.changes["log"] for step in runner.history(result.run_id)] == versions[1:]
    assert runner.fork(result.run_id, 3).state == result.state == {"log": versions[-1]}
