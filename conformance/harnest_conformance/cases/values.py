"""V: what may travel between tasks, and who owns it."""

import operator
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from harnest import (
    Event,
    GraphContext,
    Map,
    Node,
    Pause,
    ResumeError,
    Retry,
    ValueTypeError,
    register_type,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    chain,
    everywhere,
    failure,
    fork,
    give,
    identical,
    make,
    raises,
    read_state,
    same,
    sqlite_store,
    write,
)


class Colour(Enum):
    RED = 1


class Level(IntEnum):
    HIGH = 3


class Mood(StrEnum):
    CALM = "calm"


@dataclass(frozen=True)
class Point:
    x: int
    tags: tuple[Any, ...] = ()


class Order(BaseModel):
    total: Decimal
    where: Point
    anything: Any = None


class Money:
    """Data only because it is registered."""

    def __init__(self, cents: int) -> None:
        self.cents = cents

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Money) and other.cents == self.cents

    def __repr__(self) -> str:
        return f"Money({self.cents})"


register_type(Money, lambda money: money.cents, Money)

DATA: dict[str, Any] = {
    "json": {"z": [1, 1.0, -0.0, True, None, "größe \U0001f600 \0"], "a": {}},
    "number_text": "42",
    "tuple": (1, (2, [3]), ()),
    "set": {1, "a", (2, 3)},
    "frozenset": frozenset({1}),
    "bytes": b"\xff\x00",
    "keys": {1: "int", "1": "str", (1, 2): "tuple", None: "none", Colour.RED: "enum"},
    "big": 2**70,
    "nested_big": [-(2**63) - 1, 2**63, 2**53 + 1],
    "nan": float("nan"),
    "infinite": [float("inf"), float("-inf")],
    "date": date(2024, 2, 29),
    "time": time(23, 59, 1, 5),
    "naive": datetime(2024, 2, 29, 12, 0, 0, 1),
    "aware": [datetime(2024, 1, 1, tzinfo=z) for z in (UTC, timezone(timedelta(hours=-3.5)))],
    "timedelta": timedelta(days=-1, microseconds=1),
    "decimal": Decimal("1.10"),
    "uuid": UUID(int=7),
    "path": Path("a/b.txt"),
    "enums": [Colour.RED, Level.HIGH, Mood.CALM],
    "text_enum": Mood.CALM,
    "dataclass": Point(1, (Colour.RED, b"x")),
    "model": Order(total=Decimal("9.90"), where=Point(2), anything={1: (2,)}),
    "registered": Money(150),
}

LOOKALIKES: dict[str, Any] = {
    "tuple": {"$harnest": "tuple", "value": [1]},
    "nested": {"$harnest": "dict", "value": [["$harnest", {"$harnest": "set", "value": []}]]},
    "bare": {"$harnest": None},
    "class": {"$harnest": "dataclass", "class": "this:Missing", "value": {}},
    "constructor": {"lc": 2, "type": "constructor", "id": ["this", "Missing"], "kwargs": {}},
}


def _differences(got: dict[str, Any], expected: dict[str, Any]) -> dict[str, Any]:
    assert got.keys() == expected.keys()
    return {name: got[name] for name in expected if not identical(got[name], expected[name])}


@case("V1")
async def data_arrives_equal_and_of_the_same_type(subject: Subject) -> None:
    seen = await subject.run(fork({name: give(value) for name, value in DATA.items()}))
    assert _differences(seen.output, DATA) == {}


@case("V1", "C4")
async def data_passes_through_nested_graphs_and_maps(subject: Subject) -> None:
    nodes = {"a": give(list(DATA.values())), "each": Map(same), "in": chain({"b": same})}
    seen = await subject.run(chain(nodes))
    assert _differences(dict(zip(DATA, seen.output, strict=True)), DATA) == {}


@case("V1", "O2")
async def data_that_json_lacks_is_a_runs_whole_output(subject: Subject) -> None:
    for name in ("tuple", "big", "nan", "text_enum", "model", "number_text"):
        assert identical((await subject.run(chain({"a": give(DATA[name])}))).output, DATA[name])


@case("V1", "H3")
async def data_outlasts_a_restart(subject: Subject) -> None:
    nodes = {
        "a": give(Event(output=DATA, state_delta=DATA)),
        "ask": give(Pause(DATA, choices=["go"])),
        "b": lambda value, context: [value, dict(context.state), context.outputs["a"]],
    }
    async with subject.conversation(chain(nodes)) as talk:
        (pause,) = (await talk.run()).pauses
        seen = await talk.answer({pause.id: "go"})
    assert [_differences(got, DATA) for got in (pause.prompt, *seen.output, seen.state)] == [{}] * 5


