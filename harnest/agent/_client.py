"""What an agent asks of a model, whether real or scripted."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.context import GraphContext
from harnest.agent._errors import ModelError

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider takes."""

OUTPUT_TOOL = "final_answer"
"""The tool by which a model gives a structured answer, where it has no native way."""


@dataclass(frozen=True)
class ToolSpec:
    """The description of a tool that a model receives."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    """One call of a model. In `messages`, each tool call is followed by its result."""

    agent: str
    instruction: str
    messages: list[ChatMessage]
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    """The tools by name, each with its `description` and the JSON Schema of its `parameters`."""
    output_schema: dict[str, Any] | None = None
    """Always the schema of an object, as providers demand."""
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def input(self) -> str:
        """The last thing that the user said."""
        return next((each.text for each in reversed(self.messages) if each.role == "user"), "")

    @property
    def results(self) -> list[ChatMessage]:
        """The results of the calls that the model has just made, in their order."""
        first = len(self.messages)
        while first and self.messages[first - 1].role == "tool":
            first -= 1
        return self.messages[first:]


@dataclass(frozen=True)
class Reply:
    message: ChatMessage
    usage: dict[str, int] = field(default_factory=dict)
    fault: ModelError | None = None
    """Why the message must not be used. Its tokens were still spent."""
    finish_reason: str | None = None


class Client(ABC):
    provider_name = model_name = "unknown"
    """For spans, so never with an address, which may hold a key."""
    has_own_spans = False

    @abstractmethod
    def stream(
        self, request: ModelRequest, context: GraphContext
    ) -> AsyncGenerator[str | Reply, None]:
        """The reply's text, a token at a time, and then the whole `Reply`."""


def call_of(name: str, written: Any, id: str) -> ToolCall:
    """A provider's tool call, whose arguments come as a dict, as JSON text or not at all."""
    text = written if isinstance(written, str) else json.dumps(written or {})
    try:
        arguments = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        arguments = None
    return ToolCall.of(name, arguments if isinstance(arguments, dict) else text, id)
