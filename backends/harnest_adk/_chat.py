"""What a hosted run reads from, and writes to, ADK's conversation."""

import json
import mimetypes
import sys
from contextlib import suppress
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event, RequestInput
from google.genai import types
from pydantic_core import to_json

from harnest import Attachment, BackendError, OpenPause, ResumeError
from harnest.backend import Session, trees
from harnest_adk import _state

_REQUEST_INPUT = "adk_request_input"


def in_terminal() -> bool:
    """Whether this is `adk run`, which prints each token on its own line and dies of any error."""
    click = sys.modules.get("click")
    if not click or not (running := click.get_current_context(silent=True)):
        return False
    module = getattr(running.command.callback, "__module__", "")
    return running.command.name == "run" and module.startswith("google.adk.")


def wants_tokens(ctx: Context) -> bool:
    config = ctx.run_config
    if config and "streaming_mode" in config.model_fields_set:
        return config.streaming_mode.name != "NONE"
    return not in_terminal()


def text_of(content: types.Content | None) -> str:
    parts = (content and content.parts) or ()
    return "".join(part.text for part in parts if part.text and not part.thought)


def input_of(node_input: Any) -> Any:
    """The user's text; or, inside a larger workflow, whatever the node before returned."""
    return text_of(node_input) if isinstance(node_input, types.Content) else node_input


def attachments_of(content: object) -> list[Attachment]:
    """The files among the parts of a message (M4). Any other value has none."""
    parts = content.parts if isinstance(content, types.Content) else None
    files = (part.inline_data or part.file_data for part in parts or ())
    try:
        return [_attachment(file) for file in files if file]
    except (TypeError, ValueError) as error:
        raise BackendError(f"A file in the user's message cannot be taken: {error}") from None


def _attachment(file: types.Blob | types.FileData) -> Attachment:
    data, url = (file.data, None) if isinstance(file, types.Blob) else (None, file.file_uri)
    name = file.display_name
    media_type = file.mime_type or mimetypes.guess_type(name or url or "")[0]
    return Attachment(data, url=url, media_type=media_type or "application/octet-stream", name=name)


def text_event(text: str, *, partial: bool = False) -> Event:
    # Not `Event(message=...)`, which has the user's role.
    content = types.Content(role="model", parts=[types.Part(text=text)])
    return Event(content=content, partial=partial or None)


def output_event(output: trees.Tree) -> Event:
    """The event that reports a run's output, as a value and as text."""
    value, written = trees.decode(output), None
    if not _state.is_too_deep(output):
        with suppress(ValueError):
            written = to_json(value, bytes_mode="base64").decode()
    if value is None:
        return Event()
    if written is None:  # ADK's session services would fail on it too.
        event = text_event(_as_text(trees.dump(output)))
        event.output = _state.to_json(output)
        _state.mark(event, encoded=True)
        return event
    event = text_event(value if isinstance(value, str) else written)
    event.output = value
    return event


def last_text(ctx: Context) -> str | None:
    """The latest text since the user's."""
    for event in reversed(ctx.session.events):
        if event.author == "user":
            break
        if text := text_of(event.content):
            return text
    return None


def _interrupt_id(session: Session, pause: OpenPause) -> str:
    return f"{session.run_id}-{pause.id}"


def requests(session: Session) -> list[RequestInput]:
    return [_request(_interrupt_id(session, pause), pause) for pause in session.pauses]


def _request(interrupt_id: str, pause: OpenPause) -> RequestInput:
    prompt = _state.to_json(tree := trees.encode(pause.prompt))
    text = prompt if isinstance(prompt, str) else _as_text(trees.dump(tree))
    choices = f" [{' / '.join(map(str, pause.choices))}]" if pause.choices else ""
    return RequestInput(
        interrupt_id=interrupt_id,
        message=text + choices if in_terminal() else text,
        response_schema=None,  # With a schema there, one bad answer blocks the request for good.
        payload={
            "node": pause.node,
            "prompt": prompt,
            "choices": pause.choices,
            "schema": pause.schema,
        }
        | ({"otherwise": pause.otherwise} if pause.otherwise else {}),
    )


def _as_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()


def reply(ctx: Context, value: Any) -> Any:
    """The user's text. In a larger workflow, `value` is what earlier nodes have made of it."""
    message = ctx.user_content
    if any(part.function_response for part in (message and message.parts) or ()):
        raise ResumeError("The message responds to another request than the one that is open.")
    return text_of(message) or value


def withdrawal(session: Session) -> Event:
    """Closes the request that plain text answers, so that clients stop offering it."""
    responses = [
        types.FunctionResponse(
            id=_interrupt_id(session, pause),
            name=_REQUEST_INPUT,
            response={"result": "answered in chat"},
        )
        for pause in session.pauses
    ]
    parts = [types.Part(function_response=response) for response in responses]
    return Event(content=types.Content(role="user", parts=parts))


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


def answers(ctx: Context, session: Session) -> dict[str, Any]:
    """By pause id, those in the user's latest message."""
    responses, found = latest_responses(ctx), {}
    for pause in session.pauses:
        if (response := responses.get(_interrupt_id(session, pause))) is not None:
            answer = response["result"] if response.keys() == {"result"} else response
            if in_terminal() and not isinstance(answer, str):  # It has parsed what was typed.
                answer = json.dumps(answer, ensure_ascii=False)
            found[pause.id] = session.read_answer(answer, pause)
    return found
