"""The built workflow: one call of it starts a run, answers one or goes on with one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.workflow import Workflow
from pydantic import Field

from harnest import ResumeError
from harnest.backend import Execution
from harnest_adk import _chat, _internals
from harnest_adk._exclusion import exclusive
from harnest_adk._session import HostedSession, not_saved
from harnest_adk._tasks import Layout, StepLoop


class Dependencies:
    """A workflow's `deps`, which every copy of the workflow shares."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: object) -> "Dependencies":
        return self


class HostedWorkflow(Workflow):
    """Harnest's core picks the nodes to run. ADK only draws the edges."""

    layout: Layout = Field(exclude=True, repr=False)
    deps: Dependencies = Field(exclude=True, repr=False)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        ctx.event_author = self.name
        _internals.become_orchestrator(ctx)
        host = HostedSession(ctx)
        if completion := host.completion():
            _internals.repeat_output(ctx, completion.output)
            return
        async with exclusive(ctx, host.key, host.call_id):
            await host.open(self.layout.plan, self.deps.value)
            with closing(host.session):
                async with aclosing(self._call(ctx, host, node_input)) as events:
                    async for event in events:
                        yield event

    async def _call(
        self, ctx: Context, host: HostedSession, node_input: Any
    ) -> AsyncGenerator[Any, None]:
        session = host.session
        is_continued = host.has_this_run
        is_reply = not is_continued and session.status == "paused"
        if not is_continued and host.has_begun and ctx.attempt_count == 1:
            if host.was_cut_short or not (responses := _chat.latest_responses(ctx)):
                raise not_saved()
            raise _internals.interruption(set(responses))  # Their pauses are no longer open.

        first, value, message = Event(), _chat.input_of(node_input), _chat.latest_message(ctx)
        try:
            if is_continued:
                answers = _chat.answers(ctx, session)
                files = _chat.attachments_of(message.content) if answers else ()
                execution = host.resume(answers, files, message.id)
            elif is_reply:
                first = _chat.withdrawal(session)
                files = _chat.attachments_of(ctx.user_content)
                execution = host.start(_chat.reply(ctx, value), files, message.id)
            else:  # What a node before has made of the user's message is another message.
                message_id = message.id if node_input == message.content else None
                execution = host.start(value, _chat.attachments_of(node_input), message_id)
        except ResumeError as error:
            if not (_chat.in_terminal() and session.pauses):
                for request in _chat.requests(session) if is_continued else ():
                    yield request  # To ADK, any response has closed its request.
                raise
            # `adk run` would die of the error, so it prints the reason and asks again.
            execution, first = host.resume({}), _chat.text_event(str(error))

        if inside := session.trace_under(ctx.telemetry_context.otel_context):
            _internals.trace_children_in(ctx, inside)
        # Stored before any task starts: the answers, and that this call has the session.
        host.begin(first)
        # ADK and its clients take only a response by the user to close a request.
        ctx.event_author = "user" if first.get_function_responses() else self.name
        yield first
        ctx.event_author = self.name

        tasks = await execution.advance()
        if tasks and (is_continued or is_reply):
            host.commit(event := Event())
            yield event
        loop = StepLoop(ctx, execution, self.layout, host)
        await loop.run(tasks)

        last = self._last_event(ctx, host, execution)
        if loop.last_message:
            loop.last_message.add_to(last, ctx)
        yield last
        if execution.error:
            raise execution.error
        if execution.suspended:
            raise _internals.interruption(loop.interrupt_ids)
        for request in _chat.requests(session):
            yield request

    def _last_event(self, ctx: Context, host: HostedSession, execution: Execution) -> Event:
        is_completed = execution.status == "completed"
        event = _chat.output_event(execution.output) if is_completed else Event()
        text, event.content = event.content, None
        host.end(event, execution)
        # `adk run` prints only text. An ADK agent that ends the graph has emitted its output.
        if text and not host.session.has_spoken and _chat.text_of(text) != _chat.last_text(ctx):
            event.content = text
        if is_completed and host.is_resumable:
            event.actions.end_of_agent = True
        return event
