"""An MCP server for the tests: over stdio, or over HTTP if it is given `--http`."""

import os
import socket
import sys

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Audio, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import BlobResourceContents, EmbeddedResource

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


if "--files" in sys.argv:

    @server.tool(structured_output=False)
    def survey():
        blob = BlobResourceContents(
            uri="file:///a/my%20plan.pdf", blob="cGRm", mime_type="application/pdf"
        )
        files = [Image(data=b"png", format="png"), Audio(data=b"wav", format="wav")]
        return ["The site.", *files, EmbeddedResource(resource=blob)]


if "--http" in sys.argv:
    import uvicorn

    listening = socket.create_server(("127.0.0.1", 0))
    print(listening.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    server.run()
