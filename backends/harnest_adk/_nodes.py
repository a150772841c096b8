"""The three kinds of node in a lowered workflow."""

import asyncio
import os
from collections.abc import AsyncGenerator
from typing import Any, ClassVar

from google.adk.agents.context import Context
from google.adk.workflow import BaseNode, Workflow
from pydantic import Field

from harnest.backend import (
    GraphContext,
    Host,
    Listener,
    Message,
    ResumeError,
    Scope,
    Suspended,
    cancel,
    dump,
    encode,
)
from harnest_adk import _chat, _own
from harnest_adk._internals import Graph, interruption, run_child
from harnest_adk._json import as_json
from harnest_adk._session import HostedSession
from harnest_adk._visit import Layout, Visit


class _LoweredNode(BaseNode):
    rerun_on_resume: bool = True
    layout: Layout = Field(exclude=True, repr=False)
    mode: ClassVar[None] = None
    """ADK looks this up on every node at every step, and pydantic is slow to miss."""


class EnterNode(_LoweredNode):
    """Takes a scope from a `Runner` or a parent graph. Else the user's turn starts or answers."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        layout = self.layout
        if isinstance(node_input, Scope):
            yield await Visit(layout, node_input, None).attach(ctx).advance(ctx)
            return
        session, value = HostedSession(ctx), _chat.input_of(node_input)
        if session.is_paused:
            run = await session.restore(ctx, layout.plan, layout.deps)
            asked = run.pauses
            try:
                # In a larger workflow, `value` is what earlier nodes have made of the reply.
                run.reply(_chat.text_of(ctx.user_content) or value)
            except ResumeError as error:
                yield _refusal(error)
            else:
                # ADK and its clients take only a response by the user to close a request.
                author, ctx.event_author = ctx.event_author, "user"
                yield _chat.withdrawal(run, asked[0])
                ctx.event_author = author
        else:
            run = await session.start(ctx, layout.plan, value, layout.deps)
        yield await Visit(layout, run.scope, session).attach(ctx).advance(ctx)


class TaskNode(_LoweredNode):
    """An authored node."""

    node: str = Field(exclude=True)
    workflow: Workflow | None = Field(default=None, exclude=True, repr=False)
    """Its nested graph, run once for each task or item."""
    graph: Graph | None = Field(default=None, repr=False)
    """The same, under the name by which ADK's drawing opens a nested workflow."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        visit = Visit.of(ctx) or await self._revisit(ctx)
        host = _NodeHost(ctx, self.workflow)
        work = asyncio.create_task(visit.scope.run_node(self.node, host))
        try:
            async for message in host.messages.until(work):
                if not message.partial or _chat.wants_tokens(ctx):
                    yield _chat.speech(message.text, partial=message.partial)
        finally:
            await cancel(work)
        work.result()

        output = as_json(encode(dump(visit.scope.output_of(self.node))))
        suspended = self.node in visit.scope.suspended
        visit.interrupted |= suspended
        if visit.scope.check_in(self.node) and not visit.interrupted:
            yield await visit.advance(ctx, output)
            return
        event = visit.routing(ctx, [], output)
        if visit.session and (visit.interrupted or visit.session.is_kept):
            visit.session.keep(ctx, visit.scope.run, event)
        if suspended:
            event.actions.route = event.output = None
        yield event
        if suspended:
            raise interruption(ctx, host.interrupt_ids)

    async def _revisit(self, ctx: Context) -> Visit:
        session = HostedSession(ctx)
        if not session.was_kept_by(ctx):
            raise _not_kept()
        run = await session.restore(ctx, self.layout.plan, self.layout.deps)
        return Visit(self.layout, run.scope, session).attach(ctx)


class ExitNode(_LoweredNode):
    """Ends a hosted run. It is what waits at a pause, as ADK runs a waiting node again (P1)."""

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        if visit := Visit.of(ctx):
            run = visit.scope.run
            if run.scope.error:
                raise run.scope.error
            if run.scope.status == "completed":
                yield _chat.final_event(ctx, run)
            for request in _chat.requests(run):
                yield request
            return

        session = HostedSession(ctx)
        if not session.was_kept_by(ctx):
            if ctx.resume_inputs:
                return  # A late response to a pause that plain text has answered.
            raise _not_kept()
        run = await session.restore(ctx, self.layout.plan, self.layout.deps)
        try:
            run.answer(_chat.answers(ctx, run))
        except ResumeError as error:
            if not _chat.in_terminal():  # To ADK, any response has closed its request.
                for request in _chat.requests(run):
                    yield request
            yield _refusal(error)
        yield await Visit(self.layout, run.scope, session).attach(ctx).advance(ctx)


def _not_kept() -> ResumeError:
    return ResumeError(
        "This invocation cannot be resumed: a later turn has replaced it, or it was not saved "
        "because the app's resumability_config is off."
    )


def _refusal(error: ResumeError) -> Any:
    """At a terminal, say why and ask again. A program gets the error."""
    if not _chat.in_terminal():
        raise error
    return _chat.speech(str(error))


class _NodeHost(Host):
    def __init__(self, ctx: Context, workflow: Workflow | None) -> None:
        self._ctx = ctx
        self._workflow = workflow
        self.messages: Listener[Message] = Listener()
        self.interrupt_ids: set[str] = set()

    def say(self, message: Message) -> None:
        self.messages.emit(message)

    async def run_graph(self, scope: Scope) -> None:
        assert self._workflow
        # A new id each time: where to go on from is the scope's business, not ADK's replay's.
        child = await run_child(self._ctx, self._workflow, scope, f"r{os.urandom(4).hex()}")
        if child.error:
            raise child.error

    async def run_own(self, node: object, value: Any, context: GraphContext) -> Any:
        assert isinstance(node, BaseNode)
        child = await _own.run_own(self._ctx, node, value, context)
        if child.error:
            raise child.error
        if child.interrupt_ids:
            self.interrupt_ids |= child.interrupt_ids
            raise Suspended
        return _own.reply_of(child)