@case("V1", "T6")
async def data_in_state_reaches_the_sessions_next_run(subject: Subject) -> None:
    graph = chain({"a": lambda v, context: Event(dict(context.state), state_delta=DATA)})
    async with subject.conversation(graph) as talk:
        await talk.run()
        assert _differences((await talk.run()).output, DATA) == {}


@case("V1", needs="runner")
async def data_is_an_input_an_initial_state_and_an_answer(subject: Subject) -> None:
    nodes = {"ask": give(Pause("?")), "b": lambda v, context: [v, context.input, {**context.state}]}
    with sqlite_store() as store:
        paused = await subject.runner(chain(nodes), store=store).arun(DATA, state=DATA)
        runner = subject.runner(chain(nodes), store=store)
        result = await runner.aresume(paused.run_id, {paused.pauses[0].id: DATA})
    assert [_differences(got, DATA) for got in result.output] == [{}] * 3


@case("V1", "H3")
async def a_set_an_enum_and_a_dataclass_given_by_the_caller_outlast_a_restart(
    subject: Subject,
) -> None:
    given = {name: DATA[name] for name in ("tuple", "frozenset", "enums", "dataclass", "date")}
    nodes = {"ask": give(Pause("?")), "b": lambda v, context: [context.input, {**context.state}]}
    async with subject.conversation(chain(nodes)) as talk:
        (pause,) = (await talk.run(given, state=given)).pauses
        seen = await talk.answer({pause.id: "go"})
    assert [_differences(got, given) for got in (*seen.output, seen.state)] == [{}] * 3


@case("V1", "H3")
async def awkward_data_outlasts_a_restart(subject: Subject) -> None:
    deep: Any = 0
    for _ in range(50):
        deep = {1: (deep,)}
    awkward = {"deep": deep, "surrogate": "\ud800", "space": " a\r\n"}
    nodes = {"a": give(Event(awkward, state_delta=awkward)), "ask": lambda v: Pause(v, choices=[1])}
    async with subject.conversation(chain(nodes)) as talk:
        (pause,) = (await talk.run()).pauses
        seen = await talk.answer({pause.id: 1})
    assert [pause.prompt, seen.output, seen.state] == [awkward] * 3


@case("V2")
async def an_output_that_is_not_data_fails_its_task(subject: Subject) -> None:
    after = Spy()
    graph = chain({"leak": give({"pool": [0, threading.Lock()]}), "after": after})
    for prefix, placed in everywhere(graph):
        seen = await subject.run(placed)
        error = failure(seen, ValueTypeError, f"{prefix}leak", "['pool'][1]", "lock")
        assert (error.node, after.calls) == (f"{prefix}leak", 0)


@case("V2")
async def a_write_or_a_prompt_that_is_not_data_fails_its_task(subject: Subject) -> None:
    for node in (write(client=Point(1, (object(),))), give(Pause({"client": Point(1, (print,))}))):
        seen = await subject.run(chain({"leak": node}))
        failure(seen, ValueTypeError, "leak", "['client'].tags[0]")
        assert (seen.state, seen.pauses) == ({}, [])


@case("V2")
async def a_reducer_must_give_data(subject: Subject) -> None:
    graph = fork({"a": write(k=1), "b": write(k=2)}, reducers={"k": lambda old, new: object()})
    failure(await subject.run(graph), ValueTypeError, "'k'", "object")


@case("V2")
async def a_value_that_holds_itself_is_not_data(subject: Subject) -> None:
    ring: list[Any] = []
    ring.append(ring)
    assert failure(await subject.run(chain({"leak": give(ring)})), ValueTypeError).node == "leak"


@case("V2")
async def what_is_not_data_is_refused_alike_with_a_store(subject: Subject) -> None:
    graph = chain({"leak": give([object()])})
    without = failure(await subject.run(graph), ValueTypeError)
    async with subject.conversation(graph) as talk:
        assert str(failure(await talk.run(), ValueTypeError)) == str(without)


@case("V2", "P3", needs="runner")
async def an_input_a_state_or_an_answer_that_is_not_data_is_refused(subject: Subject) -> None:
    ask = Spy(give(Pause("?")))
    graph = chain({"ask": ask})
    failure(await subject.run(graph, [object()]), ValueTypeError, "input[0]", "object")
    failure(await subject.run(graph, state={"k": object()}), ValueTypeError, "['k']", "object")
    assert ask.calls == 0
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run()).pauses
        with raises(ResumeError, "object"):
            await talk.answer({pause.id: object()})


