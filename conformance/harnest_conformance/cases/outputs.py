"""O: where a run ends, and what it gives."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from harnest import END, ERROR, Edge, Event, Join, RouteError, SchemaError
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Spy,
    add,
    backwards,
    chain,
    everywhere,
    failure,
    give,
    identical,
    loop,
    make,
    raises,
    same,
    sqlite_store,
    write,
)


@case("O1")
async def with_end_other_dead_ends_are_side_branches_that_still_finish(subject: Subject) -> None:
    nodes = {"main": add("m"), "a": add("a"), "b": add("b"), "c": write(side="done")}
    for _, graph in everywhere(make(nodes, "START > main > END", "START > a > b > c")):
        seen = await subject.run(graph, "x")
        assert (seen.output, seen.state) == ("xm", {"side": "done"})


@case("O1")
async def a_task_may_follow_an_edge_to_end_and_others_too(subject: Subject) -> None:
    audit = Spy(give("audited"))
    graph = make({"a": add("a"), "audit": audit}, "START > a > END, audit")
    assert ((await subject.run(graph, "x")).output, audit.given) == ("xa", ["xa"])


@case("O1")
async def finishing_without_reaching_end_names_where_the_run_stopped(subject: Subject) -> None:
    nodes = {"r": give(Event(route="b")), "a": same, "stray": same}
    graph = make(nodes, "START > r", Edge("r", "a", "a"), Edge("r", "stray", "b"), "a > END")
    for prefix, placed in everywhere(graph):
        failure(await subject.run(placed), RouteError, f"'{prefix}stray'", "END")


@case("O1", "E2")
async def an_error_edge_to_end_only_stops_its_branch(subject: Subject) -> None:
    graph = make(
        {"main": add("m"), "side": same, "bad": give(OSError())},
        "START > main",
        "START > side > bad",
        Edge("bad", END, ERROR),
    )
    assert (await subject.run(graph, "x")).output == "xm"


@case("O1", "O2")
async def a_run_with_no_end_gives_none(subject: Subject) -> None:
    graph = make(
        {"a": add("a"), "bad": give(OSError())}, "START > a > bad", Edge("bad", END, ERROR)
    )
    for _, placed in everywhere(graph):
        assert (await subject.run(placed, "x")).output is None


@case("O1", "E2")
async def an_error_edge_to_end_does_not_count_as_reaching_end(subject: Subject) -> None:
    graph = make({"bad": give(OSError())}, "START > bad > END", Edge("bad", END, ERROR))
    failure(await subject.run(graph), RouteError, "'bad'")


@case("O1", "O2")
async def the_last_end_by_step_gives_the_output(subject: Subject) -> None:
    nodes = {"b2": add("2"), "b1": add("b"), "a": add("a")}
    for ends in ([], ["a, b2 > END"]):
        graph = make(nodes, "START > a", "START > b1 > b2", *ends)
        assert (await subject.run(graph, "x")).output == "xb2"


@case("O2", "S2")
async def the_last_end_by_task_order_gives_the_output(subject: Subject) -> None:
    graph = make(backwards(a="A", b="B", side="S"), "START > side, b, a", "b, a > END")
    assert (await subject.run(graph)).output == "B"


@case("O2", needs="runner")
async def outputs_holds_the_latest_of_each_top_node_that_ran(subject: Subject) -> None:
    graph = make(
        {"inner": loop(add(1), 2), "r": lambda n: Event(route="again" if n < 4 else "out")}
        | {"j": Join(), "never": same},
        "START > inner > r",
        Edge("r", "inner", "again"),
        Edge("r", "j", "out"),
        Edge("r", "never", "never"),
    )
    result = await subject.runner(graph).arun(0)
    assert result.outputs == {"inner": 4, "r": 4, "j": {"r": 4}}


class Ticket(BaseModel):
    id: int
    tags: tuple[str, ...] = ()


@dataclass
class Verdict:
    score: int


def _forms() -> list[Any]:
    return [Ticket(id=7, tags=("a",)), {"id": "7", "tags": ["a"]}, '{"id": 7, "tags": ["a"]}']


@case("O3")
async def an_input_schema_takes_an_instance_a_mapping_or_json(subject: Subject) -> None:
    graph = chain({"a": lambda value, context: [value, context.input]}, input_schema=Ticket)
    for form in _forms():
        assert identical((await subject.run(graph, form)).output, [Ticket(id=7, tags=("a",))] * 2)


@case("O3")
async def an_output_schema_takes_an_instance_a_mapping_or_json(subject: Subject) -> None:
    for form in _forms():
        seen = await subject.run(chain({"a": give(form)}, output_schema=Ticket))
        assert identical(seen.output, Ticket(id=7, tags=("a",)))


@case("O3", "C1")
async def schemas_hold_in_a_nested_graph(subject: Subject) -> None:
    inner = chain({"a": lambda t: {"score": t.id}}, input_schema=Ticket, output_schema=Verdict)
    for _, graph in everywhere(inner)[1:]:
        assert (await subject.run(graph, {"id": "7"})).output == Verdict(7)


@case("O3")
async def a_bad_input_is_refused_before_anything_runs(subject: Subject) -> None:
    first = Spy()
    graph = chain({"first": first}, input_schema=Ticket)
    for _, placed in everywhere(graph):
        failure(await subject.run(placed, {"id": "seven"}), SchemaError, "id")
    for text in ("not json", '{"tags": []}'):
        failure(await subject.run(graph, text), SchemaError)
    assert first.calls == 0


@case("O3", needs="runner")
async def a_bad_input_is_refused_before_anything_is_stored(subject: Subject) -> None:
    with sqlite_store() as store:
        runner = subject.runner(chain({"a": same}, input_schema=Ticket), store=store)
        with raises(SchemaError):
            _ = (await runner.arun({}, run_id="one", session_id="s")).output
        assert not runner.list()
        assert (await runner.arun({"id": 1}, run_id="one", session_id="s")).output == Ticket(id=1)


@case("O3")
async def a_bad_output_fails_the_run(subject: Subject) -> None:
    for _, graph in everywhere(chain({"a": give({"score": "high"})}, output_schema=Verdict)):
        failure(await subject.run(graph), SchemaError, "score")


@case("O1", "T4")
async def the_step_that_stops_short_of_end_does_not_commit(subject: Subject) -> None:
    nodes = {
        "first": write(early=1),
        "a": give(Event(message="late", state_delta={"late": 1})),
        "b": same,
    }
    seen = await subject.run(make(nodes, "START > first > a, b", Edge("a", END, "never")))
    assert failure(seen, RouteError, "'a'", "'b'").node == "b"
    assert (seen.state, seen.messages) == ({"early": 1}, [])
