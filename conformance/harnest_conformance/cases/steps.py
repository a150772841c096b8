"""S: steps, task order, and the limits on both."""

import asyncio
import operator
from typing import Any

from harnest import (
    END,
    Edge,
    Event,
    Graph,
    GraphContext,
    Join,
    Map,
    Pause,
    StepLimitError,
)
from harnest_conformance import Subject, case
from harnest_conformance._tools import (
    Gate,
    Spy,
    add,
    backwards,
    chain,
    everywhere,
    failure,
    fork,
    give,
    linger,
    make,
    same,
)


@case("S1")
async def every_target_of_start_gets_the_input(subject: Subject) -> None:
    graph = fork({"a": add("a"), "b": add("b"), "c": add("c")})
    assert (await subject.run(graph, "x")).output == {"a": "xa", "b": "xb", "c": "xc"}


@case("S1")
async def all_tasks_of_a_step_run_at_once(subject: Subject) -> None:
    gate = Gate(40)
    seen = await subject.run(fork({f"n{n}": gate.meet for n in range(40)}), "x")
    assert list(seen.output.values()) == ["x"] * 40


@case("S1", "S3")
async def tasks_of_one_node_run_at_once(subject: Subject) -> None:
    nodes = {"a": add("a"), "b": add("b"), "c": add("c"), "meet": Gate(3).meet}
    assert (await subject.run(make(nodes, "START > a, b, c > meet"), "x")).output == "xc"


@case("S1")
async def no_task_starts_until_the_step_before_has_finished(subject: Subject) -> None:
    log: list[str] = []
    fast_done = Gate()

    async def slow(value: Any) -> None:
        await fast_done.wait()
        await linger()
        await linger()
        log.append("slow")

    nodes = {"slow": slow, "fast": lambda v: fast_done.open(), "next": lambda v: log.append("next")}
    seen = await subject.run(make(nodes, "START > slow", "START > fast > next"))
    assert seen.status == "completed"
    assert log == ["slow", "next"]


@case("S1", needs="runner")
async def a_run_has_as_many_steps_as_its_longest_branch(subject: Subject) -> None:
    nodes = {"a": Spy(), "b1": Spy(), "b2": Spy(), "c": Spy()}
    graph = make({**nodes, "j": Join()}, "START > a > j", "START > b1 > b2 > j > c")
    result = await subject.runner(graph).arun()
    assert result.steps == 4
    steps = {name: [context.step for context in spy.contexts] for name, spy in nodes.items()}
    assert steps == {"a": [1], "b1": [1], "b2": [2], "c": [4]}


@case("S2")
async def task_order_is_that_of_nodes_not_of_edges_names_or_finishing(subject: Subject) -> None:
    nodes = backwards(**{n: Event(output=n, message=n, state_delta={"log": n}) for n in "mza"})
    seen = await subject.run(make(nodes, "START > z, a, m", reducers={"log": operator.add}))
    assert (seen.output, seen.messages, seen.state) == ("a", ["m", "z", "a"], {"log": "mza"})


@case("S2", "S3")
async def tasks_of_one_node_are_in_the_order_of_their_senders(subject: Subject) -> None:
    def say(prefix: str) -> object:
        return lambda value: Event(message=prefix + value)

    graph = make(
        {"first": say("1"), **backwards(z="z", a="a"), "second": say("2"), "last": say("3")},
        "START > a, z > second, first > last",
    )
    seen = await subject.run(graph)
    assert seen.messages == ["1z", "1a", "2z", "2a", "3z", "3a", "3z", "3a"]


@case("S3")
async def a_node_runs_once_for_each_value_also_equal_ones(subject: Subject) -> None:
    meet = Spy()
    graph = make(
        {"a": same, "b": same, "c1": same, "c2": add("!"), "meet": meet},
        "START > a, b > meet",
        "START > c1 > c2 > meet",
    )
    for _, placed in everywhere(graph):
        meet.given.clear()
        assert (await subject.run(placed, "x")).output == "x!"
        assert meet.given == ["x", "x", "x!"]


class _Crowd:
    """A node that notes how many of its tasks run at once. The first `size` wait for each other."""

    def __init__(self, size: int) -> None:
        self.started: list[str] = []
        self.most = self._now = 0
        self._full = Gate(size)

    async def __call__(self, value: Any, context: GraphContext) -> Any:
        self.started.append(context.node)
        self._now += 1
        self.most = max(self.most, self._now)
        await self._full.meet()
        await linger()
        self._now -= 1
        return value


