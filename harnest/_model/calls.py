"""An agent's calls of its model and its tools, and the part that a host takes in them (H7)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from harnest._model.chat import ChatMessage, ToolCall
from harnest.errors import BackendError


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
class Answer:
    """A result in a tool's place. It may be an `Event`, as a tool's may."""

    result: Any


@dataclass(frozen=True)
class Ask:
    """The call needs a person's approval, whether or not its tool wants one."""

    reason: str = ""


@dataclass(frozen=True)
class ToolUse:
    """One call of a tool."""

    agent: str
    """Empty where a document calls the tool with no model."""
    call: ToolCall
    spec: ToolSpec | None
    """`None` if the model has named a tool that there is not."""
    own: object = None
    """The LangChain tool that makes the call, if one does. It would report the call itself."""
    is_approved: bool = False
    """Whether a person has allowed this very call. Its id cannot tell, as models repeat ids."""


class CallHooks:
    """How a host sees, changes or stops each model call and tool call. As it stands, it does not.

    The methods run inside the call's tasks, ahead of the agent's own hooks, but for
    `before_model`. What one raises is that task's failure.

    A model call is one task. A tool call is several, which may be in different
    processes if a person is asked between them. An imported node makes any number of both inside
    its one task, whose kind is "function".
    """

    wants_tokens = False
    """Whether the caller has asked for a stream. An imported node's model streams only then."""

    def on_chat(self, messages: Sequence[ChatMessage]) -> None:
        """An imported node is about to end, and to add these replies and results to the chat."""

    async def stop(self, why: ChatMessage | Exception) -> NoReturn:
        """End the run, as an imported node cannot take what a guard has given.

        `why` is the error, or a reply that the user is to be told in place of the model's.
        """
        raise why if isinstance(why, Exception) else BackendError(f"A guard answered: {why.text}")

    async def before_model(self, request: ModelRequest, model: str) -> ModelRequest | ChatMessage:
        """The request to send to the model of that name, or the reply in its place."""
        return request

    async def on_token(self, text: str) -> str:
        """What to stream of the reply's next piece. It is called even if none is streamed."""
        return text

    async def after_model(self, reply: ChatMessage) -> ChatMessage:
        """The reply for the agent to act on. Only one that the model gave comes here."""
        return reply

    async def on_model_error(self, error: Exception) -> ChatMessage | None:
        """A reply in place of this attempt's failure, if there is to be one."""
        return None

    async def before_tool(self, use: ToolUse) -> ToolCall | Answer | Ask:
        """The call to make, or its result. It is asked again once a person has approved, and an
        `Ask` then lets the call go ahead."""
        return use.call

    async def on_tool_start(self, use: ToolUse) -> None:
        """The tool is about to act, in this task. For a graph, it is in the tasks that follow."""

    async def after_tool(self, use: ToolUse, result: Any) -> Any:
        """The result for the model. An `Answer`'s comes here too, and of an `Event` its output."""
        return result

    async def on_tool_wait(self, use: ToolUse) -> None:
        """In place of `after_tool`: the call waits for a person's approval or answer."""

    async def on_tool_error(self, use: ToolUse, error: Exception) -> Answer | None:
        """A result in place of the call's failure, if there is to be one."""
        return None
