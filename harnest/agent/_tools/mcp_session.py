"""One connection to an MCP server, through the official client."""

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from harnest._model.calls import ToolSpec
from harnest._support.extras import needs
from harnest._support.secrets import named_secrets
from harnest.agent._redaction import Redactor, credentials_in, redacted_logs

START_SECONDS = 60.0
"""How long a server has to start and list its tools."""


@dataclass(frozen=True, repr=False)
class Address:
    """A server's URL, or how to start its program."""

    command: str
    args: list[str]
    env: Mapping[str, str] | None
    cwd: str | os.PathLike[str] | None
    headers: Mapping[str, str] | None

    @property
    def is_url(self) -> bool:
        return "://" in self.command

    @property
    def name(self) -> str:
        """Without arguments, path or query, any of which may hold a key."""
        return urlsplit(self.command).netloc.rpartition("@")[2] if self.is_url else self.command

    @property
    def credentials(self) -> list[str]:
        return [*credentials_in(self.command, (self.headers or {}).items())] if self.is_url else []

    @property
    def redactor(self) -> Redactor:
        named = [*(self.headers or {}).items(), *(self.env or {}).items()]
        return Redactor([self.command] if self.is_url else [], [*named_secrets(named)])


@dataclass(repr=False)
class Session:
    address: Address
    client: Any = None
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    is_lost: bool = False
    """Whether the server has stopped serving this session, so that calls need a new one."""

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            with redacted_logs(self.address.redactor):
                return await self.client.call_tool(name, arguments)
        except MCPError as error:
            self.is_lost |= error.code == CONNECTION_CLOSED
            raise

    async def watch(self, response: Any) -> None:
        """The specification has 404 for a session that is gone, and many servers answer 400."""
        request = response.request
        if request.method == "POST" and "mcp-session-id" in request.headers:
            self.is_lost |= response.status_code in (400, 404)


@asynccontextmanager
async def connect(address: Address) -> AsyncGenerator[Session, None]:
    needs("An MCP server", mcp="mcp")
    from mcp import Client

    session, has_started = Session(address), False
    try:
        async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
            stack.enter_context(redacted_logs(address.redactor))
            # To fail a result for its schema would invite the model to repeat a call that acted.
            client = Client(await _transport(session, stack), validate_tool_results=False)
            session.client = await stack.enter_async_context(client)
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
            limit.reschedule(None)
            has_started = True
            session.tools = {
                each.name: ToolSpec(each.name, each.description or "", each.input_schema)
                for page in pages
                for each in page.tools
            }
            yield session
            return
    except Exception as error:
        if has_started:
            raise
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        reason = f"no answer within {START_SECONDS:g} seconds" if limit.expired() else str(cause)
        reason = address.redactor(reason) or type(cause).__name__
    # Out here, so that it does not hold on to the original, which may show a key.
    raise ConnectionError(f"MCP server {address.name!r} did not start: {reason}")


async def _transport(session: Session, stack: AsyncExitStack) -> Any:
    import httpx2
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    address = session.address
    if address.is_url:
        http = httpx2.AsyncClient(
            headers=address.headers,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [session.watch]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(address.command, http_client=http)
    env = dict(address.env) if address.env else None
    cwd = os.fspath(address.cwd) if address.cwd else None
    program = StdioServerParameters(command=address.command, args=address.args, env=env, cwd=cwd)
    # The process's own, as `sys.stderr` has no file behind it in a notebook or under pytest.
    errors = stack.enter_context(open(2, "w", closefd=False))  # noqa: SIM115
    return stdio_client(program, errlog=errors)
