"""Where a hosted run is kept in its ADK session (T6, H5, H6).

The graph's state is the session's. Beside it, one state key has a small *header*:

    call        the id of the latest call that acted
    invocation  that call's invocation, and the workflow's `path` in it, until its run completes.
                It is empty while a run that could never be resumed is under way.
    record      the `Session`'s record as text, only while the run waits for an answer

While a run is under way, its records and patches ride on the events of its tasks, in metadata that
ADK never serves. A saved session file lacks that, which is why a pause is kept in the state.

The header is read from the events that wrote it. Clients can write any state key, and some send
back an old copy of all of them, which would open a pause that has been answered.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from google.adk.agents.context import Context
from google.adk.events import Event

from harnest import Attachment, ChatMessage, ResumeError
from harnest.backend import Execution, Plan, Session, trees
from harnest_adk import _chat, _format_1, _others, _pauses, _state, _transcript
from harnest_adk._exclusion import is_in_use, reload
from harnest_adk._internals import HIDDEN_PARTS, PROGRESS, send, without_rewound
from harnest_adk._leaving import last_reply
from harnest_adk._plugins import Plugins
from harnest_adk._redactions import Redactions
from harnest_adk._repeats import Repeats


class HostedSession:
    """One call of a workflow on a session. `open` reads the session; the rest write to events."""

    session: Session

    @classmethod
    async def load(cls, ctx: Context) -> Self:
        is_limited = ctx.run_config and ctx.run_config.get_session_config
        return cls(ctx, (await reload(ctx, None) if is_limited else ctx.session).events)

    def __init__(self, ctx: Context, events: Sequence[Event]) -> None:
        """`events` are all of the session's."""
        self._ctx, self._all_events, self._events = ctx, events, without_rewound(events)
        place = _place(ctx, self._events)
        self.key, self._old_key = f"{place}:run", f"{place}:undo"
        self.call_id = os.urandom(6).hex()
        self.is_resumable = ctx.get_invocation_context().is_resumable
        self.published: dict[str, trees.Tree] = {}
        """The graph's state as the session has it."""
        self.header = _state.as_written(self.key, self._events)
        self._owner = _transcript.owner_at(ctx.node_path)
        self._has_progress = False
        self._last_record: Any = None
        self._unsaved_record: Any = None
        """The run's first, if it matters only once a task has left something."""
        self._patches: list[Any] = []
        self._to_unset: list[str] = []
        self._left_at: tuple[str, str, str] | None = None
        self._loaded_count = len(ctx.session.events)
        self._call_ids: set[str | None] | None = None
        self.message = _chat.latest_message(ctx)
        self.opening: Event | None = None
        """The event from `begin`, until it is sent."""

    def open(self, plan: Plan, deps: Any) -> None:
        ctx, state, events = self._ctx, self._ctx.session.state, self._all_events
        old_undo = (
            _state.as_written(self._old_key, self._events) if state.get(self._old_key) else {}
        )
        self.published = _state.read_state(state, events)
        if old_undo or "snapshot" in self.header:
            record = _format_1.read_record(self.header, old_undo, events)
            self._to_unset = _format_1.unset_keys(old_undo, events)
            for key in self._to_unset:
                self.published.pop(key, None)
        else:
            record = self._read(events)
            self._left_at = last_reply(ctx, plan, self._events, self.key)
        self._has_progress = bool(record and "progress" in record)
        self.session = Session(
            plan,
            record,
            self.published,
            _transcript.read(self._events, self._owner),
            files=_transcript.users_files(events),
            deps=deps,
            session_id=ctx.session.id,
            user_id=ctx.session.user_id,
            is_held=_state.is_held,
            is_shared=_state.is_shared,
            edited=self._edited() if record else (),
        )
        self.plugins = Plugins(ctx, self.session.close)
        may_redact = self.plugins.have("on_event_callback")
        self.repeats = Repeats(self.newest_events) if may_redact else None
        self.redactions = Redactions(ctx, self.session, self.key) if may_redact else None

    def newest_events(self) -> Iterator[Event]:
        """The session's events, the newest first, even if the caller has limited those loaded."""
        yield from reversed(self._ctx.session.events[self._loaded_count :])
        yield from reversed(self._events)

    def claim_call_id(self, wanted: str) -> str:
        """`wanted`, or a new id if that is empty or the session knows another call by it."""
        if self._call_ids is None:
            calls = [call for event in self._events for call in event.get_function_calls()]
            asked_about = (_pauses.call_asked_about(call).get("id") for call in calls)
            self._call_ids = {"", *(call.id for call in calls), *asked_about}
        self._call_ids.add(id := f"adk-{Event.new_id()}" if wanted in self._call_ids else wanted)
        return id

    @cached_property
    def withheld(self) -> dict[str, list[str]]:
        """By `AgentRun.key`, the tools that its latest reply calls though plugins took them out."""
        marks = (_state.mark_of(event) for event in self._events if event.node_info.path)
        return {key: names for mark in marks for key, names in mark.get("withheld", {}).items()}

    def take_writes(self, context: Context) -> None:
        """Let later steps see the state that a plugin's callback has written through `context`."""
        if written := _state.read_writes(context.actions.state_delta):
            self.published |= written
            self.session.overwrite(written)

    def _edited(self) -> set[str]:
        """The keys that the caller, or another agent, has set since the run was last saved.

        What a node of this workflow, or of the one around it, has written is no edit.
        """
        keys: set[str] = set()
        root = _transcript.root_of(self._ctx.node_path)
        for event in reversed(self._events):
            delta = event.actions.state_delta
            has_header = event.node_info.path and (self.key in delta or self._old_key in delta)
            if has_header or self._saved_in(event):
                break
            if _transcript.root_of(event.node_info.path) != root:
                keys.update(map(_state.graph_key, filter(_state.is_the_graphs, delta)))
        return keys

    def _saved_in(self, event: Event) -> Mapping[str, str] | None:
        """The record or patch that the latest call has put on `event`."""
        saved = (event.custom_metadata or {}).get(PROGRESS)
        return saved if saved and saved["call"] == self.header.get("call") else None

    def _read(self, events: Sequence[Event]) -> Any:
        if text := self.header.get("record"):
            return trees.unredact(json.loads(text), _state.hidden_parts(events))
        for event in reversed(events if "invocation" in self.header else ()):
            if saved := self._saved_in(event):
                if "record" in saved:
                    return json.loads(saved["record"])
                self._patches += reversed(json.loads(saved["patches"]))
        return None

    @property
    def has_this_run(self) -> bool:
        """Whether the unfinished run is the one that ADK means by this call, and was saved."""
        ctx, header = self._ctx, self.header
        is_here = header.get("path", ctx.node_path) == ctx.node_path
        return self._has_progress and is_here and header.get("invocation") == ctx.invocation_id

    @property
    def is_paused_beside_another(self) -> bool:
        """Whether the turn in which this run paused has left another graph's run paused too."""
        keys = (key for key in self._ctx.session.state if key.startswith(_state.PREFIX))
        headers = (_state.as_written(key, self._events) for key in keys if key.endswith(":run"))
        paused = [each["invocation"] for each in headers if "record" in each]
        return paused.count(self.header.get("invocation")) > 1

    def start(self, value: Any, files: Sequence[Attachment], message_id: str | None) -> Execution:
        """Take the user's turn, after whatever the last run has left."""
        self._load_patches()
        earlier = self._others_messages()
        # What the node before has said is also this one's input.
        if earlier and earlier[-1].role == "assistant" and earlier[-1].text == value:
            earlier.pop()
        return self.session.start(
            value, attachments=files, message_id=message_id, earlier=earlier, left_at=self._left_at
        )

    def _others_messages(self) -> list[ChatMessage]:
        return _others.messages(self._ctx, self._events, self.key)

    def resume(
        self,
        answers: Mapping[str, Any],
        files: Sequence[Attachment] = (),
        message_id: str | None = None,
    ) -> Execution:
        """Go on from the latest record and the patches since. Raises `ResumeError`."""
        self.session.add_earlier(self._others_messages())
        execution = self.session.resume(answers, attachments=files, message_id=message_id)
        self._load_patches()
        return execution

    def _load_patches(self) -> None:
        for patch in reversed(self._patches):
            self.session.load(patch)

    def begin(self, event: Event) -> None:
        """Have `event` tell that this call has the session, and how its run begins."""
        self.opening, event.id = event, self.call_id
        self._commit(event)
        if self.is_resumable:
            self._write_header(event)
        else:  # No later call has to find this invocation.
            event.actions.state_delta[self.key] = {"call": self.call_id, "invocation": ""}
        record = self.session.save(self.is_resumable)
        if record and record.keys() == {"format", "run", "status"}:
            self._last_record = self._unsaved_record = record
        else:
            self.add_record(event)
        if self._ctx.session.state.get(self._old_key):
            event.actions.state_delta[self._old_key] = None

    async def send_opening(self, ctx: Context) -> None:
        """Store the event from `begin`, unless that has been done. No task may start before."""
        if event := self.opening:
            # ADK and its clients take only a response by the user to close a request.
            author = "user" if event.get_function_responses() else self._ctx.event_author
            self.add_transcript(event)
            self.opening = None
            await send(ctx, event, author, self._ctx.node_path)

    def commit(self, event: Event) -> None:
        """Have `event` write the step that the top graph has just committed."""
        self.add_record(event, if_changed=not self._commit(event))

    def add_record(self, event: Event, if_changed: bool = False) -> None:
        record = self.session.save(self.is_resumable)
        if self.is_resumable or not if_changed or record != self._last_record:
            self._attach(event, "record", record)
        self._last_record = record

    def add_transcript(self, event: Event) -> None:
        """Have `event` keep what the transcript has gained. It must have its content by now."""
        additions = self.session.take_transcript()
        if self.repeats:
            additions = self.repeats.shortened(event, additions)
        _transcript.write(event, self._owner, additions, self.message)
        if self._unsaved_record and not self.opening:
            self._attach(event, "record", self._unsaved_record)

    def add_patches(self, event: Event, patches: list[Any]) -> None:
        self._attach(event, "patches", patches)

    def end(self, event: Event, execution: Execution) -> None:
        """Have `event` write how the run has stopped."""
        self._commit(event)
        self._unsaved_record = None
        if execution.status == "failed":
            self.add_record(event)
        elif execution.status == "completed":
            event.actions.state_delta[self.key] = {"call": self.call_id}
            if event.output is None:
                _state.mark(event, completed=True)
        else:
            record, removed = self.session.save() or {}, _state.hidden_parts([event])
            if execution.suspended:  # Only a response can go on with it. Text starts a new run.
                record["status"] = "running"
            self._write_header(event, record=json.dumps(trees.redact(record, removed)))
            _keep_hidden(event, removed)

    def completion(self) -> Event | None:
        """The event with which this execution of the workflow ended, if ADK is replaying it."""
        path = self._ctx.node_path
        for event in self._own_events():
            has_ended = event.node_info.path == path and _state.mark_of(event).get("completed")
            has_output = path in (event.node_info.output_for or ())
            if has_ended or has_output or _format_1.is_exit(event, path):
                return event
        return None

    @property
    def has_begun(self) -> bool:
        """Whether an earlier call of this invocation has begun this execution of the workflow."""
        return any(not event.error_code for event in self._own_events())

    @property
    def was_cut_short(self) -> bool:
        """Whether the last such call failed or was cancelled, where it might have paused."""
        headers = (event.actions.state_delta.get(self.key) for event in self._own_events()[::-1])
        header: Any = next(filter(None, headers), {})
        return "call" in header and "record" not in header

    def _own_events(self) -> list[Event]:
        ctx = self._ctx
        invocation = (e for e in ctx.session.events if e.invocation_id == ctx.invocation_id)
        return [e for e in invocation if f"{e.node_info.path}/".startswith(f"{ctx.node_path}/")]

    def _commit(self, event: Event) -> bool:
        """Put the new state and messages in `event`, and tell whether the state has changed."""
        changes, unset = self.session.take_changes()
        _state.check_shared(changes)
        unset += [key for key in self._to_unset if key not in changes]
        self._to_unset = []
        if messages := [message.id for message in self.session.take_messages()]:
            _state.mark(event, messages=messages)  # Each is the id of the event that shows it.
        if unset:
            keys = list(map(_state.session_key, unset))
            event.actions.state_delta |= dict.fromkeys(keys)
            _state.mark(event, unset=keys)
        removed: dict[str, trees.Tree] = {}
        event.actions.state_delta |= _state.write_state(changes, removed)
        _keep_hidden(event, removed)
        self.published |= changes
        return bool(changes or unset)

    def _write_header(self, event: Event, **more: str) -> None:
        where = {"invocation": self._ctx.invocation_id, "path": self._ctx.node_path}
        event.actions.state_delta[self.key] = {"call": self.call_id, **where, **more}

    def _attach(self, event: Event, kind: str, data: Any) -> None:
        # As text, which no depth or stray surrogate in a value can keep ADK from storing.
        _state.annotate(event, PROGRESS, {"call": self.call_id, kind: json.dumps(data)})
        self._unsaved_record = None


