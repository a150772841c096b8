"""G: what a graph may be, and what a backend has to say about it."""

import warnings

from harnest import (
    END,
    START,
    Edge,
    Event,
    Graph,
    GraphError,
    GraphWarning,
    Join,
    Map,
    Node,
    Pause,
    UnsupportedError,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import add, chain, fork, give, make, raises, read_state, same

# Each of these is kept for itself by some framework, or by the language.
NAMES = [
    *("value", "messages", "state", "user", "model", "name", "output", "input", "self", "class"),
    *("__start__", "__end__", "__START__", "__interrupt__", "__root__", "__pregel_tasks"),
    *("configurable", "checkpoint_id", "checkpoint_ns", "checkpoint_map", "start", "end"),
    *("_", "_sync", "_sync_", "_commit", "_harnest", "flow", "größe", "節点"),
]
KEYS = [*NAMES, "temp:x", "user:x", "app:x", "$harnest", "a.b", "a b", 'a"b', ""]


@case("G1")
async def changing_what_a_graph_was_made_from_changes_nothing(subject: Subject) -> None:
    nodes = {"a": add("a"), "b": add("b")}
    edges = [Edge(START, "a"), Edge("a", "b")]
    graph = Graph("flow", nodes, edges)
    nodes["b"] = add("changed")
    edges.pop()
    with raises(AttributeError):
        graph.max_steps = 1
    assert (await subject.run(graph, "x")).output == "xab"


@case("G1", "G2")
async def a_malformed_graph_never_reaches_a_backend(subject: Subject) -> None:
    with raises(GraphError, "'user'", "'refnud'", "'refund'", "max_steps", "START -> END"):
        make({"refund": same}, "START > refnud", Edge(START, END), name="user", max_steps=0)


@case("G3")
async def any_identifier_names_a_node(subject: Subject) -> None:
    graph = chain({name: add([name]) for name in NAMES})
    assert (await subject.run(graph, [])).output == NAMES


@case("G3")
async def any_identifier_names_a_parallel_node(subject: Subject) -> None:
    graph = fork({name: give(name) for name in NAMES})
    assert (await subject.run(graph)).output == {name: name for name in NAMES}


@case("G3", "C4")
async def any_identifier_names_a_nested_graph_that_pauses(subject: Subject) -> None:
    for name in ("user", "__start__", "größe"):
        inner = chain({name: give(Pause("?"))}, name=name.replace("user", "model"))
        async with subject.conversation(chain({name: inner})) as talk:
            (pause,) = (await talk.run()).pauses
            assert pause.node == f"{name}/{name}"
            assert (await talk.answer({pause.id: "yes"})).output == "yes"


@case("G3")
async def any_identifier_names_a_graph(subject: Subject) -> None:
    for name in ("__start__", "__START__", "_", "größe", "a"):
        assert (await subject.run(chain({"a": add("a")}, name=name), "x")).output == "xa"


@case("G3")
async def any_text_is_a_state_key(subject: Subject) -> None:
    delta = {key: f"for {key}" for key in KEYS}
    seen = await subject.run(chain({"a": give(Event(state_delta=delta)), "b": read_state}))
    assert seen.output == delta
    # How long a key with one of these prefixes outlives the run is the framework's business.
    assert all(seen.state[key] == delta[key] for key in KEYS if ":" not in key)


@case("G3", "P1")
async def any_state_key_outlasts_a_pause(subject: Subject) -> None:
    delta = {key: f"for {key}" for key in KEYS}
    graph = chain({"a": give(Event(state_delta=delta)), "ask": give(Pause("?")), "b": read_state})
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run()).pauses
        assert (await talk.answer({pause.id: "yes"})).output == delta


def _issued(graph: Graph, subject: Subject) -> list[str]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph.build(subject.backend)
    return [str(each.message) for each in caught if each.category is GraphWarning]


@case("G4")
async def a_suspect_shape_is_warned_of_at_build_and_still_runs(subject: Subject) -> None:
    graph = make({"a": add("a"), "b": add("b"), "meet": same}, "START > a, b > meet")
    (warning,) = _issued(graph, subject)
    assert "'meet'" in warning
    assert list(graph.warnings) == [warning]
    assert (await subject.run(graph, "x")).output == "xb"


@case("G4")
async def a_sound_shape_builds_without_a_warning(subject: Subject) -> None:
    graph = make({"a": same, "b": same, "j": Join()}, "START > a, b > j")
    assert _issued(graph, subject) == []


class Alien:
    """A node of a framework that no backend knows."""


@case("G5")
async def build_refuses_a_node_that_the_backend_cannot_run(subject: Subject) -> None:
    for node in (Alien(), Node(Alien(), timeout=1), Map(Alien())):
        with raises(UnsupportedError, "'odd'", "Alien"):
            chain({"a": same, "odd": node}).build(subject.backend)
    with raises(UnsupportedError, "'inner/odd'", "Alien"):
        chain({"inner": chain({"odd": Alien()})}).build(subject.backend)
