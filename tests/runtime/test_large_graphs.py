"""Large graphs neither recurse nor cost more for each node than small ones."""

import asyncio
import sys

import pytest

from harnest import END, Edge, Event, GraphError, Join, Map, Runner, StepLimitError
from harnest_conformance._tools import add, chain, fork, give, make, same


def long_chain(size):
    return chain({f"n{n}": add(1) for n in range(size)}), size


def wide_step(size):
    return fork({f"n{n}": add(n) for n in range(size)}), {f"n{n}": n for n in range(size)}


def wide_map(size):
    return chain({"items": give([0] * size), "each": Map(add(1))}), [1] * size


def growing_state(size):
    return chain({f"n{n}": give(Event(state_delta={f"k{n}": n})) for n in range(size)}), 0


async def total(values):
    return sum(values.values())


def diamonds(size):
    nodes, wiring = {"top0": same}, ["START > top0"]
    for n in range(size // 4):
        nodes |= {f"a{n}": add(1), f"b{n}": give(0), f"j{n}": Join(), f"top{n + 1}": total}
        wiring.append(f"top{n} > a{n}, b{n} > j{n} > top{n + 1}")
    return nodes, wiring


def joins_in_a_row(size):
    nodes, wiring = diamonds(size)
    return make(nodes, *wiring), size // 4


def joins_in_a_loop(size):
    nodes, wiring = diamonds(size)

    async def lap(count):
        return Event(route="again" if count < size // 2 else "out")

    wiring += [f"top{size // 4} > lap", Edge("lap", "top0", "again"), Edge("lap", END, "out")]
    return make({**nodes, "lap": lap}, *wiring, max_steps=2 * size), size // 2


def joins_side_by_side(size):
    count = size // 3
    nodes = {f"{kind}{n}": Join() if kind == "j" else same for n in range(count) for kind in "abj"}
    wiring = [f"START > a{n}, b{n} > j{n} > all" for n in range(count)]
    return make({**nodes, "all": Join(), "count": len}, *wiring, "all > count"), count


def joins_held_for_long(size):
    """Every join holds a value from step 1, and waits for the end of one long branch."""
    count = size // 2
    slow, joins = [f"n{n}" for n in range(count)], ", ".join(f"j{n}" for n in range(count))
    nodes = dict.fromkeys(slow, same) | {f"j{n}": Join() for n in range(count + 1)}
    wiring = [f"START > {joins} > j{count} > count", " > ".join(["START", *slow, joins])]
    return make({**nodes, "count": len}, *wiring), count


SHAPES = [
    long_chain,
    wide_step,
    wide_map,
    growing_state,
    joins_in_a_row,
    joins_in_a_loop,
    joins_side_by_side,
    joins_held_for_long,
]


def construct_and_run(shape, size):
    graph, expected = shape(size)
    assert asyncio.run(Runner(graph).arun(0)).output == expected


def calls_made(function, *arguments):
    """Counts calls, as time on a shared machine proves nothing."""
    count = 0

    def profile(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(profile)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_five_thousand_nodes_construct_and_run(shape):
    construct_and_run(shape, 5000)


@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_nodes_cost_about_four_times_as_much(shape):
    construct_and_run(shape, 12)  # Imports and caches are not part of the cost.
    small, large = (calls_made(construct_and_run, shape, size) for size in (240, 960))
    assert 3 < large / small < 4.5


def test_a_graph_full_of_typos_is_refused_at_linear_cost():
    def refuse(size):
        names = [f"node{n}" for n in range(size)]
        with pytest.raises(GraphError):
            make(dict.fromkeys(names, same), "START > " + ", ".join(f"{n}x" for n in names))

    assert calls_made(refuse, 400) / calls_made(refuse, 100) < 5


def test_the_default_step_limit_is_the_number_of_nodes_if_that_is_larger():
    names = [f"n{n}" for n in range(1200)]
    result = Runner(make(dict.fromkeys(names, same), " > ".join(["START", *names, "n0"]))).run()
    assert (type(result.error), result.steps) == (StepLimitError, 1200)


@pytest.mark.filterwarnings("ignore::harnest.GraphWarning")
def test_a_fan_out_past_a_million_tasks_is_refused_before_it_runs():
    senders, targets = ([f"{kind}{n}" for n in range(1001)] for kind in "st")
    graph = make(
        dict.fromkeys([*senders, "hub", *targets], same),
        f"START > {', '.join(senders)} > hub > {', '.join(targets)}",
    )
    with pytest.raises(StepLimitError, match="1,002,001 tasks"):
        _ = Runner(graph).run().output
