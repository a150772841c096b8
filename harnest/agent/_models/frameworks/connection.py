"""What a request to any framework's model involves: a time limit, masking and our errors."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from harnest._model.calls import ModelRequest, ToolSpec
from harnest._support.wording import brief, did_you_mean
from harnest.agent._client import OUTPUT_TOOL, Reply
from harnest.agent._errors import ModelError
from harnest.agent._models.frameworks.errors import fault_of
from harnest.agent._models.frameworks.secrets import redactor_for
from harnest.agent._redaction import redacted_logs

_TIMEOUTS = ("request_timeout", "timeout")


class Connection(ABC):
    def __init__(self, model: object, name: str) -> None:
        self.name = name
        self._redactor = redactor_for(model)

    async def ask(self, request: ModelRequest, hear: Callable[[str], None]) -> Reply:
        settings = dict(request.settings)
        limits = [limit for key in _TIMEOUTS if (limit := settings.pop(key, None)) is not None]
        try:
            with redacted_logs(redactor_for(settings, self._redactor)):
                async with asyncio.timeout(min(limits, default=None)):
                    return await self.request(replace(request, settings=settings), hear)
        except Exception as error:
            fault = self.fault_for(request, error)
        raise fault  # Out here, so that it does not hold on to the original, which may show a key.

    def fault_for(self, request: ModelRequest, error: Exception) -> ModelError:
        if isinstance(error, ModelError):
            return error
        return fault_of(error, self.name, redactor_for(request.settings, self._redactor))

    @abstractmethod
    async def request(self, request: ModelRequest, hear: Callable[[str], None]) -> Reply:
        """Make one request, and pass each token of its text to `hear`, from any thread."""

    def fields_for(
        self,
        settings: Mapping[str, Any],
        fields: Collection[str],
        aliases: Mapping[str, tuple[str, ...]],
    ) -> dict[str, Any]:
        """`settings` under the names that they have among `fields`."""
        renamed = {}
        for key, value in settings.items():
            field = next((each for each in (key, *aliases.get(key, ())) if each in fields), None)
            if field is None:
                hint = did_you_mean(key, [*fields, *aliases, *_TIMEOUTS])
                raise ModelError(f"Model {self.name!r} has no setting {brief(key)}.{hint}")
            renamed[field] = value
        return renamed

    def must_call(self, request: ModelRequest) -> bool:
        """Claude refuses a forced call while it thinks, which its later models do unasked."""
        return request.output_schema is not None and "claude" not in self.name.lower()


def with_output_tool(request: ModelRequest) -> ModelRequest:
    """Of the ways to a structured answer, a tool is the one that all these models have."""
    if request.output_schema is None:
        return request
    answer = ToolSpec(
        OUTPUT_TOOL, "Give your final answer. This ends your turn.", request.output_schema
    )
    request = with_instruction(request, f"Give your final answer by calling {OUTPUT_TOOL}.")
    return replace(request, tools={**request.tools, OUTPUT_TOOL: answer})


def with_instruction(request: ModelRequest, more: str) -> ModelRequest:
    return replace(request, instruction="\n\n".join(filter(None, (request.instruction, more))))
