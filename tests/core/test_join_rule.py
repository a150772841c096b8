"""J3, word for word and with no thought for speed, against the real thing on random graphs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest import (
    START,
    Edge,
    Event,
    Graph,
    Join,
    Runner,
    StepLimitError,
    StepStarted,
    TaskStarted,
)
from harnest._core.joins import Joins

MAX_STEPS = 10


class Rule:
    def __init__(self, nodes, joins, pairs):
        self.nodes, self.joins, self.pairs = nodes, joins, pairs
        self.back = set()
        self._walk([START], set())

    def _walk(self, path, visited):
        for source, target in self.pairs:
            if source == path[-1] and target in path:
                self.back.add((source, target))
            elif source == path[-1] and target not in visited:
                visited.add(target)
                self._walk([*path, target], visited)

    def _has_path(self, source, goal, pairs, avoiding=frozenset()):
        if source in avoiding:
            return False
        targets = [b for a, b in pairs if a == source]
        rest = avoiding | {source}
        return any(b == goal or self._has_path(b, goal, pairs, rest) for b in targets)

    def is_after(self, k, j):
        return self._has_path(j, k, [pair for pair in self.pairs if pair not in self.back])

    def feeders(self, j):
        barred = {j} | {k for k in self.joins if self.is_after(k, j)}
        return {node for node in self.nodes if self._has_path(node, j, self.pairs, barred)}

    def firing(self, holding, next_tasks):
        fired = [j for j in holding if not self.feeders(j) & {*holding, *next_tasks}]
        if fired or next_tasks or not holding:
            return fired
        ordered = [j for j in self.nodes if j in holding]
        return [next(k for k in ordered if not any(self.is_after(k, j) for j in holding))]

    def run(self, taken):
        """The tasks of each step, as (node, value). A plain node outputs its name and step."""
        steps, held = [], {}
        deliveries = [(START, target, "input") for source, target in self.pairs if source == START]
        while len(steps) < MAX_STEPS:
            tasks = [(target, value) for _, target, value in deliveries if target not in self.joins]
            for source, target, value in deliveries:
                if target in self.joins:
                    held.setdefault(target, {})[source] = value
            for join in self.firing(list(held), [name for name, _ in tasks]):
                tasks.append((join, held.pop(join)))
            if not tasks:
                assert not held
                break
            steps.append(sorted(tasks, key=lambda task: self.nodes.index(task[0])))
            deliveries = [
                (name, target, value if name in self.joins else f"{name}@{len(steps)}")
                for name, value in steps[-1]
                for source, target in self.pairs
                if source == name and (name in self.joins or taken(name, target, len(steps)))
            ]
        return steps


@st.composite
def rules(draw):
    names = [f"n{n}" for n in range(draw(st.integers(2, 8)))]
    tree = [(draw(st.sampled_from([START, *names[:n]])), name) for n, name in enumerate(names)]
    pair = st.tuples(st.sampled_from([START, *names]), st.sampled_from(names))
    pairs = list(dict.fromkeys(tree + draw(st.lists(pair, min_size=2, max_size=8))))
    joins = draw(st.sets(st.sampled_from(names), min_size=1))
    return Rule(draw(st.permutations(names)), joins, draw(st.permutations(pairs)))


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(rules())
def test_the_same_joins_fire_whatever_is_holding_and_busy(rule):
    joins = Joins(rule.joins, rule.nodes, [Edge(*pair) for pair in rule.pairs])
    ordered = sorted(rule.joins)
    holdings = [[j] for j in ordered] + [[j, k] for j in ordered for k in ordered if j < k]
    for holding in [*holdings, ordered]:
        for busy in [[], *([node] for node in rule.nodes if node not in rule.joins)]:
            assert sorted(joins.firing(holding, busy)) == sorted(rule.firing(holding, busy))


@pytest.mark.filterwarnings("ignore::harnest.GraphWarning")
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(rules(), st.integers(0, 2**61))
def test_a_run_takes_the_same_steps_with_the_same_values(rule, dice):
    def taken(source, target, step):
        return step < 7 and (dice >> (rule.pairs.index((source, target)) * 7 + step) % 61) & 3 != 3

    async def plain(value, context):
        name = context.node
        routes = [b for a, b in rule.pairs if a == name and taken(a, b, context.step)]
        return Event(output=f"{name}@{context.step}", route=routes)

    graph = Graph(
        "random",
        {name: Join() if name in rule.joins else plain for name in rule.nodes},
        [Edge(a, b, None if a == START or a in rule.joins else b) for a, b in rule.pairs],
        max_steps=MAX_STEPS,
    )
    steps = []
    for event in Runner(graph).stream("input"):
        if isinstance(event, StepStarted):
            steps.append([])
        elif isinstance(event, TaskStarted):
            steps[-1].append((event.node, event.input))
    assert steps == rule.run(taken)
    assert event.result.error is None or type(event.result.error) is StepLimitError
