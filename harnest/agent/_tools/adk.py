"""ADK's tools and toolsets. This module is imported only once one has been given."""

import base64
import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext
from google.adk.utils._sync_runner import use_sync_callable_runner
from google.adk.utils.context_utils import find_context_parameter

from harnest._model.attachments import Attachment
from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._model.schemas import Schema, schema_for
from harnest._support.threads import in_thread
from harnest.agent._tools.adk_context import call_with_tool_context, invocation_of
from harnest.agent._tools.frameworks import (
    SIGN_IN,
    check_adk_function,
    check_names,
    is_instance,
    refusal,
    unsupported,
    with_defaults,
)
from harnest.agent._tools.options import accepted_name
from harnest.agent._tools.usable import NeedsApproval, Toolset, Usable
from harnest.errors import GraphError

_EDITS_REQUEST = "editing the model's request (process_llm_request)"
_WRITE_A_FUNCTION = "Write a function that does the same, or put the text in the instruction."


class AdkTool(Usable):
    """Runs a `BaseTool` by its own `run_async`."""

    approval, timeout = False, None

    def __init__(self, tool: BaseTool) -> None:
        _check(tool)
        # Protected, but it is how ADK asks every subclass to describe itself.
        if not (declaration := tool._get_declaration()):
            raise TypeError(refusal("a tool that declares no function", _WRITE_A_FUNCTION))
        described: Any = declaration.parameters_json_schema
        if described is None and declaration.parameters:
            described = declaration.parameters.model_dump(
                mode="json", by_alias=True, exclude_none=True
            )
        schema = {"type": "object", "properties": {}} | _standard(described or {})
        schema.pop("title", None)
        self._tool = tool
        self.spec = ToolSpec(tool.name, declaration.description or "", schema)
        # In ADK, the calls of one turn see each other's writes.
        self.sequential = _may_use_state(tool)

    def __repr__(self) -> str:
        return f"<ADK tool {self.spec.name}>"

    @cached_property
    def _schema(self) -> Schema | None:
        with suppress(TypeError):  # OpenAPI has dialects of its own. ADK checks none of them.
            return schema_for(self.spec.parameters)
        return None

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self._tool, FunctionTool):
            check_names(arguments, list(self.spec.parameters["properties"]))
        if self._schema:
            self._schema.validate(arguments)
        return with_defaults(arguments, self.spec.parameters)

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        return await self._run(arguments, context, is_approved=False)

    async def run_approved(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        return await self._run(arguments, context, is_approved=True)

    async def _run(
        self, arguments: dict[str, Any], context: GraphContext, *, is_approved: bool
    ) -> Any:
        async def call(tool_context: ToolContext) -> Any:
            # ADK's runner asks too, as a subclass need not do so in `run_async`.
            if not is_approved and await tool.check_require_confirmation(arguments, tool_context):
                return NeedsApproval()
            result = await tool.run_async(args=arguments, tool_context=tool_context)
            return _with_mcp_media(result) if _is_mcp(tool) else result

        self.validate(arguments)
        tool, arguments = self._tool, copy.deepcopy(arguments)
        has_auth = getattr(tool, "_credentials_manager", None) is not None
        # ADK would block the loop, or with its public option use threads that cannot be abandoned.
        with use_sync_callable_runner(_in_thread):
            return await call_with_tool_context(
                self.spec.name, call, context, is_approved=is_approved, has_auth=has_auth
            )


class AdkToolset(Toolset):
    """Asks a `BaseToolset` for its tools, which it keeps for the length of a run."""

    def __init__(self, toolset: BaseToolset) -> None:
        if type(toolset).process_llm_request is not BaseToolset.process_llm_request:
            raise TypeError(refusal(_EDITS_REQUEST, _WRITE_A_FUNCTION))
        self._toolset, self._name = toolset, type(toolset).__name__
        self._latest: dict[int, AdkTool] = {}

    def __repr__(self) -> str:
        return f"<ADK toolset {self._name}>"

    async def _tools(self, context: GraphContext) -> Sequence[Usable]:
        invocation = invocation_of(self._name, context)
        invocation.credential_by_key.update(await self._credentials(context))
        listed = await self._toolset.get_tools_with_prefix(ReadonlyContext(invocation))
        # Each adapter keeps its tool alive, so no id here can be another object's.
        latest = {id(each): self._latest.get(id(each)) or self._adapted(each) for each in listed}
        self._latest = latest
        return list(latest.values())

    def _adapted(self, tool: BaseTool) -> AdkTool:
        try:
            adapted = AdkTool(tool)
        except TypeError as error:
            raise GraphError(f"Tool {tool.name!r} of {self._name}: {error}") from None
        adapted.spec = replace(adapted.spec, name=accepted_name(tool.name))
        return adapted

    async def _credentials(self, context: GraphContext) -> dict[str, Any]:
        """What a toolset needs to list its tools, which ADK's runner would look up for it."""
        if not (config := self._toolset.get_auth_config()):
            return {}
        from google.adk.auth.credential_manager import CredentialManager

        manager = CredentialManager(config.model_copy(deep=True))
        tool_context = ToolContext(invocation_of(self._name, context, has_auth=True))
        if not (credential := await manager.get_auth_credential(tool_context)):
            raise unsupported(self._name, *SIGN_IN)
        return {str(config.credential_key): credential}


async def _in_thread(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    def call() -> Any:
        with use_sync_callable_runner(None):  # It may start a loop, and call other tools there.
            return function(**arguments)

    return await in_thread(call)


def _check(tool: BaseTool) -> None:
    """Raises `TypeError` for what is known not to work before any call."""
    if tool.is_long_running:
        advice = "Return a Pause from a plain function: its answer is the call's result."
        raise TypeError(refusal("a long-running tool", advice))
    for module, name in (("agent_tool", "AgentTool"), ("_node_tool", "NodeTool")):
        if is_instance(tool, f"google.adk.tools.{module}", name):
            raise TypeError(refusal(f"ADK's {name}", "Put a Harnest agent or graph in tools."))
    if isinstance(tool, FunctionTool):
        check_adk_function(tool.func)
        if inspect.isgeneratorfunction(tool.func) or inspect.isasyncgenfunction(tool.func):
            raise TypeError("a tool returns its result, and cannot yield.")
    # An MCP tool only marks its description as untrusted there.
    if type(tool).process_llm_request is not BaseTool.process_llm_request and not _is_mcp(tool):
        if type(tool).run_async is BaseTool.run_async:
            what = "a tool that runs inside Gemini, or that only edits the model's request,"
            raise TypeError(refusal(what, _WRITE_A_FUNCTION))
        raise TypeError(refusal(_EDITS_REQUEST, _WRITE_A_FUNCTION))


def _is_mcp(tool: BaseTool) -> bool:
    return is_instance(tool, "google.adk.tools.mcp_tool.mcp_tool", "McpTool")


def _may_use_state(tool: BaseTool) -> bool:
    if not type(tool).__module__.startswith("google.adk."):
        return True
    with suppress(ValueError):  # Many built-ins publish no signature.
        if isinstance(tool, FunctionTool):
            name = find_context_parameter(tool.func) or "tool_context"
            return name in inspect.signature(tool.func).parameters
    return False


def _standard(schema: Any) -> Any:
    """Gemini's and OpenAPI's spellings as JSON Schema: types in capitals, and `nullable`."""
    if isinstance(schema, list):
        return list(map(_standard, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {{"defs": "$defs", "ref": "$ref"}.get(k, k): v for k, v in schema.items()}
    schema.pop("propertyOrdering", None)
    if isinstance(target := schema.get("$ref"), str):
        schema["$ref"] = target.replace("#/defs/", "#/$defs/")
    for key in ("properties", "$defs"):
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _standard(each) for name, each in schema[key].items()}
    for key in schema.keys() & {"items", "anyOf", "oneOf", "allOf", "additionalProperties"}:
        schema[key] = _standard(schema[key])
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = kind.lower()
        if kind == "TYPE_UNSPECIFIED":
            del schema["type"]
    if schema.pop("nullable", False):
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    return schema


def _with_mcp_media(result: Any) -> Any:
    """ADK leaves a server's images and audio as base64 in the JSON, which no model can read."""
    if not isinstance(result, dict) or not isinstance(result.get("content"), list):
        return result
    return result | {"content": list(map(_mcp_block, result["content"]))}


def _mcp_block(block: Any) -> Any:
    if block.get("type") not in ("image", "audio"):
        return block
    return Attachment(base64.b64decode(block["data"]), media_type=block["mimeType"])
