"""One call at a time on a session (H9).

ADK has loaded the session and appended the user's message before any node runs. A call then stores
its id before it starts a task, so a session service that refuses stale sessions keeps other
processes out too.

ADK holds a call at each event until its reader comes back, which it may never do. So a call does
not count once it has stored its end, or once its reader has dropped it.
"""

from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from google.adk.agents.context import Context
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig

from harnest import RunBusyError, backend
from harnest_adk._internals import catch_up, without_an_event

_UNDER_WAY = "Another call is under way on this session."
_CHANGED = "Another call has changed this session since this one loaded it."


@dataclass(eq=False)
class _Call:
    id: str
    session: Session

    def has_stopped(self, header: Mapping[str, Any]) -> bool:
        """Whether the stored `header` is the one with which this call paused or completed."""
        return header.get("call") == self.id and ("record" in header or "invocation" not in header)


_calls: dict[Hashable, _Call] = {}
"""Each call under way: by its id, by its session object, and by where that session is stored."""


def is_in_use(ctx: Context, key: str) -> bool:
    """Whether another node of this same turn is inside `exclusive` with `key`."""
    return (id(ctx.session), key) in _calls


@asynccontextmanager
async def exclusive(
    ctx: Context, key: str, call_id: str, header: Mapping[str, Any]
) -> AsyncIterator[None]:
    """Around a call that finds `header` under the state key `key`. Refuses a second one."""
    session, service = ctx.session, ctx.get_invocation_context().session_service
    address = (id(service), session.app_name, session.user_id, session.id, key)
    call, loaded = _Call(call_id, session), session.state.get(key) or {}
    # The id finds a call that reaches the same database through another service object.
    own, latest = [(session.id, call_id), (id(session), key)], (session.id, header.get("call"))
    async with backend.Session.exclusive(call_id):
        _calls.update(dict.fromkeys(own, call))
        try:
            for holder in filter(None, map(_calls.get, (latest, address))):
                if not holder.has_stopped(header):
                    await _wait_until_abandoned(ctx, holder)
                elif _calls.get(address) is holder:
                    del _calls[address]
            if _calls.setdefault(address, call) is not call:
                raise _refusal(ctx, _UNDER_WAY)
            stored = await reload(ctx, GetSessionConfig(num_recent_events=0))
            if (stored.state.get(key) or {}) != loaded:
                raise _refusal(ctx, _CHANGED)
            yield
        finally:
            for entry in (*own, address):
                if _calls.get(entry) is call:
                    del _calls[entry]


async def _wait_until_abandoned(ctx: Context, holder: _Call) -> None:
    """Raises unless `holder` is closed or cancelled in a moment, having stored nothing more."""
    catch_up(holder.session, ctx.session)
    count = len(holder.session.events)
    try:
        async with backend.Session.exclusive(holder.id):
            pass
    except RunBusyError:
        raise _refusal(ctx, _UNDER_WAY) from None
    if len(holder.session.events) != count:
        raise _refusal(ctx, _CHANGED)


async def reload(ctx: Context, config: GetSessionConfig | None) -> Session:
    """The session as it is stored now."""
    session, service = ctx.session, ctx.get_invocation_context().session_service
    stored = await service.get_session(
        app_name=session.app_name, user_id=session.user_id, session_id=session.id, config=config
    )
    return stored or session


def _refusal(ctx: Context, reason: str) -> Exception:
    # An error event would make the other call's session stale.
    return without_an_event(ctx, RunBusyError(f"{reason} Send the message again."))
