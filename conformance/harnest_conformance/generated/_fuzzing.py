"""The search: many trials, each run in every way, until one differs from the reference."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count

from harnest import Edge, Graph, MissingExtraError
from harnest_conformance.generated._behaviour import number
from harnest_conformance.generated._comparing import Difference, compare
from harnest_conformance.generated._expected import expect
from harnest_conformance.generated._reference import Undecided
from harnest_conformance.generated._script import script
from harnest_conformance.generated._specs import Trial
from harnest_conformance.generated._ways import Way, ways

_DEFAULT_EXAMPLES = 100
_BATCH = 10
"""After so many draws Hypothesis turns to small changes of them, which vary a graph too little."""
_SHRINKING_SECONDS = 60


@dataclass
class Report:
    seed: int
    graphs: int = 0
    """How many distinct graphs were run."""
    discarded: int = 0
    """Graphs that were not run: too large, or with no one right result."""
    runs: Counter[str] = field(default_factory=Counter)
    """By way, how many runs agreed with the reference."""
    features: Counter[str] = field(default_factory=Counter)
    """How many of the graphs' runs had each feature, such as `"join"` or `"RouteError"`."""
    seconds: float = 0.0
    failure: str | None = None
    """A Python file that shows and repeats the smallest difference found, if any was."""

    @property
    def ok(self) -> bool:
        return self.failure is None and self.graphs > 0

    def __str__(self) -> str:
        verdict = "a difference" if self.failure else "no difference"
        graphs = "1 graph" if self.graphs == 1 else f"{self.graphs:,} graphs"
        head = f"{graphs} in {self.seconds:.0f} s, seed {self.seed}: {verdict}."
        return "\n".join([head, *(f"{runs:>8,}  {way}" for way, runs in self.runs.items())])


class _Enough(BaseException):
    """Ends a search, with its cause if it has one. Hypothesis would shrink an `Exception`."""


class _Differs(Exception):
    pass


def fuzz(
    backends: Sequence[str],
    *,
    seconds: float | None = None,
    examples: int | None = None,
    seed: int | None = None,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Run generated graphs on `backends`, and compare each run with the reference interpreter.

    Stops after `seconds` or `examples` graphs, whichever comes first (with neither, after 100
    graphs), or at a difference, which it then shrinks for up to a minute. `progress` is called
    after each graph. It runs event loops of its own, so from async code call it in a thread.
    """
    names = list(dict.fromkeys([backends] if isinstance(backends, str) else backends))
    if not names:
        raise ValueError("Name at least one backend to fuzz.")
    for name, limit in {"seconds": seconds, "examples": examples}.items():
        if limit is not None and not limit > 0:
            raise ValueError(f"{name} must be more than 0, not {limit!r}.")
    if not find_spec("hypothesis"):
        raise MissingExtraError("Generating graphs needs Hypothesis. Run: pip install hypothesis")
    chosen = ways(names)
    asyncio.run(_probe(chosen))

    if seconds is None and examples is None:
        examples = _DEFAULT_EXAMPLES
    report = Report(random.randrange(10**9) if seed is None else seed)
    search = _Search(chosen, report, seconds, examples, progress)
    try:
        for batch in count():
            _explore(search.judge, number((report.seed, batch)))
            if search.smallest:
                break
    except _Enough as enough:
        if enough.__cause__:
            raise enough.__cause__ from None
    report.failure = search.smallest
    report.seconds = time.monotonic() - search.began
    return report


async def _probe(chosen: Sequence[Way]) -> None:
    """So that a backend that cannot be set up is an error, not a difference."""
    graph = Graph("probe", {"same": lambda value: value}, [Edge("START", "same")])
    for way in chosen:
        async with way.set_up():
            for subject in way.subjects:
                if "runner" in subject.offers:
                    subject.runner(graph)


def _explore(judge: Callable[[Trial], None], seed: int) -> None:
    import hypothesis

    from harnest_conformance.generated._strategies import trials

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_BATCH,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(trials())
    def test(trial: Trial) -> None:
        judge(trial)

    with suppress(_Differs):
        test()


class _Search:
    def __init__(
        self,
        ways: list[Way],
        report: Report,
        seconds: float | None,
        examples: int | None,
        progress: Callable[[Report], None] | None,
    ) -> None:
        self.began = time.monotonic()
        self.smallest: str | None = None
        self._size = 0
        self._ways = ways
        self._report = report
        self._deadline = self.began + (seconds or float("inf"))
        self._examples = examples
        self._progress = progress
        self._graphs: set[int] = set()
        # A race may not show twice, and Hypothesis needs the same verdict for the same trial.
        self._verdicts: dict[int, bool] = {}

    def judge(self, trial: Trial) -> None:
        if time.monotonic() > self._deadline and (self._report.graphs or self.smallest):
            raise _Enough
        key = number(trial)
        try:
            if key not in self._verdicts:
                self._verdicts[key] = self._shrink(trial) if self.smallest else self._search(trial)
        except Exception as error:
            raise _Enough from error
        if self._verdicts[key]:
            raise _Differs

    def _search(self, trial: Trial) -> bool:
        report = self._report
        if report.graphs == self._examples:
            raise _Enough
        if (graph := number(trial.graph)) in self._graphs:
            return False
        self._graphs.add(graph)
        try:
            expected = expect(trial)
        except Undecided:
            report.discarded += 1
            return False

        report.graphs += 1
        features = set(expected.features)
        for way in self._ways:
            differences, actual = compare(trial, expected, way)
            if differences:
                self._ways, self._deadline = [way], time.monotonic() + _SHRINKING_SECONDS
                self._keep(trial, differences)
                return True
            report.runs[way.name] += 1
            if sum(bool(leg.calls) for leg in actual.legs) > 1:
                features.add("stopped midway")
        report.features.update(features)
        report.seconds = time.monotonic() - self.began
        if self._progress:
            self._progress(report)
        return False

    def _shrink(self, trial: Trial) -> bool:
        try:
            differences, _ = compare(trial, expect(trial), self._ways[0])
        except Undecided:
            return False
        if differences:
            self._keep(trial, differences)
        return bool(differences)

    def _keep(self, trial: Trial, differences: list[Difference]) -> None:
        size = len("".join(script(trial, "", ()).split()))
        if not self.smallest or size <= self._size:
            self.smallest, self._size = script(trial, self._ways[0].name, differences), size
