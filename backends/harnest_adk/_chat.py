"""What a hosted run reads from, and says in, ADK's conversation."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.adk.agents.context import Context
from google.adk.events import Event, RequestInput
from google.genai import types
from pydantic_core import to_json

from harnest.backend import OpenPause, Run, decode, dump, encode, read_answer
from harnest_adk._json import as_json, is_too_deep
from harnest_adk._session import MARK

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
    """The user's text; or, inside a larger workflow, whatever the node before gave."""
    return text_of(node_input) if isinstance(node_input, types.Content) else node_input


def speech(text: str, *, partial: bool = False) -> Event:
    # Not `Event(message=...)`, which is spoken in the user's role.
    content = types.Content(role="model", parts=[types.Part(text=text)])
    return Event(content=content, partial=partial or None)


def final_event(ctx: Context, run: Run) -> Event:
    event, written = Event(output=decode(run.scope.output)), None
    if not is_too_deep(run.scope.output):
        with suppress(ValueError):
            written = to_json(event.output, bytes_mode="base64")
    if written is None:  # ADK's session services would fail on it too.
        event = Event(output=as_json(run.scope.output), custom_metadata={MARK: {"encoded": True}})
        written = _as_text(dump(run.scope.output)).encode()
    text = event.output if isinstance(event.output, str) else written.decode()
    # `adk run` prints only text. An ADK agent that ends the graph has said its output already.
    if not run.has_spoken and event.output is not None and text != _last_said(ctx):
        event.content = speech(text).content
    return event


def _last_said(ctx: Context) -> str | None:
    for event in reversed(ctx.session.events):
        if event.author == "user":
            break
        if text := text_of(event.content):
            return text
    return None


def _interrupt_id(run: Run, pause: OpenPause) -> str:
    return f"{run.id}-{pause.id}"


def requests(run: Run) -> Iterable[RequestInput]:
    # The schema is not given as `response_schema`: there, one bad answer blocks it for good.
    for pause in run.pauses:
        prompt = as_json(tree := encode(pause.prompt))
        text = prompt if isinstance(prompt, str) else _as_text(dump(tree))
        choices = f" [{' / '.join(map(str, pause.choices))}]" if pause.choices else ""
        yield RequestInput(
            interrupt_id=_interrupt_id(run, pause),
            message=text + choices if in_terminal() else text,
            response_schema=None,
            payload={
                "node": pause.node,
                "prompt": prompt,
                "choices": pause.choices,
                "schema": pause.schema,
            },
        )


def _as_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()


def withdrawal(run: Run, pause: OpenPause) -> Event:
    """Closes a request that plain text has answered, so that clients stop offering it."""
    response = types.FunctionResponse(
        id=_interrupt_id(run, pause), name=_REQUEST_INPUT, response={"result": "answered in chat"}
    )
    content = types.Content(role="user", parts=[types.Part(function_response=response)])
    return Event(content=content)


def answers(ctx: Context, run: Run) -> dict[str, Any]:
    """By pause id, those in the user's latest message.

    `ctx.resume_inputs` also holds refused answers, and has turned the text "42" into a number.
    """
    users = (event for event in reversed(ctx.session.events) if event.author == "user")
    latest = next(event for event in users if not event.node_info.path)  # Else a node wrote it.
    responses = {each.id: each.response or {} for each in latest.get_function_responses()}
    found = {}
    for pause in run.pauses:
        if (response := responses.get(_interrupt_id(run, pause))) is not None:
            answer = response["result"] if response.keys() == {"result"} else response
            if in_terminal() and not isinstance(answer, str):  # It has parsed what was typed.
                answer = json.dumps(answer, ensure_ascii=False)
            found[pause.id] = read_answer(answer, pause.choices)
    return found
