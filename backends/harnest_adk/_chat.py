"""What a hosted run reads from ADK's conversation."""

import sys
from itertools import takewhile
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event
from google.genai import types

from harnest import Attachment, BackendError
from harnest.interop import adk

text_of = adk.text_of


def in_terminal() -> bool:
    """Whether this is `adk run`, which prints each token on its own line and dies of any error."""
    click = sys.modules.get("click")
    if not click or not (running := click.get_current_context(silent=True)):
        return False
    module = getattr(running.command.callback, "__module__", "")
    return running.command.name == "run" and module.startswith("google.adk.")


def asks_for_tokens(ctx: Context) -> bool:
    return bool(ctx.run_config and ctx.run_config.streaming_mode.name != "NONE")


def wants_tokens(ctx: Context) -> bool:
    config = ctx.run_config
    if config and "streaming_mode" in config.model_fields_set:
        return asks_for_tokens(ctx)
    return not in_terminal()


def input_of(node_input: Any) -> Any:
    """The user's text; or, inside a larger workflow, whatever the node before returned."""
    return text_of(node_input) if isinstance(node_input, types.Content) else node_input


def attachments_of(content: object) -> list[Attachment]:
    """The files among the parts of a message (M4). Any other value has none."""
    parts = content.parts if isinstance(content, types.Content) else None
    files = (part.inline_data or part.file_data for part in parts or ())
    try:
        return [adk.from_file(file) for file in files if file]
    except (TypeError, ValueError) as error:
        raise BackendError(f"A file in the user's message cannot be taken: {error}") from None


def last_text(ctx: Context) -> str | None:
    """The latest text since the user's."""
    for event in reversed(ctx.session.events):
        if event.author == "user":
            break
        if text := text_of(event.content):
            return text
    return None


def has_responded(ctx: Context) -> bool:
    """Whether the user's message has answered a request: by its id, or as text for a graph."""
    turn = takewhile(lambda e: e.invocation_id == ctx.invocation_id, reversed(ctx.session.events))
    return any(event.author == "user" and event.get_function_responses() for event in turn)


def latest_message(ctx: Context) -> Event:
    """The event of the user's latest message in this invocation, or an empty one with no id."""
    for event in reversed(ctx.session.events):
        is_users = event.author == "user" and not event.node_info.path  # Else a node wrote it.
        if is_users and event.content and event.invocation_id == ctx.invocation_id:
            return event
    return Event().model_copy(update={"id": ""})


def latest_responses(ctx: Context) -> dict[str, dict[str, Any]]:
    """By id, the function responses in the user's latest message of this invocation.

    `ctx.resume_inputs` also holds refused answers, and has turned the text "42" into a number.
    """
    responses = latest_message(ctx).get_function_responses()
    return {each.id or "": each.response or {} for each in responses}
