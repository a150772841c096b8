"""A plan whose functions are called in other processes than the one that takes its steps.

A *request* asks for one attempt at one task, and the *reply* holds its outcome or its error. Both
are JSON data. So a node's failure is never a failure of whatever carries them.
"""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from harnest._core import formats
from harnest._core.formats import Data, filled
from harnest._core.ledger import Said
from harnest._core.plan import Action, Call, Each, Plan, Remote
from harnest._core.requests import withheld
from harnest._core.run import first_progress
from harnest._core.scoped_keys import check_may_leave
from harnest._core.shape import shape_of
from harnest._core.task import Task
from harnest._hosting.observer import following
from harnest._hosting.views import Fetch, ViewReader
from harnest._model.nodes import Retry
from harnest._runtime.attempt import Attempt
from harnest._runtime.wire import pack_error, unpack_task
from harnest._storage.journal import new_info
from harnest._storage.records import Checkpoint, write_record
from harnest._storage.stores.protocol import RunInfo
from harnest._support.clocks import Clock, within
from harnest.errors import HarnestError

MAX_RETURNED_REQUEST = 128 * 1024
"""The characters of the records of a task's model requests that a worker sends back."""

_A_YEAR = 365 * 86400.0


class RemotePlan:
    """A plan, split into the steps that a service takes and the functions that workers call.

    Args:
        plan: What to split.
        widest: The most tasks that one graph or `Map` may have under way.
    """

    def __init__(self, plan: Plan, widest: int) -> None:
        self.name = plan.name
        self.shape = shape_of(plan)
        self.sites: dict[str, Action] = {}
        """By `graph/node/inner node`. A graph that is nested twice goes by its first place."""
        self.retries: list[Retry] = []
        self.views = ViewReader()
        self._widest = widest
        self._split: dict[Plan, Plan] = {}
        self.steps = self._split_plan(plan, plan.name)
        """The same plan, with each call sent elsewhere."""

    def _split_plan(self, plan: Plan, site: str) -> Plan:
        if plan not in self._split:
            nodes = {
                name: replace(node, action=self._split_action(node.action, f"{site}/{name}"))
                for name, node in plan.nodes.items()
            }
            self._split[plan] = replace(plan, nodes=nodes, max_concurrency=self._limit(plan))
        return self._split[plan]

    def _split_action(self, action: Action, site: str) -> Action:
        if action.retry:
            self.retries.append(action.retry)
        match action.work:
            case Call() as call:
                # The timeout goes with the call, so that waiting for a worker does not count.
                self.sites[site] = Action(call, None, action.timeout)
                has_view = call.wants_context and getattr(call.function, "reads_the_run", True)
                return Action(Remote(site, has_view), action.retry)
            case Each() as each:
                item = self._split_action(each.item, site)
                return replace(
                    action, work=replace(each, item=item, max_concurrency=self._limit(each))
                )
            case Plan() as plan:
                return replace(action, work=self._split_plan(plan, site))
        return action

    def _limit(self, work: Plan | Each) -> int:
        return min(work.max_concurrency or self._widest, self._widest)

    def new_run(
        self, run_id: str, input: Any, state: Mapping[str, Any] | None, now: float, nonce: str
    ) -> tuple[RunInfo, list[Data]]:
        """The header and records of a run that the service begins with no `Runner`.

        `nonce` tells it from any earlier run with that id (D1), and is the same in a replay.
        """
        first = first_progress(self.steps, input, state, nonce, message_id=f"{run_id}:{nonce}")
        check_may_leave(self.steps, first.top.state)
        progress = formats.write_progress(first)
        info = new_info(run_id, self.name, None, None, "running")
        info = info._replace(created=now, updated=now, version=1, records=1)
        return info, [write_record(Checkpoint(self.shape, progress))]

    def attempt(self, site: str, request: Data, deps: Any) -> "WorkerAttempt":
        """On a worker: the attempt that `Request.data` asks for."""
        return WorkerAttempt(self, self.sites[site], request, deps)


class WorkerAttempt:
    """One attempt at a task, on a worker."""

    def __init__(self, plan: RemotePlan, action: Action, request: Data, deps: Any) -> None:
        self._plan, self._action, self._request, self._deps = plan, action, request, deps
        self._clock: Clock | None = None
        self._usage: Data = {}

    @property
    def is_working(self) -> bool:
        """False while it waits for the values that it may read, or for a thread."""
        return bool(self._clock and self._clock.is_running)

    @property
    def seconds(self) -> float:
        """For how long it has been working, for `Request.begun`."""
        return self._clock.elapsed if self._clock else 0.0

    async def run(self, emit: Callable[[Data], None], fetch: Fetch) -> Data:
        """Call the function and return the reply, even if the function fails.

        `emit` takes the messages for `Request.emit`, and `fetch` returns one of `Request.texts`.
        """

        def on_message(task: Task, said: Said, is_partial: bool) -> None:
            data = {"entry": said.entry} if said.text is None else {}
            emit({"id": said.id, "text": said.text, "partial": is_partial} | data)

        def abandon() -> None:
            attempt.is_closed = True

        await self._plan.views.fill(self._request, fetch)
        task = unpack_task(self._request, self._action)
        attempt = Attempt(
            task, self._deps, on_message, self._usage, self._request.get("live", True)
        )
        try:
            with Clock() as self._clock, following(self._request.get("trace")):
                outcome = await within(task.action.timeout or _A_YEAR, attempt.call, None, abandon)
            return formats.write_outcome(outcome) | _history_of(attempt)
        except (Exception, asyncio.CancelledError) as raised:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            failed = pack_error(attempt.error_for(raised), self._plan.retries)
            return {"failed": failed} | _history_of(attempt)

    def refusal(self, error: HarnestError) -> Data:
        """In place of a reply that cannot be delivered. No `Retry` applies to it."""
        return {"failed": pack_error(error) | {"final": True}} | filled(usage=self._usage)


def _history_of(attempt: Attempt) -> Data:
    requests = [*attempt.requests]
    if len(json.dumps(requests)) > MAX_RETURNED_REQUEST:
        requests = [withheld(each, "size") for each in requests]
    return filled(usage=attempt.usage, requests=requests)
