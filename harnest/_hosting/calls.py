"""A call of a user's function, made in another process than the one that runs the steps.

A *request* asks for one attempt at one task, and the *reply* holds its outcome or its error. Both
are JSON data. So a node's failure is never a failure of whatever carries them.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, cast

from harnest._core import formats
from harnest._core.formats import Data, filled
from harnest._core.ledger import Outcome, Said, Usage
from harnest._core.plan import Action, Call, Each, Plan, Sent
from harnest._core.shape import shape_of
from harnest._hosting.observer import following, trace_headers
from harnest._model.context import GraphContext
from harnest._model.nodes import Retry
from harnest._runtime.attempts import Attempt, timed
from harnest._runtime.batch import Batch
from harnest._runtime.host import Host
from harnest._runtime.wire import pack_context, pack_error, unpack_context, unpack_error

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
                self.sites[site] = Action(call, None, action.timeout or _A_YEAR)
                return Action(Sent(site, call.wants_context), action.retry)
            case Each() as each:
                item = self._split_action(each.item, site)
                return replace(action, work=Each(item, self._limit(each), each.collect))
            case Plan() as plan:
                return replace(action, work=self._split_plan(plan, site))
        return action

    def _limit(self, work: Plan | Each) -> int:
        return min(work.max_concurrency or self._widest, self._widest)

    def request(self, work: Sent, attempt: Attempt) -> Data:
        request = {"node": attempt.path, "value": attempt.value, "pause": attempt.pause_id()}
        run = attempt.batch.run
        headers = run.observer and run.observer.spans and trace_headers()
        return request | filled(
            context=work.wants_context and pack_context(attempt.context()),
            trace=headers and {"headers": headers, "sent": run.now()},
        )

    async def perform(self, site: str, request: Data, deps: Any, say: Say) -> Data:
        """Make the call, and give the reply. Raises nothing but a cancellation."""
        alone = _Alone()
        attempt = _Far(alone, request, deps, say)
        try:
            with following(request.get("trace")):
                outcome = await timed(attempt, self.sites[site])
            assert outcome
            reply = formats.write_outcome(outcome)
        except (Exception, asyncio.CancelledError) as raised:
            reply = {"failed": pack_error(attempt.blame(raised), self.retries)}
        return reply | filled(usage=alone.usage.get(0))

    def outcome(self, reply: Data, attempt: Attempt) -> Outcome:
        """What the call would have given, or raised, had it been made here."""
        if "usage" in reply:
            attempt.count(reply["usage"])
        if "failed" in reply:
            raise unpack_error(reply["failed"], self.retries)
        return formats.read_outcome(reply)


class _Alone:
    """As much of a batch as one call needs."""

    stopped = False

    def __init__(self) -> None:
        self.usage: dict[int, Usage] = {}
        self.loop = asyncio.get_running_loop()

    def stop_nested(self, index: int) -> None:
        """A call has nothing inside it."""


class _Far(Attempt):
    """An attempt whose place in the run is known only from its request."""

    __slots__ = ("_deps", "_request", "_say")

    def __init__(self, alone: _Alone, request: Data, deps: Any, say: Say) -> None:
        super().__init__(cast(Batch, alone), 0, request["node"], request["value"], Host())
        self._request, self._deps, self._say = request, deps, say

    def context(self) -> GraphContext:
        return unpack_context(self._request["context"], self._deps)

    def pause_id(self) -> str:
        return str(self._request["pause"])

    def say(self, said: Said, partial: bool) -> None:
        if not self.closed:
            self._say({"id": said.id, "text": said.text, "partial": partial})
