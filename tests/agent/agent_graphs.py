"""Small graphs around agents, and a view of what a scripted model was shown."""

from itertools import pairwise

from harnest import START, Edge, Graph

BACKENDS = ["native", "adk", "langgraph"]


def chain(*, reducers=None, **nodes):
    edges = [Edge(*pair) for pair in pairwise([START, *nodes])]
    return Graph("chain", nodes, edges, reducers=reducers)


def shown(request):
    return [(message.role, message.text) for message in request.messages]


def failure(result):
    """What the failed node raised."""
    assert result.status == "failed"
    return result.error.__cause__
