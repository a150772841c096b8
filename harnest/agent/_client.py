"""What an agent asks of a model, whether real or scripted."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage, ToolCall
from harnest._model.context import GraphContext
from harnest._values import encode
from harnest.agent._errors import ModelError
from harnest.errors import ValueTypeError

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider takes."""

OUTPUT_TOOL = "final_answer"
"""The tool by which a model gives a structured answer, where it has no native way."""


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
        encode([[[arguments]]])  # As deep as they will lie in a task's output.
    except (ValueError, RecursionError, ValueTypeError):
        arguments = None
    return ToolCall.of(name, arguments if isinstance(arguments, dict) else text, id)
