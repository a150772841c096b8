"""The calls that run one input on every backend. A comparison outlives the page that began it."""

import secrets
import threading
from dataclasses import asdict, dataclass, replace
from typing import Any

from starlette.responses import RedirectResponse, Response

from harnest._tooling.comparison import ORIGINAL, Comparison, backends_in_order, compare
from harnest._tooling.targets import Target
from harnest._values import encode
from harnest.errors import HarnestError
from harnest.studio._driving import unexpected
from harnest.studio._errors import NotFoundError
from harnest.studio._outcomes import original_outcome, outcome, presented
from harnest.studio._replies import Reply, Value, failure
from harnest.studio._sources import Sources

_MOST_KEPT = 20


@dataclass
class _Job:
    source: str
    input: Any
    state: dict[str, Any] | None
    answers: list[Any]
    backends: list[str] | None
    found: Comparison | HarnestError | None = None

    def work(self, target: Target) -> None:
        try:
            self.found = compare(
                target.graph,
                self.input,
                state=self.state,
                answers=self.answers,
                backends=self.backends,
                **target.options,
            )
        except BaseException as error:
            self.found = unexpected(error)


class ComparisonCalls:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._lock = threading.Lock()
        self._jobs: dict[str, _Job] = {}

    def start(
        self,
        source: str,
        input: Any = None,
        state: dict[str, Any] | None = None,
        answers: list[Any] | None = None,
        backends: list[str] | None = None,
    ) -> Response:
        return self._begin(_Job(source, input, state, answers or [], backends))

    def answer(self, id: str, answer: Any) -> Response:
        """Compare again from the start, with one more answer."""
        job = self._job(id)
        return self._begin(replace(job, answers=[*job.answers, answer], found=None))

    def _begin(self, job: _Job) -> Response:
        target, id = self._sources.load(job.source), secrets.token_hex(6)
        with self._lock:
            self._jobs[id] = job
            if len(self._jobs) > _MOST_KEPT:
                del self._jobs[next(iter(self._jobs))]
        threading.Thread(target=job.work, args=(target,), daemon=True).start()
        return RedirectResponse(f"../comparison?id={id}", 303)

    def _job(self, id: str) -> _Job:
        if not (job := self._jobs.get(id)):
            raise NotFoundError(
                f"That comparison is gone. Studio keeps the last {_MOST_KEPT}, until it stops."
            )
        return job

    def comparison(self, id: str) -> Reply:
        job = self._job(id)
        ended = job.found
        found = ended if isinstance(ended, Comparison) else Comparison()
        names = job.backends or backends_in_order()
        names = [ORIGINAL, *names] if found.original else names
        difference = found.difference
        return {
            "id": id,
            "source": job.source,
            "input": Value("input", encode(job.input)),
            "answers": job.answers,
            "done": ended is not None,
            "runs": [_side(found, name) for name in dict.fromkeys(names)],
            "difference": difference and asdict(difference),
            "error": failure(ended) if isinstance(ended, HarnestError) else None,
        }


def _side(found: Comparison, backend: str) -> Reply:
    ended = None
    if results := found.results.get(backend):
        ended = outcome(results[-1], f"{backend}.")
    elif backend == ORIGINAL and found.original:
        ended = original_outcome(found.original[-1], f"{backend}.")
    return {
        "backend": backend,
        "outcome": ended and presented(ended, found.importers),
        "duration": found.seconds.get(backend),
        "refused": found.refused.get(backend),
        "skipped": (found.skipped | found.unconfigured).get(backend),
    }
