"""A document is an ordinary graph, so the rules give it one meaning too."""

from itertools import pairwise
from typing import Any, TypeAlias

from harnest import Graph, RouteError, StepLimitError
from harnest.agent import Agent
from harnest.document import Document
from harnest.testing import ScriptedModel
from harnest_conformance import Subject, case
from harnest_conformance._tools import Backwards, failure

Fields: TypeAlias = dict[str, Any]


def _document(nodes: dict[str, Fields], *wiring: str | Fields, **fields: Any) -> Document:
    """With a begin node, `start`, and static edges written `"start > a > b"`."""
    edges: list[Fields] = []
    for part in wiring:
        if isinstance(part, str):
            edges += [{"from_node": a, "to_node": b} for a, b in pairwise(part.split(" > "))]
        else:
            edges.append(part)
    listed = [{"id": id, **node} for id, node in {"start": {"kind": "begin"}, **nodes}.items()]
    return Document.from_data({"nodes": listed, "edges": edges, **fields})


def _call(tool: str, **arguments: Any) -> Fields:
    return {"kind": "tool_call", "tool_id": tool, "arguments": arguments}


def _end(template: str) -> Fields:
    return {"kind": "end", "output_template": template}


def _branch(source: str, path: str, value: Any, target: str, default: str | None) -> Fields:
    branch = {"conditions": [{"path": path, "op": "eq", "value": value}], "to_node": target}
    return {"from_node": source, "router": {"branches": [branch], "default_to": default}}


def _judging(landing: str | None) -> Graph:
    """The judge is content only with the input `ok`, and only the second time."""
    model = ScriptedModel(lambda request: {"ok": request.input.startswith("ok 2")})
    nodes = {
        "the-judge": {
            "kind": "agent",
            "agent_id": "judge",
            "input_template": "{{ initial_input }} {{ iteration }}",
            "response_format": {"type": "object"},
        },
        "done": _end("{{ nodes['the-judge'].parsed.ok }} after {{ iteration }}"),
    }
    again = _branch("the-judge", "ok", True, "done", "the-judge")
    document = _document(
        nodes, "start > the-judge", again, max_iterations=4, on_max_iterations=landing
    )
    return document.to_graph(agents={"judge": Agent("judge", model, history="turn")})


@case("R1", "S5")
async def a_document_loops_until_its_condition_holds_or_its_steps_run_out(subject: Subject) -> None:
    assert (await subject.run(_judging(None), "ok")).output == "True after 3"
    assert (await subject.run(_judging("done"), "bad")).output == "False after 4"
    failure(await subject.run(_judging(None), "bad"), StepLimitError, "max_iterations of 4")


@case("C3", "J1", "E2")
async def a_document_maps_in_order_and_collects_a_failure(subject: Subject) -> None:
    order = Backwards(3)

    async def read(index: int, word: str) -> str:
        await order.turn(index)
        if word == "b":
            raise OSError("no line")
        return word.upper()

    spec = {"kind": "map", "target_node_id": "read", "source_node_id": "start"}
    notes = "{% for each in nodes.read %}{{ 'failed' if each.error else each.text }} {% endfor %}"
    nodes = {
        "split": {"kind": "fan_out", "specs": [spec | {"on_failure": "collect"}]},
        "read": _call("read", index="{{ fanout_index }}", word="{{ fanout_item }}"),
        "notes": {"kind": "fan_in", "aggregate_template": notes},
        "done": _end("{{ nodes.notes.text | trim }}"),
    }
    document = _document(nodes, "start > split", "read > notes > done")
    seen = await subject.run(document.to_graph(tools={"read": read}), '["a", "b", "{{ c }}"]')
    assert (seen.output, seen.state) == ("A failed {{ C }}", {})


@case("P1", "R4")
async def a_document_asks_a_person_and_routes_on_the_answer(subject: Subject) -> None:
    nodes = {
        "ask": _call("system__ask_user", prompt="Send {{ initial_input }}?"),
        "sent": _end("{{ nodes.ask.parsed.response }}, sent"),
    }
    graph = _document(nodes, "start > ask", _branch("ask", "", "yes", "sent", None)).to_graph()
    async with subject.conversation(graph) as talk:
        [pause] = (await talk.run("it")).pauses
        assert pause.prompt == "Send it?"
        assert (await talk.answer({pause.id: "yes"})).output == "yes, sent"
        [pause] = (await talk.run("more")).pauses
        assert failure(await talk.answer({pause.id: "no"}), RouteError, "'ask'")
