"""A worker: drives the runs that wait in a store, or does a service's work."""

import asyncio
import logging
import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, time

from harnest._core.result import Result
from harnest._model.callables import is_async
from harnest._model.checks import count_problems
from harnest._runtime.dispatcher import Dispatcher
from harnest._runtime.runner import Runner, dispatcher_of
from harnest._runtime.service import Service
from harnest._storage.listing import newest_runs
from harnest._storage.stores.protocol import DRIVABLE, RunInfo, Store
from harnest._support.blocking import block_on
from harnest._support.cancelling import cancel
from harnest._support.threads import in_thread, post
from harnest._support.wording import brief
from harnest.errors import BackendError, RunBusyError, RunNotFoundError, StoreError

__all__ = ["Worker"]

MAX_TRIES = 5
"""How many drivers in a row may die on a run, with no task saved between, before it is failed."""

_log = logging.getLogger("harnest.worker")

_CHECKS_AT_START = 3
_LOOK_SECONDS = 0.2
_SET_ASIDE_SECONDS = 30.0


def _is_overdue(source: Dispatcher, info: RunInfo) -> bool:
    """Whether to ask the service if it still has a run that was handed over to it."""
    return bool(source.handover) and time() - info.updated > _SET_ASIDE_SECONDS


def _option_problems(
    concurrency: object, grace: object, max_tries: object, on_result: object
) -> Iterator[str]:
    if concurrency is not None:
        yield from count_problems("concurrency", concurrency)
    yield from count_problems("max_tries", max_tries)
    if not (isinstance(grace, int | float) and grace >= 0):
        yield f"grace must be a number of seconds, 0 or more, not {brief(grace)}."
    if on_result is not None and (not callable(on_result) or is_async(on_result)):
        yield f"on_result must be a function that is not async, not {brief(on_result)}."


