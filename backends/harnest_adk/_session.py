"""A hosted run's use of its ADK session (T6).

State is written to the session at each commit, where `adk web` and ADK's own agents can see it.
But a turn starts from what the last *completed* one left, so the session also holds what each key
was before, and the next turn undoes the writes of one that did not complete.

ADK's servers send a session's state to their clients. So values are redacted there, and their
hidden parts are kept in the event that wrote them, where no client is sent them (V6).
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.sessions import State

from harnest.backend import Plan, Run, Tree, redact, unredact
from harnest_adk._internals import UNSENT
from harnest_adk._json import as_json, from_json, whole_json

MARK = "harnest"
"""The key of our part of an event's `custom_metadata`."""

_OURS = "_harnest:"
_ESCAPE = f"{_OURS}:"
_SHARED = (State.APP_PREFIX, State.USER_PREFIX, State.TEMP_PREFIX)


def as_state(trees: Mapping[str, Tree], removed: dict[str, Tree] | None = None) -> dict[str, Any]:
    """A graph's state as a session holds it. Only a key that looks like ours is changed (G3)."""
    state = {}
    for key, tree in trees.items():
        # Other sessions read a `user:` or `app:` key, and do not have this one's events.
        is_whole = removed is not None and key.startswith((State.APP_PREFIX, State.USER_PREFIX))
        held = whole_json(tree) if is_whole else as_json(tree, removed)
        state[_ESCAPE * key.startswith(_OURS) + key] = held
    return state


def from_state(held: Mapping[str, Any], removed: Mapping[str, Tree]) -> dict[str, Any]:
    theirs = (key for key in held if key.startswith(_ESCAPE) or not key.startswith(_OURS))
    return {key.removeprefix(_ESCAPE): from_json(held[key], removed) for key in theirs}


def hidden_parts(events: Iterable[Event]) -> dict[str, Tree]:
    """All that has been redacted from the state which `events` wrote."""
    texts = ((event.custom_metadata or {}).get(UNSENT) for event in events)
    return {token: parts for text in texts if text for token, parts in json.loads(text).items()}


async def _hidden_parts_of(ctx: Context, held: object) -> dict[str, Tree]:
    if "redacted" not in repr(held):
        return {}
    session = ctx.session
    if ctx.run_config and ctx.run_config.get_session_config:  # It may have left events out.
        service = ctx.get_invocation_context().session_service
        where = {"app_name": session.app_name, "user_id": session.user_id}
        session = await service.get_session(**where, session_id=session.id, config=None) or session
    return hidden_parts(session.events)


class HostedSession:
    def __init__(self, ctx: Context) -> None:
        assert ctx.parent_ctx
        # Inside a larger workflow, one session may see several of ours, or one several at once.
        place = "/".join(part.partition("@")[0] for part in ctx.parent_ctx.node_path.split("/"))
        if branch := ctx.parent_ctx.branch:
            place += f":{branch}"
        self._run_key, self._undo_key = f"{_OURS}{place}:run", f"{_OURS}{place}:undo"
        state = ctx.session.state
        self._kept: Mapping[str, Any] = state.get(self._run_key) or {}
        self._undo: dict[str, list[Any]] = dict(state.get(self._undo_key) or {})
        """By key: `[old value]`, or `[]` if it was unset. ADK cannot delete a key."""
        self._delta: dict[str, Any] = {}
        self.is_resumable = ctx.get_invocation_context().is_resumable

    @property
    def is_paused(self) -> bool:
        return bool(self._kept.get("paused"))

    @property
    def is_kept(self) -> bool:
        return bool(self._kept)

    def was_kept_by(self, ctx: Context) -> bool:
        return self._kept.get("invocation") == ctx.invocation_id

    async def start(self, ctx: Context, plan: Plan, value: Any, deps: Any) -> Run:
        since = _written_since_our_last(ctx)
        undone = {key: old for key, old in self._undo.items() if key not in since}
        held = {key: old[0] for key, old in undone.items() if old}
        held |= {key: v for key, v in ctx.session.state.items() if key not in undone}
        run = Run.start(plan, value, from_state(held, await _hidden_parts_of(ctx, held)), deps=deps)
        if self._undo:
            self._undo = {key: old for key, old in undone.items() if not old}
            self._delta = {key: old[0] if old else None for key, old in undone.items()}
            self._delta[self._undo_key] = dict(self._undo) or None
        return run

    async def restore(self, ctx: Context, plan: Plan, deps: Any) -> Run:
        snapshot = self._kept["snapshot"]
        if removed := await _hidden_parts_of(ctx, snapshot):
            snapshot = json.dumps(unredact(json.loads(snapshot), removed))
        return Run.restore(plan, snapshot, deps=deps)

    def commit(self, ctx: Context, run: Run, event: Event) -> None:
        """Have `event` write the commit just made."""
        removed: dict[str, Tree] = {}
        delta, self._delta = self._delta, {}
        state, changes = ctx.session.state, as_state(run.changes, removed)
        fresh = [key for key in changes if key not in self._undo and not key.startswith(_SHARED)]
        for key in fresh:
            self._undo[key] = [delta.get(key, state[key])] if key in state else []
        if run.scope.status == "completed":
            if self._undo and (fresh != list(self._undo) or state.get(self._undo_key) or delta):
                final = as_state(dict.fromkeys(run.state))
                delta[self._undo_key] = {key: [] for key in self._undo if key not in final} or None
        elif fresh:
            delta[self._undo_key] = dict(self._undo)
        if self._kept:
            delta[self._run_key], self._kept = None, {}
        _write(event, delta | changes, removed)

    def keep(self, ctx: Context, run: Run, event: Event) -> None:
        """Have `event` write what lets another process go on with `run`."""
        removed: dict[str, Tree] = {}
        if '"class"' in (snapshot := run.snapshot()):
            snapshot = json.dumps(redact(json.loads(snapshot), removed))
        self._kept = {
            "snapshot": snapshot,
            "invocation": ctx.invocation_id,
            "paused": run.scope.status == "paused",
        }
        _write(event, {self._run_key: self._kept}, removed)


def _write(event: Event, delta: dict[str, Any], removed: dict[str, Tree]) -> None:
    event.actions.state_delta |= delta
    if removed:
        text = json.dumps(hidden_parts([event]) | removed)
        event.custom_metadata = (event.custom_metadata or {}) | {UNSENT: text}


def _written_since_our_last(ctx: Context) -> set[str]:
    """The keys that the caller, or another agent, has set since our last commit."""
    keys: set[str] = set()
    for event in reversed(ctx.session.events):
        if MARK in (event.custom_metadata or {}):
            break
        keys.update(event.actions.state_delta)
    return keys
