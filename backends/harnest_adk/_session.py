"""A hosted run's use of its ADK session (T6).

State is written to the session at each commit, where `adk web` and ADK's own agents can see it.
But a turn starts from what the last *completed* one left, so the session also holds what each key
was before, and the next turn undoes the writes of one that did not complete.
"""

from collections.abc import Mapping
from typing import Any

from google.adk.agents.context import Context
from google.adk.sessions import State

from harnest.backend import Plan, Run, Tree
from harnest_adk._json import as_json, from_json

MARK = "harnest"
"""The key of our part of an event's `custom_metadata`."""

_OURS = "_harnest:"
_ESCAPE = f"{_OURS}:"
_SHARED = (State.APP_PREFIX, State.USER_PREFIX, State.TEMP_PREFIX)


def as_state(trees: Mapping[str, Tree]) -> dict[str, Any]:
    """A graph's state as a session holds it. Only a key that looks like ours is changed (G3)."""
    return {_ESCAPE * key.startswith(_OURS) + key: as_json(trees[key]) for key in trees}


def from_state(held: Mapping[str, Any]) -> dict[str, Any]:
    theirs = (key for key in held if key.startswith(_ESCAPE) or not key.startswith(_OURS))
    return {key.removeprefix(_ESCAPE): from_json(held[key]) for key in theirs}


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

    def start(self, ctx: Context, plan: Plan, value: Any, deps: Any) -> Run:
        since = _written_since_our_last(ctx)
        undone = {key: old for key, old in self._undo.items() if key not in since}
        held = {key: old[0] for key, old in undone.items() if old}
        held |= {key: v for key, v in ctx.session.state.items() if key not in undone}
        run = Run.start(plan, value, from_state(held), deps=deps)
        if self._undo:
            self._undo = {key: old for key, old in undone.items() if not old}
            self._delta = {key: old[0] if old else None for key, old in undone.items()}
            self._delta[self._undo_key] = dict(self._undo) or None
        return run

    def restore(self, plan: Plan, deps: Any) -> Run:
        return Run.restore(plan, self._kept["snapshot"], deps=deps)

    def commit(self, ctx: Context, run: Run) -> dict[str, Any]:
        """The state delta for the commit just made."""
        delta, self._delta = self._delta, {}
        state, changes = ctx.session.state, as_state(run.changes)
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
        return delta | changes

    def keep(self, ctx: Context, run: Run) -> dict[str, Any]:
        """The state delta that lets another process go on with `run`."""
        self._kept = {
            "snapshot": run.snapshot(),
            "invocation": ctx.invocation_id,
            "paused": run.scope.status == "paused",
        }
        return {self._run_key: self._kept}


def _written_since_our_last(ctx: Context) -> set[str]:
    """The keys that the caller, or another agent, has set since our last commit."""
    keys: set[str] = set()
    for event in reversed(ctx.session.events):
        if MARK in (event.custom_metadata or {}):
            break
        keys.update(event.actions.state_delta)
    return keys