@case("S4")
async def the_limit_is_used_and_kept(subject: Subject) -> None:
    for limit in (1, 2):
        crowd = _Crowd(limit)
        graph = make(dict.fromkeys("edcba", crowd), "START > a, b, c, d, e", max_concurrency=limit)
        assert (await subject.run(graph, "x")).output == "x"
        assert (crowd.most, set(crowd.started[:limit])) == (limit, set("ed"[:limit]))
        assert limit > 1 or crowd.started == ["e", "d", "c", "b", "a"]


@case("S4", "C1", "C3", needs="start_order")
async def tasks_start_in_task_order(subject: Subject) -> None:
    crowd = _Crowd(2)
    nodes = {"a": same, "b": same, "y": crowd, "x": crowd}
    await subject.run(make(nodes, "START > a, b > x, y", max_concurrency=2))
    assert crowd.started == ["y", "y", "x", "x"]
    crowd = _Crowd(2)
    await subject.run(chain({"in": fork(dict.fromkeys("dcba", crowd), max_concurrency=2)}))
    assert crowd.started == ["in/d", "in/c", "in/b", "in/a"]
    crowd = _Crowd(2)
    await subject.run(chain({"m": Map(crowd, max_concurrency=2)}), [5, 6, 7, 8])
    assert crowd.started == ["m[0]", "m[1]", "m[2]", "m[3]"]


@case("S4")
async def the_limit_counts_tasks_not_nodes(subject: Subject) -> None:
    crowd = _Crowd(2)
    nodes = {"a": same, "b": same, "c": same, "x": crowd, "y": crowd}
    await subject.run(make(nodes, "START > a, b, c > y, x", max_concurrency=2))
    assert (crowd.most, sorted(crowd.started)) == (2, ["x", "x", "x", "y", "y", "y"])


@case("S4")
async def a_free_place_is_taken_without_waiting_for_the_others(subject: Subject) -> None:
    gate = Gate(2)
    graph = fork({"a": gate.meet, "b": same, "c": same, "d": gate.meet}, max_concurrency=2)
    assert (await subject.run(graph, 1)).output == {"a": 1, "b": 1, "c": 1, "d": 1}


@case("S4", "C1", "C3")
async def a_nested_graph_or_a_map_counts_as_one_task(subject: Subject) -> None:
    graph = fork(
        {"graph": fork(dict.fromkeys("ab", Gate(2).meet)), "each": Map(Gate(3).meet)},
        max_concurrency=1,
    )
    seen = await subject.run(graph, [1, 2, 3])
    assert seen.output == {"graph": {"a": [1, 2, 3], "b": [1, 2, 3]}, "each": [1, 2, 3]}


@case("S4", "C1")
async def a_nested_graph_has_a_limit_of_its_own(subject: Subject) -> None:
    crowd = _Crowd(2)
    await subject.run(chain({"in": fork(dict.fromkeys("abcd", crowd), max_concurrency=2)}))
    assert (crowd.most, sorted(crowd.started)) == (2, ["in/a", "in/b", "in/c", "in/d"])


@case("S4", "C3")
async def a_map_has_a_limit_of_its_own(subject: Subject) -> None:
    crowd = _Crowd(2)
    seen = await subject.run(chain({"m": Map(crowd, max_concurrency=2)}), [5, 6, 7, 8])
    assert seen.output == [5, 6, 7, 8]
    assert (crowd.most, sorted(crowd.started)) == (2, ["m[0]", "m[1]", "m[2]", "m[3]"])


@case("S4", "C3")
async def each_item_of_a_map_has_the_limit_of_its_graph_to_itself(subject: Subject) -> None:
    graph = chain({"m": Map(chain({"meet": Gate(3).meet}, max_concurrency=1))})
    assert (await subject.run(graph, [1, 2, 3])).output == [1, 2, 3]


@case("S4", "T1")
async def the_limit_never_changes_a_result(subject: Subject) -> None:
    async def node(value: Any, context: GraphContext) -> Event:
        seen = [context.state["log"], list(context.outputs)]
        return Event(output=seen, message=context.node, state_delta={"log": context.node})

    for limit in (None, 1, 2):
        nodes = dict.fromkeys("abc", node)
        graph = fork(nodes, max_concurrency=limit, reducers={"log": operator.add})
        seen = await subject.run(graph, state={"log": "-"})
        assert seen.output == {"a": ["-", []], "b": ["-", []], "c": ["-", []]}
        assert (seen.state, seen.messages) == ({"log": "-abc"}, ["a", "b", "c"])


def _count_to(last: int, **settings: Any) -> tuple[Graph, Spy]:
    """A graph that takes `last` steps, from the input 0."""
    count = Spy(lambda n: Event(output=n + 1, route="again" if n + 1 < last else "out"))
    edges = [Edge("count", "count", "again"), Edge("count", END, "out")]
    return make({"count": count}, "START > count", *edges, **settings), count


