"""J: when a join fires, and with what."""

from harnest import START, Edge, Graph, Join
from harnest_conformance import Subject, case


@case("J1", "J2")
async def uneven_branches_fire_a_join_once(subject: Subject) -> None:
    given: list[object] = []
    graph = Graph(
        "uneven",
        {
            "a": lambda v: v + "a",
            "b1": lambda v: v + "b1",
            "b2": lambda v: v + "b2",
            "j": Join(),
            "c": given.append,
        },
        [
            *(Edge(START, "a"), Edge("a", "j")),
            *(Edge(START, "b1"), Edge("b1", "b2"), Edge("b2", "j")),
            Edge("j", "c"),
        ],
    )
    seen = await subject.run(graph, "x")
    assert seen.output is None
    assert given == [{"a": "xa", "b2": "xb1b2"}]
