"""A call of a user's function, made in another process than the one that runs the steps.

A *request* asks for one attempt at one task, and the *reply* holds its outcome or its error. Both
are JSON data. So a node's failure is never a failure of whatever carries them.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from harnest._core import formats
from harnest._core.failures import error_of
from harnest._core.formats import Data, filled
from harnest._core.ledger import Outcome, Said
from harnest._core.plan import Action, Call, Each, Plan, Remote
from harnest._core.shape import shape_of
from harnest._core.task import Task
from harnest._hosting.observer import following, trace_headers
from harnest._model.nodes import Retry
from harnest._runtime.attempt import Attempt
from harnest._runtime.wire import pack_error, pack_task, unpack_error, unpack_task
from harnest._support.clocks import within

Say: TypeAlias = Callable[[Data], None]
"""Takes a message of a call that is under way."""

_A_YEAR = 365 * 86400.0


class Calls:
    """A plan, split into the steps and the calls.

    Args:
        plan: What to split.
        widest: The most tasks that one graph or `Map` may have under way.
    """

    def __init__(self, plan: Plan, widest: int) -> None:
        self.shape = shape_of(plan)
        self.sites: dict[str, Action] = {}
        """By `graph/node/inner node`. A graph that is nested twice goes by its first place."""
        self.retries: list[Retry] = []
        self._widest = widest
        self._split: dict[Plan, Plan] = {}
        self.plan = self._split_plan(plan, plan.name)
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
                return Action(Remote(site, call.wants_context), action.retry)
            case Each() as each:
                item = self._split_action(each.item, site)
                return replace(action, work=Each(item, self._limit(each), each.collect))
            case Plan() as plan:
                return replace(action, work=self._split_plan(plan, site))
        return action

    def _limit(self, work: Plan | Each) -> int:
        return min(work.max_concurrency or self._widest, self._widest)

    def request(self, task: Task, now: float) -> tuple[str, Data]:
        """The site of the task's call, and the request for it."""
        work = task.action.work
        assert isinstance(work, Remote)
        headers = trace_headers()
        trace = filled(trace=headers and {"headers": headers, "sent": now})
        return work.site, pack_task(task, work.wants_context) | trace

    async def perform(self, site: str, request: Data, deps: Any, say: Say) -> Data:
        """Make the call, and give the reply. Raises nothing but a cancellation."""

        def on_message(task: Task, said: Said, is_partial: bool) -> None:
            say({"id": said.id, "text": said.text, "partial": is_partial})

        def abandon() -> None:
            attempt.is_closed = True

        task = unpack_task(request, self.sites[site])
        attempt = Attempt(task, deps, on_message, {})
        try:
            with following(request.get("trace")):
                outcome = await within(task.action.timeout or _A_YEAR, attempt.call, None, abandon)
            reply = formats.write_outcome(outcome)
        except (Exception, asyncio.CancelledError) as raised:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            reply = {"failed": pack_error(error_of(task, raised), self.retries)}
        return reply | filled(usage=attempt.usage)

    def outcome(self, reply: Data, attempt: Attempt) -> Outcome:
        """What the call would have given, or raised, had it been made here."""
        if "usage" in reply:
            attempt.add_usage(reply["usage"])
        if "failed" in reply:
            raise unpack_error(reply["failed"], self.retries)
        return formats.read_outcome(reply)