def _place(ctx: Context, events: Sequence[Event]) -> str:
    """How the state keys of this execution of the workflow begin.

    Inside a larger workflow, one session may see several of ours, or one many times. Executions
    that follow each other share their keys. One that overlaps another has its run ids in them.
    """
    path, branch = ctx.node_path, f":{ctx.branch}" if ctx.branch else ""
    names = "/".join(part.partition("@")[0] for part in path.split("/"))
    shared, own = f"{_state.PREFIX}{names}{branch}", f"{_state.PREFIX}{path}{branch}"
    header = _state.as_written(f"{shared}:run", events)
    has_paused_now = "record" in header and header["invocation"] == ctx.invocation_id
    is_taken = (has_paused_now and header["path"] != path) or is_in_use(ctx, f"{shared}:run")
    has_own = ctx.session.state.get(key := f"{own}:run") and _state.as_written(key, events)
    return own if is_taken or "invocation" in (has_own or {}) else shared


def _keep_hidden(event: Event, removed: Mapping[str, trees.Tree]) -> None:
    if removed:
        _state.annotate(event, HIDDEN_PARTS, json.dumps(removed))


def not_saved() -> ResumeError:
    return ResumeError(
        "This invocation cannot be resumed: a later turn has replaced it, or it was not saved "
        "because the app's resumability_config is off."
    )
