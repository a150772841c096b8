"""What an agent asks of a model, whether real or scripted."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest._model.context import GraphContext
from harnest.agent._errors import ModelError
from harnest.agent._messages import Message

OUTPUT_TOOL = "final_answer"
"""The tool by which a model gives a structured answer, where it has no native way."""


@dataclass(frozen=True)
class ToolSpec:
    """The description of a tool that a model receives."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    agent: str
    instruction: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    output_schema: dict[str, Any] | None
    """Always the schema of an object, as providers demand."""
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: dict[str, int] = field(default_factory=dict)
    fault: ModelError | None = None
    """Why the message must not be used. Its tokens were still spent."""
    finish_reason: str | None = None


class Client(ABC):
    provider_name = model_name = "unknown"
    """For spans, so never with an address, which may hold a key."""
    has_own_spans = False

    @abstractmethod
    def stream(self, prompt: Prompt, context: GraphContext) -> AsyncGenerator[str | Reply, None]:
        """The reply's text, a token at a time, and then the whole `Reply`."""
