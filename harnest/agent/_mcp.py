"""Tools from an MCP server, through the official client."""

import asyncio
import os
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from harnest._extras import needs
from harnest._model.context import GraphContext
from harnest._model.schemas import schema_for
from harnest._text import as_text
from harnest._wording import brief, did_you_mean, listed
from harnest.agent._calling import Usable, is_duration
from harnest.agent._client import ToolSpec
from harnest.agent._resident import Resident
from harnest.agent._tools import TOOL_NAME
from harnest.errors import GraphError

START_SECONDS = 60.0
"""How long a server has to start and list its tools."""


class ToolError(Exception):
    """A server's tool reported that it had failed."""


class McpServer:
    """An MCP server whose tools an agent may call. Put it in `tools`.

    It is started at first use, serves every later call, and stops with `close()` or the process.

    Args:
        command: The program to start, or the URL of a Streamable HTTP server.
        args: The program's arguments.
        env: Variables for the program, which otherwise gets only a few, such as `PATH`.
        cwd: Its working directory.
        headers: For a URL: sent with each request.
        only: The tools to offer. By default, all.
        approval: Whether a person must allow each call, or the tools for which one must.
        prefix: Put before each tool's name, to tell two servers' tools apart.
        timeout: The seconds that a call may take.
    """

    def __init__(
        self,
        command: str | os.PathLike[str],
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        approval: bool | Collection[str] = False,
        prefix: str = "",
        timeout: float | None = None,
    ) -> None:
        if not isinstance(command, str | os.PathLike):
            raise GraphError(
                f"An McpServer's command is one program or URL, not {brief(command)}. "
                "Give the program's arguments as args."
            )
        lists = {
            "args": args,
            "only": () if only is None else only,
            "approval": () if isinstance(approval, bool) else approval,
        }
        for option, value in lists.items():
            # An iterator would be empty at its second reading, and then guard no tool.
            if isinstance(value, str) or not isinstance(value, Collection):
                raise GraphError(f"An McpServer's {option} must be a list, not {brief(value)}.")
        if not is_duration(timeout):
            raise GraphError(f"timeout must be a positive number of seconds, not {brief(timeout)}.")
        place = _Place(os.fspath(command), [os.fspath(each) for each in args], env, cwd, headers)
        self._name = place.name
        self._session = Resident(partial(_connect, place))
        self._only, self._approval, self._prefix, self._timeout = only, approval, prefix, timeout

    def __repr__(self) -> str:
        return f"<McpServer {self._name}>"

    def close(self) -> None:
        """Stop the server, or leave it. Another use starts it again."""
        self._session.close()

    async def _tools(self) -> list[Usable]:
        async def listing(session: _Session) -> Mapping[str, ToolSpec]:
            return session.tools

        offered, approval = await self._session.use(listing), self._approval
        guarded = (offered if approval else ()) if isinstance(approval, bool) else approval
        # A misspelt name under approval would let its tool run unasked.
        for name in [*(self._only or ()), *guarded]:
            if name not in offered:
                raise LookupError(
                    f"MCP server {self._name!r} has no tool {name!r}."
                    f"{did_you_mean(name, offered)} Its tools are {listed(offered)}."
                )
        return [
            _ServerTool(self._session, spec, self._prefix, name in guarded, self._timeout)
            for name, spec in offered.items()
            if self._only is None or name in self._only
        ]


@dataclass(frozen=True, repr=False)
class _Place:
    command: str
    args: list[str]
    env: Mapping[str, str] | None
    cwd: str | os.PathLike[str] | None
    headers: Mapping[str, str] | None

    @property
    def is_url(self) -> bool:
        return self.command.startswith(("http://", "https://"))

    @property
    def name(self) -> str:
        """Without arguments, path or query, any of which may hold a key."""
        return urlsplit(self.command).netloc.rpartition("@")[2] if self.is_url else self.command


@dataclass(frozen=True)
class _Session:
    client: Any
    tools: Mapping[str, ToolSpec]


@asynccontextmanager
async def _connect(place: _Place) -> AsyncGenerator[_Session, None]:
    needs("An MCP server", mcp="mcp")
    from mcp import Client

    has_started = False
    try:
        async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
            client = await stack.enter_async_context(Client(await _transport(place, stack)))
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
            limit.reschedule(None)
            has_started = True
            tools = {
                each.name: ToolSpec(each.name, each.description or "", each.input_schema)
                for page in pages
                for each in page.tools
            }
            yield _Session(client, tools)
    except Exception as error:
        if has_started:
            raise
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        reason = f"no answer within {START_SECONDS:g} seconds" if limit.expired() else str(cause)
        reason = reason.replace(place.command, place.name) or type(cause).__name__
        raise ConnectionError(f"MCP server {place.name!r} did not start: {reason}") from None


async def _transport(place: _Place, stack: AsyncExitStack) -> Any:
    import httpx2
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if place.is_url:
        http = httpx2.AsyncClient(headers=place.headers, timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(http)
        return streamable_http_client(place.command, http_client=http)
    env = dict(place.env) if place.env else None
    cwd = os.fspath(place.cwd) if place.cwd else None
    program = StdioServerParameters(command=place.command, args=place.args, env=env, cwd=cwd)
    # The process's own, as `sys.stderr` has no file behind it in a notebook or under pytest.
    errors = stack.enter_context(open(2, "w", closefd=False))  # noqa: SIM115
    return stdio_client(program, errlog=errors)


class _ServerTool(Usable):
    def __init__(
        self,
        session: Resident[_Session],
        own: ToolSpec,
        prefix: str,
        approval: bool,
        timeout: float | None,
    ) -> None:
        # MCP allows dots, slashes and longer names, which providers do not.
        name = "".join(c if TOOL_NAME.fullmatch(c) else "_" for c in prefix + own.name)[:64]
        self.spec = ToolSpec(name, own.description, own.parameters)
        self.approval, self.timeout = approval, timeout
        self._session, self._own_name = session, own.name

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        schema_for(self.spec.parameters).validate(arguments)
        return arguments

    async def run(self, arguments: dict[str, Any], context: GraphContext) -> Any:
        result = await self._session.use(partial(self._call, arguments))
        blocks = [_text_of(block) for block in result.content]
        text = "\n".join(blocks) if blocks else as_text(result.structured_content)
        if result.is_error:
            raise ToolError(text)
        return text

    async def _call(self, arguments: dict[str, Any], session: _Session) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            return await session.client.call_tool(self._own_name, arguments)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:  # So that the next use starts it again.
                self._session.close(only=session)
            raise


def _text_of(block: Any) -> str:
    match block.type:
        case "text":
            return str(block.text)
        case "resource" if hasattr(block.resource, "text"):
            return str(block.resource.text)
        case "resource_link":
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out]"
