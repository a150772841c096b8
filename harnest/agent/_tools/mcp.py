"""The MCP server that a user puts among an agent's tools."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from harnest._model.calls import ToolSpec
from harnest._model.context import GraphContext
from harnest._support.wording import brief, did_you_mean, listed
from harnest.agent._redaction import check_url
from harnest.agent._shared_resource import SharedResource
from harnest.agent._tools.mcp_session import Address, Session, connect
from harnest.agent._tools.mcp_tools import ServerTool
from harnest.agent._tools.usable import Toolset, is_duration
from harnest.errors import GraphError


class McpServer(Toolset):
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
        address = Address(os.fspath(command), [os.fspath(each) for each in args], env, cwd, headers)
        if "://" in address.command:
            try:
                check_url(address.command)
            except ValueError as error:
                raise GraphError(f"An McpServer: {error}") from None
        self._name = address.name
        self._session = SharedResource(partial(connect, address))
        self._only, self._approval, self._prefix, self._timeout = only, approval, prefix, timeout

    def __repr__(self) -> str:
        return f"<McpServer {self._name}>"

    def close(self) -> None:
        """Stop the server, or leave it. Another use starts it again."""
        self._session.close()

    async def _tools(self, context: GraphContext) -> list[ServerTool]:
        async def listing(session: Session) -> Mapping[str, ToolSpec]:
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
            ServerTool(self._session, spec, self._prefix, name in guarded, self._timeout)
            for name, spec in offered.items()
            if self._only is None or name in self._only
        ]
