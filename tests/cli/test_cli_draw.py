"""`harnest draw` and `Graph.to_mermaid`."""

import re

import pytest

from harnest import DEFAULT, END, ERROR, START, Edge, Graph, Join, Map, Node, Retry


def test_nested_graphs_routes_and_joins_are_drawn():
    inner = Graph("inner", {"parse": abs}, [Edge(START, "parse")])
    graph = Graph(
        "outer",
        {
            "sort": Node(abs, retry=Retry(2), timeout=1.5),
            "fetch": Map(inner),
            "write": "writer",
            "end": Join(),
        },
        [
            Edge(START, "sort"),
            Edge("sort", "fetch", route=("web", 2)),
            Edge("sort", "write", route=DEFAULT),
            Edge("sort", END, route=ERROR),
            Edge("fetch", "end"),
            Edge("write", "end"),
        ],
    )
    assert graph.to_mermaid().splitlines() == [
        "flowchart TD",
        '    n0(["START"])',
        '    n1["sort (2 attempts, 1.5 s limit)"]',
        '    subgraph n2 ["fetch (each item)"]',
        '        n6(["START"])',
        '        n7["parse"]',
        "        n6 --> n7",
        "    end",
        '    n3["write (agent writer)"]',
        '    n4{{"end"}}',
        '    n5(["END"])',
        "    n0 --> n1",
        '    n1 -->|"web, 2"| n2',
        '    n1 -->|"DEFAULT"| n3',
        '    n1 -.->|"ERROR"| n5',
        "    n2 --> n4",
        "    n3 --> n4",
    ]


@pytest.mark.parametrize(
    "route",
    [
        'say "hi"',
        "a|b] --> c",
        "<img src=x onerror=alert(1)>",
        "`**bold**` __bold__",
        "%%{init: {}}%%",
        "#quot; &amp;",
        "fa:fa-car $$x$$",
        "direction LR",
        "1. first",
        "two\nlines\x1b",
    ],
)
def test_a_route_stays_text(route):
    graph = Graph("g", {"a": abs}, [Edge(START, "a"), Edge("a", END, route=route)])
    [label] = re.findall(r'^    n1 -->\|"(.*)"\| n2$', graph.to_mermaid(), re.M)
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == route
    assert re.fullmatch(r"(#\d+;|[a-zA-Z0-9 -])+", label)
    assert not re.search(r"direction\s", label)


def test_a_graph_nested_twice_at_every_level_is_not_drawn_a_billion_times():
    graph = Graph("leaf", {"a": abs}, [Edge(START, "a")])
    for _ in range(30):
        graph = Graph("pair", {"a": graph, "b": graph}, [Edge(START, "a"), Edge("a", "b")])
    assert len(graph.to_mermaid().splitlines()) < 10_000


def test_the_command_prints_only_the_chart(cli, write):
    outcome = cli("draw", write("flow.py", "print('loading')\ngraph = chain('g', größe=abs)"))
    assert outcome.out == 'flowchart TD\n    n0(["START"])\n    n1["größe"]\n    n0 --> n1\n'
    assert outcome.err == "loading\n"
