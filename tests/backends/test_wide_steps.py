"""A framework comes to a step's nodes in its own order, which must not show."""

import pytest
from sample_graphs import fork

from harnest import Graph, Runner


@pytest.mark.parametrize("backend", ["native", "adk", "langgraph"])
@pytest.mark.parametrize(("limit", "expected"), [(None, "zyx"), (2, "zy"), (1, "z")])
def test_the_same_tasks_start_when_the_first_fails_at_once(backend, limit, expected):
    started = []

    async def node(value, context):
        started.append(context.node)
        raise ValueError

    wide = fork(z=node, y=node, x=node)
    graph = Graph("wide", wide.nodes, wide.edges, max_concurrency=limit)
    assert Runner(graph, backend).run(1).error.node == "z"
    assert "".join(started) == expected
