"""What `to_graph` makes of users' own nodes."""

from dataclasses import dataclass
from itertools import pairwise

import pytest
from linked_tools import Do, column, logs_of

from harnest import START, Edge, Graph, GraphError, Runner
from harnest.linked import AddValueNode, BaseNode, ClearErrorNode, RouterNode, to_graph
from harnest.testing import assert_portable


def mark(name):
    return AddValueNode("went", name, name=name)


def test_successors_are_found_wherever_a_node_keeps_them():
    class Switch(BaseNode):
        __slots__ = ("slot", "unset")
        shared = mark("of_class")

        def __init__(self):
            self.slot, self.one = mark("in_slot"), mark("in_attribute")
            self.many = [(mark("in_tuple"),), {"deep": {mark("in_set")}}]
            self.many.append(self.many)

        @property
        def costly(self):
            raise AssertionError

        def execute(self, state):
            (in_set,) = self.many[1]["deep"]
            return [self.shared, self.slot, self.one, self.many[0][0], in_set][state.get("i")]

    went = [logs_of(Switch(), {"i": i})[-1]["node"] for i in range(5)]
    assert went == ["of_class", "in_slot", "in_attribute", "in_tuple", "in_set"]


ELSEWHERE = mark("elsewhere")


class Jump(BaseNode):
    def execute(self, state):
        state.set("jumped", True)
        return ELSEWHERE


def test_an_unknown_successor_is_an_error_until_it_is_declared():
    jump = Jump()
    (log,) = logs_of(jump)
    assert (log["outcome"], log["state_after"]) == ("error", {})
    assert "'jump' returned elsewhere, which was not among its successors" in log["error"]
    assert "successors()" in log["error"]
    for declared in ([ELSEWHERE], {"key": ELSEWHERE}, lambda: iter([ELSEWHERE])):
        jump.successors = declared
        assert column(logs_of(jump), "node") == ["Jump", "elsewhere"]


def test_returning_something_else_is_an_error():
    (log,) = logs_of(Do(id, "done"))
    assert "returned 'done'. execute must return the next node, or None." in log["error"]


def test_every_bad_link_is_reported_at_once():
    router = RouterNode(str, {"a": "by_name", "b": ClearErrorNode(ClearErrorNode)})
    with pytest.raises(GraphError, match=r"(?s)2 problems.*'by_name'.*<class"):
        to_graph(router)


def test_names_are_readable_unique_and_identifiers():
    class HTTPFetchNode(Do):
        pass

    nodes = [
        HTTPFetchNode(id),
        AddValueNode("a b", 1),
        AddValueNode("a b", 2),
        ClearErrorNode(name="set_a_b_2"),
        ClearErrorNode(),
        ClearErrorNode(name="clear_error"),
        ClearErrorNode(name="END"),
        ClearErrorNode(name="1st größe!"),
    ]
    for node, after in pairwise(nodes):
        node.next_node = after
    assert list(to_graph(nodes[0]).nodes) == [
        *("http_fetch", "set_a_b", "set_a_b_3", "set_a_b_2", "clear_error_2", "clear_error"),
        *("node_END", "node_1st_größe"),
    ]


def test_a_set_that_could_be_named_either_way_is_refused():
    node = Do(id)
    node.others = {ClearErrorNode(), ClearErrorNode()}
    with pytest.raises(GraphError, match="nodes of one name in a set"):
        to_graph(node)


@dataclass
class Count(BaseNode):
    up_to: int
    after: BaseNode | None = None

    async def execute(self, state):
        state["n"] = state.get("n", 0) + 1
        return self if state["n"] < self.up_to else self.after


def test_equal_async_nodes_that_return_themselves_loop_on_every_backend():
    graph = to_graph(Count(3, Count(3)), "counting")
    assert (graph.name, list(graph.nodes), graph.warnings) == ("counting", ["count", "count_2"], [])
    assert assert_portable(graph).output == {"n": 4}


def test_a_linked_node_can_stand_in_an_ordinary_graph():
    nodes = {"first": Count(2, mark("here")), "then": lambda state: state["n"] * 10}
    graph = Graph("outer", nodes, [Edge(START, "first"), Edge("first", "then")])
    result = assert_portable(graph)
    assert (result.output, result.state) == (20, {"n": 2, "went": "here"})
    assert column(logs_of(graph), "node") == ["Count", "Count", "here", "first", "then"]


def test_a_long_chain_needs_no_recursion_and_no_higher_limit():
    start = None
    for number in reversed(range(1200)):
        start = AddValueNode("n", number, start)
    logs = logs_of(start)
    assert [log["state_after"]["n"] for log in logs] == list(range(1200))


def test_a_link_changed_after_the_graph_was_made_is_not_followed_silently():
    start = ClearErrorNode(mark("old"))
    runner = Runner(to_graph(start))
    start.next_node = None
    assert "was not among its successors when the graph was made" in str(runner.run().error)
