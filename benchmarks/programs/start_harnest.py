"""Import Harnest, build three nodes and run them."""

from harnest import START, Edge, Graph

nodes = dict.fromkeys("abc", lambda n: n + 1)
graph = Graph("three", nodes, [Edge(START, "a"), Edge("a", "b"), Edge("b", "c")])
assert graph.build("native").run(0).output == 3
