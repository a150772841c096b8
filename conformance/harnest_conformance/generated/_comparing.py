"""Holding a real run against the reference."""

import asyncio
import logging
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harnest import GraphWarning
from harnest_conformance.generated._expected import Expected, expect
from harnest_conformance.generated._specs import Trial
from harnest_conformance.generated._ways import Actual, Way, way_named


@dataclass(frozen=True)
class Difference:
    what: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        return f"{self.what}\n  expected: {self.expected!r}\n  actual:   {self.actual!r}"


def replay(trial: Trial, way: str) -> None:
    """Run `trial` in the way of that name. Raises `AssertionError` if it differs from the rules."""
    if differences := compare(trial, expect(trial), way_named(way))[0]:
        raise AssertionError("\n".join([f"{way} differs from the rules.", *map(str, differences)]))


def compare(trial: Trial, expected: Expected, way: Way) -> tuple[list[Difference], Actual]:
    async def bounded() -> None:
        async with way.set_up(), asyncio.timeout(max(each.timeout for each in way.subjects)):
            await way.run(trial, expected, actual)

    actual = Actual()
    with _quiet():
        try:
            asyncio.run(bounded())
        except ImportError:  # A package that is missing says nothing about the rules.
            raise
        except (Exception, asyncio.CancelledError) as error:
            raised = traceback.format_exception_only(error)[-1].strip()
            what = f"what turn {len(actual.turns) + 1} raised"
            return [*_in_turns(expected, actual), Difference(what, None, raised)], actual
    return [*_in_turns(expected, actual)] or [*_in_calls(expected, actual)], actual


@contextmanager
def _quiet() -> Iterator[None]:
    """Odd shapes and failed runs are meant, and a framework may log a traceback for each."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", GraphWarning)
            yield
    finally:
        logging.disable(level)


def _in_turns(expected: Expected, actual: Actual) -> Iterator[Difference]:
    """Those of the first turn that has any."""
    for number, (wanted, got) in enumerate(zip(expected.turns, actual.turns, strict=False), 1):
        pairs = {name: (wanted[name.removeprefix("stored ")], got[name]) for name in got}
        # By `repr`, so that types and the order of a dict count.
        if wrong := [name for name, (one, other) in pairs.items() if repr(one) != repr(other)]:
            for name in wrong:
                if name.removeprefix("stored ") == name or name.split()[-1] not in wrong:
                    yield Difference(f"{name} of turn {number}", *pairs[name])
            return


def _in_calls(expected: Expected, actual: Actual) -> Iterator[Difference]:
    # A task keeps its key when it runs again (D1), so distinct keys count tasks.
    tasks = Counter(each.call for each in {each for leg in actual.legs for each in leg.calls})
    for call in {**expected.allowed, **tasks}:
        least, most = expected.required[call], expected.allowed[call]
        if not least <= tasks[call] <= most:
            wanted = least if least == most else f"{least} to {most}"
            yield Difference(f"tasks that made the call {call}", wanted, tasks[call])

    for number, leg in enumerate(actual.legs):
        for each, times in Counter(leg.calls).items():
            if times > 1 and each.call not in expected.repeatable:
                yield Difference(f"times that one task made the call {each.call}", 1, times)
        later = {each.key for after in actual.legs[number + 1 :] for each in after.calls}
        excused = {each.node for each in leg.calls if each.call in expected.repeatable}
        for node in dict.fromkeys(each.node for each in leg.calls if each.node not in excused):
            keys = {each.key for each in leg.calls if each.node == node}
            if (again := leg.finished[node] - len(keys - later)) > 0 and keys & later:
                what = f"finished tasks of {node!r} that ran again after stop {number + 1}"
                yield Difference(what, 0, again)
