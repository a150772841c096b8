"""G5: a backend runs what it claims, and refuses at build what it does not."""

from typing import Any

from harnest import ERROR, Edge, Graph, Map, Node, Retry, Runner, UnsupportedError
from harnest.backend import Capability, capabilities_of, load_backend
from harnest_conformance import Subject, case
from harnest_conformance._tools import Spy, add, chain, fork, give, loop, make, raises


async def _runs_or_is_refused(
    subject: Subject, capability: Capability, graph: Graph, node: str, output: Any
) -> None:
    """`graph` needs `capability` alone, first at `node`, and makes `output` of `["x"]`."""
    gaps = capabilities_of(load_backend(subject.backend)).gaps
    if capability not in gaps:
        assert (await subject.run(graph, ["x"])).output == output
        return
    placed = [(graph, node)]
    if "nested_graphs" not in gaps:
        placed.append((chain({"outer": graph}), f"outer/{node}"))
    for each, path in placed:
        words = (repr(path), capability, gaps[capability].rstrip("."))
        with raises(UnsupportedError, *words):
            each.build(subject.backend)
        with raises(UnsupportedError, *words):
            Runner(each, subject.backend, **subject.runner_options())


@case("G5")
async def a_nested_graph_runs_or_is_refused(subject: Subject) -> None:
    graph = chain({"inner": chain({"a": add(["a"])})})
    await _runs_or_is_refused(subject, "nested_graphs", graph, "inner", ["x", "a"])


@case("G5")
async def a_map_runs_or_is_refused(subject: Subject) -> None:
    await _runs_or_is_refused(subject, "maps", chain({"each": Map(add("!"))}), "each", ["x!"])


@case("G5")
async def a_join_runs_or_is_refused(subject: Subject) -> None:
    graph = fork({"a": add(["a"]), "b": len})
    await _runs_or_is_refused(subject, "joins", graph, "joined", {"a": ["x", "a"], "b": 1})


@case("G5")
async def a_loop_runs_or_is_refused(subject: Subject) -> None:
    await _runs_or_is_refused(subject, "loops", loop(add(["a"]), 2), "body", ["x", "a", "a"])


@case("G5")
async def a_retry_runs_or_is_refused(subject: Subject) -> None:
    graph = chain({"flaky": Node(Spy(failures=1), retry=Retry(2, delay=0))})
    await _runs_or_is_refused(subject, "retries", graph, "flaky", ["x"])


@case("G5")
async def a_timeout_runs_or_is_refused(subject: Subject) -> None:
    graph = chain({"timed": Node(len, timeout=3600)})
    await _runs_or_is_refused(subject, "timeouts", graph, "timed", 1)


@case("G5")
async def an_error_edge_runs_or_is_refused(subject: Subject) -> None:
    nodes = {"risky": give(OSError()), "handler": lambda failed: failed.type}
    graph = make(nodes, "START > risky", Edge("risky", "handler", ERROR))
    await _runs_or_is_refused(subject, "error_edges", graph, "risky", "OSError")
