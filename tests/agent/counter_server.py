"""An MCP server for the tests: over stdio, or over HTTP if it is given `--http`."""

import os
import socket
import sys

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("counter", log_level="CRITICAL")
added = []


@server.tool(name="counter.add")
def add(amount: int) -> int:
    """Add to the total, and give it."""
    added.append(amount)
    return sum(added)


@server.tool()
def about() -> dict[str, object]:
    return {"pid": os.getpid(), "given": os.getenv("GIVEN"), "secret": os.getenv("OPENAI_API_KEY")}


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def crash() -> str:
    os._exit(1)


if "--http" in sys.argv:
    import uvicorn

    listening = socket.create_server(("127.0.0.1", 0))
    print(listening.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    server.run()
