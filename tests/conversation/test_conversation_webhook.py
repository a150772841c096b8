"""Webhooks, against a server of the test's own."""

import gzip
import json
import logging
import socket
import threading
import tracemalloc
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import httpx
import pytest
from talking import BACKENDS, User, conversation, obey

from harnest import GraphError
from harnest.conversation import END_NODE, DefaultNode, WebhookNode

TOKEN = "s3cret/token+value"
ZEROS = gzip.compress(bytes(50_000_000))
GZIP = {"Content-Encoding": "gzip"}
FIXED = {
    "moved": (302, {"Location": "/elsewhere"}, b""),
    "broken": (500, {}, b"oops"),
    "empty": (204, GZIP, b""),
    "large": (200, {}, b"x" * 100_001),
    "exact": (200, {}, b"x" * 100_000),
    "inflates": (200, GZIP, ZEROS),
    "zipped": (200, GZIP, gzip.compress(b'{"n": 1}')),
    "damaged": (200, GZIP, gzip.compress(b"x" * 100)[:-9]),
    "brotli": (200, {"Content-Encoding": "br"}, b"x"),
    "latin": (200, {"Content-Type": "text/plain; charset=latin-1"}, b"gr\xfc\xdf"),
    "deep": (200, {}, b"[" * 128 + b"]" * 128),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        if self.path == "/stalls":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx")
            self.rfile.read()  # Until the client hangs up.
            return
        echo = {"path": self.path, "auth": self.headers.get("Authorization")}
        status, headers, body = FIXED.get(self.path[1:], (200, {}, json.dumps(echo).encode()))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def result_of(url, state=None, **options):
    user = User(conversation([WebhookNode("hook", url, **options)], ("hook", END_NODE)))
    assert user.say("go", state=state) == ["hook: go"]
    return user.result.state["hook"]


@dataclass
class Order:
    number: str | None


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_value_is_extracted_and_sent_and_the_next_node_sees_the_result(server, backend):
    def script(request):
        return Order(request.input) if request.agent == "find_extract" else obey(request)

    find = WebhookNode("find", server.url + "/orders/{{ number }}", extract=Order)
    nodes = [DefaultNode("ask"), find, DefaultNode("tell", "It is {{ find.status }}.")]
    user = User(conversation(nodes, ("ask", "find"), ("find", "tell"), script=script), backend)
    user.say("hi")
    assert user.say("A-1") == ["tell: A-1"]
    assert '"path": "/orders/A-1"' in user.requests[-1].instruction
    assert user.requests[-1].instruction.endswith("It is 200.")
    assert [each.command for each in server.seen] == ["GET"]


@pytest.mark.parametrize(
    "value",
    ['a/b?c=d&e#f "g"', "//other.example/@x:1", "x\r\nX-Added: 1", "größe 日本 %2F {{ n }}"],
)
def test_a_value_stays_one_value_wherever_it_goes(server, value):
    result = result_of(
        server.url + "/a/{{ v }}/z?one={{ v }}",
        {"v": value, "n": 7, "nothing": None, "tags": ["x", "y"]},
        query={"two": "<{{ v }}>", "absent": "{{ nothing }}", "tag": "{{ tags }}"},
        headers={"X-Value": "{{ v }}"},
        body={"text": "<{{ v }}>", "typed": ["{{ n }}", "{{ nothing }}", "{{ tags.1 }}"]},
    )
    [seen] = server.seen
    url = urlsplit(seen.path)
    assert (result["ok"], seen.command) == (True, "POST")
    assert list(map(unquote, url.path.split("/"))) == ["", "a", value, "z"]
    assert parse_qs(url.query) == {"one": [value], "two": [f"<{value}>"], "tag": ["x", "y"]}
    assert unquote(seen.headers["X-Value"]) == unquote(value) and "X-Added" not in seen.headers
    assert json.loads(seen.body) == {"text": f"<{value}>", "typed": [7, None, "y"]}


@pytest.mark.parametrize("value", ["..", ".", "", "../admin", "a/..", "..\\x", "%2e%2e", "..;"])
def test_a_value_that_would_climb_the_path_is_not_sent(server, value):
    result = result_of(server.url + "/orders/{{ v }}/status", {"v": value})
    assert ("cannot stand in a URL's path" in result["error"], server.seen) == (True, [])


def test_two_values_cannot_climb_it_together(server):
    assert not result_of(server.url + "/a/{{ v }}{{ v }}/b", {"v": "."})["ok"]


@pytest.mark.parametrize("state", [{}, {"v": None}])
def test_a_missing_value_is_a_failure_that_names_it(server, state):
    assert result_of(server.url + "/{{ v }}", state)["error"] == "There is no value for 'v'."


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("moved", "status 302, a redirect, which is not followed"),
        ("broken", "status 500."),
        ("large", "larger than the limit of 100,000 bytes"),
        ("damaged", "compressed body is damaged"),
        ("brotli", "something other than gzip"),
    ],
)
def test_a_bad_response_is_a_failure_that_the_conversation_survives(server, path, error):
    result = result_of(f"{server.url}/{path}", max_bytes=100_000)
    assert (result["ok"], error in result["error"], len(server.seen)) == (False, True, 1)


