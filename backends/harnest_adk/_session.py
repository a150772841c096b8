"""Where a hosted run is kept in its ADK session (T6, H5, H6).

The graph's state is the session's. Beside it, one state key has a small *header*:

    call        the id of the latest call that acted
    invocation  that call's invocation, and the workflow's `path` in it, until its run completes
    record      the `Session`'s record as text, only while the run waits for an answer

While a run is under way, its records and patches ride on the events of its tasks, in metadata that
ADK never serves. A saved session file lacks that, which is why a pause is kept in the state.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event

from harnest import ResumeError
from harnest.backend import Execution, Plan, Session, trees
from harnest_adk import _format_1, _state
from harnest_adk._exclusion import reload
from harnest_adk._internals import HIDDEN_PARTS, PROGRESS


class HostedSession:
    """One call of a workflow on a session. `open` reads the session; the rest write to events."""

    session: Session

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        # Inside a larger workflow, one session may see several of ours, or one several at once.
        place = "/".join(part.partition("@")[0] for part in ctx.node_path.split("/"))
        place += f":{ctx.branch}" if ctx.branch else ""
        self.key, self._old_key = f"{_state.PREFIX}{place}:run", f"{_state.PREFIX}{place}:undo"
        self.call_id = os.urandom(6).hex()
        self.is_resumable = ctx.get_invocation_context().is_resumable
        self.published: dict[str, trees.Tree] = {}
        """The graph's state as the session has it."""
        self._header: Mapping[str, Any] = ctx.session.state.get(self.key) or {}
        self._has_progress = False
        self._patches: list[Any] = []
        self._to_unset: list[str] = []

    async def open(self, plan: Plan, deps: Any) -> None:
        ctx, state = self._ctx, self._ctx.session.state
        events, old_undo = ctx.session.events, state.get(self._old_key) or {}
        is_in_events = "invocation" in self._header and "record" not in self._header
        is_cut = ctx.run_config and ctx.run_config.get_session_config
        if is_cut and (is_in_events or old_undo or _state.needs_events(state)):
            events = (await reload(ctx, None)).events
        self.published = _state.read_state(state, events)
        if old_undo or "snapshot" in self._header:
            record = _format_1.read_record(self._header, old_undo, events)
            self._to_unset = _format_1.unset_keys(old_undo, events)
            for key in self._to_unset:
                self.published.pop(key, None)
        else:
            record = self._read(events)
        self._has_progress = bool(record and "progress" in record)
        self.session = Session(
            plan,
            record,
            self.published,
            deps=deps,
            is_held=_state.is_held,
            is_shared=_state.is_shared,
            edited=self._edited(events),
        )

    def _edited(self, events: Sequence[Event]) -> set[str]:
        """The keys that the caller, or another agent, has set since our last event."""
        keys: set[str] = set()
        for event in reversed(events):
            delta = event.actions.state_delta
            is_ours = self.key in delta or {_state.MARK, PROGRESS} & {
                *(event.custom_metadata or ())
            }
            if is_ours or event.actions.rewind_before_invocation_id:
                break
            keys.update(map(_state.graph_key, delta))
        return keys

    def _read(self, events: Sequence[Event]) -> Any:
        if text := self._header.get("record"):
            return trees.unredact(json.loads(text), _state.hidden_parts(events))
        for event in reversed(events if "invocation" in self._header else ()):
            saved = (event.custom_metadata or {}).get(PROGRESS)
            if saved and saved["call"] == self._header["call"]:
                if "record" in saved:
                    return json.loads(saved["record"])
                self._patches.append(json.loads(saved["patch"]))
        return None

    @property
    def has_this_run(self) -> bool:
        """Whether the unfinished run is the one that ADK means by this call, and was saved."""
        ctx, header = self._ctx, self._header
        is_here = header.get("path", ctx.node_path) == ctx.node_path
        return self._has_progress and is_here and header.get("invocation") == ctx.invocation_id

    def resume(self, answers: Mapping[str, Any]) -> Execution:
        """Go on from the latest record and the patches since. Raises `ResumeError`."""
        execution = self.session.resume(answers)
        for patch in reversed(self._patches):
            self.session.load(patch)
        return execution

    def begin(self, event: Event) -> None:
        """Have `event` tell that this call has the session, and how its run begins."""
        self._commit(event)
        self._write_header(event)
        self._attach(event, "record", self.session.save(self.is_resumable))
        if self._ctx.session.state.get(self._old_key):
            event.actions.state_delta[self._old_key] = None

    def commit(self, event: Event) -> None:
        """Have `event` write the step that the top graph has just committed."""
        if self._commit(event) or self.is_resumable:
            self._attach(event, "record", self.session.save(self.is_resumable))

    def add_patch(self, event: Event, patch: Any) -> None:
        self._attach(event, "patch", patch)

    def end(self, event: Event, execution: Execution) -> None:
        """Have `event` write how the run has stopped."""
        self._commit(event)
        if execution.status == "failed":
            self._attach(event, "record", self.session.save(self.is_resumable))
        elif execution.status == "completed":
            event.actions.state_delta[self.key] = {"call": self.call_id}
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

    def _own_events(self) -> list[Event]:
        ctx = self._ctx
        invocation = (e for e in ctx.session.events if e.invocation_id == ctx.invocation_id)
        return [e for e in invocation if f"{e.node_info.path}/".startswith(f"{ctx.node_path}/")]

    def _commit(self, event: Event) -> bool:
        """Put the new state and messages in `event`, and tell whether the state has changed."""
        changes, unset = self.session.take_changes()
        unset += [key for key in self._to_unset if key not in changes]
        self._to_unset = []
        if messages := [message.text for message in self.session.take_messages()]:
            _state.mark(event, messages=messages)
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


def _keep_hidden(event: Event, removed: Mapping[str, trees.Tree]) -> None:
    if removed:
        _state.annotate(event, HIDDEN_PARTS, json.dumps(removed))


def not_saved() -> ResumeError:
    return ResumeError(
        "This invocation cannot be resumed: a later turn has replaced it, or it was not saved "
        "because the app's resumability_config is off."
    )
