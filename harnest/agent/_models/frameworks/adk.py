"""One request to a model of ADK's."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from harnest._model.calls import ModelRequest
from harnest.agent._client import Reply
from harnest.agent._errors import ModelError
from harnest.agent._models.frameworks.adk_messages import family_of, from_adk, to_adk
from harnest.agent._models.frameworks.connection import Connection, with_output_tool
from harnest.agent._models.frameworks.copies import fresh_copy
from harnest.agent._models.frameworks.errors import PASSING_CODES
from harnest.agent._models.frameworks.secrets import redactor_for
from harnest.agent._models.names import split_name
from harnest.agent._models.verdicts import (
    is_transient_status,
    reply_fault,
    request_fault,
    says_overflow,
)
from harnest.agent._spans import note
from harnest.interop.adk import from_usage, to_declaration

_ALIASES = {"max_tokens": ("max_output_tokens",)}
_SDK_CLIENTS = ("_anthropic_client", "_openai_client")
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "JAILBREAK", "ARMOR")
_REASONS = {"STOP": "stop", "MAX_TOKENS": "length"}
_CODES = {*types.FinishReason.__members__, *types.BlockedReason.__members__}


def names_of(model: BaseLlm) -> tuple[str, str]:
    """The provider's and the model's."""
    family = family_of(model)
    provider = split_name(model.model)[0] if family in (None, "litellm") else family
    return provider or "unknown", model.model


@asynccontextmanager
async def connect(model: BaseLlm) -> AsyncGenerator[Connection, None]:
    async with AsyncExitStack() as stack:
        yield _Adk(_own(model, stack))


def _own(model: Any, stack: AsyncExitStack) -> Any:
    """A copy that does not retry, as the task does, and shares no connection with another loop.

    `Gemini` and `LiteLlm` need none: they have a client for each loop, and retry as a request says.
    """
    attribute = next((name for name in _SDK_CLIENTS if hasattr(type(model), name)), None)
    if not attribute:
        return model
    try:
        sdk = getattr(fresh_copy(model), attribute)
    except Exception as error:  # Each SDK has its own for a missing key.
        raise ModelError(f"Model {model.model!r}: {redactor_for(model)(str(error))}") from None
    if model.client is None:
        stack.push_async_callback(sdk.close)
    copy = fresh_copy(model)
    vars(copy)[attribute] = sdk.with_options(max_retries=0)
    return copy


class _Adk(Connection):
    def __init__(self, model: BaseLlm) -> None:
        super().__init__(model, model.model)
        self._model = model

    async def request(self, request: ModelRequest, hear: Callable[[str], None]) -> Reply:
        source = f"{type(self._model).__name__}:{self.name}"
        sent = LlmRequest(
            model=self.name,
            contents=to_adk(request.messages, self._model, source),
            config=self._config(with_output_tool(request)),
        )
        responses: list[LlmResponse] = []
        async with aclosing(self._model.generate_content_async(sent, stream=True)) as stream:
            async for response in stream:
                responses.append(response)
                for part in _parts(response) if response.partial else ():
                    if part.text and not part.thought:
                        hear(part.text)
        return self._reply(responses, source)

    def _config(self, request: ModelRequest) -> types.GenerateContentConfig:
        fields = self.fields_for(
            request.settings, types.GenerateContentConfig.model_fields, _ALIASES
        )
        config = types.GenerateContentConfig(**fields)
        config.system_instruction = request.instruction or None
        # Not 1: `LiteLlm` takes this for the number of retries.
        once = {"retry_options": types.HttpRetryOptions(attempts=0)}
        config.http_options = (config.http_options or types.HttpOptions()).model_copy(update=once)
        declarations = list(map(to_declaration, request.tools.values()))
        if declarations:
            config.tools = [types.Tool(function_declarations=declarations), *(config.tools or ())]
        if self.must_call(request):
            calling = types.FunctionCallingConfig(mode=types.FunctionCallingConfigMode.ANY)
            config.tool_config = types.ToolConfig(function_calling_config=calling)
        return config

    def _reply(self, responses: list[LlmResponse], source: str) -> Reply:
        wholes = [response for response in responses if not response.partial]
        message = from_adk([part for whole in wholes for part in _parts(whole)], source)
        note({"gen_ai.response.model": _last(responses, "model_version")})
        code = _last(wholes, "error_code") or _last(wholes, "finish_reason")
        given = str(getattr(code, "value", code)) if code else None
        is_filtered = given is not None and given.endswith(_FILTERS)
        reason = "content_filter" if is_filtered else _REASONS.get(given or "")
        error = _last(wholes, "error_message") or ""
        is_error = _last(wholes, "error_code") and (
            given not in _CODES or says_overflow(error, None)
        )
        if is_error:
            fault: ModelError | None = self._reported(str(given), error)
        else:
            fault = reply_fault(self.name, reason, given, ended=self._has_ended(wholes))
        if reason == "stop" and message.calls:
            reason = "tool_call"
        return Reply(message, _usage(responses), fault, reason)

    def _has_ended(self, wholes: list[LlmResponse]) -> bool:
        """Whether the server ended the reply. A proxy may close a stream tidily at any point."""
        match family_of(self._model):
            case None:
                return bool(wholes)
            case "openai-responses":  # It makes up a finish reason. Usage comes with the real one.
                return bool(_last(wholes, "usage_metadata"))
        return bool(_last(wholes, "finish_reason"))

    def _reported(self, code: str, message: str) -> ModelError:
        """For an error that a model yields and does not raise."""
        text, status = f"{code}: {message}", int(code) if code.isdecimal() else None
        return request_fault(
            self.name,
            self._redactor(text),
            status,
            is_overflow=says_overflow(text, status),
            is_transient=is_transient_status(status) or bool(PASSING_CODES.search(code)),
        )


def _parts(response: LlmResponse) -> list[types.Part]:
    return (response.content.parts if response.content else None) or []


def _last(responses: list[LlmResponse], field: str) -> Any:
    return next(filter(None, (getattr(each, field) for each in reversed(responses))), None)


def _usage(responses: list[LlmResponse]) -> dict[str, int]:
    if not (usage := _last(responses, "usage_metadata")):
        return {}
    written = _last(responses, "cache_creation_token_count")
    return from_usage(usage) | ({"cache_write_tokens": written} if written else {})
