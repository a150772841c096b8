"""One attempt at a task: calling its function, of any kind, and making an outcome of what that
returns or yields (N1-N3). It needs nothing but the task, so it can be made in any process."""

import asyncio
import threading
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, closing
from functools import partial
from inspect import isawaitable
from typing import Any, TypeAlias

from harnest._core.failures import error_of
from harnest._core.formats import Data
from harnest._core.ledger import Outcome, Said, Usage, add_usage
from harnest._core.pauses import ask
from harnest._core.plan import Call
from harnest._core.requests import Source
from harnest._core.state import encode_writes
from harnest._core.task import Task
from harnest._model.context import GraphContext
from harnest._model.edges import labels
from harnest._model.replies import Event, Note, Pause
from harnest._runtime.context import context_of
from harnest._support.containment import contain, node_context
from harnest._support.exits import Carried
from harnest._support.ids import new_message_id
from harnest._support.masking import current_deps, note_quoted_secrets
from harnest._support.threads import in_thread, post
from harnest._support.wording import brief
from harnest._values import decode, encode, encode_state
from harnest.errors import HarnestError, RouteError, ValueTypeError

OnMessage: TypeAlias = Callable[[Task, Said, bool], None]
"""Takes each message of an attempt as it is made, and whether it is partial. Emitted data comes as
a partial one with no text, whose entry has the tree under "data"."""

_usage_lock = threading.Lock()

_NOTHING = frozenset[Source]()
_DONE: Any = object()
"""In place of a last reply, when all of a generator's replies are in the outcome already."""


