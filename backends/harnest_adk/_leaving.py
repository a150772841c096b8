"""A reader that leaves at the reply of one of ADK's own agents, which ends the graph (H6).

ADK yields that reply before the task ends, so its event cannot complete the run. The user has had
the answer all the same, so the next call finds it among the events.
"""

from collections.abc import Sequence
from itertools import takewhile

from google.adk.agents.context import Context
from google.adk.events import Event

from harnest import END, ERROR
from harnest.backend import Plan
from harnest_adk import _chat
from harnest_adk._own_chat import last_given
from harnest_adk._transcript import root_of


def last_reply(
    ctx: Context, plan: Plan, events: Sequence[Event], key: str
) -> tuple[str, str, str] | None:
    """The `left_at` of `Session.start`. A call begins by writing the state key `key`."""
    since = takewhile(lambda event: key not in event.actions.state_delta, reversed(events))
    last = next((event for event in since if _path_in(ctx, event) is not None), None)
    if not last or last.invocation_id == ctx.invocation_id or last.error_code:
        return None
    reply, path = _chat.text_of(last.content), _path_in(ctx, last) or []
    if reply and last.is_final_response() and _ends(plan, path):
        return path[0], last_given(events, last), reply
    return None


def is_last(plan: Plan, node: str) -> bool:
    """Whether no node follows it, unless it fails."""
    return not any(
        edge.source == node and edge.target != END and edge.route is not ERROR
        for edge in plan.edges
    )


def _ends(plan: Plan, path: Sequence[str]) -> bool:
    """Whether the names in `path` lead to an own node that is the last of each graph around it."""
    if not (path and (node := plan.nodes.get(path[0])) and is_last(plan, node.name)):
        return False
    return _ends(node.graph, path[1:]) if node.graph else bool(node.own)


def _path_in(ctx: Context, event: Event) -> list[str] | None:
    """The names that lead from this workflow to the event's node, unless that is outside it."""
    # Without the root's, which may have been renamed.
    here, there = (
        list(map(root_of, path.split("/")[1:])) for path in (ctx.node_path, event.node_info.path)
    )
    return there[len(here) :] if event.node_info.path and there[: len(here)] == here else None
