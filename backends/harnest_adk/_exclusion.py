"""One call at a time on a session (H9).

ADK has loaded the session and appended the user's message before any node runs. A call then stores
its id before it starts a task, so a session service that refuses stale sessions keeps other
processes out too.
"""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from google.adk.agents.context import Context
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig

from harnest import RunBusyError
from harnest_adk._internals import catch_up, without_an_event

_calls: dict[Hashable, Session] = {}
"""The session of each call under way, by the call's id and by where the session is stored."""


@asynccontextmanager
async def exclusive(ctx: Context, key: str, call_id: str) -> AsyncIterator[None]:
    """Around a call that keeps its id under the state key `key`. Refuses a second one."""
    session, service = ctx.session, ctx.get_invocation_context().session_service
    address = (id(service), session.app_name, session.user_id, session.id, key)
    header = session.state.get(key)
    # The id finds a call that reaches the same database through another service object.
    own, latest = (session.id, call_id), (session.id, header and header.get("call"))
    holder = _calls.get(latest) or _calls.get(address)
    if holder is session:  # One call, in which a hand-written node runs the workflow twice.
        yield
        return
    if (holder := holder or _calls.setdefault(address, session)) is not session:
        catch_up(holder, session)
        raise _refusal(ctx, "Another call is under way on this session.")
    _calls[own] = session
    try:
        stored = await reload(ctx, GetSessionConfig(num_recent_events=0))
        if stored.state.get(key) != header:
            raise _refusal(ctx, "Another call has changed this session since this one loaded it.")
        yield
    finally:
        del _calls[address], _calls[own]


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
