"""Whether a model's reply is whole, by the reason that its provider gave for ending it."""

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import StreamedResponse

from harnest._support.wording import brief
from harnest.agent._errors import ContextOverflowError, ModelError, TransientModelError
from harnest.agent._faults import OVERFLOW_ADVICE

_WHOLE = ("stop", "eos", "eos_token", "stop_sequence", "end_turn", "tool_use", "tool_call")
"""Reasons that pydantic-ai does not map for OpenAI's chat protocol: those of Together and Hugging
Face's TGI, and Anthropic's or Gemini's as a proxy passes them on."""

_OVERFLOW = ("model_context_window_exceeded", "model_length")


def has_ended(stream: StreamedResponse) -> bool:
    """Whether the server said why it stopped. A proxy may close a stream tidily at any point."""
    if not stream.provider_url:  # No server: a FunctionModel or the like.
        return True
    if "finish_reason" in (stream.provider_details or {}):
        return True
    # For OpenAI's chat protocol, pydantic-ai makes up a reason where the server gave none.
    is_made_up = any(cls.__name__ == "OpenAIStreamedResponse" for cls in type(stream).__mro__)
    return stream.finish_reason is not None and not is_made_up


def fault_in(response: ModelResponse, model_name: str, *, ended: bool) -> ModelError | None:
    """Why `response` must not be used. A reason that is not known to mean a whole reply is one."""
    given = (response.provider_details or {}).get("finish_reason")
    raw, reason = str(given or "").lower(), response.finish_reason
    reply = f"The reply of model {model_name!r}"
    if raw in _OVERFLOW:
        return ContextOverflowError(f"{reply} filled its context window. {OVERFLOW_ADVICE}")
    if reason == "length" or raw == "max_tokens":
        return ModelError(
            f"{reply} reached its limit of tokens. Raise it: settings={{'max_tokens': ...}}."
        )
    if reason == "content_filter":
        return ModelError(f"{reply} was withheld by its provider's content filter.")
    is_known = reason in ("stop", "tool_call") if reason else not raw or raw in _WHOLE
    if ended and is_known and response.state == "complete":
        return None
    why = f", with the finish reason {brief(given)}" if given else ""
    return TransientModelError(f"{reply} was cut short{why}.")
