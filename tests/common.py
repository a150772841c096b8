"""What the tests of every part use. A script that imports it needs `PYTHONPATH=tests`."""

import time
from itertools import pairwise
from pathlib import Path

from harnest import START, Edge, Graph

TESTS = Path(__file__).parent


def chain(name="flow", /, options=None, **nodes):
    """`nodes`, one after another. `options` are those of `Graph`."""
    edges = [Edge(*pair) for pair in pairwise([START, *nodes])]
    return Graph(name, nodes, edges, **(options or {}))


def until(condition, pause=0.01):
    """Wait for `condition` to give something, and give that. The test's time limit ends it."""
    while not (found := condition()):
        time.sleep(pause)
    return found