@pytest.mark.parametrize(
    ("path", "body"),
    [("zipped", {"n": 1}), ("latin", "grüß"), ("empty", ""), ("exact", None), ("deep", None)],
)
def test_a_body_is_json_or_else_text(server, path, body):
    result = result_of(f"{server.url}/{path}", max_bytes=100_000)
    assert result["ok"] and result["body"] == (FIXED[path][2].decode() if body is None else body)


def test_a_compressed_body_is_not_inflated_past_the_limit(server):
    result_of(server.url)  # What it imports must not count.
    tracemalloc.start()
    try:
        result = result_of(server.url + "/inflates")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "larger than the limit" in result["error"] and peak < 10_000_000


def test_the_timeout_covers_the_body(server):
    assert "within 0.2 seconds" in result_of(server.url + "/stalls", timeout=0.2)["error"]


def test_a_refused_connection_is_a_failure(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = result_of(f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert result["error"] == "The request failed with ConnectError."


@pytest.mark.parametrize(("path", "reply"), [("broken", "sorry: go"), ("fine", "done: go")])
def test_a_failure_follows_the_error_edge_without_a_model(server, path, reply):
    nodes = [WebhookNode("hook", f"{server.url}/{path}"), DefaultNode("done"), DefaultNode("sorry")]
    user = User(conversation(nodes, ("hook", "done")).add_edge("hook", "sorry", on_error=True))
    assert (user.say("go"), user.menus) == ([reply], [])


def test_it_is_sent_once_for_each_arrival_under_a_key_of_its_own(server):
    nodes = [WebhookNode("hook", server.url), DefaultNode("next")]
    user = User(conversation(nodes, ("hook", "next", "x"), ("next", "hook")))
    assert [user.say(text) for text in ("1", "2", "next")] == [
        ["hook: 1"],
        ["hook: 2"],
        ["next: next"],
    ]
    assert len(server.seen) == 1
    user.say("3")
    assert len({each.headers["Idempotency-Key"] for each in server.seen}) == 2


def test_after_a_global_webhook_the_interrupted_node_replies(server):
    hook = WebhookNode("hook", server.url, global_=True, global_condition="status")
    user = User(conversation([DefaultNode("a"), hook]))
    assert [user.say("1"), user.say("hook")] == [["a: 1"], ["a: hook"]]
    assert '"ok": true' in user.requests[-1].instruction


def test_a_secret_is_sent_and_never_stored_though_the_server_quotes_it(server, tmp_path):
    hook = WebhookNode(
        "hook",
        server.url + "/?key={{ deps.token }}",
        headers={"Authorization": "Bearer {{ deps.token }}"},
    )
    user = User(conversation([hook]), store=tmp_path, deps={"token": TOKEN})
    user.say("go")
    assert server.seen[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert user.result.state["hook"]["body"] == {"path": "/?key=***", "auth": "Bearer ***"}
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"Bearer ***" in stored and b"s3cret" not in stored


def test_no_secret_of_a_url_is_logged_or_kept_and_the_applications_own_log_is_whole(server, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.url.replace("//", "//sam:pass-0123@") + "/{{ deps.path }}?api_key=written-0123"
    node = WebhookNode("hook", url, query={"k": "{{ deps.key }}", "sort_key": "created_at"})
    deps = {"path": "path-0123", "key": TOKEN}
    user = User(conversation([node], ("hook", END_NODE)), deps=deps)
    user.say("go")
    assert server.seen[0].path.startswith("/path-0123?api_key=written-0123&k=s3cret")
    assert user.result.state["hook"]["body"] == {
        "path": "/***?api_key=***&k=***&sort_key=created_at",
        "auth": "Basic ***",
    }
    assert f"GET {server.url}/***" in caplog.text
    shown = caplog.text + repr(node) + repr(user.requests)
    assert [secret for secret in ("0123", "s3cret") if secret in shown] == []

    httpx.get(server.url + "/mine?page=2")
    assert f"GET {server.url}/mine?page=2" in caplog.text


def test_a_malformed_url_is_not_quoted():
    with pytest.raises(GraphError, match="url is malformed") as caught:
        conversation([WebhookNode("hook", "http://sam:hunter/2@127.0.0.1/")]).validate()
    assert "hunter" not in str(caught.value)
