"""A model request as plugins are given it, and what they have made of it."""

import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from harnest import ChatMessage, GraphWarning
from harnest.backend import calls
from harnest.interop import adk

_SAME_NAME = ("temperature", "top_p", "top_k", "seed", "stop_sequences")
_SETTINGS = {
    **{name: name for name in (*_SAME_NAME, "presence_penalty", "frequency_penalty")},
    "max_output_tokens": "max_tokens",
}
"""By field of ADK's config, the agent's setting."""

_READ_BACK = {*_SETTINGS, "system_instruction", "tools"}


class ShownTool(BaseTool):
    """Tells plugins about a tool. Harnest runs it."""

    def __init__(self, spec: calls.ToolSpec) -> None:
        super().__init__(name=spec.name, description=spec.description)
        self._spec = spec

    def _get_declaration(self) -> types.FunctionDeclaration:
        return adk.to_declaration(deepcopy(self._spec))


def to_llm_request(request: calls.ModelRequest, model: str) -> LlmRequest:
    tools = {name: ShownTool(spec) for name, spec in request.tools.items()}
    declarations = [tool._get_declaration() for tool in tools.values()]
    settings = request.settings
    config = types.GenerateContentConfig(
        system_instruction=request.instruction or None,
        tools=[types.Tool(function_declarations=declarations)] if tools else None,
        response_json_schema=deepcopy(request.output_schema),
    ).model_copy(update={f: deepcopy(settings[s]) for f, s in _SETTINGS.items() if s in settings})
    contents = list(map(adk.to_content, _grouped(request.messages)))
    return LlmRequest(model=model, contents=contents, config=config, tools_dict=dict(tools))


def from_llm_request(
    changed: LlmRequest, request: calls.ModelRequest, model: str
) -> calls.ModelRequest:
    """`request`, with the changes that plugins have made to its `to_llm_request`."""
    before = to_llm_request(request, model)
    config = changed.config or types.GenerateContentConfig()
    fields = [name for name, value in config if value != getattr(before.config, name)]
    lost = [f"config.{name}" for name in fields if name not in {*_READ_BACK, "labels"}]
    if lost := [*lost, *["model"] * (changed.model != model)]:
        warnings.warn(
            f"A plugin has changed {', '.join(lost)} in a request of agent {request.agent!r}. "
            "That does not reach its model. Set it on the agent.",
            GraphWarning,
            stacklevel=1,
        )
    settings = {_SETTINGS[name]: getattr(config, name) for name in fields if name in _SETTINGS}
    if settings:
        settings = {k: v for k, v in {**request.settings, **settings}.items() if v is not None}
        request = replace(request, settings=settings)
    if "system_instruction" in fields:
        request = replace(request, instruction=_text(config.system_instruction))
    if "tools" in fields:
        request = replace(request, tools={spec.name: spec for spec in specs_in(config)})
    if changed.contents != before.contents:
        known = zip(before.contents, _grouped(request.messages), strict=True)
        request = replace(request, messages=[*_messages(changed.contents, known)])
    return request


def shown_request(agent: str, request: LlmRequest) -> calls.ModelRequest:
    """An imported agent's request, as hosts and spans are shown it."""
    config = request.config
    messages = [message for content in request.contents for message in adk.from_content(content)]
    settings = {s: value for f, s in _SETTINGS.items() if (value := getattr(config, f)) is not None}
    tools = {spec.name: spec for spec in specs_in(config)}
    instruction = _text(config.system_instruction)
    return calls.ModelRequest(agent, instruction, messages, tools, None, settings)


def apply_changes(
    changed: calls.ModelRequest, shown: calls.ModelRequest, request: LlmRequest
) -> None:
    """Make those changes to `request` that a host has made to its `shown_request`."""
    if changed == shown:
        return
    new, config = to_llm_request(changed, request.model or ""), request.config
    if changed.messages != shown.messages:
        request.contents = new.contents
    if changed.instruction != shown.instruction:
        config.system_instruction = new.config.system_instruction
    if changed.tools != shown.tools:
        config.tools = new.config.tools
        request.tools_dict = {n: t for n, t in request.tools_dict.items() if n in changed.tools}
    for field in _SETTINGS:
        setattr(config, field, getattr(new.config, field))


def _grouped(messages: Sequence[ChatMessage]) -> list[list[ChatMessage]]:
    """The messages of each content. The results of one reply's calls go together."""
    groups: list[list[ChatMessage]] = []
    for message in messages:
        if groups and message.role == groups[-1][0].role == "tool":
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def _messages(
    contents: Sequence[types.Content], known: Iterator[tuple[types.Content, list[ChatMessage]]]
) -> Iterator[ChatMessage]:
    """A content that is unchanged gives its own messages, with their authors and reasoning."""
    unchanged: Mapping[str, deque[list[ChatMessage]]] = defaultdict(deque)
    for content, messages in known:
        unchanged[_key(content)].append(messages)
    for content in contents:
        same = unchanged[_key(content)]
        yield from same.popleft() if same else adk.from_content(content)


def _key(content: types.Content) -> str:
    return repr(content.model_dump(exclude_none=True))


def _text(instruction: Any) -> str:
    if isinstance(instruction, types.Content):
        instruction = instruction.parts
    if isinstance(instruction, list):
        return "\n\n".join(filter(None, map(_text, instruction)))
    return instruction if isinstance(instruction, str) else getattr(instruction, "text", "") or ""


def specs_in(config: types.GenerateContentConfig) -> Iterator[calls.ToolSpec]:
    for tool in config.tools or ():
        for each in getattr(tool, "function_declarations", None) or ():
            schema = each.parameters_json_schema
            if schema is None and each.parameters:
                written = each.parameters.json_schema
                schema = written.model_dump(mode="json", by_alias=True, exclude_none=True)
            empty = {"type": "object", "properties": {}}
            yield calls.ToolSpec(each.name, each.description or "", schema or empty)