@case("V3")
async def siblings_do_not_share_what_they_are_given(subject: Subject) -> None:
    spoiled = Gate()

    async def spoil(value: Any, context: GraphContext) -> None:
        for mine in (value, context.input, context.state["k"], context.outputs["first"]):
            mine[0].append("spoiled")
        spoiled.open()

    async def look(value: Any, context: GraphContext) -> Any:
        await spoiled.wait()
        return [value, context.input, context.state["k"], context.outputs["first"]]

    graph = make({"first": same, "spoil": spoil, "look": look}, "START > first > spoil, look")
    seen = await subject.run(graph, [[1]], state={"k": [[2]]})
    assert (seen.output, seen.state) == ([[[1]], [[1]], [[2]], [[1]]], {"k": [[2]]})


@case("V3", "C3")
async def items_of_a_map_do_not_share_a_repeated_value(subject: Subject) -> None:
    async def grow(value: list[int]) -> list[int]:
        value.append(1)
        return value

    graph = chain({"twice": lambda v: [v, v], "each": Map(grow)})
    assert (await subject.run(graph, [0])).output == [[0, 1], [0, 1]]


@case("V3")
async def a_run_changes_nothing_of_the_callers_or_of_the_next_run(subject: Subject) -> None:
    async def spoil(value: list[str], context: GraphContext) -> Event:
        value.append("spoiled")
        context.state["log"].append("spoiled")
        return Event(output=value, state_delta={"log": ["written"]})

    graph = chain({"spoil": spoil}, reducers={"log": operator.iadd})
    given, state = ["input"], {"log": ["first"]}
    for _ in range(2):
        seen = await subject.run(graph, given, state=state)
        assert (seen.output, seen.state) == (["input", "spoiled"], {"log": ["first", "written"]})
        assert (given, state) == (["input"], {"log": ["first"]})


@case("V3")
async def a_value_is_taken_as_it_was_when_given(subject: Subject) -> None:
    kept = [1]

    async def later(value: Any, context: GraphContext) -> Any:
        kept.append(2)
        return [value, context.state["k"]]

    graph = chain({"a": give(Event(output=kept, state_delta={"k": kept})), "later": later})
    assert (await subject.run(graph)).output == [[1], [1]]


@case("V3", "E1")
async def a_retry_gets_the_value_unspoiled(subject: Subject) -> None:
    async def spoil(value: list[int], context: GraphContext) -> Any:
        value.append(context.attempt)
        context.state["k"].append(context.attempt)
        if context.attempt < 3:
            raise OSError
        return value

    graph = chain({"spoil": Node(spoil, retry=Retry(3, delay=0))})
    seen = await subject.run(graph, [0], state={"k": []})
    assert (seen.output, seen.state) == ([0, 3], {"k": []})


@case("V3", "N3")
async def an_input_that_passes_on_is_unspoiled(subject: Subject) -> None:
    async def spoil(value: list[int]) -> Event:
        value.clear()
        return Event()

    assert (await subject.run(chain({"spoil": spoil}), [1])).output == [1]


@case("V4", "V1")
async def a_dict_that_looks_like_an_encoding_stays_that_dict(subject: Subject) -> None:
    nodes = {
        "a": give(Event(state_delta=LOOKALIKES)),
        "ask": give(Pause(LOOKALIKES)),
        "b": read_state,
    }
    async with subject.conversation(chain(nodes)) as talk:
        (pause,) = (await talk.run()).pauses
        seen = await talk.answer({pause.id: "go"})
    assert [pause.prompt, seen.output, seen.state] == [LOOKALIKES] * 3


@case("V4", needs="runner")
async def reading_a_stored_run_imports_nothing_that_a_value_names(subject: Subject) -> None:
    graph = chain({"ask": give(Pause("?", choices=["go"]))})
    was_loaded = "this" in sys.modules
    with sqlite_store() as store:
        paused = await subject.runner(graph, store=store).arun(LOOKALIKES, state=LOOKALIKES)
        runner = subject.runner(graph, store=store)
        result = await runner.aresume(paused.run_id, {paused.pauses[0].id: "go"})
    assert [result.output, result.state] == [LOOKALIKES] * 2
    assert ("this" in sys.modules) == was_loaded
