"""The messages that others have put in the session, which join the transcript (H8)."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from google.adk.agents.context import Context
from google.adk.events import Event

from harnest import ChatMessage
from harnest.interop import adk
from harnest_adk import _state
from harnest_adk._internals import is_abort_notice
from harnest_adk._transcript import owner_at, root_of

_RUNNERS_ID = "e-"
"""How the id of an invocation begins if ADK's runner has made it."""

_EARLY_EXIT = "model"
"""The author of what a plugin answers in place of the whole run."""


def messages(ctx: Context, events: Sequence[Event], key: str) -> list[ChatMessage]:
    """Those since the workflow's last call, which began by writing the state key `key`.

    A user's message that was sent to this app's root is never one of them, even if the call was
    refused or a node before ours took it. Agents see only what the graph has made of it (M2).
    """

    def is_later(event: Event) -> bool:
        header = event.node_info.path and event.actions.state_delta.get(key)
        return not (isinstance(header, dict) and "invocation" in header and "record" not in header)

    later = [*takewhile(is_later, reversed(events))][::-1]
    owner = owner_at(ctx.node_path)
    outer = owner and root_of(ctx.node_path)
    ours, theirs = {ctx.invocation_id}, set()
    for event in events[-len(later) - 1 :]:
        if _is_harnests(event) or (outer and root_of(event.node_info.path) == outer):
            ours.add(event.invocation_id)
        elif event.content and event.author not in ("user", _EARLY_EXIT):
            theirs.add(event.invocation_id)

    def is_others(event: Event) -> bool:
        id, path = event.invocation_id, event.node_info.path
        if is_abort_notice(event):  # It is no result: the tool may well have acted (M3).
            return False
        if _state.mark_of(event).get("by_plugin"):
            return True
        if event.author == "user" or (event.author == _EARLY_EXIT and not path):
            return not path and id not in ours and (id in theirs or not id.startswith(_RUNNERS_ID))
        return not (path and id in ours and f"{owner_at(path)}/".startswith(owner and f"{owner}/"))

    visible = (each for each in later if each.content and _is_visible(each, ctx))
    return [message for event in filter(is_others, visible) for message in _messages_in(event)]


def _is_harnests(event: Event) -> bool:
    """A name would not tell: a graph may be renamed, or take the name of the agent it replaces."""
    has_our_key = any(key.startswith(_state.PREFIX) for key in event.actions.state_delta)
    return bool(event.node_info.path and (has_our_key or _state.mark_of(event)))


def _is_visible(event: Event, ctx: Context) -> bool:
    """ADK keeps parallel branches, and delegated tasks, from seeing one another."""
    is_on_branch = not (event.branch and ctx.branch) or f"{ctx.branch}.".startswith(
        f"{event.branch}."
    )
    return is_on_branch and event.isolation_scope == ctx.isolation_scope and not event.partial


def _messages_in(event: Event) -> Iterator[ChatMessage]:
    assert event.content
    found: list[ChatMessage] = []
    with suppress(TypeError, ValueError):  # A file that is no `Attachment` must not end the chat.
        found = adk.from_content(event.content)
    for index, message in enumerate(found or [ChatMessage("user", adk.text_of(event.content))]):
        calls = tuple(call for call in message.calls if not call.name.startswith("adk_request_"))
        if message.role != "tool":
            is_users = event.author == "user"
            message = replace(message, role="user" if is_users else "assistant", calls=calls)
        is_request = (message.tool or "").startswith("adk_request_")
        if not is_request and (message.text or message.calls or message.attachments):
            id = f"{event.id}:{index}" if index else event.id
            yield replace(message, id=id, author=event.author)
