"""An MCP server over HTTP that has sessions, loses them, and names and answers as it likes."""

import json
import logging
import threading
import traceback
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harnest import GraphError, Runner
from harnest.agent import Agent, McpServer
from harnest.testing import ScriptedModel, ToolCall


def text(*texts, **fields):
    return {"content": [{"type": "text", "text": each} for each in texts], **fields}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=None, headers=()):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        fixed = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (fixed | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send(500)

    do_DELETE = do_GET

    def do_POST(self):
        server, session = self.server, self.headers["Mcp-Session-Id"]
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if server.moved:
            self.send(302, headers={"Location": self.path})
        elif message["method"] == "initialize":
            server.sessions.append(session := uuid.uuid4().hex)
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
            self.send(200, reply | {"result": result}, {"Mcp-Session-Id": session})
        elif session not in server.sessions:
            self.send(server.lost_status if session else 400)
        elif "id" not in message:
            self.send(202)
        elif message["method"] == "tools/list":
            tools = [{"name": name, **server.schemas} for name in server.names]
            self.send(200, reply | {"result": {"tools": tools}})
        else:
            server.calls.append(name := message["params"]["name"])
            if result := server.answer(name):
                self.send(200, reply | {"error" if "code" in result else "result": result})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.sessions, server.calls, server.lost_status, server.moved = [], [], 404, False
        server.names, server.schemas = ["find"], {"inputSchema": {"type": "object"}}
        server.answer = text
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with closing(McpServer(server.url)) as server.client:
            yield server
        server.shutdown()


def results(*tools, calls=("find",), **arguments):
    model = ScriptedModel([[ToolCall(name, **arguments) for name in calls], "Done."])
    assert Runner(Agent("a", model, tools=tools)).run("go").output == "Done."
    return [result.text for result in model.requests[-1].results]


def offered(*tools, **options):
    model = ScriptedModel(["1"])
    if error := Runner(Agent("a", model, tools=tools, **options)).run("go").error:
        raise error
    return list(model.requests[0].tools)


def test_calls_that_meet_a_lost_session_are_made_once_in_a_new_one(server):
    assert results(server.client) == ["find"]
    server.sessions.clear()
    assert results(server.client, calls=["find"] * 4) == ["find"] * 4
    assert (len(server.calls), len(server.sessions)) == (5, 1)


def test_a_session_refused_with_400_fails_one_call_and_is_replaced(server):
    results(server.client)
    server.sessions, server.lost_status = [], 400
    assert "Error" in results(server.client)[0]
    assert results(server.client) == ["find"]


def test_a_call_that_may_have_acted_is_not_repeated(server):
    server.answer = lambda _: None  # It hangs up.
    assert "closed" in results(server.client)[0]
    assert server.calls == ["find"]
    server.answer = text
    assert results(server.client) == ["find"]


def test_a_tools_own_error_keeps_the_session(server):
    server.answer = lambda _: {"code": -32603, "message": "no such row"}
    assert results(server.client) == results(server.client) == ["MCPError: no such row"]
    assert len(server.sessions) == 1


@pytest.mark.parametrize(
    "blocks, data, seen",
    [
        (["Found 1."], {"rows": ["tea"]}, 'Found 1.\n{"rows": ["tea"]}'),
        ([], {"rows": []}, '{"rows": []}'),
        (["Found.", '{ "n":1 }'], {"n": 1}, 'Found.\n{ "n":1 }'),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
def test_structured_content_reaches_the_model_once(server, blocks, data, seen):
    server.answer = lambda _: text(*blocks, structuredContent=data)
    assert results(server.client) == [seen]


def test_ecma_patterns_work_in_both_of_a_tools_schemas(server):
    schema = {"type": "object", "properties": {"q": {"type": "string", "pattern": r"^\p{L}+$"}}}
    server.schemas = {"inputSchema": schema, "outputSchema": schema}
    server.answer = lambda _: text(structuredContent={"q": "é"})
    assert results(server.client, q="é") == ['{"q": "é"}']
    assert "does not match" in results(server.client, q="1")[0]


def test_names_that_providers_would_confuse_are_told_apart_in_any_order(server):
    server.names = ["a.b", "a_b", "a/b", "x" * 64 + "1", "x" * 64 + "2", "c.d"]
    names = offered(server.client)
    assert (names[:2], names[-1], max(map(len, names))) == (["a_b_2e7336dc", "a_b"], "c_d", 64)
    assert results(server.client, calls=names) == server.names
    server.client.close()
    server.names.reverse()
    assert offered(server.client) == names[::-1]


def test_names_are_told_apart_across_servers_functions_and_the_answer_tool(server):
    def a_b():
        pass

    server.names = ["a.b", "final_answer"]
    assert offered(server.client) == ["a_b", "final_answer"]
    assert offered(server.client, output_schema=int)[1].startswith("final_answer_")
    assert offered(a_b, server.client)[:2] == ["a_b", "a_b_2e7336dc"]
    server.names = ["a_b"]
    with closing(McpServer(server.url)) as other:
        assert offered(server.client, other) == ["a_b_2e7336dc", "final_answer", "a_b"]
        with pytest.raises(Exception, match=r"Two tools are named 'a_b'.*prefix"):
            offered(a_b, other)


def test_the_secrets_of_a_url_reach_no_log_error_or_model(server, caplog):
    caplog.set_level(logging.DEBUG)
    path = "/s/path-SECRET/mcp?api_key=query-SECRET&env=production"
    url = server.url.replace("//", "//sam:pass-SECRET@") + path
    server.names = ["good", "bad", "broken"]
    server.answer = {
        "good": text("query-SECRET is for production"),
        "bad": text(f"Not at {path}", isError=True),
        "broken": {"code": -32603, "message": f"Not at {url}"},
    }.get
    with closing(McpServer(url)) as client:
        seen = results(client, calls=server.names)
    assert seen[0] == "*** is for production"
    server.moved = True
    error = Runner(Agent("a", ScriptedModel([]), tools=[McpServer(url)])).run("go").error
    assert "did not start" in str(error)
    assert f"POST {server.url}/***" in caplog.text
    assert "SECRET" not in f"{seen}{caplog.text}{traceback.format_exception(error)}"


def test_a_malformed_url_is_not_quoted():
    with pytest.raises(GraphError, match="url is malformed") as caught:
        McpServer("http://sam:SECRET/1@127.0.0.1/mcp")
    assert "SECRET" not in str(caught.value)
