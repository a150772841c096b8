"""Which of our errors a failed request or an unfinished reply is, whatever the client."""

import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time

from harnest._support.wording import brief
from harnest.agent._errors import ContextOverflowError, ModelError, TransientModelError

MAX_RETRY_AFTER = 120.0
"""The longest wait, in seconds, that a server can ask for."""

_MAX_TEXT = 1000
_OVERFLOW_ADVICE = (
    "Shorten the instruction, the input or the list of tools, or use a model with a larger window."
)
_OVERFLOW_WORDS = re.compile(
    r"context_length_exceeded|string_above_max_length|max(imum)? (context|prompt) length"
    r"|exceed(s|ed)?[ _](the )?(available |model's )?context[ _](length|limit|size|window)"
    r"|(prompt|input) is too long|reduce the length of the messages"
    r"|exceeds the maximum number of tokens allowed",
    re.IGNORECASE,
)
"""Most servers tell an overflow from any other bad request by their words alone."""

_OVERFLOW_REASONS = ("model_context_window_exceeded", "model_length")
_WHOLE = ("stop", "eos", "eos_token", "stop_sequence", "end_turn", "tool_use", "tool_call")
"""Reasons that libraries do not map for OpenAI's chat protocol: those of Together and Hugging
Face's TGI, and Anthropic's or Gemini's as a proxy passes them on."""


def says_overflow(text: str, status: int | None) -> bool:
    return status == 413 or (status != 429 and bool(_OVERFLOW_WORDS.search(text)))


def is_transient_status(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def request_fault(
    model_name: str,
    text: str,
    status: int | None,
    *,
    is_overflow: bool,
    is_transient: bool,
    retry_after: float | None = None,
) -> ModelError:
    """`text` is the library's error, with its secrets masked."""
    message = f"Model {model_name!r}: {text[:_MAX_TEXT]}{'...' * (len(text) > _MAX_TEXT)}"
    if is_overflow:
        return ContextOverflowError(f"{message} {_OVERFLOW_ADVICE}", status=status)
    if not is_transient:
        return ModelError(message, status=status)
    wait = min(retry_after, MAX_RETRY_AFTER) if retry_after and retry_after > 0 else None
    return TransientModelError(message, status=status, retry_after=wait)


def retry_after_in(headers: Mapping[str, str] | None) -> float | None:
    asked = (headers or {}).get("retry-after", "")
    with suppress(ValueError):
        return float(asked)
    with suppress(ValueError):
        return parsedate_to_datetime(asked).timestamp() - time()
    return None


def other_loop_fault(model_name: str) -> ModelError:
    """The pool has dropped that connection by now, so another attempt gets a new one."""
    return TransientModelError(
        f"Model {model_name!r} held a connection from another event loop. "
        "Give agents a model object that nothing else uses."
    )


def reply_fault(
    model_name: str, reason: str | None, given: object, *, ended: bool
) -> ModelError | None:
    """Why a reply must not be used. A finish reason not known to mean a whole reply is one.

    Args:
        reason: "stop", "tool_call", "length", "content_filter" or "error", if the library knows.
        given: The provider's own finish reason.
        ended: Whether the reply came to its end, as far as the client can tell.
    """
    raw = str(given or "").lower()
    reply = f"The reply of model {model_name!r}"
    if raw in _OVERFLOW_REASONS:
        return ContextOverflowError(f"{reply} filled its context window. {_OVERFLOW_ADVICE}")
    if reason == "length" or raw in ("length", "max_tokens"):
        return ModelError(
            f"{reply} reached its limit of tokens. Raise it: settings={{'max_tokens': ...}}."
        )
    if "content_filter" in (reason, raw):
        return ModelError(f"{reply} was withheld by its provider's content filter.")
    is_known = reason in ("stop", "tool_call") if reason else raw in ("", "tool_calls", *_WHOLE)
    if ended and is_known:
        return None
    why = f", with the finish reason {brief(given)}" if given else ""
    return TransientModelError(f"{reply} was cut short{why}.")
