"""The built workflow: one call of it starts a run, answers one or goes on with one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, nullcontext
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.workflow import Workflow
from pydantic import Field

from harnest import BackendError, ResumeError
from harnest.backend import Execution, Session
from harnest_adk import _chat, _events, _internals, _pauses, _state
from harnest_adk._events import StepEvent
from harnest_adk._exclusion import exclusive
from harnest_adk._plugins import AnsweredInWords
from harnest_adk._replies import Reply
from harnest_adk._session import HostedSession, not_saved
from harnest_adk._tasks import Layout, StepLoop
from harnest_adk._typed_replies import AnswerFrom, typed_answer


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
    answer_from: AnswerFrom | None = Field(exclude=True, repr=False)

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
        ctx.event_author = self.name
        _internals.become_orchestrator(ctx)
        _internals.see_the_stored_chat(ctx)
        host = await HostedSession.load(ctx)
        if completion := host.completion():
            is_text = completion.node_info.message_as_output
            output = _chat.text_of(completion.content) if is_text else completion.output
            _internals.repeat_output(ctx, output)
            return
        try:
            async with exclusive(ctx, host.key, host.call_id, host.header):
                host.open(self.layout.plan, self.deps.value)
                redacting = host.redactions.watching() if host.redactions else nullcontext()
                with closing(host.session), redacting, host.plugins.raising_what_stopped_it():
                    async with aclosing(self._call(ctx, host, node_input)) as events:
                        async for event in events:
                            yield event
        except AnsweredInWords as answer:
            ctx.event_author = answer.agent
            _state.mark(said := _events.text_event(answer.text), by_plugin=True)
            yield said
            if "/" in ctx.node_path:  # Else the next node of the larger workflow would run.
                raise BackendError(str(answer)) from None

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

        first: Event = StepEvent()
        message = host.message
        try:
            if is_continued:
                answers = _pauses.answers(ctx, session)
                files = _chat.attachments_of(message.content) if answers else ()
                execution = host.resume(answers, files, message.id)
            elif is_reply:
                answer = typed_answer(ctx, host, node_input, self.answer_from)
                first = _pauses.answered_in_chat(host.newest_events(), session, answer.value)
                execution = host.start(*answer)
            else:
                # What a node before has made of the user's message is another message.
                id = message.id if node_input == message.content else None
                execution = host.start(
                    _chat.input_of(node_input), _chat.attachments_of(node_input), id
                )
        except ResumeError as error:
            if not (_chat.in_terminal() and session.pauses):
                for request in _pauses.requests(ctx, session, {}) if is_continued else ():
                    yield request  # To ADK, any response has closed its request.
                raise
            # `adk run` would die of the error, so it prints the reason and asks again.
            execution, first = host.resume({}), _events.text_event(str(error))

        if inside := session.trace_under(ctx.telemetry_context.otel_context):
            _internals.trace_children_in(ctx, inside)
        # Stored before any task starts: the answers, and that this call has the session.
        host.begin(first)
        if is_continued or is_reply:
            await host.send_opening(ctx)

        tasks = await execution.advance()
        if tasks and (is_continued or is_reply):
            host.commit(event := StepEvent())
            host.add_transcript(event)
            yield event
        loop = StepLoop(ctx, execution, self.layout, host)
        await loop.run(tasks)

        async with aclosing(self._end(ctx, host, execution, loop.last_message)) as events:
            async for last in events:
                yield last
        ctx.event_author = self.name
        for agent in loop.ended:
            await agent.tell_plugins(ctx, host)
        if execution.error:
            raise execution.error
        if execution.suspended:
            raise _internals.interruption(loop.interrupt_ids)
        made = host.redactions.early_requests() if host.redactions else {}
        for request in _pauses.requests(ctx, session, made):
            yield request

    async def _end(
        self, ctx: Context, host: HostedSession, execution: Execution, reply: Reply | None
    ) -> AsyncGenerator[Event, None]:
        """Store how the run has stopped, and show `reply`, the message with which it did."""
        is_completed = execution.status == "completed"
        event = _events.output_event(execution.output) if is_completed else StepEvent()
        answer, event.content = event.content, None
        host.end(event, execution)
        if is_completed and host.is_resumable:
            event.actions.end_of_agent = True
        if answer and _is_unsaid(ctx, host.session, _chat.text_of(answer)):
            event.content = answer
        elif answer and not reply and self.layout.is_imported(self.layout.last):
            event = StepEvent(**dict(event))  # An earlier node's reply was the final response.
        if reply and event.content:
            await reply.send_held(ctx)
            yield _events.followed(reply.add_to(StepEvent(), ctx))
            ctx.event_author = self.name
        elif reply:
            reply.add_to(event, ctx)
            is_root = "/" not in ctx.node_path  # Else the next node takes the event's output.
            if is_root and reply.is_from_model and event.output == _chat.text_of(event.content):
                event = _events.as_answer(event)
        host.add_transcript(event)
        if not (reply and await reply.send_as_output(event, ctx)):
            yield event


def _is_unsaid(ctx: Context, session: Session, answer: str) -> bool:
    """Whether the chat lacks the run's output. Clients such as `adk run` show only text."""
    if answer == _chat.last_text(ctx):  # An ADK agent that ends the graph has emitted it.
        return False
    last = session.transcript[-1:]
    return not session.has_spoken or any(each.id == f"{session.run_id}:end" for each in last)
