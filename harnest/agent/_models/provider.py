"""One request to a real model, through pydantic-ai, which is first imported with this module."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import AgentRunError, FallbackExceptionGroup, UserError
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from harnest._model.calls import ModelRequest
from harnest._telemetry.calls import provider_attribute
from harnest.agent._client import OUTPUT_TOOL, Reply
from harnest.agent._errors import TransientModelError
from harnest.agent._models.faults import fault_of, redactor_for
from harnest.agent._models.finish import fault_in, has_ended
from harnest.agent._models.native_output import has_native_output
from harnest.agent._models.provider_lookup import model_named
from harnest.agent._models.provider_messages import from_provider, to_provider
from harnest.agent._models.settings import check_settings
from harnest.agent._models.verdicts import other_loop_fault
from harnest.agent._redaction import redacted_logs
from harnest.agent._spans import is_traced, note


@asynccontextmanager
async def connect(given: Model | str) -> AsyncGenerator["Connection", None]:
    if isinstance(given, Model):
        yield Connection(given)  # The user's, so not ours to open or close.
        return
    async with model_named(given) as model:
        yield Connection(model)


@dataclass(frozen=True)
class Connection:
    model: Model

    async def ask(self, request: ModelRequest, hear: Callable[[str], None]) -> Reply:
        check_settings(self.model, request.settings)
        if is_traced():
            note(_whereabouts(self.model))
        redactor = redactor_for(self.model, request.settings)
        try:
            with redacted_logs(redactor):
                response, ended = await self._request(request, hear)
        except (AgentRunError, FallbackExceptionGroup, UserError) as error:
            fault = fault_of(error, self.model.model_name, redactor)
        except RuntimeError as error:
            if "event loop" not in str(error).lower():
                raise
            fault = other_loop_fault(self.model.model_name)
        else:
            if response.provider_name:  # Of a fallback model, the one that answered.
                note(provider_attribute(response.provider_name))
            note({"gen_ai.response.model": response.model_name})
            note({"gen_ai.response.id": response.provider_response_id})
            flaw = fault_in(response, self.model.model_name, ended=ended)
            reason = "error" if isinstance(flaw, TransientModelError) else response.finish_reason
            return Reply(from_provider(response), _usage(response), flaw, reason)
        raise fault  # Out here, so that it does not hold on to the original, which may show a key.

    async def _request(
        self, request: ModelRequest, hear: Callable[[str], None]
    ) -> tuple[ModelResponse, bool]:
        messages = to_provider(request.messages, self.model)
        options: dict[str, Any] = {
            # The task is what retries. This reaches the SDK without changing the user's client.
            "model_settings": cast(ModelSettings, {**request.settings, "max_retries": 0}),
            "model_request_parameters": self._parameters(request),
            # Under `Agent.instrument_all()`, pydantic-ai would give the request a second span.
            "instrument": False if is_traced() else None,
        }
        if not _can_stream(self.model):
            return await model_request(self.model, messages, **options), True
        async with model_request_stream(self.model, messages, **options) as stream:
            async for event in stream:
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=token))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=token))
                    ) if token:
                        hear(token)
            return stream.get(), has_ended(stream)

    def _parameters(self, request: ModelRequest) -> ModelRequestParameters:
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description or None,
                    parameters_json_schema=tool.parameters,
                )
                for tool in request.tools.values()
            ],
            instruction_parts=[InstructionPart(request.instruction)]
            if request.instruction
            else None,
        )
        if (schema := request.output_schema) is None:
            return parameters
        # Many models call no tool while their text is held to a schema.
        if not request.tools:
            output = OutputObjectDefinition(schema, name=OUTPUT_TOOL)
            native = replace(parameters, output_mode="native", output_object=output)
            if has_native_output(self.model, native):
                return native
        answer = ToolDefinition(
            name=OUTPUT_TOOL,
            description="Give your final answer. This ends your turn.",
            parameters_json_schema=schema,
            kind="output",
        )
        return replace(
            parameters, output_mode="tool", output_tools=[answer], allow_text_output=False
        )


def _whereabouts(model: Model) -> dict[str, Any]:
    url = urlsplit(model.base_url or "")
    return {
        **provider_attribute(model.system),
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
    }


def _can_stream(model: Model) -> bool:
    if model.system == "snowflake":  # Its streams from Claude end with no finish reason.
        return False
    inherited = type(model).request_stream is Model.request_stream
    return not inherited and getattr(model, "stream_function", True) is not None


def _usage(response: ModelResponse) -> dict[str, int]:
    kinds = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    return {kind: amount for kind in kinds if (amount := getattr(response.usage, kind))}
