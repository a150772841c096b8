"""Whether a model's reply is whole, by the reason that its provider gave for ending it."""

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import StreamedResponse

from harnest.agent._errors import ModelError
from harnest.agent._models.classes import class_names
from harnest.agent._models.verdicts import reply_fault


def has_ended(stream: StreamedResponse) -> bool:
    """Whether the server said why it stopped. A proxy may close a stream tidily at any point."""
    if not stream.provider_url:  # No server: a FunctionModel or the like.
        return True
    if "finish_reason" in (stream.provider_details or {}):
        return True
    # For OpenAI's chat protocol, pydantic-ai makes up a reason where the server gave none.
    is_made_up = "OpenAIStreamedResponse" in class_names(stream)
    return stream.finish_reason is not None and not is_made_up


def fault_in(response: ModelResponse, model_name: str, *, ended: bool) -> ModelError | None:
    given = (response.provider_details or {}).get("finish_reason")
    is_whole = ended and response.state == "complete"
    return reply_fault(model_name, response.finish_reason, given, ended=is_whole)
