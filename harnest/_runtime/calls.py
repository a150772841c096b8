"""Calling a user's function, of any kind, and making an outcome of its replies (N1-N3)."""

import asyncio
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing, closing
from contextvars import Context
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from harnest._core.ledger import Outcome, Usage
from harnest._core.pauses import ask
from harnest._core.plan import Call
from harnest._model.edges import labels
from harnest._model.replies import Event, Pause
from harnest._support.containment import contain, node_context
from harnest._support.exits import Carried
from harnest._support.threads import in_thread, post
from harnest._support.wording import brief
from harnest._values import decode, encode
from harnest.errors import RouteError, ValueTypeError

if TYPE_CHECKING:
    from harnest._runtime.attempts import Attempt


_CONTAINERS = frozenset([list, dict])


def call(work: Call, attempt: "Attempt") -> Awaitable[Outcome]:
    outcome = Outcome(attempt.value)
    try:
        if type(value := attempt.value) in _CONTAINERS:
            value = decode(value)
        options = {"context": attempt.context()} if work.wants_context else {}
        if not work.is_async:
            function = partial(work.function, value, **options)
            running: Any = _call_blocking(function, attempt, outcome)
        elif type(running := work.function(value, **options)) is not types.CoroutineType:
            running = finish(running, attempt, outcome)
    except BaseException as error:
        contain(error)
        raise
    return conclude(running, attempt, outcome)


@types.coroutine
def conclude(running: Any, attempt: "Attempt", outcome: Outcome) -> Generator[Any, Any, Outcome]:
    """Await a coroutine in a context of its own, as an asyncio task would at ten times the cost.

    Otherwise a context variable that one node sets would reach the next on some backends only.
    """
    context = node_context(attempt.batch.loop)
    try:
        try:
            signal = context.run(running.send, None)
        except StopIteration as stop:
            reply = stop.value
        else:
            reply = yield from resumed(running, context, signal)
        if reply is not outcome:
            absorb(reply, attempt, outcome, attempt.say)
    except BaseException as error:
        contain(error)
        raise
    return outcome


def resumed(running: Any, context: Context, signal: Any) -> Generator[Any, Any, Any]:
    """Await the rest of a coroutine that has begun in `context`, and has yielded `signal`."""
    while True:
        try:
            resume, argument = running.send, (yield signal)
        except BaseException as error:
            resume, argument = running.throw, error
        try:
            signal = context.run(resume, argument)
        except StopIteration as stop:
            return stop.value


async def _call_blocking(function: Callable[[], Any], attempt: "Attempt", outcome: Outcome) -> Any:
    loop = asyncio.get_running_loop()

    def work() -> Any:
        if attempt.batch.stopped:  # Its cancellation is still on the way.
            raise asyncio.CancelledError
        try:
            reply = function()
        except StopIteration as error:
            raise Carried from error
        return drain(reply, attempt, outcome, loop)

    try:
        reply = await in_thread(work)
    except asyncio.CancelledError:
        attempt.closed = True
        raise
    return await finish(reply, attempt, outcome)


def drain(reply: Any, attempt: "Attempt", outcome: Outcome, loop: asyncio.AbstractEventLoop) -> Any:
    """As `finish`, for a generator, in the thread that made it: it may be bound to that."""
    if not isinstance(reply, Generator):
        return reply
    with closing(reply):
        while not attempt.closed and not attempt.batch.stopped:
            try:
                item = next(reply)
            except StopIteration as stop:
                return outcome if stop.value is None else stop.value
            absorb(item, attempt, outcome, partial(post, loop, attempt.say))
    return outcome


async def finish(reply: Any, attempt: "Attempt", outcome: Outcome) -> Any:
    """The function's last reply, or `outcome` if all its replies are in that already."""
    if isinstance(reply, AsyncGenerator):
        async with aclosing(reply):
            async for item in reply:
                absorb(item, attempt, outcome, attempt.say)
                await asyncio.sleep(0)  # Lets a stream show it before the generator goes on.
        return outcome
    return await reply if isawaitable(reply) else reply


def absorb(reply: Any, attempt: "Attempt", outcome: Outcome, say: Callable[..., None]) -> None:
    """Add one returned or yielded thing to `outcome`."""
    node = attempt.path
    if outcome.question:
        raise TypeError(f"nothing may follow a Pause, but {brief(reply)} did")
    if not isinstance(reply, Event):
        if isinstance(reply, Pause):
            outcome.question = ask(reply, attempt.pause_id(), node)
        else:
            outcome.output = encode(reply, "output", node)
        return

    if reply.usage:
        attempt.count(_checked_usage(reply.usage, node))
    if reply.output is not None:
        outcome.output = encode(reply.output, "output", node)
    if (route := reply.route) is not None:
        try:
            outcome.routes = (route,) if type(route) is str else labels(route)
        except TypeError as error:
            raise RouteError(f"Node {node!r} gave a bad route: {error}.", node=node) from None
    if reply.state_delta:
        _absorb_writes(reply.state_delta, node, outcome)
    if (text := reply.message) is not None:
        if not isinstance(text, str):
            raise ValueTypeError(
                f"Node {node!r}: a message must be text, not {brief(text)}.", node=node
            )
        said = attempt.compose(text, reply.partial)
        if not reply.partial:
            if not isinstance(outcome.messages, list):
                outcome.messages = []
            outcome.messages.append(said)
        say(said, reply.partial)


def _checked_usage(usage: object, node: str) -> Usage:
    amounts = encode_state(usage, "usage", node)
    if not all(type(amount) in (int, float) for amount in amounts.values()):
        raise ValueTypeError(f"Node {node!r}: usage holds numbers, not {brief(usage)}.", node=node)
    return amounts


def _absorb_writes(delta: object, node: str, outcome: Outcome) -> None:
    if outcome.writes is None:
        outcome.writes = {}
    for key, tree in encode_state(delta, "state_delta", node).items():
        outcome.writes.setdefault(key, []).append(tree)


def encode_state(state: object, what: str, node: str | None = None) -> dict[str, Any]:
    whose = f"Node {node!r}: its {what}" if node else f"The {what}"
    if not isinstance(state, Mapping):
        raise ValueTypeError(f"{whose} must be a dict, not {brief(state)}.", node=node)
    for key in state:
        if type(key) is not str or encode(key) is not key:
            raise ValueTypeError(f"{whose} has the key {brief(key)}, which is not text.", node=node)
    return {key: encode(value, f"{what}[{key!r}]", node) for key, value in state.items()}
