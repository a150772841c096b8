"""An MCP server's tools as a model sees them: their names, their calls and their results."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from harnest._model.attachments import Attachment
from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._model.schemas import schema_for
from harnest.agent._client import OUTPUT_TOOL
from harnest.agent._shared_resource import SharedResource
from harnest.agent._tools.functions import TOOL_NAME
from harnest.agent._tools.mcp_results import content_of, error_in
from harnest.agent._tools.mcp_session import Session
from harnest.agent._tools.usable import Usable

_LONGEST_NAME = 64


class ToolError(Exception):
    """A server's tool reported that it had failed."""


class ServerTool(Usable):
    def __init__(
        self,
        session: SharedResource[Session],
        own: ToolSpec,
        prefix: str,
        approval: bool,
        timeout: float | None,
    ) -> None:
        self.full_name = prefix + own.name
        # MCP allows dots, slashes and longer names, which providers do not.
        name = "".join(c if TOOL_NAME.fullmatch(c) else "_" for c in self.full_name)
        self.spec = replace(own, name=name[:_LONGEST_NAME])
        self.approval, self.timeout = approval, timeout
        self._session, self._own_name = session, own.name

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        schema_for(self.spec.parameters).validate(arguments)
        return arguments

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        from mcp.shared.exceptions import SessionNotFoundError

        call = partial(self._call, arguments)
        try:
            return await self._session.use(call)
        except SessionNotFoundError:  # The one failure after which the tool has surely not acted.
            pass
        return await self._session.use(call)

    async def _call(
        self, arguments: dict[str, Any], session: Session
    ) -> str | list[str | Attachment]:
        from mcp import MCPError

        try:
            result = await session.call(self._own_name, arguments)
        except MCPError as error:
            message = session.address.redactor(error.message)
            failure: Exception = type(error)(error.code, message)
        else:
            if not result.is_error:
                return content_of(result, session.address.credentials)
            failure = ToolError(session.address.redactor(error_in(result)))
        finally:
            if session.is_lost:
                self._session.retire(session)
        raise failure


def with_distinct_names(tools: Sequence[ServerTool], taken: Iterable[str]) -> Sequence[ServerTool]:
    """Where changing a name for the providers made it another's, add a digest of the original.

    That depends on no order, so a stored call finds the same tool after a restart.
    """
    counts = Counter([*taken, *(tool.spec.name for tool in tools)])
    for tool in tools:
        name = tool.spec.name
        if counts[name] > 1 and (name != tool.full_name or name == OUTPUT_TOOL):
            suffix = "_" + sha256(tool.full_name.encode(errors="replace")).hexdigest()[:8]
            tool.spec = replace(tool.spec, name=name[: _LONGEST_NAME - len(suffix)] + suffix)
    return tools
