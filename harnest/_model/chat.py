"""The messages of a transcript, and of a request to a model."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

from harnest._model.attachments import Attachment


@dataclass(frozen=True, init=False)
class ToolCall:
    """A model's call of a tool: `ToolCall("refund", order="A-1")`."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default="", compare=False, repr=False)
    unparsed: str | None = field(default=None, compare=False, repr=False)
    """What the model wrote for the arguments, if that is no JSON object."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        vars(self).update(name=name, arguments=arguments)

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any] | str, id: str = "") -> Self:
        """A call with an id. `arguments` as text are kept `unparsed`."""
        call = cls(name) if isinstance(arguments, str) else cls(name, **arguments)
        vars(call).update(id=id, unparsed=arguments if isinstance(arguments, str) else None)
        return call


@dataclass(frozen=True)
class ChatMessage:
    """One message of a chat. Messages with the same content are equal, whatever their ids.

    Attributes:
        role: A message with the role `"tool"` is the result of a call.
        calls: The tool calls that an assistant's message makes.
        tool: The tool whose result this is.
        failed: Whether that result is an error.
        author: `"user"`, the name of an agent, or the path of a node.
        call_id: The id of the call whose result this is.
        rewritten: What agents are shown of a user's message, if that is not its `text` (M2).
        usage: The tokens of the model call that gave this reply.
        native: The reply as its provider gave it, with reasoning that has to be sent back, under
            the name of the client that can read it. A changed copy of the message has none.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    tool: str | None = None
    failed: bool = False
    _: KW_ONLY
    attachments: tuple[Attachment, ...] = ()
    author: str = field(default="", compare=False)
    id: str = field(default="", compare=False)
    call_id: str = field(default="", compare=False)
    rewritten: str | None = field(default=None, compare=False)
    usage: Mapping[str, int] = field(default_factory=dict, compare=False)
    native: Mapping[str, Any] | None = field(default=None, compare=False, init=False)

    def __repr__(self) -> str:
        names = ("calls", "tool", "failed", "attachments", "author", "rewritten")
        given = [f", {name}={value!r}" for name in names if (value := getattr(self, name))]
        return f"ChatMessage({self.role!r}, {self.text!r}{''.join(given)})"


def with_native(message: ChatMessage, native: Mapping[str, Any] | None) -> ChatMessage:
    """Set `native` on a message that has just been made, and return that message."""
    vars(message)["native"] = native
    return message