@case("S5")
async def exactly_max_steps_is_fine(subject: Subject) -> None:
    for last in (1, 5):
        assert (await subject.run(_count_to(last, max_steps=last)[0], 0)).output == last


@case("S5")
async def the_step_past_the_limit_never_runs(subject: Subject) -> None:
    graph, count = _count_to(6, max_steps=5)
    for _, placed in everywhere(graph):
        count.given.clear()
        failure(await subject.run(placed, 0), StepLimitError, "5", "max_steps")
        assert count.given == [0, 1, 2, 3, 4]


@case("S5")
async def a_wide_step_is_one_step_and_so_is_a_join(subject: Subject) -> None:
    nodes = dict.fromkeys("abcde", same)
    assert (await subject.run(fork(nodes, max_steps=2))).status == "completed"
    failure(await subject.run(fork(nodes, max_steps=1)), StepLimitError)


@case("S5", "H1")
async def the_default_limit_is_a_thousand_steps_and_no_frameworks(subject: Subject) -> None:
    graph, count = _count_to(1001)
    failure(await subject.run(graph, 0), StepLimitError)
    assert count.calls == 1000


@case("S5", "C1")
async def a_nested_graph_has_a_step_limit_of_its_own(subject: Subject) -> None:
    inner, _ = _count_to(40, max_steps=40)
    assert (await subject.run(chain({"inner": inner}, max_steps=1), 0)).output == 40


@case("S5", "P3")
async def the_count_starts_again_when_a_pause_is_answered(subject: Subject) -> None:
    nodes = {"a": same, "b": same, "ask": give(Pause("?")), "c": add("c"), "d": add("d")}
    for _, graph in everywhere(chain(nodes, max_steps=3))[:2]:
        async with subject.conversation(graph) as talk:
            (pause,) = (await talk.run()).pauses
            assert (await talk.answer({pause.id: "x"})).output == "xcd"


@case("S5", "P3")
async def the_limit_still_holds_after_a_pause(subject: Subject) -> None:
    again = Spy()
    nodes = {"ask": give(Pause("?")), "again": again}
    async with subject.conversation(
        make(nodes, "START > ask > again > again", max_steps=3)
    ) as talk:
        (pause,) = (await talk.run()).pauses
        failure(await talk.answer({pause.id: "x"}), StepLimitError)
    assert again.calls <= 3


@case("S5", "C3", needs="runner")
async def more_than_a_million_tasks_in_a_step_are_refused(subject: Subject) -> None:
    item = Spy()
    result = await subject.runner(chain({"each": Map(item)})).arun([None] * 1_000_001)
    failure(result, StepLimitError, "1,000,000")
    assert item.calls == 0


@case("S6")
async def blocking_nodes_overlap(subject: Subject) -> None:
    gate = Gate(40)  # More than a default thread pool holds.

    def block(value: Any) -> Any:
        gate.open()
        gate.block()
        return value

    graph = fork({"a": block, "b": block, "each": Map(block)})
    assert (await subject.run(graph, list(range(38)))).output["each"] == list(range(38))


@case("S6", "N4", needs="live_messages")
async def a_blocked_node_stalls_neither_siblings_nor_the_stream(subject: Subject) -> None:
    blocked, heard = Gate(), Gate()

    def block(value: Any) -> str:
        blocked.open()
        heard.block()
        return "released"

    async def speak(value: Any) -> Event:
        await blocked.wait()
        return Event(output="spoke", message="hello")

    graph = fork({"block": block, "speak": speak})
    seen = await subject.run(graph, heard=lambda text, partial: heard.open())
    assert seen.output == {"block": "released", "speak": "spoke"}


@case("S6", needs="cancellation")
async def a_lone_blocked_node_leaves_the_callers_loop_free(subject: Subject) -> None:
    blocked, released = Gate(), Gate()

    def block(value: Any) -> Any:
        blocked.open()
        released.block()
        return value

    running = asyncio.create_task(subject.run(chain({"block": block}), "x"))
    await blocked.wait()
    released.open()
    assert (await running).output == "x"


@case("S5", "P1")
async def a_task_knows_how_many_steps_are_left(subject: Subject) -> None:
    def left(value: Any, context: GraphContext) -> list[int]:
        return [*value, context.steps_left]

    graph = chain({"a": left, "b": left, "ask": lambda value: Pause(value), "c": left}, max_steps=9)
    async with subject.conversation(graph) as talk:
        (pause,) = (await talk.run([])).pauses
        assert (await talk.answer({pause.id: pause.prompt})).output == [8, 7, 8]