class Worker:
    """Drives queued runs, answered runs, and runs whose driver has died, the oldest first.

    Any number of workers may share a store. A run that is on its last two tries is driven with no
    other beside it, so that one which kills its worker does not take others down for good.

    Args:
        runners: One for each graph to serve. Runs are matched to them by the graph's name.
        concurrency: How many runs to drive at once, 4 if not given. For a service such as
            Temporal, how many tasks; if not given, the service decides.
        grace: How many seconds runs have to end by themselves after `stop`.
        max_tries: See `MAX_TRIES`.
        on_result: Called with the result of each run that it has driven. A service's runs are
            driven by no one worker, so it is not called for those.
        takes_over: If false, it only does a service's work, and leaves alone the runs that wait in
            the store: those that were interrupted, or queued by another backend.
    """

    def __init__(
        self,
        runners: Runner | Iterable[Runner],
        *,
        concurrency: int | None = None,
        grace: float = 5.0,
        max_tries: int = MAX_TRIES,
        on_result: Callable[[Result], None] | None = None,
        takes_over: bool = True,
    ) -> None:
        given = list(runners) if isinstance(runners, Iterable) else [runners]
        if not all(isinstance(each, Runner) for each in given):
            raise TypeError(
                f"A Worker takes a Runner or a list of them, not {brief(runners)}. "
                "Write Worker(Runner(graph, store=...))."
            )
        self._sources = list(map(dispatcher_of, given))
        names = [source.graph for source in self._sources]
        if not names or len(set(names)) < len(names):
            raise ValueError(f"A worker needs one or more graphs, named apart, not {names}.")
        for problem in _option_problems(concurrency, grace, max_tries, on_result):
            raise ValueError(f"A worker's {problem}")
        if not takes_over and not all(source.handover for source in self._sources):
            raise ValueError("takes_over=False is for a service such as Temporal.")
        self._takes_over = takes_over
        self._concurrency, self._grace, self._max_tries = concurrency or 4, grace, max_tries
        self._tasks_at_once = concurrency
        self._on_result = on_result
        self._driving: dict[tuple[Dispatcher, str], asyncio.Task[None]] = {}
        self._set_aside: dict[tuple[Dispatcher, str], float] = {}
        self._is_stopping = False
        self._wake: Callable[[], None] = lambda: None

    def stop(self) -> None:
        """Make `serve` return, leaving any unfinished run resumable. Safe in any thread."""
        self._is_stopping = True
        self._wake()

    async def serve(self, *, until_idle: bool = False) -> None:
        """Work until `stop`; or, with `until_idle`, until there is no run that it could drive."""
        places: dict[Hashable, list[tuple[Service, Store | None, object]]] = {}
        for source in self._sources:
            if handover := source.handover:
                await handover.service.check(needs_worker=False)
                store = source.setting.store if handover.is_shared else None
                served = (handover.service, store, source.deps)
                places.setdefault(handover.service.place, []).append(served)
        stopping = asyncio.Event()
        services = []
        for served_together in places.values():
            service, _, _ = served_together[0]
            serving = service.serve(served_together, stopping, self._tasks_at_once, self._grace)
            services.append(task := asyncio.create_task(serving))
            task.add_done_callback(lambda _: self.stop() if not stopping.is_set() else None)
        graphs = ", ".join(source.graph for source in self._sources)
        _log.info("A worker is serving %s.", graphs)
        try:
            await self._serve_stores(until_idle)
        finally:
            stopping.set()
            await asyncio.gather(*services)
            self._is_stopping = False  # Not on entry, which would lose a `stop` that came early.
            _log.info("The worker of %s has stopped.", graphs)

    @contextmanager
    def in_background(self) -> Generator["Worker", None, None]:
        """Serve in a thread for the length of a `with` block. For tests, scripts and notebooks."""
        errors: list[Exception] = []

        def serve() -> None:
            try:
                asyncio.run(self.serve())
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=serve, name="harnest-serving", daemon=True)
        thread.start()
        try:
            self._wait_until_heard_of(thread)
            yield self
        finally:
            self.stop()
            thread.join()
            self._is_stopping = False  # In case `serve` had already returned.
        if errors:
            raise errors[0]

    def _wait_until_heard_of(self, serving: threading.Thread) -> None:
        """A service refuses a run while it knows of no worker, and one can be slow to start."""
        for handover in filter(None, (source.handover for source in self._sources)):
            for _ in range(_CHECKS_AT_START):
                with suppress(BackendError):  # If it matters, `serve` or the run will raise it.
                    if serving.is_alive():
                        block_on(handover.service.check(needs_worker=True))
                    break

    async def _serve_stores(self, until_idle: bool) -> None:
        news, loop = asyncio.Event(), asyncio.get_running_loop()
        self._wake = lambda: post(loop, news.set)
        waiting: list[tuple[Dispatcher, RunInfo]] = []
        next_look, is_alone = 0.0, False
        try:
            while not self._is_stopping:
                news.clear()
                is_idle = not self._driving
                if not waiting and (is_idle or monotonic() >= next_look):
                    began = monotonic()
                    self._set_aside = {k: end for k, end in self._set_aside.items() if end > began}
                    waiting = await in_thread(lambda: self._look(until_idle))
                    next_look = monotonic() + max(_LOOK_SECONDS, 4 * (monotonic() - began))
                    if until_idle and is_idle and not waiting and await in_thread(self._is_done):
                        return
                while waiting and len(self._driving) < self._concurrency and not self._is_stopping:
                    source, info = waiting[-1]
                    is_suspect = info.tries >= max(self._max_tries - 2, 1)
                    if self._driving and (is_suspect or is_alone):
                        break
                    is_alone = is_suspect
                    waiting.pop()
                    self._begin(source, info)
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(next_look - monotonic(), _LOOK_SECONDS)):
                        await news.wait()
            if self._driving:
                await asyncio.wait(self._driving.values(), timeout=self._grace)
        finally:
            await asyncio.gather(*map(cancel, self._driving.values()))

    def _look(self, must_read: bool) -> list[tuple[Dispatcher, RunInfo]]:
        """The runs that it could drive, the oldest last."""
        found = []
        for source in self._sources if self._takes_over else ():
            if source.handover and not source.handover.is_shared:
                continue  # Its runs are all with the service already.
            store = source.setting.store
            try:
                found += [
                    (source, info)
                    for info in newest_runs(store, DRIVABLE, graph=source.graph)
                    if (source, info.run_id) not in self._set_aside
                    and (source, info.run_id) not in self._driving
                    and (not info.is_handed_over or _is_overdue(source, info))
                    and not store.is_locked(info.run_id)
                ]
            except StoreError as error:
                if must_read:
                    raise
                _log.error("%s", error)
        return sorted(found, key=lambda each: each[1].created, reverse=True)

    def _is_done(self) -> bool:
        """Whether no service has a run that may need this worker."""
        return not any(
            info.is_handed_over or (info.status == "queued" and not source.handover.is_shared)
            for source in self._sources
            if source.handover
            for info in newest_runs(source.setting.store, DRIVABLE, graph=source.graph)
        )

    def _begin(self, source: Dispatcher, info: RunInfo) -> None:
        def done(_: object) -> None:
            del self._driving[source, info.run_id]
            self._wake()

        task = self._driving[source, info.run_id] = asyncio.create_task(self._drive(source, info))
        task.add_done_callback(done)

    async def _drive(self, source: Dispatcher, info: RunInfo) -> None:
        run_id = info.run_id
        if not info.is_handed_over:
            why = "is queued" if info.status == "queued" else "has lost its driver"
            _log.debug("Run %r of %s %s. Trying to take it.", run_id, source.graph, why)
        try:
            if result := await source.take_over(info, self._max_tries):
                self._report(source, result)
            if info.is_handed_over:
                self._set_aside[source, run_id] = monotonic() + _SET_ASIDE_SECONDS
        except (RunBusyError, RunNotFoundError):
            pass
        except Exception as error:  # Another worker, with another version of the graph, may manage.
            self._set_aside[source, run_id] = monotonic() + _SET_ASIDE_SECONDS
            _log.error("Run %r of %s was set aside: %s", run_id, source.graph, error)

    def _report(self, source: Dispatcher, result: Result) -> None:
        _log.info("The worker left run %r of %s %s.", result.run_id, source.graph, result.status)
        if self._on_result:
            try:
                self._on_result(result)
            except Exception:
                _log.exception("on_result failed for run %r.", result.run_id)