class Attempt:
    """One try at one task.

    Attributes:
        task: The task, with this attempt's number.
        usage: What the task has used, in this attempt and in those before.
        requests: The records of what it has asked of models.
        has_read: What its code has read of its context that a request may quote.
        is_closed: Set once nobody waits for it. Its code may run on, but is no longer heard.
        is_recorded: Whether the run has a history. One that a framework hosts has none.
        is_streamed: Whether a caller reads the run's stream.
        loop: The event loop that waits for it, if one does.
    """

    __slots__ = (
        "_driver",
        "_message_id",
        "_on_message",
        "_outcome",
        "deps",
        "has_read",
        "is_closed",
        "is_recorded",
        "is_streamed",
        "loop",
        "requests",
        "task",
        "usage",
    )

    def __init__(
        self,
        task: Task,
        deps: Any,
        on_message: OnMessage,
        usage: Usage,
        is_streamed: bool,
        driver: object = None,
        is_recorded: bool = True,
    ) -> None:
        self.task = task
        self.usage = usage
        self.requests: tuple[Data, ...] = ()
        self.is_closed = False
        self.is_recorded = is_recorded
        self.is_streamed = is_streamed
        self.loop: asyncio.AbstractEventLoop | None = None
        self.deps, self._driver = deps, driver
        self.has_read = _NOTHING
        self._on_message = on_message
        self._outcome = Outcome(task.input)
        self._message_id = ""

    def context(self) -> GraphContext:
        return context_of(self.task, self._driver, self)

    def call(self) -> Awaitable[Outcome]:
        """Call the task's function. A `def` function runs in a thread (S6)."""
        work = self.task.action.work
        assert type(work) is Call
        if work.wants_context:
            self.loop = asyncio.get_running_loop()
        if not work.is_async:
            return self.conclude(self._call_in_thread())
        try:
            running = self._invoke(work)
        except BaseException as error:
            contain(error)
            raise
        return self.conclude(
            running if type(running) is types.CoroutineType else self.rest(running)
        )

    def call_here(self, on_message: OnMessage | None = None) -> Any:
        """Call the task's `def` function in this thread. Gives its outcome, unless it returns
        something that takes an event loop; then give that to `rest`."""
        work = self.task.action.work
        assert type(work) is Call
        if self.is_closed:  # Its cancellation is still on the way.
            raise asyncio.CancelledError
        if self.deps is not None:
            current_deps.set(self.deps)
        try:
            reply = self._invoke(work)
        except StopIteration as error:
            raise Carried from error
        if type(reply) is not Event:
            if isinstance(reply, Generator):  # It may be bound to the thread that made it.
                reply = self._drain(reply, on_message)
            if isinstance(reply, AsyncGenerator | Awaitable):
                return reply
        self._absorb(reply, on_message)
        return self._outcome

    @types.coroutine
    def conclude(self, running: Any) -> Generator[Any, Any, Outcome]:
        """Await a coroutine for the task's last reply, and give the outcome.

        It runs in a context of its own, as an asyncio task would at ten times the cost. Otherwise
        a context variable that one node sets would reach the next on some backends only.
        """
        run = node_context().run
        if self.deps is not None:
            run(current_deps.set, self.deps)
        resume, argument = running.send, None
        try:
            while True:
                try:
                    signal = run(resume, argument)
                except StopIteration as stop:
                    self._absorb(stop.value)
                    return self._outcome
                try:
                    resume, argument = running.send, (yield signal)
                except BaseException as error:
                    resume, argument = running.throw, error
        except BaseException as error:
            contain(error)
            raise

    async def rest(self, reply: Any) -> Any:
        """The last reply of a function that has returned `reply`."""
        if isinstance(reply, AsyncGenerator):
            async with aclosing(reply):
                async for item in reply:
                    self._absorb(item)
                    await asyncio.sleep(0)  # Lets a stream show it before the generator goes on.
            return _DONE
        return await reply if isawaitable(reply) else reply

    def error_for(self, raised: BaseException) -> HarnestError:
        """The task's error, if this attempt raised that."""
        note_quoted_secrets(raised, self.deps)
        return error_of(self.task, raised)

    def add_usage(self, usage: Usage) -> None:
        """What a failed attempt used was still used, so this is kept apart from its outcome."""
        if not self.is_closed:
            with _usage_lock:
                add_usage(self.usage, usage)

    def add_request(self, record: Data) -> None:
        """Like `usage`, it is kept even if the attempt fails."""
        with _usage_lock:
            self.requests += (record,)

    def emit(self, message: Said, is_partial: bool) -> None:
        if not self.is_closed:
            self._on_message(self.task, message, is_partial)

    def send(self, item: Any, message_id: str = "") -> None:
        """`context.emit` (N6). It leaves the outcome alone, so any thread may call it, any time."""
        path = self.task.path
        if not isinstance(item, Event):
            self._post(Said("", path, None, {"data": encode(item, "emitted data", path)}))
            return
        is_whole = item.message is not None and not item.partial
        if is_whole or item.state_delta or item.output is not None or item.route is not None:
            raise TypeError("emit takes an Event's token and usage. Return or yield the rest")
        if item.usage:
            self.add_usage(_checked_usage(item.usage, path))
        if item.message is not None:
            self._post(self._message(item.message, True, message_id))

    def _post(self, message: Said) -> None:
        if self.loop and self.loop is not asyncio._get_running_loop():
            post(self.loop, self.emit, message, True)
        else:
            self.emit(message, True)

    def _invoke(self, work: Call) -> Any:
        if work.wants_context:
            context = context_of(self.task, self._driver, self)
            return work.function(decode(self.task.input), context=context)
        return work.function(decode(self.task.input))

    async def _call_in_thread(self) -> Any:
        loop = asyncio.get_running_loop()

        def on_message(task: Task, message: Said, is_partial: bool) -> None:
            post(loop, self.emit, message, is_partial)

        try:
            reply = await in_thread(partial(self.call_here, on_message))
        except asyncio.CancelledError:
            self.is_closed = True
            raise
        return _DONE if reply is self._outcome else await self.rest(reply)

    def _drain(self, replies: Generator[Any, Any, Any], on_message: OnMessage | None) -> Any:
        with closing(replies):
            while not self.is_closed:
                try:
                    item = next(replies)
                except StopIteration as stop:
                    return _DONE if stop.value is None else stop.value
                self._absorb(item, on_message)
        return _DONE

    def _absorb(self, reply: Any, on_message: OnMessage | None = None) -> None:
        """Add one returned or yielded thing to the outcome."""
        if reply is _DONE:
            return
        outcome, path = self._outcome, self.task.path
        if outcome.question:
            raise TypeError(f"nothing may follow a Pause, but {brief(reply)} did")
        if not isinstance(reply, Event):
            if isinstance(reply, Pause):
                outcome.question = ask(reply, self.task.pause_id, path)
            elif type(reply) is Note:
                self._note(reply, on_message)
            else:
                outcome.output = encode(reply, "output", path)
            return

        if reply.usage:
            self.add_usage(_checked_usage(reply.usage, path))
        if reply.output is not None:
            outcome.output = encode(reply.output, "output", path)
        if (route := reply.route) is not None:
            try:
                outcome.routes = (route,) if type(route) is str else labels(route)
            except TypeError as error:
                raise RouteError(f"Node {path!r} gave a bad route: {error}.", node=path) from None
        if reply.state_delta:
            writes = outcome.writes = outcome.writes or {}
            for key, tree in encode_writes(reply.state_delta, path).items():
                writes.setdefault(key, []).append(tree)
        if reply.message is not None:
            self._say(self._message(reply.message, reply.partial), reply.partial, on_message)

    def _say(self, message: Said, is_partial: bool, on_message: OnMessage | None) -> None:
        if on_message:
            on_message(self.task, message, is_partial)
        else:
            self.emit(message, is_partial)

    def _note(self, note: Note, on_message: OnMessage | None) -> None:
        outcome = self._outcome
        if note.message is None:
            said = Said(note.entry.get("id") or new_message_id(), self.task.path, None, note.entry)
            outcome.messages = [*outcome.messages, said]
        else:
            message = self._message(note.message, False, note.entry.get("id", ""))
            self._say(message, False, on_message)
            *earlier, said = outcome.messages
            outcome.messages = [*earlier, said._replace(entry=note.entry)]

    def _message(self, text: object, is_partial: bool, message_id: str = "") -> Said:
        path, outcome = self.task.path, self._outcome
        if not isinstance(text, str):
            raise ValueTypeError(
                f"Node {path!r}: a message must be text, not {brief(text)}.", node=path
            )
        if not message_id:
            message_id = self._message_id or new_message_id()
            self._message_id = message_id if is_partial else ""
        # A lone surrogate could be neither stored nor sent; a message is only for reading.
        message = Said(message_id, path, text.encode("utf-8", "replace").decode())
        if not is_partial:
            if type(outcome.messages) is list:
                outcome.messages.append(message)
            else:
                outcome.messages = [message]
        return message


def _checked_usage(usage: object, node: str) -> Usage:
    amounts = encode_state(usage, "usage", node)
    if not all(type(amount) in (int, float) for amount in amounts.values()):
        raise ValueTypeError(f"Node {node!r}: usage holds numbers, not {brief(usage)}.", node=node)
    return amounts
