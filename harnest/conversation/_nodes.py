"""The kinds of node that a conversation is made of. They are data; `_checks` judges them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any

from harnest._loading.files import read_text


@dataclass(frozen=True)
class ConversationNode:
    """What every kind of node takes.

    Args:
        name: An identifier.
        global_: Whether the node can interrupt the conversation, wherever that is.
        global_condition: When it does so, in plain language. Checked on every user turn.
        extract: A type or JSON Schema with fields. When the node is done, a model fills them in
            from the conversation, and each is written to the state key of its name. One that
            the model did not find never replaces a known value.
        model: The model for this node, instead of the conversation's.
    """

    name: str
    _: KW_ONLY
    global_: bool = False
    global_condition: str | None = None
    extract: Any = None
    model: Any = None


@dataclass(frozen=True)
class DefaultNode(ConversationNode):
    """Talks with the user.

    Args:
        prompt: What the node is for: a Jinja2 template over state.
        speak_first: Always reply on being reached, even if an edge could be followed at once.
        wait: Whether to wait for an answer before leaving. By default it does, unless it has
            interrupted another node.
    """

    prompt: str = ""
    _: KW_ONLY
    speak_first: bool = False
    wait: bool | None = None


@dataclass(frozen=True)
class SubagentNode(DefaultNode):
    """Talks with the user, and may call `tools`, which are as for an `Agent`."""

    tools: Sequence[Any] = ()
    _: KW_ONLY
    speak_first: bool = True


@dataclass(frozen=True)
class KnowledgeBaseNode(DefaultNode):
    """Answers from `text`, or from the text in `file`.

    A text of more than `max_chars` characters is searched, and the model sees only that much.
    """

    _: KW_ONLY
    text: str | None = field(default=None, repr=False)
    file: str | PathLike[str] | None = None
    max_chars: int = 6000
    speak_first: bool = True

    def read(self) -> str:
        return read_text(self.file) if self.file is not None else self.text or ""


@dataclass(frozen=True)
class WebhookNode(ConversationNode):
    """Makes one HTTP request, writes the result to state, and moves on without a word.

    `{{ key }}` stands for a value of the state, and `{{ deps.name }}` for one of `deps`. Here
    `extract` runs before the request, so that its fields can be used in it.

    Args:
        url: Values may stand in its path and query, but not before them.
        method: By default POST if there is a body, and otherwise GET.
        query: Parameters to add to the URL's own.
        headers: By name.
        body: Sent as JSON. A string that is just one `{{ key }}` becomes that value, of any type.
        timeout: Seconds for the whole exchange.
        max_bytes: The most that a response may hold, once decompressed.
        output_key: The state key of the result. By default the node's name.
        prompt: What to say, if the turn would otherwise end here without a reply.
    """

    url: str = field(repr=False)
    _: KW_ONLY
    method: str | None = None
    query: Mapping[str, Any] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Any = None
    timeout: float = 10.0
    max_bytes: int = 2**20
    output_key: str | None = None
    prompt: str = "Tell the user what came of the request."

    @property
    def result_key(self) -> str:
        return self.output_key or self.name


@dataclass(frozen=True)
class HandoffNode(ConversationNode):
    """Says `message` and stops the automation, so that a person can take over.

    Later messages of the session are added to the history, and answered with `hold_message`.
    Both texts are Jinja2 templates over state.
    """

    message: str = "I am passing you to a person, who will take it from here."
    _: KW_ONLY
    hold_message: str = "A person has this conversation now, and will see your message."


@dataclass(frozen=True)
class WarmEndNode(ConversationNode):
    """Replies and ends the conversation, but takes the session's follow-ups.

    A message is a follow-up if it comes within `timeout` seconds of the last reply.
    """

    prompt: str = "Answer what the user has just said, and offer help with any follow-up."
    _: KW_ONLY
    timeout: float = 300.0


def is_last_stop(node: ConversationNode) -> bool:
    """Whether it ends the run by itself, so that the session's next message may come back to it."""
    return isinstance(node, HandoffNode | WarmEndNode)


@dataclass(frozen=True)
class ConversationEdge:
    source: str
    target: str
    condition: str | None = None
    on_error: bool = False

    @property
    def is_fallback(self) -> bool:
        return self.condition is None and not self.on_error

    def __str__(self) -> str:
        ends = (getattr(end, "name", end) for end in (self.source, self.target))
        return " -> ".join(map(str, ends))
